#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"

#include "allot/core/offers/demand_scheduler_interface.h"
#include "allot/core/scheduler/backfill/backfill_scheduler.h"
#include "allot/core/scheduler/reclaim/review_barrier.h"
#include "allot/core/scheduler/registry/demand_registry.h"
#include "allot/core/scheduler/starvation/bypass_detector.h"

namespace allot::core {

// Places gangs one at a time: first those with a claim, then repeatedly one for the best-ranked
// framework role that has a fitting gang. An instance exists until the cycle's call returns or a
// review interrupts it. Progress is marked in the queue, so the next instance resumes there.
//
// The placer traverses the sorter until a framework role has a fitting gang. If few equivalence
// classes may fit, it marks their queues as selected and visits only those, regardless of how many
// others rank ahead.
class Placer final : public DemandSchedulerHook {
 public:
  struct Context {
    ClusterState& state;
    AgentIndex& index;
    const HoldTable& holds;
    UnschedulableIndex& unschedulable_index;
    SchedulingQueue& queue;
    DemandRegistry& registry;
    BypassDetector& bypass_detector;
    BackfillScheduler& backfill;
    ReviewBarrier& barrier;
    ResourceRatioEstimator& ratio_estimator;
    // The arrival sequence at which PlaceClaims() resumes; nullopt after every claim is tried.
    std::optional<ArrivalSequence>& next_claim;
  };

  Placer(const Context& context, CycleBudget& budget) : context_(context), budget_(budget) {}

  // Grants the claims that fit, oldest first, so that no other grant can consume the guarantee or
  // quota that their victims have freed. Returns false if the budget is exhausted.
  bool PlaceClaims();
  void BeginPass(AllocationPass pass);
  // Returns whether a review of claims must precede open offers.
  bool RaiseBarrierForOffers() {
    return context_.barrier.IsContested(nullptr, budget_) && IsReviewStale() &&
           context_.barrier.TryRaiseBarrier();
  }
  // Places all gangs that still fit. Returns false if the budget or the review barrier interrupted
  // it.
  bool PlaceRemaining();

  SubtreeFlags GetCompetingFlags() override;
  DemandPlacementStatus PlaceHigherRankedDemands(FrameworkRole& open_role, Agent& agent,
                                                 const ResourceSlices& slices) override;

  size_t placed_unit_count() const { return placed_unit_count_; }
  bool is_out_of_budget() const { return is_out_of_budget_; }

 private:
  struct PlacementCandidate {
    Demand* demand = nullptr;
    GangAssignment assignments;
  };

  SubtreeFlags GetWaitingFlag() const;
  bool IsReviewStale() const {
    return has_granted_or_planned_ ||
           context_.state.offers().last_serial() != initial_offer_serial_ ||
           context_.barrier.IsReviewPending();
  }
  // Returns false if a review of claims must precede the grant. May replace `candidate`.
  bool CheckForContention(PlacementCandidate& candidate);
  // Replaces `candidate` with a gang that fits on its hold. Returns whether one exists.
  bool SelectReadyHolder(PlacementCandidate& candidate);
  DemandPlacementStatus PlaceGangs(const FrameworkRole* open_role);
  // Traverses the sorter once, up to `open_role`. Returns whether another traversal is needed
  // because the order or the marks changed.
  bool FindNextCandidate(const FrameworkRole* open_role, PlacementCandidate& candidate);
  // If few equivalence classes may fit, marks their queues as selected and returns true.
  bool TryNarrowSearch();
  // Sets `candidate` to the first gang of `queue` that fits, if any. Returns false if the budget
  // was exhausted first.
  bool FindCandidateInQueue(FrameworkQueue& queue, PlacementCandidate& candidate);
  // Advances `next` past the heads that cannot fit. Returns false, leaving `next` unchanged, if the
  // scan takes more than `max_steps` steps.
  bool SkipUnschedulableHeads(const FrameworkQueue& queue,
                              FrameworkQueue::Demands::const_iterator& next, size_t max_steps);
  bool ShouldTryShortestFirst() const;
  bool TryDemand(Demand& demand, PlacementCandidate& candidate);
  bool IsEligible(const Demand& demand);
  std::optional<GangAssignment> TryPlanDemand(Demand& demand);
  PlacementPlan PlanGangInView(const CapacityView& view, Demand& demand);
  PlacementPlan PlanInterchangeableUnits(const CapacityView& view, Demand& demand);
  PlacementPlan PlanStructuredGang(const CapacityView& view, Demand& demand);
  // Plans one gang on the agents of the demand's hold.
  PlacementPlan PlanGangOnHeldAgents(const CapacityView& view, const Demand& demand);
  // Returns the demand that receives the assignments: an equivalent demand that has waited longer,
  // if any. Such a demand can rank behind `candidate` if holds were created out of arrival order,
  // or if the budget left marks or feasibility stale.
  Demand& SelectGrantee(const PlacementCandidate& candidate);
  // Grants `candidate`, unless a gang that it would bypass gets a planned start instead.
  void GrantCandidate(PlacementCandidate& candidate);
  // Plans a start for a gang ahead of `position`. Returns whether a start was planned.
  bool PlanStartAheadOf(const QueuePosition& position);
  // Clears the recorded failures, because a planned start was created or removed.
  void RestartPass();

  const Context context_;
  CycleBudget& budget_;
  const uint64_t initial_offer_serial_ = context_.state.offers().last_serial();
  AllocationPass pass_ = AllocationPass::kEveryone;
  size_t placed_unit_count_ = 0;
  bool is_out_of_budget_ = false;
  bool has_granted_or_planned_ = false;

  bool is_narrowed_ = false;
  size_t failure_count_ = 0;  // Queues without a fitting gang in this pass.
  size_t narrowing_threshold_ = 0;
  absl::flat_hash_map<const Demand*, SpreadCache> spread_caches_;
};

}  // namespace allot::core
