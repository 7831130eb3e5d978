#pragma once

// Scores agents for a hold by the fraction of the requested resources that is already free.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/demand/hold.h"
#include "allot/core/scheduler/placement/placement_builder.h"

namespace allot::core {

struct HoldTieBreak {
  // Among agents with equal scores, prefer those of this hold. May be null.
  const Hold* current_hold = nullptr;
  // If true, do not prefer agents of `current_hold` on which no resources have accumulated.
  bool explores_other_agents = false;
  // Then prefer the agent where an allocation ended most recently, since more allocations may end
  // on that agent.
  absl::FunctionRef<uint64_t(const Agent&)> get_last_end;
};

// Returns the assignments in `view`, a view of the empty cluster, with the largest fraction free
// now, in the best domain by that measure. Appends the agents that can fit a unit to
// `suitable_agents`.
std::optional<std::vector<Hold::AgentAssignment>> PlanHoldAssignments(
    const ClusterState& state, const GangRequest& request, const CapacityView& view,
    CycleBudget& budget, const HoldTieBreak& tie_break, std::vector<Agent*>& suitable_agents);

// How much of a hold's assigned resources is free.
struct HoldProgress {
  double ready_units = 0;   // Weighted by each assignment's smallest free fraction.
  double fraction_sum = 0;  // Increases whenever any held resource becomes free.
};

HoldProgress ComputeHoldProgress(const GangRequest& request,
                                 const std::vector<Hold::AgentAssignment>& agent_assignments);

}  // namespace allot::core
