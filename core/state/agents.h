#pragma once

// Mutations of agents and their totals. These functions require validated input and update the
// DirtyKeys.

#include <span>

#include "allot/core/resources/operation.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// The new agent has no resources.
Agent& InsertAgent(ClusterState& state, AgentRecord&& record);
// Copies all fields of `record` except the uid and id. The caller must then call ReconcileAgent().
void ApplyAgentRecord(ClusterState& state, Agent& agent, AgentRecord&& record);
AgentRecord ToRecord(const Agent& agent);
// Ends the agent's offers and allocations, and notifies their frameworks.
void EraseAgent(ClusterState& state, Agent& agent);

// Rescinds the offers that the agent's state no longer permits, and sends the notices that the
// state requires.
void ReconcileAgent(ClusterState& state, Agent& agent);
// Starts the scheduled drains whose start time has been reached.
void RunDrainTimers(ClusterState& state);

// Adds `added` to the agent's total and subtracts `removed`, which must be free unless it is
// revocable.
void UpdateAgentTotal(ClusterState& state, Agent& agent, const Resources& added,
                      const Resources& removed);
// Like UpdateAgentTotal(), for a change that preserves all quantities.
void ConvertAgentTotal(ClusterState& state, Agent& agent, const Conversion& conversion);

// Rescinds offers that overlap `needed`, newest first, until all of `needed` is free or no such
// offer remains.
void RescindUntilFree(ClusterState& state, Agent& agent, const Resources& needed);

// Returns the agent's free and offered resources of the kinds in `requested`.
Resources GetUnallocatedResources(const ClusterState& state, const Agent& agent,
                                  std::span<const Resource> requested);

}  // namespace allot::core
