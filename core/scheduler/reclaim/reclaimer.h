#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "allot/core/scheduler/holds/review_timer.h"
#include "allot/core/scheduler/reclaim/victim_minimizer.h"
#include "allot/core/scheduler/reclaim/victim_selector.h"

namespace allot::core {

// Preempts borrowed resources to satisfy guarantees. A review has three stages:
//
// 1. Checks each existing claim, in arrival order, and replans it if it is invalid.
// 2. Creates a claim for each owed gang, in fair-share order, if victims are found. Gangs under a
// child's guarantee precede those that claim its parent's.
// 3. Withdraws each notice that no claim needs.
//
// Claims are holds, so they are persisted. A review leaves valid claims unchanged, so the notices
// are stable under steady demand and across a restart. A review can be suspended after any step.
class Reclaimer {
 public:
  Reclaimer(ClusterState& state, TotalCapacityCache& total_capacity, HoldTable& holds,
            QuotaLendingTracker& lending_tracker, SchedulingQueue& queue, DemandRegistry& registry)
      : state_(state),
        holds_(holds),
        total_capacity_(total_capacity),
        lending_tracker_(lending_tracker),
        queue_(queue),
        registry_(registry),
        timer_(state.options().reclaim_interval),
        snapshot_(state, total_capacity, holds),
        victims_(state, registry) {}

  const ReviewTimer& timer() const { return timer_; }
  // Call after a change that may affect claims.
  void RequestReview();
  // Starts or continues a review, until `budget`, which must be unused, is exhausted.
  void RunReview(CycleBudget& budget);

  // Calls `visit`, in fair-share order, for the queues with waiting gangs whose roles may have an
  // unmet guarantee. Stops when `visit` returns false or `budget` is exhausted.
  void ForEachQueueWithUnmetGuarantee(CycleBudget& budget,
                                      absl::FunctionRef<bool(const FrameworkQueue&)> visit);

  // DemandScheduler forwards cluster state notifications through these methods.
  ReclaimSnapshot& snapshot() { return snapshot_; }
  VictimIndex& victims() { return victims_; }
  void OnHoldChanged(const Demand& demand);
  void OnAllocationChanged(Allocation& allocation) {
    ++allocation_version_;
    snapshot_.SyncWithNotice(allocation);
    victims_.ReindexAllocation(allocation);
  }
  // Increases whenever the resources, end time or notice of an allocation change.
  uint64_t allocation_version() const { return allocation_version_; }

 private:
  enum class Stage : uint8_t { kExistingClaims, kNewClaims, kNotices };

  // Checks a demand's claim, or adds gangs to it until it has `max_gangs`.
  struct Task {
    Uid demand{};
    uint32_t max_gangs = 0;              // Zero to only check the existing claim.
    ArrivalSequence arrival_sequence{};  // Set for a claim that is being replanned.
  };

  void BeginReview();
  void ImportClaims();
  // Returns whether the review is complete.
  bool AdvanceReview(CycleBudget& budget);
  // Each returns false if the budget was exhausted.
  bool RunTasks(CycleBudget& budget);
  bool AddGangsToClaim(Demand& demand, const Task& task, CycleBudget& budget);
  bool ReviewNotices(CycleBudget& budget);

  bool CanClaim(const Demand& demand);
  void CheckClaim(ReclaimHold& claim, CycleBudget& budget);
  bool IsClaimValid(ReclaimHold& claim, const Entitlement& entitlement, CycleBudget& budget);
  bool IsVictimNeeded(const Victim& victim, VictimMinimizer& minimizer) const;
  void EnqueueOwedDemands(CycleBudget& budget);
  ReclaimHold& CreateAdmittedClaim(Demand& demand, const Task& task,
                                   const Entitlement& entitlement);
  std::unique_ptr<VictimSelector>& GetOrCreateSelector(const Demand& demand,
                                                       const Entitlement& entitlement);

  // Applies the planned claims to the hold table, sends the notices, and rescinds the victim
  // offers.
  void CommitPlan(CycleBudget& budget);
  void CommitClaims();
  // Schedules the eviction of all members of a victim that is still needed. A member may have had a
  // notice with another cause until now.
  void EvictRemainingMembers(Victim victim);

  ClusterState& state_;
  HoldTable& holds_;
  TotalCapacityCache& total_capacity_;
  QuotaLendingTracker& lending_tracker_;
  SchedulingQueue& queue_;
  DemandRegistry& registry_;
  ReviewTimer timer_;
  ReclaimSnapshot snapshot_;
  VictimIndex victims_;
  uint64_t allocation_version_ = 0;
  absl::btree_set<Uid> claims_to_import_;  // Demands whose claim is not in the snapshot.
  std::vector<Uid> overdue_victims_;       // Selected if no other victim exists.

  // State of the review in progress.
  Stage stage_ = Stage::kExistingClaims;
  std::deque<Task> tasks_;
  // Keyed by scheduling class serial, and by demand uid if equivalent demands could get different
  // results. Null once the selector has failed.
  absl::flat_hash_map<std::pair<uint64_t, Uid>, std::unique_ptr<VictimSelector>> selectors_;
  absl::flat_hash_set<Uid> replanning_demands_;  // Their holds are unchanged until replanning ends.
  bool is_awaiting_reconnect_ = false;
  Uid last_reviewed_notice_{};
  absl::flat_hash_set<std::pair<Uid, uint32_t>> reviewed_gang_steps_;  // Gang uid and growth step.

  // Planned but not yet committed. All are empty between calls.
  absl::btree_set<Uid> changed_demands_;
  std::vector<Victim> selected_victims_;
  std::vector<Victim> victims_to_evict_;
  bool is_committing_ = false;
};

}  // namespace allot::core
