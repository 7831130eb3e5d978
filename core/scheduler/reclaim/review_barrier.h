#pragma once

#include <cstddef>

#include "allot/core/base/cycle_budget.h"
#include "allot/core/scheduler/reclaim/reclaimer.h"

namespace allot::core {

// Interrupts placement for a review of claims. Without that review, a grant could take resources
// that an owed gang is about to claim, and be preempted immediately.
//
// These reviews ignore `reclaim_interval`, so their cost is bounded: each placement sweep has a
// step budget for cheap reviews, plus one expensive review if the timer is due.
class ReviewBarrier {
 public:
  ReviewBarrier(const ClusterState& state, Reclaimer& reclaimer)
      : state_(state), reclaimer_(reclaimer) {}

  // Whether a waiting gang could claim the resources about to be granted to `grantee`, which is
  // null for open offers. Returns false once the cost bound is reached. Must not be called during a
  // sorter traversal.
  bool IsContested(const Demand* grantee, CycleBudget& budget);
  // Whether a change has requested a review that has not finished.
  bool IsReviewPending() const { return reclaimer_.timer().IsPending(); }
  // Whether the cost bound allows a review now.
  bool IsReviewAffordable() const;
  // Raises the barrier if IsReviewAffordable(). Returns whether the barrier is raised.
  bool TryRaiseBarrier();
  bool is_raised() const { return is_raised_; }
  // Call after running the review.
  void ClearBarrier() { is_raised_ = false; }
  // Resets the per-sweep step budget.
  void EndSweep();

 private:
  // In CycleBudget steps.
  static constexpr size_t kCheapReviewCost = 20'000;
  static constexpr size_t kMaxCostPerSweep = 100'000;
  static constexpr size_t kMaxSearchCost = 2'000;

  bool IsReviewCheap() const;

  const ClusterState& state_;
  Reclaimer& reclaimer_;
  bool is_raised_ = false;
  size_t cost_in_sweep_ = 0;
  size_t search_cost_in_sweep_ = 0;  // The part of `cost_in_sweep_` that IsContested() consumed.
  bool had_expensive_review_ = false;
};

}  // namespace allot::core
