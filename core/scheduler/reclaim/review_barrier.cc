#include "allot/core/scheduler/reclaim/review_barrier.h"

#include "allot/core/scheduler/demand/eligibility.h"
#include "allot/core/scheduler/reclaim/entitlement.h"

namespace allot::core {
namespace {

// Returns the lowest role whose guarantee covers the next gang of `demand` for every guaranteed
// resource name that it needs, or null. No role outside that role's subtree can preempt the gang.
const Role* FindProtectingRole(const Demand& demand, const QuotaOverlay& quota) {
  const std::optional<Entitlement> entitlement = ComputeEntitlement(demand.request(), 1, quota);
  if (!entitlement || !entitlement->free_only.empty()) return nullptr;
  const Role* highest = entitlement->claimant;
  for (const Entitlement::UnmetGuarantee& guarantee : entitlement->unmet_guarantees) {
    if (highest->IsWithin(*guarantee.role)) highest = guarantee.role;
  }
  return highest;
}

}  // namespace

bool ReviewBarrier::IsContested(const Demand* grantee, CycleBudget& budget) {
  if (state_.role_tree().root().descendant_guarantees.empty() || !IsReviewAffordable() ||
      search_cost_in_sweep_ >= kMaxCostPerSweep || (grantee != nullptr && grantee->HasClaim())) {
    return false;
  }
  const QuotaOverlay quota(state_);
  const Role* protecting_role = grantee != nullptr ? FindProtectingRole(*grantee, quota) : nullptr;
  const auto can_contest_grant = [&](const Demand& competitor) {
    // A grant may have changed the demand's scheduling class, whose feasibility is then not yet
    // known.
    if (competitor.scheduling_class()->IsInfeasible() ||
        competitor.queue_entry->claimed_gang_count >= competitor.gang_count() ||
        !IsSchedulable(state_, competitor)) {
      return false;
    }
    const std::optional<Entitlement> entitlement =
        ComputeEntitlement(competitor.request(), 1, quota);
    if (!entitlement || grantee == nullptr) return entitlement.has_value();
    if (grantee->framework_role()->role->IsWithin(*entitlement->claimant)) return false;
    // A competitor that recalls no loan has not been tried in the guarantees pass.
    return protecting_role == nullptr || entitlement->claimant->IsWithin(*protecting_role) ||
           competitor.scheduling_class()->recalls->suspended_gang_count > 0;
  };
  CycleBudget search_budget(kMaxSearchCost);
  bool is_contested = false;
  reclaimer_.ForEachQueueWithUnmetGuarantee(search_budget, [&](const FrameworkQueue& queue) {
    for (const auto& [order, head] : queue.heads()) {
      if (is_contested || search_budget.IsExhausted()) break;
      search_budget.Consume(CycleBudget::kOfferCheckCost);
      is_contested = can_contest_grant(*head);
    }
    return !is_contested;
  });
  budget.Consume(search_budget.consumed());
  cost_in_sweep_ += search_budget.consumed();
  search_cost_in_sweep_ += search_budget.consumed();
  return is_contested;
}

bool ReviewBarrier::TryRaiseBarrier() {
  if (!IsReviewAffordable()) return false;
  if (!reclaimer_.timer().is_running()) {
    had_expensive_review_ = had_expensive_review_ || !IsReviewCheap();
    cost_in_sweep_ += CycleBudget::kGrantCost + reclaimer_.timer().last_cost();
  }
  is_raised_ = true;
  return true;
}

void ReviewBarrier::EndSweep() {
  cost_in_sweep_ = 0;
  search_cost_in_sweep_ = 0;
  had_expensive_review_ = false;
}

bool ReviewBarrier::IsReviewCheap() const {
  return reclaimer_.timer().last_cost() <= kCheapReviewCost && cost_in_sweep_ < kMaxCostPerSweep;
}

bool ReviewBarrier::IsReviewAffordable() const {
  const ReviewTimer& timer = reclaimer_.timer();
  return state_.options().enable_claims &&
         (timer.is_running() || IsReviewCheap() ||
          (!had_expensive_review_ && timer.GetDueTime() <= state_.now()));
}

}  // namespace allot::core
