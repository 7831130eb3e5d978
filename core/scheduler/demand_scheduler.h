#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/placer.h"
#include "allot/core/scheduler/queue/feasibility_checker.h"
#include "allot/core/scheduler/queue/pending_reason_cache.h"
#include "allot/core/scheduler/reclaim/reclaimer.h"
#include "allot/core/scheduler/starvation/starvation_controller.h"

namespace allot::core {

// Owns all components of demand scheduling. Observes the cluster state, and forwards each change to
// the components that it affects.
class DemandScheduler final : public ClusterStateObserver {
 public:
  explicit DemandScheduler(ClusterState& state);

  const DemandRegistry& registry() const { return registry_; }
  const SchedulingQueue& queue() const { return queue_; }
  const HoldTable& holds() const { return holds_; }
  AgentIndex& free_index() { return free_index_; }
  TotalCapacityCache& total_capacity() { return total_capacity_; }
  PendingReasonCache& pending_reasons() { return pending_reasons_; }
  DemandView MakeDemandView(const Demand& demand);

  // See the DemandRegistry methods of the same names.
  Demand& SetDemand(Framework& framework, ObjectVersion object_version, const DemandId& id,
                    const DemandSpec& spec, DemandSelectors selectors);
  void EraseDemand(Demand& demand);
  void CancelJob(Demand& demand, Time deadline) { registry_.CancelJob(demand, deadline); }
  void SetPayload(Demand& demand, Payload payload) {
    registry_.SetPayload(demand, std::move(payload));
  }
  void FinishAllocation(Allocation& allocation, const std::optional<RunOutcome>& outcome) {
    registry_.FinishAllocation(allocation, outcome);
  }
  void BeginLoading();
  Demand& LoadDemand(Framework& framework, const DemandRecord& record, DemandSelectors selectors) {
    return registry_.LoadDemand(framework, record, std::move(selectors));
  }
  void LoadRun(Demand& demand, const Run& run) { registry_.LoadRun(demand, run); }
  void FinishLoading(absl::FunctionRef<std::optional<Hold>(Demand&)> take_hold);

  // Removes the run-once demands that finished at least `keep_finished` ago.
  void EraseExpiredJobs();
  HeuristicState GetHeuristicState() const;
  void SetHeuristicState(const HeuristicState& heuristic_state);

  bool WouldDelayPlannedStart(const Allocation& allocation, Time end) {
    return backfill_.WouldDelayPlannedStart(allocation, end);
  }

  bool HasWork() const;
  // Whether every hold has been reviewed since the last change that could invalidate it.
  bool AreHoldsReviewed() const;
  // Whether placement has stopped for a review of claims, which FinishCycle() runs.
  bool is_barrier_raised() const { return barrier_.is_raised(); }
  // Returns the due time of the next review, which may be in the past.
  Time GetNextReviewTime() const;

  // Determines which demands are feasible, which affects loan recalls and tie-breaks in the sorter.
  // Returns false if the budget was exhausted before grants can proceed.
  bool UpdateFeasibility(CycleBudget& budget);
  // Each call of an allocation cycle runs PrepareCycle(), MakePlacer(), the placer's passes and
  // FinishCycle(), in that order.
  bool PrepareCycle(CycleBudget& budget);
  Placer MakePlacer(CycleBudget& budget);
  // `is_sweep_complete` is whether both passes finished. Reviews may exceed `budget` by a quarter.
  void FinishCycle(const Placer& placer, bool is_sweep_complete, bool has_granted,
                   CycleBudget& budget);

 private:
  // Each version is a sum of counters that never decrease, so it changes whenever any of them does.
  // The first covers the changes that may allow a demand to be placed, or that may affect a claim
  // or a notice; the second, those that can only allow a waiting demand to be placed; the third,
  // all changes that may affect why a demand is waiting.
  uint64_t GetInputVersion() const;
  uint64_t GetUnblockVersion() const;
  uint64_t GetPendingReasonVersion() const;
  bool ShouldStartSweep() const;
  void OnHoldChanged(Demand& demand);
  void RunDueReviews(bool is_sweep_complete, CycleBudget& budget);

  void OnAgentChanged(Agent& agent, AgentChange change) override;
  void OnAgentAvailabilityIncreased(Agent& agent) override;
  void OnAgentResourcesGranted(Agent& agent) override;
  void OnAgentRemoving(Agent& agent) override;
  void OnFrameworkChanging(Framework& framework) override;
  void OnFrameworkChanged(Framework& framework) override;
  void OnFrameworkRemoving(Framework& framework) override {
    registry_.EraseFrameworkDemands(framework);
  }
  void OnFrameworkRoleChanged(FrameworkRole& framework_role) override;
  void OnRoleConfigured(const RolePath& role) override;
  void OnRoleDurationsChanged(const Role& role) override { registry_.OnDurationsChanged(role); }
  void OnUnitOffered(const Offer& offer) override;
  void OnUnitOfferEnded(const Offer& offer, OfferEndReason end_reason) override;
  void OnAllocationChanging(Allocation& allocation) override {
    backfill_.OnGrantChanging(allocation);
  }
  void OnAllocationCreated(Allocation& allocation) override;
  void OnAllocationChanged(Allocation& allocation) override;
  void OnAllocationEnded(Allocation& allocation, Lost::Cause cause) override;

  ClusterState& state_;
  AgentIndex free_index_;
  TotalCapacityCache total_capacity_;
  EndTimeIndex end_time_index_;
  BackfillSlack slack_;
  HoldTable holds_;
  UnschedulableIndex unschedulable_index_;
  QuotaLendingTracker lending_tracker_;
  SchedulingQueue queue_;
  DemandRegistry registry_;
  FeasibilityChecker feasibility_checker_;
  BypassDetector bypass_detector_;
  BackfillScheduler backfill_;
  StarvationController starvation_controller_;
  Reclaimer reclaimer_;
  ReviewBarrier barrier_;
  PendingReasonCache pending_reasons_;
  ResourceRatioEstimator ratio_estimator_;
  std::optional<ArrivalSequence> next_claim_;  // See Placer::Context.

  // The versions at the start of the last sweep. The first is absent if the sweep must be repeated.
  std::optional<uint64_t> swept_input_version_;
  uint64_t swept_unblock_version_ = 0;
  // The number of calls to UpdateFeasibility(), which begins each call of an allocation cycle.
  uint64_t cycle_count_ = 0;
  bool is_sweeping_ = false;
  bool needs_another_sweep_ = false;  // See UnschedulableIndex::has_filtered_class().
  bool is_resuming_ = false;  // From FinishLoading() until the feasibility check that follows.
  Time sweep_incomplete_since_ = kNever;
  // The last call spent its whole budget on failed placements. A new sweep would only repeat them.
  bool defers_new_sweep_ = false;
  std::optional<Time> feasibility_check_start_;
  Time index_expiry_;
  Constraints previous_constraints_;  // Of the framework whose spec is being updated.
};

}  // namespace allot::core
