#include "allot/core/fairness/quota_headroom.h"

namespace allot::core {

QuotaHeadroom ComputeHeadroom(const Role& role, NameId name, const ResourceNameTable& names) {
  return ComputeHeadroom(
      role, [&](const Role& ancestor) { return GetCurrentQuotaEntry(ancestor, name, names); },
      GetZeroHeldAmount);
}

QuotaState ComputeQuotaState(const Role& role, const ResourceNameTable& names) {
  QuotaState state;
  for (const QuotaEntry& entry : role.quota) {
    const SubtreeFlags name_flag = subtree_flag::FromNameId(entry.name);
    const Scalar limit = GetEffectiveLimit(role, entry, names);
    if (entry.GetUnmetGuarantee().is_positive())
      state.unmet_guarantee |= name_flag | subtree_flag::kPseudoNames;
    if (entry.committed >= limit) state.limit_committed |= name_flag & ~subtree_flag::kOtherNames;
    if (entry.consumed >= limit) state.limit_consumed |= name_flag & ~subtree_flag::kOtherNames;
  }
  return state;
}

}  // namespace allot::core
