#pragma once

// Quota headroom: the amount that a role can still be granted, by the formula in docs/fairness.md.

#include <algorithm>

#include "allot/core/fairness/node.h"
#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// Returns the limit of `role` for the resource of `entry`. The root's limit is the cluster total,
// excluding revocable resources and free resources on drained agents.
inline Scalar GetEffectiveLimit(const Role& role, const QuotaEntry& entry,
                                const ResourceNameTable& names) {
  return role.IsRoot() ? names[entry.name].GetGrantable() : entry.limit;
}

// Returns the role's current quota sums for `name`, with the effective limit filled in.
inline QuotaEntry GetCurrentQuotaEntry(const Role& role, NameId name,
                                       const ResourceNameTable& names) {
  QuotaEntry entry = role.quota.Get(name);
  entry.limit = GetEffectiveLimit(role, entry, names);
  return entry;
}

// The amount of one pooled resource that a role can still be granted.
struct QuotaHeadroom {
  Scalar amount = Scalar::Unbounded();
  // Summed over the guarantees of the role and its ancestors.
  Scalar unmet_guarantee;
  // The role whose limit determines `amount`.
  const Role* limiting_role = nullptr;
};

// The only implementation of the headroom formula. `get_entry` returns the actual or hypothetical
// sums of the root and of each role with quota on the path from `role`. `get_held_amount` returns
// the amount that holds withhold in such a role's subtree; it is subtracted from all headroom
// except the unmet guarantee that belongs exclusively to `role`.
QuotaHeadroom ComputeHeadroom(const Role& role, auto get_entry, auto get_held_amount) {
  QuotaHeadroom headroom;
  Scalar exclusive_guarantee;
  for (const Role* ancestor = &role; ancestor != nullptr; ancestor = ancestor->parent_role()) {
    if (!ancestor->has_quota && !ancestor->IsRoot()) continue;
    const QuotaEntry entry = get_entry(*ancestor);
    const Scalar held = get_held_amount(*ancestor);
    headroom.unmet_guarantee += entry.GetUnmetGuarantee();
    exclusive_guarantee = std::max(exclusive_guarantee, headroom.unmet_guarantee - held);
    if (entry.limit == Scalar::Unbounded()) continue;
    const Scalar ancestor_headroom =
        std::min(headroom.unmet_guarantee + std::max(Scalar(), entry.limit - entry.committed),
                 std::max(Scalar(), entry.limit - entry.consumed));
    const Scalar remaining =
        std::max(ancestor_headroom - held, std::min(ancestor_headroom, exclusive_guarantee));
    if (remaining < headroom.amount) {
      headroom.amount = remaining;
      headroom.limiting_role = ancestor;
    }
  }
  return headroom;
}

inline Scalar GetZeroHeldAmount(const Role& /*role*/) { return {}; }

// Computes the headroom from the current sums, ignoring holds.
QuotaHeadroom ComputeHeadroom(const Role& role, NameId name, const ResourceNameTable& names);

// Returns whether the headroom of `role` can be less than the free amount of some resource.
inline bool IsSubjectToQuota(const Role& role) {
  const Role* ancestor = &role;
  while (!ancestor->has_quota && !ancestor->IsRoot()) ancestor = ancestor->parent_role();
  return ancestor->has_quota || !ancestor->descendant_guarantees.empty();
}

QuotaState ComputeQuotaState(const Role& role, const ResourceNameTable& names);

}  // namespace allot::core
