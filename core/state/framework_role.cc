#include "allot/core/state/framework_role.h"

namespace allot::core {
namespace {

SubtreeFlags ComputeEligibilityFlags(const FrameworkRole& framework_role) {
  const Framework& framework = framework_role.framework;
  SubtreeFlags flags = 0;
  if (IsRanked(framework_role)) flags |= subtree_flag::kRanked;
  if (!framework.spec.on_demand && CanReceiveOffers(framework_role)) {
    flags |= subtree_flag::kOpen | subtree_flag::kAllNames;
    if (framework.spec.revocable) flags |= subtree_flag::kAcceptsRevocable;
    if (!framework.min_offer.empty()) flags |= subtree_flag::kHasOwnMinOffer;
  }
  return flags;
}

}  // namespace

FrameworkRole* FindSubscribedRole(const Framework& framework, const RolePath& role) {
  FrameworkRole* framework_role = FindOrNull(framework.framework_roles, role);
  return framework_role != nullptr && framework_role->subscribed ? framework_role : nullptr;
}

FrameworkRole& GetOrCreateFrameworkRole(ClusterState& state, Framework& framework,
                                        const RolePath& role) {
  std::unique_ptr<FrameworkRole>& framework_role = framework.framework_roles[role];
  if (framework_role == nullptr) {
    framework_role = std::make_unique<FrameworkRole>(framework, framework.id);
    framework_role->subscribed = false;
    framework_role->role = &state.role_tree().AddLeaf(*framework_role, role);
  }
  return *framework_role;
}

void EraseFrameworkRoleIfUnused(ClusterState& state, FrameworkRole& framework_role) {
  if (framework_role.subscribed || framework_role.allocation_count > 0) return;
  auto& framework_roles = framework_role.framework.framework_roles;
  const auto it = framework_roles.find(framework_role.role->path);
  state.role_tree().RemoveLeaf(framework_role);
  framework_roles.erase(it);
}

bool CanReceiveGrants(const FrameworkRole& framework_role) {
  return IsRanked(framework_role) && framework_role.framework.blocking_notice_count == 0;
}

bool CanReceiveOffers(const FrameworkRole& framework_role) {
  const Framework& framework = framework_role.framework;
  return CanReceiveGrants(framework_role) && framework.listening && !framework_role.IsBackedOff() &&
         framework.offers.size() < framework.offer_limit;
}

void UpdateEligibility(ClusterState& state, FrameworkRole& framework_role) {
  const SubtreeFlags flags = ComputeEligibilityFlags(framework_role);
  const bool becomes_open = (flags & ~framework_role.own_flags & subtree_flag::kOpen) != 0;
  Sorter::SetOwnFlags(framework_role, ~(subtree_flag::kInheritedMask | subtree_flag::kDemandMask),
                      flags);
  Sorter::SetAttributeBits(framework_role, framework_role.framework.selector.attribute_bits());
  if (becomes_open) state.sorter().RequestSweep(framework_role);
  state.NotifyObservers(&ClusterStateObserver::OnFrameworkRoleChanged, framework_role);
}

void UpdateEligibility(ClusterState& state, Framework& framework) {
  for (const auto& [role, framework_role] : framework.framework_roles)
    UpdateEligibility(state, *framework_role);
}

}  // namespace allot::core
