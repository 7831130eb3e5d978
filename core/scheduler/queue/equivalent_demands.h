#pragma once

// Preserves arrival order among equivalent demands of different frameworks.

#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/demand/demand.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Returns the longest-waiting demand that can replace `demand` and passes `is_eligible`,
// or else `demand`. Examines a bounded number of demands.
Demand& FindEarliestEquivalentDemand(const ClusterState& state, Demand& demand,
                                     absl::FunctionRef<bool(const Demand&)> is_eligible);

}  // namespace allot::core
