#pragma once

// Conditions, other than fit, under which a waiting demand can be granted resources.

#include "allot/core/scheduler/demand/demand.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Whether the role of `demand` has an unmet guarantee of a resource name that `demand` requests.
bool IsOwedRequestedResource(const ClusterState& state, const Demand& demand);

// Whether the next gang of `demand`, if it fits, can be delivered as offers or allocations.
bool CanDeliverGang(const ClusterState& state, const Demand& demand);
// Like CanDeliverGang(), but ignores the framework's offer cap. That condition is transient, so the
// demand retains its hold meanwhile.
bool IsSchedulable(const ClusterState& state, const Demand& demand);
// Whether the framework of `demand` has no event subscriber, but may still reconnect after a
// restart, until `reconnect_deadline`.
bool IsAwaitingReconnect(const ClusterState& state, const Demand& demand, Time reconnect_deadline);

}  // namespace allot::core
