#pragma once

// Explain messages shared by offers and demands. Each completes a sentence that starts with "N
// agents".

#include <string>

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Returns the same pointer for the same cause, so results can be compared by address.
const char* DescribeUnofferableAgent(const Agent& agent);
std::string DescribePlannedStartConflict(const std::string& holder);
// `selector` must not match `agent`.
std::string DescribeConstraintFailure(const AgentSelector& selector, const Agent& agent);
inline constexpr const char* kFilteredDescription =
    "are filtered because the framework declined an offer or let one expire";

// A noun phrase, such as "the limit on `eng` (gpus: 16 of 16 consumed, including 12 by `eng/ci`)".
std::string DescribeQuotaLimit(const ClusterState& state, const Role& limiting_role, NameId name);

}  // namespace allot::core
