#pragma once

// Validates the agent assignments of a hold, and splits them into gangs, by the planner's rules.

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/demand/hold.h"
#include "allot/core/scheduler/placement/placement_builder.h"

namespace allot::core {

using AgentAssignments = std::vector<Hold::AgentAssignment>;

// Aggregates `assignments` by agent and part. The result is sorted by agent uid, then by part.
AgentAssignments ToAgentAssignments(const GangAssignment& assignments);
// Returns the unit count in `sorted` for the agent and part of `agent_assignment`.
uint32_t CountAssignedUnits(std::span<const Hold::AgentAssignment> sorted,
                            const Hold::AgentAssignment& agent_assignment);
// Fills the current part of `builder` from `agent_assignments`, up to the number of units that fit
// on each agent.
void FillFromAssignments(PlacementBuilder& builder, const AgentAssignments& agent_assignments);

// Returns the number of whole gangs in `agent_assignments`, each within one domain, or zero if any
// unit is outside a whole gang. Only counts units: see IsValidPlan().
uint32_t CountGangs(const GangRequest& request, const AgentAssignments& agent_assignments);
// Returns the assignments of each gang, or an empty vector if CountGangs() is zero. The units on
// one agent are distributed over as many gangs as possible.
std::vector<AgentAssignments> SplitIntoGangs(const GangRequest& request,
                                             const AgentAssignments& agent_assignments);

// Whether `agent_assignments` consists of whole gangs, each of which a PlacementBuilder accepts on
// exactly its agents. `get_available` returns the resources of an agent. Ignores quota, and checks
// each gang independently.
bool IsValidPlan(const ClusterState& state, const GangRequest& request,
                 const AgentAssignments& agent_assignments, AgentIndex& index,
                 absl::FunctionRef<AvailableResources(const Agent&)> get_available,
                 CycleBudget& budget);

// Whether `assignments`, which form one gang, are contained in `agent_assignments` and leave only
// valid gangs there.
bool IsGangOfPlan(const GangRequest& request, const GangAssignment& assignments,
                  const AgentAssignments& agent_assignments);
// Returns the gang of `agent_assignments` that has the most units on the agents of `assignments`.
// Requires that CountGangs() is positive.
AgentAssignments FindClosestGang(const GangRequest& request,
                                 const AgentAssignments& agent_assignments,
                                 const GangAssignment& assignments);

}  // namespace allot::core
