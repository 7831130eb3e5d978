#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "allot/client/agent/cgroups.h"
#include "allot/v1/allocations.pb.h"
#include "allot/v1/demands.pb.h"
#include "allot/v1/jobs.pb.h"

namespace allot::agent {

// The launch parameters for the command of one allocation.
struct JobPlan {
  Uid uid{};
  std::string principal;
  JobLimits limits;
  // The allocation's variables are appended to its environment, and its `log` is an absolute path.
  v1::JobPayload payload;
};

// Returns true if the daemon runs `allocation`. Other allocations are run by their own schedulers.
bool IsJob(const v1::Allocation& allocation);

// Returns an error if the job can never run. The error message contains no data from the payload.
absl::StatusOr<JobPlan> BuildJobPlan(const v1::Allocation& allocation,
                                     const v1::GetPayloadResponse& payload_response,
                                     const v1::Resources& agent_total);

}  // namespace allot::agent
