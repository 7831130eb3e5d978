#include "allot/core/scheduler/demand_scheduler.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace allot::core {
namespace {

// Maximum time that a review waits for a placement sweep to finish.
constexpr Duration kMaxReviewDelay = std::chrono::seconds(1);
// Maximum time that grants wait for feasibility checks, so that a stream of new scheduling classes
// cannot stall the cluster.
constexpr Duration kMaxFeasibilityDelay = std::chrono::seconds(1);
// How long the agent indexes are retained without demands. Rebuilding them is O(agents).
constexpr Duration kIndexRetention = std::chrono::minutes(10);

bool HasFeasibleRequestWithoutNames(const FrameworkQueue& queue, const std::vector<NameId>& names) {
  return std::ranges::any_of(queue.heads(), [&](const auto& head) {
    const SchedulingClass& scheduling_class = *head.second->scheduling_class();
    return scheduling_class.IsFeasible() && std::ranges::none_of(names, [&](NameId name) {
             return scheduling_class.request.total.Find(name) != nullptr;
           });
  });
}

// Returns the remainder of `budget`, but at least an eighth of its total.
CycleBudget MakeReviewBudget(const CycleBudget& budget) {
  const size_t remaining = budget.IsExhausted() ? 0 : budget.limit() - budget.consumed();
  return CycleBudget(std::max(remaining, budget.limit() / 8));
}

}  // namespace

DemandScheduler::DemandScheduler(ClusterState& state)
    : state_(state),
      free_index_(state, AvailableResources::FromFree),
      total_capacity_(state),
      end_time_index_(state),
      holds_(state, end_time_index_, slack_, [this](Demand& demand) { OnHoldChanged(demand); }),
      unschedulable_index_(state, holds_),
      lending_tracker_(state),
      queue_(state, unschedulable_index_, lending_tracker_),
      registry_(state, queue_, holds_),
      feasibility_checker_(state, total_capacity_, queue_),
      bypass_detector_(state, queue_, registry_),
      backfill_({state, end_time_index_, slack_, free_index_, total_capacity_, holds_, queue_,
                 registry_}),
      starvation_controller_(state, total_capacity_, holds_, queue_, registry_, backfill_),
      reclaimer_(state, total_capacity_, holds_, lending_tracker_, queue_, registry_),
      barrier_(state, reclaimer_),
      pending_reasons_(state, free_index_, holds_, queue_,
                       [this] { return GetPendingReasonVersion(); }) {
  state.AddObserver(this);
  state.sorter().set_has_unit_without(
      [this](const Node& leaf_node, const std::vector<NameId>& names) {
        return HasFeasibleRequestWithoutNames(*queue_.FindFrameworkQueue(leaf_node), names);
      });
}

DemandView DemandScheduler::MakeDemandView(const Demand& demand) {
  DemandView view{demand.object_version(),
                  demand.framework_role()->framework.id,
                  demand.id,
                  demand.spec(),
                  demand.offered_unit_count(),
                  demand.CountAllocatedUnits(),
                  demand.CountMissingUnits()};
  view.state = pending_reasons_.GetDemandState(demand);
  view.effective_duration =
      ComputeEffectiveDuration(*demand.framework_role()->role, demand.spec().duration);
  if (demand.waiting_unit_count() > 0) view.waiting_since = demand.pending_state().since;
  if (demand.job() != nullptr) view.progress = demand.job()->GetProgress();
  if (demand.payload() != nullptr) {
    view.payload_bytes = demand.payload()->data.size();
    view.payload_principal = demand.payload()->principal;
  }
  if (demand.hold == nullptr) return view;
  HoldView& hold = view.hold.emplace(demand.HasClaim());
  for (const Hold::AgentAssignment& agent_assignment : demand.hold->agent_assignments) {
    if (hold.agents.empty() || hold.agents.back() != agent_assignment.agent->id)
      hold.agents.push_back(agent_assignment.agent->id);
  }
  hold.units = std::max(demand.hold->CountUnits(), demand.request().size);
  hold.planned_start = demand.hold->GetPlannedStartTime();
  if (const auto* starvation = std::get_if<StarvationHold>(&demand.hold->kind))
    hold.expires = ToOptionalTime(starvation->GetExpiry(state_.options()));
  return view;
}

Demand& DemandScheduler::SetDemand(Framework& framework, ObjectVersion object_version,
                                   const DemandId& id, const DemandSpec& spec,
                                   DemandSelectors selectors) {
  const Demand* existing = registry_.Find(framework, id);
  const int32_t old_priority = existing != nullptr ? existing->spec().priority : 0;
  Demand& demand = registry_.SetDemand(framework, object_version, id, spec, std::move(selectors));
  if (spec.priority != old_priority && reclaimer_.victims().IsInUse()) {
    for (Allocation& unit : demand.allocations()) reclaimer_.victims().ReindexAllocation(unit);
  }
  return demand;
}

void DemandScheduler::EraseDemand(Demand& demand) {
  const bool needs_reindex = demand.spec().priority != 0 && reclaimer_.victims().IsInUse();
  const Demand::Allocations units = demand.allocations();
  registry_.EraseDemand(demand);
  if (needs_reindex) {
    for (Allocation& unit : units) reclaimer_.victims().ReindexAllocation(unit);
  }
}

void DemandScheduler::EraseExpiredJobs() {
  while (Demand* demand = registry_.PopExpired()) EraseDemand(*demand);
}

void DemandScheduler::BeginLoading() {
  registry_.BeginLoading();
  reclaimer_.victims().Clear();
}

void DemandScheduler::FinishLoading(absl::FunctionRef<std::optional<Hold>(Demand&)> take_hold) {
  registry_.FinishLoading(take_hold);
  is_resuming_ = true;
}

HeuristicState DemandScheduler::GetHeuristicState() const {
  HeuristicState heuristic_state{.backfill_yields = backfill_.is_yielding()};
  ratio_estimator_.SaveState(state_.resource_names(), heuristic_state);
  starvation_controller_.SaveState(heuristic_state);
  return heuristic_state;
}

void DemandScheduler::SetHeuristicState(const HeuristicState& heuristic_state) {
  ratio_estimator_.RestoreState(state_.resource_names(), heuristic_state);
  starvation_controller_.RestoreState(heuristic_state);
  backfill_.SetYielding(heuristic_state.backfill_yields);
}

uint64_t DemandScheduler::GetInputVersion() const {
  return registry_.spec_version() + holds_.version() + unschedulable_index_.release_version() +
         feasibility_checker_.capacity_version() + reclaimer_.allocation_version() +
         backfill_.yielding_version();
}

uint64_t DemandScheduler::GetUnblockVersion() const {
  return queue_.unblock_version() + state_.role_tree().quota().headroom_version();
}

uint64_t DemandScheduler::GetPendingReasonVersion() const {
  return GetInputVersion() + GetUnblockVersion() + free_index_.version() + cycle_count_;
}

bool DemandScheduler::ShouldStartSweep() const {
  if (registry_.waiting_unit_count() == 0)
    return state_.notices().guarantee_count() > 0 && swept_input_version_ != GetInputVersion();
  return swept_input_version_ != GetInputVersion() || swept_unblock_version_ != GetUnblockVersion();
}

bool DemandScheduler::HasWork() const {
  return ShouldStartSweep() || is_sweeping_ || feasibility_checker_.HasWork() ||
         starvation_controller_.timer().is_running() || reclaimer_.timer().is_running() ||
         GetNextReviewTime() <= state_.now();
}

bool DemandScheduler::AreHoldsReviewed() const {
  return !HasWork() && !reclaimer_.timer().IsPending() &&
         !starvation_controller_.timer().IsPending();
}

Time DemandScheduler::GetNextReviewTime() const {
  return std::min({starvation_controller_.timer().GetDueTime(), reclaimer_.timer().GetDueTime(),
                   backfill_.GetNextReviewTime()});
}

bool DemandScheduler::UpdateFeasibility(CycleBudget& budget) {
  ++cycle_count_;
  if (feasibility_checker_.CheckNewClasses(budget)) {
    feasibility_check_start_.reset();
  } else {
    feasibility_check_start_ = feasibility_check_start_.value_or(state_.now());
    if (state_.now() - *feasibility_check_start_ < kMaxFeasibilityDelay) return false;
    budget = CycleBudget(budget.limit());
  }
  CycleBudget recheck_budget(budget.limit() / 2);
  feasibility_checker_.RecheckAllClasses(recheck_budget);
  budget.Consume(recheck_budget.consumed());
  // A restart must not renew recalls that the last review before it ended. Claims and planned
  // starts must not yield to a recall that the next review may end.
  const bool has_plans =
      !holds_.claims().empty() || holds_.planned_demand() != nullptr || backfill_.CanPlanStart();
  if ((std::exchange(is_resuming_, false) && state_.options().enable_claims) ||
      (has_plans && barrier_.IsReviewAffordable())) {
    lending_tracker_.EndUnclaimedRecalls();
  }
  backfill_.RefreshSlack(budget);
  return true;
}

bool DemandScheduler::PrepareCycle(CycleBudget& budget) {
  if (!UpdateFeasibility(budget)) return false;
  bypass_detector_.ResumeSuspendedChecks();
  if (registry_.waiting_unit_count() > 0 && !free_index_.UpdateWithinBudget(budget)) return false;
  backfill_.ReviewPlannedStart(budget);
  if (ShouldStartSweep()) reclaimer_.RequestReview();
  if (ShouldStartSweep() && !defers_new_sweep_) {
    swept_input_version_ = GetInputVersion();
    swept_unblock_version_ = GetUnblockVersion();
    is_sweeping_ = true;
    next_claim_ = next_claim_.value_or(ArrivalSequence{});
    unschedulable_index_.ApplyPendingEvents();
    backfill_.BeginSweep();
    queue_.ClearMarks();
    starvation_controller_.RequestReview();
  }
  return true;
}

Placer DemandScheduler::MakePlacer(CycleBudget& budget) {
  return {{state_, free_index_, holds_, unschedulable_index_, queue_, registry_, bypass_detector_,
           backfill_, barrier_, ratio_estimator_, next_claim_},
          budget};
}

void DemandScheduler::FinishCycle(const Placer& placer, bool is_sweep_complete, bool has_granted,
                                  CycleBudget& budget) {
  defers_new_sweep_ = placer.is_out_of_budget() && placer.placed_unit_count() == 0;
  needs_another_sweep_ =
      needs_another_sweep_ || (has_granted && unschedulable_index_.has_filtered_class());
  if (is_sweep_complete) {
    if (std::exchange(needs_another_sweep_, false)) swept_input_version_.reset();
    is_sweeping_ = false;
    barrier_.EndSweep();
    unschedulable_index_.EndSweep();
    queue_.ClearMarks();
  }
  if (has_granted) {
    starvation_controller_.RequestReview();
    reclaimer_.RequestReview();
  }
  RunDueReviews(is_sweep_complete, budget);
  if (!registry_.demands().empty()) {
    index_expiry_ = state_.now() + kIndexRetention;
  } else if (state_.now() >= index_expiry_) {
    free_index_.Clear();
    total_capacity_.index().Clear();
    end_time_index_.ClearCaches();
  }
}

void DemandScheduler::RunDueReviews(bool is_sweep_complete, CycleBudget& budget) {
  sweep_incomplete_since_ =
      is_sweep_complete ? kNever : std::min(sweep_incomplete_since_, state_.now());
  const bool may_begin =
      is_sweep_complete || state_.now() - sweep_incomplete_since_ >= kMaxReviewDelay;
  const auto is_due = [&](const ReviewTimer& timer) {
    return timer.is_running() || (may_begin && timer.GetDueTime() <= state_.now());
  };
  if (barrier_.is_raised() || is_due(reclaimer_.timer())) {
    CycleBudget review_budget = MakeReviewBudget(budget);
    reclaimer_.RunReview(review_budget);
    budget.Consume(review_budget.consumed());
    barrier_.ClearBarrier();
  }
  if (is_due(starvation_controller_.timer())) {
    CycleBudget review_budget = MakeReviewBudget(budget);
    starvation_controller_.RunReview(review_budget);
    if (!starvation_controller_.timer().is_running())
      backfill_.SetYielding(starvation_controller_.is_blocked_by_planned_start());
  }
}

void DemandScheduler::OnHoldChanged(Demand& demand) {
  reclaimer_.OnHoldChanged(demand);
  backfill_.OnHoldChanged(demand);
  queue_.UpdateDemand(demand);
  state_.MarkDirty(&DirtyKeys::demands, demand.uid());
  state_.NotifyObservers(&ClusterStateObserver::OnDemandChanged, demand.framework_role()->framework,
                         demand.uid());
}

void DemandScheduler::OnAgentChanged(Agent& agent, AgentChange change) {
  total_capacity_.OnAgentChanged(agent, change);
  backfill_.OnAgentChanged(agent, change);
  // A new reservation reduces the headroom of the other roles under the same limits.
  const bool may_add_reservation = change.capacity_increased && !agent.resources.reserved().empty();
  const bool has_new_profile = change.profile && !agent.capacity.empty();
  feasibility_checker_.OnCapacityChanged(change.capacity_increased, change.capacity_decreased ||
                                                                        may_add_reservation ||
                                                                        has_new_profile);
  if (registry_.demands().empty()) return;
  if (change.profile) registry_.OnAgentProfileChanged(agent);
  if (!agent.IsOfferable() || change.models) holds_.RemoveAgent(agent);
  const auto is_revocable = [](const AgentResourceEntry& entry) {
    return entry.kind_info->revocable;
  };
  if (may_add_reservation || change.models ||
      (change.capacity_increased &&
       std::ranges::any_of(agent.resources.unreserved(), is_revocable))) {
    unschedulable_index_.OnNonPoolResourcesIncreased();
  }
}

void DemandScheduler::OnAgentAvailabilityIncreased(Agent& agent) {
  OnAgentResourcesGranted(agent);
  backfill_.OnAgentResourcesFreed();
  unschedulable_index_.OnAgentResourcesFreed(agent);
}

void DemandScheduler::OnAgentResourcesGranted(Agent& agent) {
  free_index_.InvalidateAgent(agent);
  backfill_.OnAgentResourcesGranted(agent);
  reclaimer_.snapshot().OnAgentChanged(agent);
}

void DemandScheduler::OnAgentRemoving(Agent& agent) {
  holds_.RemoveAgent(agent);
  unschedulable_index_.OnAgentRemoving(agent);
  free_index_.Remove(agent);
  end_time_index_.OnAgentRemoving(agent);
  total_capacity_.OnAgentRemoving(agent);
  reclaimer_.snapshot().OnAgentRemoving(agent);
}

void DemandScheduler::OnFrameworkChanging(Framework& framework) {
  previous_constraints_ = framework.spec.constraints;
}

void DemandScheduler::OnFrameworkChanged(Framework& framework) {
  if (framework.spec.constraints != previous_constraints_)
    registry_.OnConstraintsChanged(framework);
}

void DemandScheduler::OnFrameworkRoleChanged(FrameworkRole& framework_role) {
  if (framework_role.framework.spec.on_demand) queue_.OnFrameworkRoleChanged(framework_role);
}

void DemandScheduler::OnRoleConfigured(const RolePath& role) {
  total_capacity_.OnRoleConfigured();
  backfill_.OnRoleConfigured();
  feasibility_checker_.OnCapacityChanged(/*grew=*/true, /*shrank=*/true);
  if (Role* found = state_.role_tree().Find(role))
    lending_tracker_.OnRoleConfigured(*found, queue_.waiting_classes());
}

void DemandScheduler::OnUnitOffered(const Offer& offer) {
  backfill_.OnGrantAdded(offer);
  registry_.OnUnitOffered(offer);
}

void DemandScheduler::OnUnitOfferEnded(const Offer& offer, OfferEndReason end_reason) {
  backfill_.OnGrantEnded(offer);
  registry_.OnUnitOfferEnded(offer, end_reason);
}

void DemandScheduler::OnAllocationCreated(Allocation& allocation) {
  backfill_.OnGrantAdded(allocation);
  registry_.OnAllocationCreated(allocation);
  reclaimer_.victims().ReindexAllocation(allocation);
}

void DemandScheduler::OnAllocationChanged(Allocation& allocation) {
  backfill_.OnGrantChanged(allocation);
  reclaimer_.OnAllocationChanged(allocation);
  registry_.OnAllocationChanged(allocation);
}

void DemandScheduler::OnAllocationEnded(Allocation& allocation, Lost::Cause cause) {
  backfill_.OnGrantEnded(allocation);
  reclaimer_.snapshot().ClearVictimState(allocation);
  reclaimer_.victims().Remove(allocation);
  registry_.OnAllocationEnded(allocation, cause);
  if (registry_.waiting_unit_count() > 0)
    starvation_controller_.OnAllocationEnded(*allocation.agent);
}

}  // namespace allot::core
