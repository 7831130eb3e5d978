#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "allot/core/scheduler/backfill/backfill_scheduler.h"
#include "allot/core/scheduler/holds/review_timer.h"
#include "allot/core/scheduler/placement/total_capacity_cache.h"
#include "allot/core/scheduler/registry/demand_registry.h"

namespace allot::core {

// Creates starvation holds for demands whose wait exceeds `hold_after` (if bypassed) or `max_wait`,
// replans them, and releases those that stall. A review processes the demands one at a time, in
// order of eligibility, so it can be suspended after any demand.
class StarvationController {
 public:
  StarvationController(ClusterState& state, TotalCapacityCache& total_capacity, HoldTable& holds,
                       SchedulingQueue& queue, DemandRegistry& registry,
                       BackfillScheduler& backfill)
      : state_(state),
        total_capacity_(total_capacity),
        holds_(holds),
        queue_(queue),
        registry_(registry),
        backfill_(backfill),
        timer_(state.options().reclaim_interval) {}

  const ReviewTimer& timer() const { return timer_; }
  // Call after a change that may affect holds.
  void RequestReview();
  void OnAllocationEnded(const Agent& agent);
  void SaveState(HeuristicState& heuristic_state) const;
  void RestoreState(const HeuristicState& heuristic_state);
  // Starts or continues a review, until `budget`, which must be unused, is exhausted.
  void RunReview(CycleBudget& budget);

  // Whether, in the last review, the planned start blocked a demand that is eligible for a hold.
  bool is_blocked_by_planned_start() const { return is_blocked_by_planned_start_; }

 private:
  class HoldCapacityView;
  using Limit = std::pair<const Role*, NameId>;

  void BeginReview();
  void ReviewDemand(Demand& demand, CycleBudget& budget);
  // Updates the hold's progress, and releases the hold if it has stalled. Returns false if the hold
  // must be replanned.
  bool RevalidateHold(Demand& demand, CycleBudget& budget);
  void PlanHold(Demand& demand, CycleBudget& budget);
  // `competes` is whether `demand` competes with the planned start.
  void AcquireHold(Demand& demand, bool competes, CycleBudget& budget);
  std::optional<std::vector<Hold::AgentAssignment>> PlanAgentAssignments(const Demand& demand,
                                                                         CycleBudget& budget);
  void AssignHold(Demand& demand, std::vector<Hold::AgentAssignment> agent_assignments);

  // Whether the limit on a model that `demand` could use has too little headroom now, and no
  // earlier hold is accumulating that headroom.
  bool IsBlockedByModelLimit(const Demand& demand) const;
  // Returns a non-root limit whose headroom, after earlier holds, is too small for the gang.
  std::optional<Limit> FindBlockingLimit(const Demand& demand) const;
  bool IsUnderAwaitedLimit(const GangRequest& request) const;
  bool IsLimitHeldByEarlierDemand(const Demand& demand, const Limit& limit) const;

  ClusterState& state_;
  TotalCapacityCache& total_capacity_;
  HoldTable& holds_;
  SchedulingQueue& queue_;
  DemandRegistry& registry_;
  BackfillScheduler& backfill_;
  ReviewTimer timer_;

  std::vector<std::pair<Uid, uint64_t>> last_end_by_slot_;  // The uid detects slot reuse.
  uint64_t end_count_ = 0;
  absl::flat_hash_map<ArrivalSequence, double> progress_;  // Each hold's score at its last review.

  // State of the review in progress. Agents and limits that an eligible demand requires but could
  // not hold are unavailable to later demands.
  std::deque<Uid> review_queue_;
  absl::flat_hash_set<Uid> awaited_agents_;
  absl::flat_hash_set<Limit> awaited_limits_;
  absl::flat_hash_set<uint64_t> blocked_class_serials_;
  bool is_blocked_by_planned_start_ = false;
};

}  // namespace allot::core
