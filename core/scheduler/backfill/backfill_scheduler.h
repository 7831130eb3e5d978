#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"

#include "allot/core/scheduler/backfill/earliest_start_search.h"
#include "allot/core/scheduler/placement/total_capacity_cache.h"
#include "allot/core/scheduler/registry/demand_registry.h"

namespace allot::core {

// EASY backfill: assigns a planned start to the first gang that does not fit, and updates it after
// changes. The planned start is a hold, so it is persisted, and HoldTable withholds its resources
// from other demands.
class BackfillScheduler {
 public:
  struct Context {
    ClusterState& state;
    EndTimeIndex& end_time_index;
    BackfillSlack& slack;
    AgentIndex& free_index;
    TotalCapacityCache& total_capacity;
    HoldTable& holds;
    SchedulingQueue& queue;
    DemandRegistry& registry;
  };

  explicit BackfillScheduler(const Context& context) : context_(context) {}

  // Updates the quota that the planned start leaves to other demands, without changing the start. A
  // restart, or a change of roles or end times, discards that quota.
  void RefreshSlack(CycleBudget& budget);
  // Call before each call of an allocation cycle. Replans the start if its inputs have changed.
  void ReviewPlannedStart(CycleBudget& budget);
  void BeginSweep();
  // Returns the time at which ReviewPlannedStart() is next due, if the cluster state does not
  // change.
  Time GetNextReviewTime() const;

  // Whether a gang that does not fit could get a planned start now.
  bool CanPlanStart() const {
    return context_.holds.planned_demand() == nullptr &&
           !context_.end_time_index.entries().empty() && !is_yielding_;
  }
  // Assigns the planned start to the first eligible gang ahead of `position`, or of all gangs if
  // `position.framework_role` is null. Those gangs must already have been tried. Must not be called
  // during a sorter traversal. Returns whether a start was planned.
  bool PlanStartAheadOf(const QueuePosition& position, AllocationPass pass, CycleBudget& budget);
  // Searches for other agents for the planned gang, at the same start time, so that `assignments`
  // can be granted to `demand`. On success, CommitMove() or CancelMove() must follow, after any
  // sorter traversal has ended.
  bool TryPrepareMove(const Demand& demand, const GangAssignment& assignments, CycleBudget& budget);
  void CommitMove() {
    if (pending_move_) {
      SetPlannedStart(*context_.holds.planned_demand(),
                      *std::exchange(pending_move_, std::nullopt));
    }
  }
  void CancelMove() { pending_move_.reset(); }
  // Whether TryPrepareMove() could make `demand` fit.
  bool ShouldTryMove(const Demand& demand) const;
  bool WouldDelayPlannedStart(const Allocation& allocation, Time end);

  // Queries for StarvationController.

  // Whether `demand` shares a limit with the planned gang; or could use an agent held for that
  // gang, and does not fit on the agents that the gang cannot use.
  bool IsCompetingWithPlannedStart(const Demand& demand, CycleBudget& budget) const;
  // Whether `demand` fits in the capacity that no claim or starvation hold withholds, once all
  // grants with an end time have ended.
  bool CanFitAfterTimedGrantsEnd(const Demand& demand, CycleBudget& budget);
  // Whether IsCompetingWithPlannedStart() and CanFitAfterTimedGrantsEnd() are true for every
  // feasible waiting demand. May return false negatives.
  bool AreAllDemandsAwaitingPlannedStart() const;
  // While `is_yielding` is set, no gang gets the next planned start, because a demand is eligible
  // for a starvation hold.
  void SetYielding(bool is_yielding) {
    if (std::exchange(is_yielding_, is_yielding) != is_yielding) ++yielding_version_;
  }
  bool is_yielding() const { return is_yielding_; }
  // Increases whenever is_yielding() changes.
  uint64_t yielding_version() const { return yielding_version_; }

  // Cluster state notifications, forwarded by DemandScheduler.
  void OnGrantAdded(const ResourceGrant& grant);
  void OnGrantChanging(const ResourceGrant& grant);
  void OnGrantChanged(const ResourceGrant& grant);
  void OnGrantEnded(const ResourceGrant& grant);
  void OnAgentChanged(Agent& agent, AgentChange change);
  void OnAgentResourcesFreed() { ++release_count_; }
  void OnAgentResourcesGranted(Agent& agent);
  void OnRoleConfigured();
  void OnHoldChanged(const Demand& demand);

 private:
  struct ReservationCandidate {
    Demand* demand = nullptr;
    std::optional<EarliestStartSearch::BackfillReservation> start;
  };

  EarliestStartSearch MakeStartSearch(const Demand& demand, CycleBudget& budget);
  AgentIndex& GetEventualIndex();
  bool IsStale() const;
  // Returns when the planned gang stops yielding quota to starvation holds, or kNever if a review
  // has run since that time. No grant necessarily ends at that time.
  Time GetYieldEndTime() const;
  std::optional<EarliestStartSearch::BackfillReservation> FindStart(const Demand& demand,
                                                                    CycleBudget& budget);
  // Returns the oldest demand that has waited `max_wait` and for which a start can be planned.
  ReservationCandidate FindOverdueCandidate(CycleBudget& budget);
  void SetPlannedStart(Demand& demand, EarliestStartSearch::BackfillReservation start);
  void DiscardSlackQuota();
  void CancelPlannedStart(Demand& demand);
  bool IsEndedByPlannedStart(const ResourceGrant& grant) const {
    return context_.holds.planned_demand() != nullptr &&
           grant.end <= context_.holds.planned_start();
  }

  const Context context_;
  bool is_yielding_ = false;
  uint64_t yielding_version_ = 0;

  // Changes since the start was last planned: those that may allow an earlier start, and whether
  // the start may be invalid.
  int64_t release_count_ = 0;
  uint64_t planned_quota_version_ = 0;
  uint64_t planned_class_serial_ = 0;  // The scheduling class that the start was planned for.
  bool needs_replan_ = false;
  Time cooldown_end_;
  Time last_review_;
  bool is_setting_start_ = false;
  std::optional<EarliestStartSearch::BackfillReservation> pending_move_;

  uint64_t sweep_number_ = 1;
  size_t wasted_steps_ = 0;  // Reset in each sweep.
  absl::flat_hash_set<std::pair<const Role*, uint64_t>>
      failed_moves_;  // Roles and gang hashes for which TryPrepareMove() failed.
};

}  // namespace allot::core
