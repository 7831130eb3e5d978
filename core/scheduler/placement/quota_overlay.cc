#include "allot/core/scheduler/placement/quota_overlay.h"

#include <algorithm>

#include "allot/core/fairness/self_and_ancestors.h"

namespace allot::core {

void QuotaOverlay::Add(const Role& role, NameId name, Scalar amount) {
  AddToSum(own_amounts_, {&role, name}, amount);
  PropagateToAncestors(role, name, amount);
}

void QuotaOverlay::Rebase() {
  differences_.clear();
  for (const auto& [key, amount] : own_amounts_)
    PropagateToAncestors(*key.first, key.second, amount);
}

QuotaEntry QuotaOverlay::GetRow(const Role& role, NameId name) const {
  const QuotaEntry row = GetCurrentQuotaEntry(role, name, state_->resource_names());
  const auto found = differences_.find(Key(&role, name));
  return found == differences_.end() ? row : ApplyDifference(role, row, found->second);
}

QuotaEntry QuotaOverlay::ApplyDifference(const Role& role, QuotaEntry row,
                                         const Difference& difference) const {
  row.consumed += difference.consumed;
  row.used += difference.used;
  if (lending_ == LendingMode::kTracksConsumption && row.guarantee.is_positive() &&
      role.config.lend) {
    row.effective_guarantee = ComputeEffectiveLentGuarantee(role, row);
  }
  row.committed = std::max(row.effective_guarantee, row.used);
  return row;
}

void QuotaOverlay::PropagateToAncestors(const Role& role, NameId name, Scalar amount) {
  Scalar used_increase = amount;
  for (const Role* ancestor : SelfAndAncestors(role)) {
    const QuotaEntry current_row = ancestor->quota.Get(name);
    Difference& difference = differences_[Key(ancestor, name)];
    const Scalar committed = ApplyDifference(*ancestor, current_row, difference).committed;
    difference.consumed += amount;
    difference.used += used_increase;
    used_increase = ApplyDifference(*ancestor, current_row, difference).committed - committed;
  }
}

}  // namespace allot::core
