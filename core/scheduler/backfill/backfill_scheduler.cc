#include "allot/core/scheduler/backfill/backfill_scheduler.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>
#include <vector>

#include "allot/core/scheduler/demand/eligibility.h"
#include "allot/core/scheduler/queue/equivalent_demands.h"

namespace allot::core {
namespace {

// Maximum steps that one sweep spends on gangs that get no planned start. The same number is
// allowed again at the end of the sweep.
constexpr size_t kMaxWastedSteps = 10'000;
// Replanning that takes more steps than this is rate-limited to about 20% of the time.
constexpr size_t kMaxUnthrottledPlanSteps = 20'000;
constexpr Duration kReplanCooldownPerStep = std::chrono::nanoseconds(200);

// The cluster's capacity after all grants with an end time have ended.
class EventualCapacityView final : public CapacityView {
 public:
  EventualCapacityView(const BackfillScheduler::Context& context, AgentIndex& index,
                       const Demand& demand)
      : CapacityView(index), context_(context), demand_(demand) {}

  AvailableResources GetAvailableResources(const Agent& agent) const override {
    return context_.end_time_index.GetAvailableResourcesAt(agent, kNever);
  }
  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    return ComputeHeadroom(
        *demand_.framework_role()->role,
        [&](const Role& ancestor) {
          return context_.end_time_index.GetEventualQuota().GetRow(ancestor, name);
        },
        [&](const Role& ancestor) {
          return context_.holds.GetQuotaHeldFrom(&demand_, ancestor, name);
        });
  }
  Scalar GetPoolAmount(NameId name) const override {
    return GetUnconsumedAmount(
        context_.end_time_index.GetEventualQuota().GetRow(context_.state.role_tree().root(), name));
  }
  bool IsAgentAllowed(const Agent& agent) const override {
    return agent.CanRunUntil(demand_.request().GetEndTimeIfGranted(context_.state.now())) &&
           CanHoldForPlannedStart(context_.holds, demand_, agent);
  }

 private:
  const BackfillScheduler::Context& context_;
  const Demand& demand_;
};

// The empty cluster, excluding every agent that the planned gang could use.
class DisjointAgentsView final : public TotalCapacityView {
 public:
  DisjointAgentsView(const BackfillScheduler::Context& context, const GangRequest& request)
      : TotalCapacityView(context.total_capacity, request), context_(context) {}

  bool IsAgentAllowed(const Agent& agent) const override {
    return !CanFitOnEmptyAgent(context_.state, context_.holds.planned_demand()->request(), agent);
  }

 private:
  const BackfillScheduler::Context& context_;
};

}  // namespace

void BackfillScheduler::RefreshSlack(CycleBudget& budget) {
  const Demand* demand = context_.holds.planned_demand();
  if (demand == nullptr) return;
  if (context_.slack.quota) return context_.slack.quota->Invalidate();
  if (!IsSubjectToQuota(*demand->framework_role()->role)) return;
  if (std::optional<EarliestStartSearch::BackfillReservation> start =
          MakeStartSearch(*demand, budget).ReplanAtCurrentStart(nullptr, nullptr, {})) {
    context_.slack = std::move(start->slack);
  }
}

void BackfillScheduler::ReviewPlannedStart(CycleBudget& budget) {
  if (context_.end_time_index.RemoveOverrunGrants()) needs_replan_ = true;
  Demand* demand = context_.holds.planned_demand();
  if (demand == nullptr) return;
  if (demand->scheduling_class()->IsInfeasible() ||
      (!IsSchedulable(context_.state, *demand) &&
       !IsAwaitingReconnect(context_.state, *demand, context_.registry.reconnect_deadline()))) {
    return context_.holds.DropHold(*demand);
  }
  needs_replan_ = needs_replan_ || demand->scheduling_class()->serial != planned_class_serial_ ||
                  GetYieldEndTime() <= context_.state.now();
  last_review_ = context_.state.now();
  if (!needs_replan_ && (!IsStale() || context_.state.now() < cooldown_end_)) return;

  const size_t initial_step_count = budget.consumed();
  std::optional<EarliestStartSearch::BackfillReservation> start =
      MakeStartSearch(*demand, budget).FindEarliestStart();
  start ? SetPlannedStart(*demand, *std::move(start)) : CancelPlannedStart(*demand);
  const size_t steps = budget.consumed() - initial_step_count;
  if (steps > kMaxUnthrottledPlanSteps &&
      context_.state.options().reclaim_interval > Duration::zero()) {
    cooldown_end_ = context_.state.now() + (kReplanCooldownPerStep * static_cast<int64_t>(steps));
  }
}

// Backfilled work has bypassed `demand`, so it becomes eligible for a starvation hold instead.
void BackfillScheduler::CancelPlannedStart(Demand& demand) {
  context_.holds.DropHold(demand);
  PendingState pending_state = demand.pending_state();
  pending_state.is_bypassed = true;
  context_.registry.SetPendingState(demand, pending_state);
}

void BackfillScheduler::BeginSweep() {
  ++sweep_number_;
  wasted_steps_ = 0;
  failed_moves_.clear();
  context_.end_time_index.OnLentQuotaChanged();
}

// Loan recalls produce no notification, so they are detected by the quota version.
bool BackfillScheduler::IsStale() const {
  return release_count_ > 0 ||
         (!context_.state.role_tree().root().descendant_guarantees.empty() &&
          planned_quota_version_ !=
              context_.state.role_tree().quota().GetProjectedHeadroomVersion());
}

Time BackfillScheduler::GetYieldEndTime() const {
  const Time start = context_.holds.planned_start();
  return start > last_review_ && !context_.holds.starvation_holds().empty() ? start : kNever;
}

Time BackfillScheduler::GetNextReviewTime() const {
  const Demand* demand = context_.holds.planned_demand();
  if (demand == nullptr) return kNever;
  if (needs_replan_) return context_.state.now();
  return std::min(
      {context_.end_time_index.GetNextOverrunTime(), GetYieldEndTime(),
       IsStale() ? cooldown_end_ : kNever,
       IsSchedulable(context_.state, *demand) ? kNever : context_.registry.reconnect_deadline()});
}

bool BackfillScheduler::PlanStartAheadOf(const QueuePosition& position, AllocationPass pass,
                                         CycleBudget& budget) {
  if (position.framework_role == nullptr) wasted_steps_ = 0;
  if (!CanPlanStart() || wasted_steps_ > kMaxWastedSteps) return false;
  const size_t initial_step_count = budget.consumed();
  const size_t step_limit = initial_step_count + kMaxWastedSteps - wasted_steps_;
  ReservationCandidate candidate;
  bool has_checked_overdue = false;
  const auto try_demand = [&](Demand& demand) {
    budget.Consume(1);
    if (demand.scheduling_class()->IsFeasible() &&
        (pass == AllocationPass::kEveryone || IsOwedRequestedResource(context_.state, demand))) {
      if (!std::exchange(has_checked_overdue, true)) candidate = FindOverdueCandidate(budget);
      if (!candidate.start) candidate = {&demand, FindStart(demand, budget)};
    }
    return !candidate.start && budget.consumed() <= step_limit;
  };
  const LeafPredicate search{.any_of = subtree_flag::kWaitingUnits,
                             .guarantee_only = pass == AllocationPass::kGuarantees};
  context_.queue.ForEachDemandAheadOf(position, search, &FrameworkQueue::heads, try_demand);
  if (!candidate.start) {
    wasted_steps_ += budget.consumed() - initial_step_count;
    return false;
  }
  // The start may have been found only for a later equivalent demand, on the agents of its
  // starvation hold.
  Demand& earliest =
      FindEarliestEquivalentDemand(context_.state, *candidate.demand, [&](const Demand& other) {
        return !other.HasClaim() && IsSchedulable(context_.state, other);
      });
  if (&earliest != candidate.demand) context_.holds.DropHold(*candidate.demand);
  SetPlannedStart(earliest, *std::move(candidate.start));
  return true;
}

BackfillScheduler::ReservationCandidate BackfillScheduler::FindOverdueCandidate(
    CycleBudget& budget) {
  const Options& options = context_.state.options();
  if (options.hold_after == Duration::zero() || options.max_wait == Duration::zero()) return {};
  const size_t step_limit = budget.consumed() + (kMaxWastedSteps / 2);
  for (const auto& [arrival_sequence, demand] : context_.queue.feasible_by_arrival()) {
    if (demand->pending_state().since + options.max_wait > context_.state.now() ||
        budget.consumed() > step_limit)
      break;
    budget.Consume(1);
    if (auto start = FindStart(*demand, budget)) return {demand, std::move(start)};
  }
  return {};
}

std::optional<EarliestStartSearch::BackfillReservation> BackfillScheduler::FindStart(
    const Demand& demand, CycleBudget& budget) {
  EquivalenceClass& equivalence_class = *demand.queue_entry->equivalence_class;
  if (demand.HasClaim() || demand.request().is_growth ||
      *equivalence_class.unplannable_sweep == sweep_number_ ||
      !IsSchedulable(context_.state, demand))
    return std::nullopt;
  // If all grants have end times and there are no holds, every feasible demand fits eventually.
  if ((context_.end_time_index.IsComplete() && context_.holds.empty()) ||
      CanFitAfterTimedGrantsEnd(demand, budget)) {
    return MakeStartSearch(demand, budget).FindEarliestStart();
  }
  if (demand.framework_role()->framework.active_filter_count == 0)
    equivalence_class.unplannable_sweep.GetMutable() = sweep_number_;
  return std::nullopt;
}

bool BackfillScheduler::ShouldTryMove(const Demand& demand) const {
  return context_.slack.can_move && context_.holds.WouldOverlapPlannedStart(&demand) &&
         !demand.HasClaim();
}

bool BackfillScheduler::TryPrepareMove(const Demand& demand, const GangAssignment& assignments,
                                       CycleBudget& budget) {
  const std::pair<const Role*, uint64_t> move_key(demand.framework_role()->role,
                                                  demand.scheduling_class()->gang_hash);
  if (failed_moves_.contains(move_key)) return false;
  pending_move_ = MakeStartSearch(*context_.holds.planned_demand(), budget)
                      .ReplanAtCurrentStart(nullptr, demand.framework_role()->role, assignments);
  if (!pending_move_) failed_moves_.insert(move_key);
  return pending_move_.has_value();
}

bool BackfillScheduler::WouldDelayPlannedStart(const Allocation& allocation, Time end) {
  if (!IsEndedByPlannedStart(allocation) || end <= context_.holds.planned_start()) return false;
  CycleBudget budget(std::numeric_limits<size_t>::max());
  return !MakeStartSearch(*context_.holds.planned_demand(), budget)
              .ReplanAtCurrentStart(&allocation, nullptr, {});
}

bool BackfillScheduler::IsCompetingWithPlannedStart(const Demand& demand,
                                                    CycleBudget& budget) const {
  const Demand* planned_demand = context_.holds.planned_demand();
  if (planned_demand == nullptr) return false;
  const GangRequest& request = demand.request();
  if (HasSharedLimit(request, planned_demand->request(), context_.state.resource_names()))
    return true;
  const auto can_use_agent = [&](const Hold::AgentAssignment& agent_assignment) {
    return CanFitOnEmptyAgent(context_.state, request, *agent_assignment.agent);
  };
  return std::ranges::any_of(planned_demand->hold->agent_assignments, can_use_agent) &&
         (context_.total_capacity.CanFitOnEveryAgent(planned_demand->request()) ||
          PlanGang(context_.state, request, DisjointAgentsView(context_, request), budget)
              .fit_error);
}

bool BackfillScheduler::CanFitAfterTimedGrantsEnd(const Demand& demand, CycleBudget& budget) {
  return !PlanGang(context_.state, demand.request(),
                   EventualCapacityView(context_, GetEventualIndex(), demand), budget)
              .fit_error;
}

bool BackfillScheduler::AreAllDemandsAwaitingPlannedStart() const {
  const Demand* planned_demand = context_.holds.planned_demand();
  return planned_demand != nullptr && context_.holds.size() == 1 &&
         context_.end_time_index.IsComplete() &&
         context_.total_capacity.CanFitOnEveryAgent(planned_demand->request()) &&
         std::ranges::any_of(
             planned_demand->hold->agent_assignments,
             [&](const Hold::AgentAssignment& agent_assignment) {
               return context_.queue.CanFitEveryWaitingUnit(*agent_assignment.agent);
             });
}

EarliestStartSearch BackfillScheduler::MakeStartSearch(const Demand& demand, CycleBudget& budget) {
  return {{context_.state, context_.end_time_index, context_.holds, context_.free_index},
          GetEventualIndex(),
          demand,
          budget};
}

// If all grants have end times, the empty cluster's index is equivalent, and changes rarely.
AgentIndex& BackfillScheduler::GetEventualIndex() {
  return context_.end_time_index.IsComplete() ? context_.total_capacity.index()
                                              : context_.end_time_index.eventual_index();
}

void BackfillScheduler::SetPlannedStart(Demand& demand,
                                        EarliestStartSearch::BackfillReservation start) {
  Hold hold{.arrival_sequence = demand.hold != nullptr
                                    ? demand.hold->arrival_sequence
                                    : context_.registry.GenerateArrivalSequence(),
            .agent_assignments = std::move(start.agent_assignments),
            .kind = PlannedStart{start.time}};
  const bool is_start_unchanged = demand.hold != nullptr && demand.hold->kind == hold.kind;
  is_setting_start_ = true;
  context_.holds.SetHold(demand, std::move(hold));
  is_setting_start_ = false;
  context_.slack = std::move(start.slack);
  // Resources that the new plan no longer needs may now be available to other demands.
  if (is_start_unchanged && (needs_replan_ || (context_.slack.can_move && release_count_ > 0))) {
    for (const Hold::AgentAssignment& agent_assignment : demand.hold->agent_assignments) {
      context_.state.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased,
                                     *agent_assignment.agent);
    }
  }
  NotifyHeadroomIncreased(context_.state, *demand.framework_role()->role);
  release_count_ = 0;
  planned_class_serial_ = demand.scheduling_class()->serial;
  planned_quota_version_ = context_.state.role_tree().quota().GetProjectedHeadroomVersion();
  needs_replan_ = false;
}

void BackfillScheduler::OnGrantAdded(const ResourceGrant& grant) {
  if (context_.end_time_index.Add(grant) && context_.slack.quota && IsEndedByPlannedStart(grant))
    context_.slack.quota->RecordGrantEnd(grant, 1);
}

void BackfillScheduler::OnGrantChanging(const ResourceGrant& grant) {
  context_.end_time_index.Remove(grant);
  if (IsEndedByPlannedStart(grant)) DiscardSlackQuota();
  ++release_count_;
}

void BackfillScheduler::OnGrantChanged(const ResourceGrant& grant) {
  if (context_.end_time_index.Add(grant) && IsEndedByPlannedStart(grant)) DiscardSlackQuota();
}

void BackfillScheduler::OnGrantEnded(const ResourceGrant& grant) {
  if (!context_.end_time_index.Remove(grant) || !IsEndedByPlannedStart(grant)) return;
  if (context_.slack.quota) context_.slack.quota->RecordGrantEnd(grant, -1);
  // The plan already assumed this end, so the freed resources allow no earlier start, unless the
  // grant was due to end exactly at the start, or the start has passed.
  const Time start = context_.holds.planned_start();
  if (grant.end < start || start <= context_.state.now()) --release_count_;
}

void BackfillScheduler::OnAgentChanged(Agent& agent, AgentChange change) {
  needs_replan_ = needs_replan_ || change.drain || change.capacity_decreased ||
                  !context_.holds.GetHoldsOnAgent(agent).empty();
  if (!change.drain) return;
  for (const Allocation& allocation : agent.allocations) {
    agent.drain_deadline ? context_.end_time_index.Remove(allocation)
                         : context_.end_time_index.Add(allocation);
  }
}

void BackfillScheduler::OnAgentResourcesGranted(Agent& agent) {
  context_.end_time_index.OnAgentChanged(agent);
  if (context_.slack.quota) context_.slack.quota->Invalidate();
}

void BackfillScheduler::OnRoleConfigured() {
  context_.end_time_index.OnRoleConfigured();
  DiscardSlackQuota();
}

void BackfillScheduler::DiscardSlackQuota() {
  context_.slack.quota.reset();
  needs_replan_ = true;
}

void BackfillScheduler::OnHoldChanged(const Demand& demand) {
  if (is_setting_start_) return;
  if (context_.holds.planned_demand() == nullptr) context_.slack = {};
  if (demand.HasPlannedStart() || demand.HasClaim()) needs_replan_ = true;
  // The dropped hold may have held only quota, and no agent.
  if (demand.hold == nullptr) ++release_count_;
}

}  // namespace allot::core
