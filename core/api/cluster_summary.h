#pragma once

#include "allot/core/state/cluster_state.h"
#include "allot/core/views.h"

namespace allot::core {

// Adds the amounts granted to the subtree of `node` to `offered` and `allocated`.
void AddGrantedAmounts(const ClusterState& state, const Node& node, Amounts& offered,
                       Amounts& allocated);

}  // namespace allot::core
