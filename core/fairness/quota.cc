#include "allot/core/fairness/quota.h"

#include <algorithm>
#include <utility>

namespace allot::core {
namespace {

bool IsEmptyQuotaEntry(const QuotaEntry& entry) {
  return entry.committed.is_zero() && entry.guarantee.is_zero() &&
         entry.limit == Scalar::Unbounded() && entry.reserved.is_zero();
}

}  // namespace

Scalar ComputeEffectiveLentGuarantee(const Role& role, const QuotaEntry& entry) {
  const Scalar unconsumed = entry.guarantee - entry.consumed;
  Scalar requested;
  for (auto waiting = role.waiting_gang_counts.lower_bound({entry.name, Scalar()});
       waiting != role.waiting_gang_counts.end() && requested < unconsumed; ++waiting) {
    const auto [name, amount_per_gang] = waiting->first;
    if (name != entry.name || amount_per_gang > unconsumed) break;
    requested += MultiplySaturating(amount_per_gang, waiting->second);
  }
  return entry.consumed + std::min(requested, unconsumed);
}

void QuotaTracker::SetQuota(Role& role, NameId name, Scalar guarantee, Scalar limit) {
  QuotaEntry& entry = role.quota[name];
  entry.guarantee = guarantee;
  entry.limit = limit;
  ++headroom_version_;
  PropagateChange(role, name, {});
}

void QuotaTracker::OnTotalIncreasing(Role& root, NameId name) {
  ++headroom_version_;
  if (CanTrimGrant(root, root.quota.Get(name))) sorter_.RequestSweep(root);
}

// Inlined so that the updates of fields that a caller leaves at zero are optimized out.
[[gnu::always_inline]] inline void QuotaTracker::PropagateChange(Role& role, NameId name,
                                                                 const Change& change) {
  MarkNodeDirty(role);
  Scalar used_change = change.consumed;
  for (Role* ancestor = &role; ancestor != nullptr; ancestor = ancestor->parent_role()) {
    QuotaEntry& entry = ancestor->quota[name];
    if ((change.consumed < Scalar() || used_change < Scalar()) && ancestor->IsBounded()) {
      ++headroom_version_;
      if (CanTrimGrant(*ancestor, entry)) sorter_.RequestSweep(*ancestor);
    }

    const Scalar previous_unmet = entry.GetUnmetGuarantee();
    entry.consumed += change.consumed;
    entry.reserved += change.reserved;
    entry.used += used_change;
    const bool lends = entry.guarantee.is_positive() && ancestor->config.lend;
    entry.effective_guarantee =
        lends ? ComputeEffectiveLentGuarantee(*ancestor, entry) : entry.guarantee;
    const Scalar committed = std::max(entry.effective_guarantee, entry.used);
    used_change = committed - std::exchange(entry.committed, committed);
    // A lender's unmet guarantee, and therefore its headroom, increases when it recalls a loan, or
    // when it is granted resources that its waiting gangs did not request.
    if (lends && entry.GetUnmetGuarantee() >
                     std::max(Scalar(), previous_unmet - std::max(Scalar(), change.consumed))) {
      ++headroom_version_;
      sorter_.RequestSweep(*ancestor);
    }
    if (IsEmptyQuotaEntry(entry)) ancestor->quota.Erase(entry);
  }
}

void QuotaTracker::AddPooledAmount(Role& role, NameId name, Scalar amount) {
  PropagateChange(role, name, {.consumed = amount});
}

void QuotaTracker::AddReservedAmount(Role& role, NameId name, Scalar amount) {
  role.quota[name].own_reserved += amount;
  PropagateChange(role, name, {.consumed = amount, .reserved = amount});
}

void QuotaTracker::AddWaitingGangs(Role& lender, NameId name, Scalar amount_per_gang,
                                   int64_t gang_count) {
  const auto waiting = lender.waiting_gang_counts.try_emplace({name, amount_per_gang}).first;
  waiting->second += gang_count;
  if (waiting->second == 0) lender.waiting_gang_counts.erase(waiting);
  ++waiting_gangs_version_;
  PropagateChange(lender, name, {});
}

bool QuotaTracker::CanTrimGrant(const Role& role, const QuotaEntry& entry) const {
  // If no capacity is withheld for guarantees, the root's headroom covers all free resources.
  if (role.IsRoot() && entry.committed == entry.consumed) return false;
  return GetEffectiveLimit(role, entry, names_) - entry.committed <
         names_[entry.name].max_per_agent;
}

}  // namespace allot::core
