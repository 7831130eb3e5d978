#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/client/examples/place_tasks/tasks.h"
#include "allot/v1/agents.pb.h"
#include "allot/v1/allocations.pb.h"

namespace allot::examples {

// The tasks that the schedulers recorded as placed, by framework id and then by allocation id.
using Placements = std::map<std::string, std::map<std::string, const Task*>>;

// Returns OK if `allocations` match `placements` exactly, no task has two allocations, each
// allocation has its task's amounts, and no agent is overcommitted.
absl::Status VerifyPlacements(const Placements& placements,
                              const std::vector<v1::Allocation>& allocations,
                              const std::vector<v1::Agent>& agents);

}  // namespace allot::examples
