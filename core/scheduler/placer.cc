#include "allot/core/scheduler/placer.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "allot/core/scheduler/demand/eligibility.h"
#include "allot/core/scheduler/demand/gang_members.h"
#include "allot/core/scheduler/placement/topology_placement.h"
#include "allot/core/scheduler/queue/equivalent_demands.h"

namespace allot::core {
namespace {

constexpr size_t kMinAttemptsBeforeSkip = 4;

// Whether granting `assignments` could invalidate another claim, or the rest of the claim of
// `demand`.
bool MayInvalidateClaims(const HoldTable& holds, const Demand& demand,
                         const GangAssignment& assignments) {
  const GangRequest& request = demand.request();
  if (!demand.HasClaim() || (holds.claims().size() == 1 &&
                             (request.IsSimple() || demand.hold->CountUnits() <= request.size))) {
    return false;
  }
  const auto is_claimed = [&](const UnitAssignment& assignment) {
    const std::vector<HoldTable::AgentHold>& agent_holds = holds.GetHoldsOnAgent(*assignment.agent);
    return !agent_holds.empty() && agent_holds.front().demand->HasClaim();
  };
  return std::ranges::any_of(assignments, is_claimed) &&
         !IsGangOfPlan(request, assignments, demand.hold->agent_assignments);
}

}  // namespace

bool Placer::PlaceClaims() {
  pass_ = AllocationPass::kGuarantees;
  const HoldTable::Holders& claims = context_.holds.claims();
  auto claim = context_.next_claim ? claims.lower_bound(*context_.next_claim) : claims.end();
  for (bool is_first = true; claim != claims.end(); is_first = false) {
    is_out_of_budget_ = !is_first && budget_.IsExhausted();
    if (is_out_of_budget_) return false;
    const auto [arrival_sequence, demand] = *claim;
    PlacementCandidate candidate;
    if (TryDemand(*demand, candidate)) {
      GrantCandidate(candidate);
      claim = claims.lower_bound(*context_.next_claim);  // The grant invalidated the iterator.
    } else {
      context_.next_claim = ArrivalSequence{static_cast<uint64_t>(arrival_sequence) + 1};
      ++claim;
    }
  }
  context_.next_claim.reset();
  return true;
}

void Placer::BeginPass(AllocationPass pass) {
  pass_ = pass;
  failure_count_ = 0;
  is_narrowed_ = context_.registry.waiting_unit_count() == 0 || TryNarrowSearch();
}

SubtreeFlags Placer::GetWaitingFlag() const {
  if (is_narrowed_ && !context_.state.sorter().policy().DependsOnPlacementFailures())
    return subtree_flag::kCandidateUnits;
  return pass_ == AllocationPass::kGuarantees ? subtree_flag::kUntriedUnits
                                              : subtree_flag::kSchedulableUnits;
}

SubtreeFlags Placer::GetCompetingFlags() {
  return GetWaitingFlag() | subtree_flag::kNotBypassed |
         (context_.backfill.CanPlanStart() ? subtree_flag::kWaitingUnits : 0);
}

bool Placer::PlaceRemaining() {
  if (PlaceGangs(nullptr) == DemandPlacementStatus::kInterrupted) return false;
  if (pass_ == AllocationPass::kEveryone && context_.registry.waiting_unit_count() > 0)
    context_.backfill.PlanStartAheadOf({}, pass_, budget_);
  return true;
}

bool Placer::PlanStartAheadOf(const QueuePosition& position) {
  if (!context_.backfill.CanPlanStart() ||
      !context_.backfill.PlanStartAheadOf(position, pass_, budget_))
    return false;
  RestartPass();
  return true;
}

void Placer::RestartPass() {
  has_granted_or_planned_ = true;
  context_.unschedulable_index.ApplyPendingEvents();
  context_.queue.ClearMarks();
  spread_caches_.clear();
  BeginPass(pass_);
}

DemandPlacementStatus Placer::PlaceHigherRankedDemands(FrameworkRole& open_role, Agent& agent,
                                                       const ResourceSlices& slices) {
  const bool had_planned_start = context_.holds.planned_demand() != nullptr;
  Sorter::SetOwnFlags(open_role, subtree_flag::kSelected, subtree_flag::kSelected);
  const DemandPlacementStatus outcome = PlaceGangs(&open_role);
  Sorter::SetOwnFlags(open_role, subtree_flag::kSelected, 0);
  if (outcome != DemandPlacementStatus::kNonePlaced) return outcome;
  if (had_planned_start != (context_.holds.planned_demand() != nullptr) ||
      PlanStartAheadOf({&open_role}))
    return DemandPlacementStatus::kSomePlaced;
  const UnitAssignment assignment{&agent, slices};
  context_.bypass_detector.RecordGrant(open_role, std::nullopt, {&assignment, 1}, budget_);
  return outcome;
}

DemandPlacementStatus Placer::PlaceGangs(const FrameworkRole* open_role) {
  const size_t initial_placed_count = placed_unit_count_;
  while (true) {
    // Without an open framework to rank against, stop as soon as no selected queue remains.
    const bool has_selected_queue =
        (context_.state.sorter().RefreshFlags() & subtree_flag::kCandidateUnits) != 0;
    if (open_role == nullptr && is_narrowed_ && !has_selected_queue) break;
    PlacementCandidate candidate;
    const bool should_repeat = FindNextCandidate(open_role, candidate);
    if (candidate.demand != nullptr) {
      if (!CheckForContention(candidate)) return DemandPlacementStatus::kInterrupted;
      GrantCandidate(candidate);
    }
    if (!should_repeat) break;
    if (!is_narrowed_ && failure_count_ >= narrowing_threshold_) is_narrowed_ = TryNarrowSearch();
    if (budget_.IsExhausted()) {
      is_out_of_budget_ = true;
      return DemandPlacementStatus::kInterrupted;
    }
  }
  return placed_unit_count_ > initial_placed_count ? DemandPlacementStatus::kSomePlaced
                                                   : DemandPlacementStatus::kNonePlaced;
}

bool Placer::CheckForContention(PlacementCandidate& candidate) {
  if ((!IsReviewStale() && context_.holds.empty()) ||
      !context_.barrier.IsContested(candidate.demand, budget_))
    return true;
  if (IsReviewStale() && context_.barrier.TryRaiseBarrier()) {
    context_.backfill.CancelMove();
    return false;
  }
  // A hold can exclude a claim from its agents, so a ready holder starts before a borrower.
  if (candidate.demand->hold == nullptr && SelectReadyHolder(candidate))
    context_.backfill.CancelMove();
  return true;
}

bool Placer::SelectReadyHolder(PlacementCandidate& candidate) {
  constexpr size_t kMaxHoldersTried = 8;
  const auto try_holder = [&](Demand* holder) {
    if (holder == nullptr || holder->hold->agent_assignments.empty() ||
        !CanDeliverGang(context_.state, *holder))
      return false;
    PlacementPlan plan = PlanGangOnHeldAgents(
        FreeCapacityView(context_.state, context_.index, &context_.holds, *holder), *holder);
    if (plan.fit_error) return false;
    spread_caches_.erase(candidate.demand);
    spread_caches_.erase(holder);
    candidate = {holder, std::move(plan.assignments)};
    return true;
  };
  const auto holders = context_.holds.starvation_holds() | std::views::values;
  return std::ranges::any_of(holders | std::views::take(kMaxHoldersTried), try_holder) ||
         try_holder(context_.holds.planned_demand());
}

bool Placer::FindNextCandidate(const FrameworkRole* open_role, PlacementCandidate& candidate) {
  const bool failures_change_order = context_.state.sorter().policy().DependsOnPlacementFailures();
  const LeafPredicate search{.any_of = GetWaitingFlag() | subtree_flag::kSelected,
                             .guarantee_only = pass_ == AllocationPass::kGuarantees};
  bool should_repeat = false;
  context_.state.sorter().TraverseLeaves(search, [&](const Node& leaf_node) {
    if (&leaf_node == open_role) return false;
    FrameworkQueue& queue = *context_.queue.FindFrameworkQueue(leaf_node);
    should_repeat = !FindCandidateInQueue(queue, candidate) || candidate.demand != nullptr;
    if (should_repeat) return false;
    context_.queue.MarkQueue(queue,
                             pass_ == AllocationPass::kEveryone ? PassProgress::kBothPassesDone
                                                                : PassProgress::kFirstPassDone,
                             /*is_selected=*/false);
    budget_.Consume(CycleBudget::kAgentVisitCost);
    ++failure_count_;
    should_repeat = failures_change_order || budget_.IsExhausted() ||
                    (!is_narrowed_ && failure_count_ >= narrowing_threshold_);
    return !should_repeat;
  });
  return should_repeat;
}

// The step limit is proportional to `failure_count_`, so narrowing costs at most a constant factor
// of the traversal that it replaces.
bool Placer::TryNarrowSearch() {
  constexpr size_t kMinSteps = 8;
  const size_t max_steps = kMinSteps + (2 * failure_count_);
  narrowing_threshold_ = failure_count_ + max_steps;
  std::vector<FrameworkQueue*> queues;
  size_t step_count = 0;
  const bool is_complete = context_.unschedulable_index.ForEachRetryableClass(
      4 * max_steps, [&](const EquivalenceClass& equivalence_class) {
        return SchedulingQueue::ForEachFrameworkQueue(
            equivalence_class, [&](FrameworkQueue& queue) {
              const bool is_tried = queue.pass_progress() == PassProgress::kBothPassesDone ||
                                    (queue.pass_progress() == PassProgress::kFirstPassDone &&
                                     pass_ == AllocationPass::kGuarantees);
              if (!is_tried) queues.push_back(&queue);
              return ++step_count <= max_steps;
            });
      });
  budget_.Consume(step_count);
  if (!is_complete) return false;
  // Sort, so that hash table order cannot affect the random numbers of the `random` policy.
  std::ranges::sort(queues, {},
                    [](const FrameworkQueue* queue) { return queue->heads().begin()->first; });
  for (FrameworkQueue* queue : queues)
    context_.queue.MarkQueue(*queue, queue->pass_progress(), /*is_selected=*/true);
  return true;
}

bool Placer::ShouldTryShortestFirst() const {
  return context_.state.options().backfill_order == BackfillOrder::kShortest &&
         context_.holds.planned_demand() != nullptr;
}

bool Placer::FindCandidateInQueue(FrameworkQueue& queue, PlacementCandidate& candidate) {
  const bool by_duration = ShouldTryShortestFirst();
  if (by_duration && context_.holds.planned_demand()->framework_role() == queue.framework_role() &&
      TryDemand(*context_.holds.planned_demand(), candidate))
    return true;
  const FrameworkQueue::Demands& heads = by_duration ? queue.heads_by_duration() : queue.heads();
  const std::optional<DemandOrder>& resume_at = queue.GetResumePosition(pass_);
  auto next = resume_at ? heads.lower_bound(*resume_at) : heads.begin();
  // The cost of skipping is bounded in proportion to the failed attempts so far.
  size_t skip_threshold = kMinAttemptsBeforeSkip;
  for (size_t attempt_count = 0; next != heads.end(); ++attempt_count) {
    const bool should_stop = attempt_count > 0 && budget_.IsExhausted();
    if (should_stop || TryDemand(*next->second, candidate)) {
      if (attempt_count > 0) context_.queue.SetResumePosition(queue, pass_, next->first);
      return !should_stop;
    }
    if (++next == heads.end() || attempt_count + 1 < skip_threshold) continue;
    skip_threshold =
        SkipUnschedulableHeads(queue, next, 2 * skip_threshold) ? 0 : 2 * (attempt_count + 1);
  }
  return true;
}

bool Placer::SkipUnschedulableHeads(const FrameworkQueue& queue,
                                    FrameworkQueue::Demands::const_iterator& next,
                                    size_t max_steps) {
  const bool by_duration = ShouldTryShortestFirst();
  std::optional<DemandOrder> first_order;
  max_steps = std::max(max_steps, kMinAttemptsBeforeSkip);
  if (context_.unschedulable_index.GetScanOverhead() > max_steps) return false;
  budget_.Consume(CycleBudget::kOfferCheckCost);
  const bool is_complete = context_.unschedulable_index.ForEachRetryableClass(
      max_steps, [&](const EquivalenceClass& equivalence_class) {
        budget_.Consume(1);
        const Demand* head = SchedulingQueue::FindHead(equivalence_class, *queue.framework_role());
        if (head == nullptr) return true;
        const DemandOrder order =
            by_duration ? FrameworkQueue::GetDurationOrder(*head) : head->queue_entry->order;
        if (order >= next->first && (!first_order || order < *first_order)) first_order = order;
        return true;
      });
  const FrameworkQueue::Demands& heads = by_duration ? queue.heads_by_duration() : queue.heads();
  if (is_complete) next = first_order ? heads.find(*first_order) : heads.end();
  return is_complete;
}

bool Placer::TryDemand(Demand& demand, PlacementCandidate& candidate) {
  budget_.Consume(1);
  demand.Prefetch();
  demand.framework_role()->Prefetch();
  PrefetchFields(demand.framework_role()->framework.filters,
                 demand.framework_role()->framework.allocations_by_id);
  std::optional<GangAssignment> assignments =
      IsEligible(demand) ? TryPlanDemand(demand) : std::nullopt;
  if (!assignments) return false;
  candidate = {&demand, *std::move(assignments)};
  return true;
}

bool Placer::IsEligible(const Demand& demand) {
  return context_.unschedulable_index.MayClassFit(*demand.queue_entry->equivalence_class) &&
         CanDeliverGang(context_.state, demand) &&
         (pass_ == AllocationPass::kEveryone || IsOwedRequestedResource(context_.state, demand));
}

std::optional<GangAssignment> Placer::TryPlanDemand(Demand& demand) {
  EquivalenceClass& equivalence_class = *demand.queue_entry->equivalence_class;
  const FreeCapacityView view(context_.state, context_.index, &context_.holds, demand);
  const bool may_move = context_.backfill.ShouldTryMove(demand);
  const FreeCapacityView relaxed_view(
      context_.state, context_.index, &context_.holds, demand, /*only_agent=*/nullptr,
      may_move ? ReservationMobility::kMovable : ReservationMobility::kFixed);
  if (!context_.unschedulable_index.ShouldPlanClass(equivalence_class, relaxed_view, budget_))
    return std::nullopt;
  PlacementPlan plan = PlanGangInView(view, demand);
  if (!plan.fit_error) return std::move(plan.assignments);
  if (may_move) {
    plan = PlanGangInView(relaxed_view, demand);
    if (!plan.fit_error && context_.backfill.TryPrepareMove(demand, plan.assignments, budget_))
      return std::move(plan.assignments);
    spread_caches_.erase(&demand);
    plan.fit_error = plan.fit_error.value_or(FitError{.max_fitting_units = demand.request().size});
  }
  if (plan.fit_error->is_filtered) {
    context_.unschedulable_index.RecordFilterRejection(equivalence_class);
  } else {
    context_.unschedulable_index.RecordFailure(equivalence_class, *plan.fit_error);
  }
  return std::nullopt;
}

PlacementPlan Placer::PlanGangInView(const CapacityView& view, Demand& demand) {
  const GangRequest& request = demand.request();
  PlacementPlan plan = HasInterchangeableUnits(demand.spec())
                           ? PlanInterchangeableUnits(view, demand)
                           : PlanStructuredGang(view, demand);
  if (demand.hold == nullptr || demand.hold->agent_assignments.empty()) return plan;
  // Try the held agents directly, because the bounded multi-part search may miss them.
  if (plan.fit_error ? !request.HasMultipleParts()
                     : !MayInvalidateClaims(context_.holds, demand, plan.assignments))
    return plan;
  PlacementPlan hold_plan = PlanGangOnHeldAgents(view, demand);
  if (hold_plan.fit_error) return plan;
  spread_caches_.erase(&demand);
  return hold_plan;
}

PlacementPlan Placer::PlanGangOnHeldAgents(const CapacityView& view, const Demand& demand) {
  constexpr size_t kMaxGangsTried = 8;
  const GangRequest& request = demand.request();
  const auto plan_on_agents = [&](const AgentAssignments& agent_assignments) {
    return PlanWithinDomain(
        context_.state, request, view, budget_,
        request.GetRequiredDomain(*agent_assignments.front().agent),
        [&](PlacementBuilder& builder) { FillFromAssignments(builder, agent_assignments); });
  };
  if (request.IsSimple()) return plan_on_agents(demand.hold->agent_assignments);
  const std::vector<AgentAssignments> gangs =
      SplitIntoGangs(request, demand.hold->agent_assignments);
  for (const AgentAssignments& gang : gangs | std::views::take(kMaxGangsTried)) {
    if (PlacementPlan plan = plan_on_agents(gang); !plan.fit_error) return plan;
  }
  return {.fit_error = FitError()};
}

PlacementPlan Placer::PlanInterchangeableUnits(const CapacityView& view, Demand& demand) {
  const bool is_spread = demand.spec().placement == Placement::kSpread;
  PlacementPlan plan =
      PlanGang(context_.state, demand.request(), view, budget_, [&](PlacementBuilder& builder) {
        if (!is_spread) return PackUnits(builder, context_.ratio_estimator);
        SpreadUnits(builder, {demand.spec().spread_over, DemandRegistry::GetSpreadCounts(demand),
                              demand.waiting_unit_count(), spread_caches_[&demand]});
      });
  if (plan.fit_error && is_spread) spread_caches_.erase(&demand);
  return plan;
}

PlacementPlan Placer::PlanStructuredGang(const CapacityView& view, Demand& demand) {
  const DemandSpec& spec = demand.spec();
  const GangRequest& request = demand.request();
  const ResourceQuantities full_size =
      spec.IsElastic() ? ComputeFullGangResources(demand) : ResourceQuantities();
  const TopologyPreferences preferences{
      ResolveTopologyLevel(context_.state.options().topology, spec.prefer_within),
      demand.next_request().gang_location ? &*demand.next_request().gang_location : nullptr,
      spec.IsElastic() ? &full_size : nullptr};
  return PlanWithTopologyPreferences(
      context_.state, request, view, budget_, preferences, [&](PlacementBuilder& builder) {
        if (spec.placement == Placement::kPack) return PackUnits(builder, context_.ratio_estimator);
        SpreadCache cache;
        SpreadUnits(builder, {spec.spread_over, DemandRegistry::GetSpreadCounts(demand),
                              builder.remaining_unit_count(), cache});
      });
}

Demand& Placer::SelectGrantee(const PlacementCandidate& candidate) {
  Demand& selected = *candidate.demand;
  const bool ranked_by_wait = selected.hold == nullptr && selected.scheduling_class()->IsFeasible();
  if (ranked_by_wait && !context_.queue.HasMarks()) return selected;
  if (selected.HasPlannedStart() && context_.holds.claims().empty()) return selected;
  return FindEarliestEquivalentDemand(context_.state, selected, [&](const Demand& other) {
    return (!ranked_by_wait ||
            other.queue_entry->queue->pass_progress() != PassProgress::kUntried) &&
           (!selected.HasPlannedStart() || other.HasClaim()) &&
           CanDeliverGang(context_.state, other);
  });
}

void Placer::GrantCandidate(PlacementCandidate& candidate) {
  Demand& demand = SelectGrantee(candidate);
  // In the last pass and without marks, the traversal skipped no demand ahead of this one.
  if (context_.queue.HasMarks() || pass_ == AllocationPass::kGuarantees) {
    if (!candidate.demand->HasClaim() && PlanStartAheadOf({candidate.demand->framework_role(),
                                                           candidate.demand->queue_entry->order}))
      return;
    context_.bypass_detector.RecordGrant(*demand.framework_role(), demand.queue_entry->order,
                                         candidate.assignments, budget_);
  }
  context_.backfill.CommitMove();
  const bool had_planned_start = demand.HasPlannedStart() || candidate.demand->HasPlannedStart();
  context_.ratio_estimator.RecordGrant(context_.state.resource_names(), demand.request().total);
  placed_unit_count_ += candidate.assignments.size();
  budget_.Consume(2 * CycleBudget::kGrantCost * candidate.assignments.size());
  context_.registry.GrantGang(demand, *candidate.demand, candidate.assignments);
  has_granted_or_planned_ = true;
  // After a grant, a single failure often means that no other gang fits, so lower the threshold.
  narrowing_threshold_ = std::min(narrowing_threshold_, failure_count_ + 1 + (failure_count_ / 2));
  if (had_planned_start) RestartPass();
}

}  // namespace allot::core
