#include "allot/core/scheduler/holds/projected_quota.h"

#include <utility>

namespace allot::core {

void ProjectedQuota::RecordGrantEnd(const ResourceGrant& grant, int sign) {
  const Role& role = FindNearestRoleWithQuota(*grant.framework_role->role);
  for (const Resource& entry : grant.resources) {
    // A revocable kind may have been unregistered together with its last holder.
    const InternedResourceKind* info = state_->kind_registry().Find(entry.kind);
    if (info == nullptr || !info->pooled) continue;
    overlay_.Add(role, info->name(), entry.value.GetAmount() * -sign);
    if (const std::optional<NameId> model = grant.agent->resources.FindModel(info->name()))
      overlay_.Add(role, *model, entry.value.GetAmount() * -sign);
  }
}

QuotaEntry ProjectedQuota::GetRow(const Role& role, NameId name) const {
  // Without guarantees, the differences do not depend on the base values.
  if (std::exchange(needs_rebase_, false) &&
      !state_->role_tree().root().descendant_guarantees.empty())
    overlay_.Rebase();
  return overlay_.GetRow(role, name);
}

// Roles below the result do not affect headroom, and may be destroyed at any time.
const Role& ProjectedQuota::FindNearestRoleWithQuota(const Role& role) {
  const Role* ancestor = &role;
  while (!ancestor->has_quota && !ancestor->IsRoot()) ancestor = ancestor->parent_role();
  return *ancestor;
}

}  // namespace allot::core
