#pragma once

// Accounting of resources under their agent's model name as well as their own, such as `gpus/A100`
// for `gpus`.

#include <string>
#include <vector>

#include "allot/core/state/cluster_state.h"

namespace allot::core {

std::vector<std::string> GetModelNames(const Options& options, const AgentProfile& agent);

// Returns whether `profile` yields different model names than the agent currently has.
bool HasDifferentModels(const ClusterState& state, const Agent& agent, const AgentProfile& profile);

// Re-accounts the agent's total and allocations under the model names of its current profile. The
// agent must have no offers and must not be counted as drained.
void UpdateAgentModels(ClusterState& state, Agent& agent);

// Adds `amount` of an agent's total to the cluster and role aggregates for `name`.
void AddToClusterTotal(ClusterState& state, const InternedResourceKind& kind_info, NameId name,
                       Scalar amount, bool is_conversion);

}  // namespace allot::core
