#include "allot/core/scheduler/demand/eligibility.h"

#include <algorithm>

#include "allot/core/state/framework_role.h"

namespace allot::core {

bool IsOwedRequestedResource(const ClusterState& state, const Demand& demand) {
  return std::ranges::any_of(demand.request().poolable, [&](const NamedAmount& required) {
    return ComputeHeadroom(*demand.framework_role()->role, required.name, state.resource_names())
        .unmet_guarantee.is_positive();
  });
}

bool IsSchedulable(const ClusterState& state, const Demand& demand) {
  const FrameworkRole& framework_role = *demand.framework_role();
  if (!CanReceiveGrants(framework_role)) return false;
  if (!demand.spec().auto_accept)
    return framework_role.framework.listening && !framework_role.IsBackedOff();
  return state.CanAddAllocations(framework_role.framework, demand.request().size);
}

bool CanDeliverGang(const ClusterState& state, const Demand& demand) {
  // A gang larger than `offer_cap` is offered once the framework has no other outstanding offer.
  const Framework& framework = demand.framework_role()->framework;
  return IsSchedulable(state, demand) &&
         (demand.spec().auto_accept || framework.offers.empty() ||
          framework.offers.size() + demand.request().size <= framework.offer_limit);
}

bool IsAwaitingReconnect(const ClusterState& state, const Demand& demand, Time reconnect_deadline) {
  return state.now() < reconnect_deadline && !demand.spec().auto_accept &&
         !demand.framework_role()->framework.listening &&
         CanReceiveGrants(*demand.framework_role());
}

}  // namespace allot::core
