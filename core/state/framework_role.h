#pragma once

// The lifecycle of FrameworkRole objects and their eligibility for grants.

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Returns null unless `framework` is currently subscribed to `role`.
FrameworkRole* FindSubscribedRole(const Framework& framework, const RolePath& role);
// A newly created framework role is unsubscribed. An unsubscribed framework role exists only while
// it has allocations.
FrameworkRole& GetOrCreateFrameworkRole(ClusterState& state, Framework& framework,
                                        const RolePath& role);
void EraseFrameworkRoleIfUnused(ClusterState& state, FrameworkRole& framework_role);

inline bool IsRanked(const FrameworkRole& framework_role) {
  return framework_role.subscribed && !framework_role.suppressed && framework_role.framework.active;
}
// Return whether `framework_role` is eligible for any grant, and for an offer in particular.
bool CanReceiveGrants(const FrameworkRole& framework_role);
bool CanReceiveOffers(const FrameworkRole& framework_role);

// Recomputes the sorter flags and notifies the observers. Call after any input of the predicates
// above changes.
void UpdateEligibility(ClusterState& state, FrameworkRole& framework_role);
void UpdateEligibility(ClusterState& state, Framework& framework);

}  // namespace allot::core
