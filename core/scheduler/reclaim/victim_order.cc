#include "allot/core/scheduler/reclaim/victim_order.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "allot/core/fairness/shares.h"
#include "allot/core/state/notices.h"

namespace allot::core {

bool VictimIndex::UpdateWithinBudget(CycleBudget& budget) {
  for (const auto& [uid, allocation] : std::ranges::subrange(
           state_.allocations().upper_bound(last_indexed_uid_), state_.allocations().end())) {
    last_indexed_uid_ = uid;
    ReindexAllocation(*allocation);
    budget.Consume(CycleBudget::kOfferCheckCost);
    if (budget.IsExhausted()) return false;
  }
  last_indexed_uid_ = kMaxUid;
  return true;
}

void VictimIndex::Clear() {
  last_indexed_uid_ = {};
  by_role_ = {};
  priorities_ = {};
}

void VictimIndex::ReindexAllocation(Allocation& allocation) {
  const Uid uid = allocation.object_version.uid;
  if (uid > last_indexed_uid_) return;
  Remove(allocation);
  if (allocation.notice) return;
  const Demand* demand = registry_.Find(allocation.framework_role->framework, allocation.demand);
  const int32_t priority = demand != nullptr ? demand->spec().priority : 0;
  if (priority != 0) priorities_[uid] = priority;
  by_role_[allocation.framework_role->role]
          [{allocation.GetGrowthStep() == 0, priority, ~static_cast<uint64_t>(uid)}] = &allocation;
}

void VictimIndex::Remove(const Allocation& allocation) {
  const Uid uid = allocation.object_version.uid;
  if (uid > last_indexed_uid_) return;
  const auto role = by_role_.find(allocation.framework_role->role);
  if (role == by_role_.end()) return;
  const auto indexed_priority = priorities_.extract(uid);
  role->second.erase({allocation.GetGrowthStep() == 0,
                      indexed_priority ? indexed_priority.mapped() : 0,
                      ~static_cast<uint64_t>(uid)});
  if (role->second.empty()) by_role_.erase(role);
}

ResourceGrant* VictimCursor::GetNextGrant(CycleBudget& budget) {
  budget.Consume(CycleBudget::kAgentVisitCost);
  if (Offer* offer = GetNextOffer()) return offer;
  Allocation* allocation = GetNextAllocationWithoutNotice(budget);
  return allocation != nullptr ? allocation : GetNextOverdueAllocation(budget);
}

Offer* VictimCursor::GetNextOffer() {
  if (offer_serial_bound_ == 0) return nullptr;
  Offer* offer = state_.offers().Find(offer_serial_bound_);
  if (offer == nullptr) offer = state_.offers().by_age().back();
  while (offer != nullptr && offer->serial >= offer_serial_bound_) offer = offer->age_link.previous;
  offer_serial_bound_ = offer != nullptr ? offer->serial : 0;
  return offer;
}

Allocation* VictimCursor::GetNextAllocationWithoutNotice(CycleBudget& budget) {
  if (!std::exchange(is_heap_built_, true)) {
    for (const auto& [role, allocations] : index_.by_role())
      EnqueueRole(role, allocations.begin()->first);
    budget.Consume(CycleBudget::kOfferCheckCost * index_.by_role().size());
  }
  if (const std::optional<RoleCursor> last = std::exchange(last_cursor_, std::nullopt)) {
    EnqueueRole(last->role, {last->next.is_essential, last->next.priority, last->next.age + 1});
  }
  for (; !role_heap_.empty(); role_heap_.pop()) {
    const RoleCursor& cursor = role_heap_.top();
    const auto role = index_.by_role().find(cursor.role);
    if (role == index_.by_role().end()) continue;
    const auto next = role->second.lower_bound(cursor.next);
    if (next == role->second.end()) continue;
    last_cursor_ = {cursor.role, next->first};
    role_heap_.pop();
    return next->second;
  }
  return nullptr;
}

// A role's excess is the weighted dominant share of its allocations beyond its guarantee, excluding
// those at risk.
void VictimCursor::EnqueueRole(const Role* role, VictimIndex::Key from) {
  const auto allocations = index_.by_role().find(role);
  if (allocations == index_.by_role().end()) return;
  const auto next = allocations->second.lower_bound(from);
  if (next == allocations->second.end()) return;
  double excess = 0;
  for (const SubtreeUsage& usage : role->own_group->usage) {
    const Scalar excess_amount = usage.GetAmount(GrantState::kAllocated, /*revocable=*/false) -
                                 snapshot_.GetAmountAtRisk(*role->own_group, usage.name) -
                                 role->quota.Get(usage.name).guarantee;
    excess = std::max(excess,
                      ComputeClusterFraction(excess_amount, state_.resource_names()[usage.name]));
  }
  role_heap_.push({role, next->first, excess / role->weight});
}

Allocation* VictimCursor::GetNextOverdueAllocation(CycleBudget& budget) {
  if (state_.notices().overdue_count() == 0) return nullptr;
  for (auto it = state_.notices().allocations().lower_bound(overdue_uid_bound_);
       it != state_.notices().allocations().begin();) {
    --it;
    budget.Consume(1);
    overdue_uid_bound_ = it->first;
    if (IsOverdue(*it->second)) return it->second;
  }
  return nullptr;
}

}  // namespace allot::core
