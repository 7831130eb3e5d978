#include "allot/core/scheduler/starvation/starvation_controller.h"

#include <algorithm>

#include "allot/core/fairness/self_and_ancestors.h"
#include "allot/core/offers/filters.h"
#include "allot/core/scheduler/demand/eligibility.h"
#include "allot/core/scheduler/starvation/hold_scoring.h"

namespace allot::core {
namespace {

// Maximum number of demands without a hold that one review enqueues in arrival order. The same
// limit applies separately in rank order.
constexpr size_t kMaxHoldCandidates = 4'096;

// Requires that `demand` has a starvation hold.
const StarvationHold& GetStarvationHold(const Demand& demand) {
  return std::get<StarvationHold>(demand.hold->kind);
}

Time GetMaxWaitDeadline(const ClusterState& state, const Demand& demand) {
  const Duration max_wait = state.options().max_wait;
  return max_wait == Duration::zero() ? kNever : demand.pending_state().since + max_wait;
}

Time GetHoldEligibilityTime(const ClusterState& state, const Demand& demand) {
  const PendingState& pending_state = demand.pending_state();
  const Time bypass_deadline =
      pending_state.is_bypassed ? pending_state.since + state.options().hold_after : kNever;
  return std::max(std::min(bypass_deadline, GetMaxWaitDeadline(state, demand)),
                  pending_state.hold_suspended_until);
}

Duration GetStallTimeout(const ClusterState& state, const Demand& demand) {
  Duration period = state.options().max_wait;
  for (uint32_t i = 0; i < demand.pending_state().stall_count && period < kMaxDuration; ++i)
    period *= 2;
  return period;
}

// Whether the hold of `holder` yields to a demand that precedes it in this review.
bool IsHoldDisplaceable(const ClusterState& state, const Demand& holder) {
  return holder.HasStarvationHold() &&
         GetStarvationHold(holder).GetExpiry(state.options()) <= state.now() &&
         GetMaxWaitDeadline(state, holder) > state.now();
}

double ComputeProgressScore(const HoldTable& holds, const Demand& demand) {
  const GangRequest& request = demand.request();
  double progress = ComputeHoldProgress(request, demand.hold->agent_assignments).fraction_sum;
  for (const NamedAmount& required : request.poolable) {
    const QuotaHeadroom headroom =
        holds.GetHeadroomForDemand(&demand, *request.role, required.name);
    const bool is_counted =
        !headroom.limiting_role->IsRoot() || GetStarvationHold(demand).keeps_headroom;
    progress += is_counted ? std::min(1.0, headroom.amount.ToDouble() /
                                               request.GetPoolableAmount(required.name).ToDouble())
                           : 1;
  }
  return progress;
}

// Returns the headroom left by earlier holds, under all limits except the root's.
QuotaHeadroom GetHeadroomAfterHolds(const HoldTable& holds, const Demand& demand, NameId name) {
  return ComputeHeadroom(
      *demand.framework_role()->role,
      [&](const Role& ancestor) { return ancestor.quota.Get(name); },
      [&](const Role& ancestor) { return holds.GetQuotaHeldFrom(&demand, ancestor, name); });
}

}  // namespace

// The total capacity, excluding agents with another demand's hold or in `awaited_agents_`.
class StarvationController::HoldCapacityView final : public TotalCapacityView {
 public:
  HoldCapacityView(const StarvationController& controller, const Demand& demand)
      : TotalCapacityView(controller.total_capacity_, demand.request()),
        controller_(controller),
        demand_(demand) {}

  // For a model that the request does not name, uses the current headroom, so that the hold avoids
  // agents that a model limit would leave idle.
  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    const QuotaHeadroom empty_cluster_headroom = TotalCapacityView::GetAvailableQuota(name);
    if (demand_.request().poolable.Find(name) != nullptr) return empty_cluster_headroom;
    const QuotaHeadroom headroom_after_holds =
        GetHeadroomAfterHolds(controller_.holds_, demand_, name);
    return headroom_after_holds.amount < empty_cluster_headroom.amount ? headroom_after_holds
                                                                       : empty_cluster_headroom;
  }
  bool IsAgentAllowed(const Agent& agent) const override {
    const bool is_held_by_demand = std::ranges::count(controller_.holds_.GetHoldsOnAgent(agent),
                                                      &demand_, &HoldTable::AgentHold::demand) > 0;
    const auto is_displaceable = [&](const HoldTable::AgentHold& agent_hold) {
      return IsHoldDisplaceable(controller_.state_, *agent_hold.demand);
    };
    const bool retains_agent =
        is_held_by_demand && !IsHoldDisplaceable(controller_.state_, demand_);
    return (is_held_by_demand ||
            std::ranges::all_of(controller_.holds_.GetHoldsOnAgent(agent), is_displaceable)) &&
           (retains_agent || !controller_.awaited_agents_.contains(agent.object_version.uid)) &&
           !HasActiveFilter(*demand_.framework_role(), agent) &&
           agent.CanRunUntil(demand_.request().GetEndTimeIfGranted(controller_.state_.now()));
  }

 private:
  const StarvationController& controller_;
  const Demand& demand_;
};

void StarvationController::RequestReview() {
  if (!holds_.starvation_holds().empty() ||
      (state_.options().hold_after > Duration::zero() && registry_.waiting_unit_count() > 0)) {
    timer_.RequestReview(state_.now());
  }
}

void StarvationController::OnAllocationEnded(const Agent& agent) {
  if (agent.slot >= last_end_by_slot_.size()) last_end_by_slot_.resize(agent.slot + 1);
  last_end_by_slot_[agent.slot] = {agent.object_version.uid, ++end_count_};
}

void StarvationController::SaveState(HeuristicState& heuristic_state) const {
  heuristic_state.last_release_sequences = last_end_by_slot_;
  heuristic_state.hold_progress = {progress_.begin(), progress_.end()};
}

void StarvationController::RestoreState(const HeuristicState& heuristic_state) {
  progress_ = {heuristic_state.hold_progress.begin(), heuristic_state.hold_progress.end()};
  for (const auto& [uid, end] : heuristic_state.last_release_sequences) {
    const Agent* agent = state_.agents().Find(uid);
    if (agent == nullptr) continue;
    if (agent->slot >= last_end_by_slot_.size()) last_end_by_slot_.resize(agent->slot + 1);
    last_end_by_slot_[agent->slot] = {uid, end};
    end_count_ = std::max(end_count_, end);
  }
}

void StarvationController::RunReview(CycleBudget& budget) {
  if (!timer_.is_running()) {
    BeginReview();
    budget.Consume(review_queue_.size());
  }
  while (!review_queue_.empty() && total_capacity_.index().UpdateWithinBudget(budget)) {
    budget.Consume(CycleBudget::kOfferCheckCost);
    if (Demand* demand = registry_.Find(review_queue_.front())) ReviewDemand(*demand, budget);
    review_queue_.pop_front();
    if (budget.IsExhausted()) break;
  }
  timer_.AddSteps(budget.consumed());
  if (review_queue_.empty()) timer_.EndReview(state_.now());
}

void StarvationController::BeginReview() {
  timer_.BeginReview();
  awaited_agents_.clear();
  awaited_limits_.clear();
  blocked_class_serials_.clear();
  is_blocked_by_planned_start_ = false;
  if (backfill_.AreAllDemandsAwaitingPlannedStart()) return;
  absl::erase_if(progress_, [&](const auto& entry) {
    return !holds_.starvation_holds().contains(entry.first);
  });

  absl::flat_hash_set<Uid> enqueued;
  size_t candidate_count = 0;
  const auto enqueue_demand = [&](const Demand& demand) {
    if (enqueued.insert(demand.uid()).second) review_queue_.push_back(demand.uid());
    return demand.hold != nullptr || ++candidate_count < kMaxHoldCandidates;
  };
  for (const auto& [arrival_sequence, demand] : queue_.feasible_by_arrival()) {
    if (GetMaxWaitDeadline(state_, *demand) > state_.now()) {
      timer_.ScheduleReviewAt(GetMaxWaitDeadline(state_, *demand));
      break;
    }
    if (!enqueue_demand(*demand)) break;
  }
  candidate_count = 0;
  state_.sorter().TraverseLeaves({.any_of = subtree_flag::kBypassed}, [&](const Node& leaf_node) {
    return std::ranges::all_of(queue_.FindFrameworkQueue(leaf_node)->bypassed(),
                               [&](const auto& entry) { return enqueue_demand(*entry.second); });
  });
  for (const auto& [arrival_sequence, demand] : holds_.starvation_holds()) enqueue_demand(*demand);
}

void StarvationController::ReviewDemand(Demand& demand, CycleBudget& budget) {
  if (demand.waiting_unit_count() == 0 || demand.HasClaim()) return;
  // Equivalent demands must not bypass `demand` if it loses its planned start during this review.
  if (demand.HasPlannedStart()) {
    blocked_class_serials_.insert(demand.scheduling_class()->serial);
    return;
  }
  const bool is_awaiting_reconnect =
      demand.hold != nullptr && IsAwaitingReconnect(state_, demand, registry_.reconnect_deadline());
  if (is_awaiting_reconnect) timer_.ScheduleReviewAt(registry_.reconnect_deadline());
  if (state_.options().hold_after == Duration::zero() ||
      demand.scheduling_class()->IsInfeasible() || demand.request().is_growth ||
      (!is_awaiting_reconnect && !IsSchedulable(state_, demand))) {
    return holds_.DropHold(demand);
  }
  if (demand.hold == nullptr ? GetHoldEligibilityTime(state_, demand) <= state_.now()
                             : !RevalidateHold(demand, budget)) {
    PlanHold(demand, budget);
  }
  if (demand.hold == nullptr) {
    if (GetHoldEligibilityTime(state_, demand) > state_.now())
      timer_.ScheduleReviewAt(GetHoldEligibilityTime(state_, demand));
    return;
  }
  if (IsSubjectToQuota(*demand.framework_role()->role))
    budget.Consume(holds_.starvation_holds().size());  // Computing the headroom is O(holds).
  progress_[demand.hold->arrival_sequence] = ComputeProgressScore(holds_, demand);
  timer_.ScheduleReviewAt(GetStarvationHold(demand).GetExpiry(state_.options()));
  if (state_.options().max_wait > Duration::zero()) {
    timer_.ScheduleReviewAt(GetStarvationHold(demand).last_progress_at +
                            GetStallTimeout(state_, demand));
  }
}

bool StarvationController::RevalidateHold(Demand& demand, CycleBudget& budget) {
  const GangRequest& request = demand.request();
  Hold hold = *demand.hold;
  auto& starvation = std::get<StarvationHold>(hold.kind);
  budget.Consume(3 * CycleBudget::kAgentVisitCost * hold.agent_assignments.size());
  const auto previous_progress = progress_.find(hold.arrival_sequence);
  if (previous_progress != progress_.end() &&
      ComputeProgressScore(holds_, demand) > previous_progress->second)
    starvation.last_progress_at = state_.now();
  if (state_.options().max_wait > Duration::zero() &&
      state_.now() - starvation.last_progress_at >= GetStallTimeout(state_, demand)) {
    PendingState pending_state = demand.pending_state();
    pending_state.hold_suspended_until = state_.now() + GetStallTimeout(state_, demand);
    ++pending_state.stall_count;
    holds_.DropHold(demand);
    registry_.SetPendingState(demand, pending_state);
    return true;
  }

  const auto ends_before_drain = [&](const Hold::AgentAssignment& agent_assignment) {
    return agent_assignment.agent->CanRunUntil(request.GetEndTimeIfGranted(state_.now()));
  };
  const auto can_fit_assignments = [&](auto get_available) {
    return std::ranges::all_of(hold.agent_assignments, ends_before_drain) &&
           IsValidPlan(state_, request, hold.agent_assignments, total_capacity_.index(),
                       get_available, budget);
  };
  // If the agents are ready and no limit blocks the gang, only the cluster's headroom for
  // guarantees can block it.
  const bool is_blocked_by_limit = FindBlockingLimit(demand).has_value();
  starvation.keeps_headroom |= !is_blocked_by_limit &&
                               !state_.role_tree().root().descendant_guarantees.empty() &&
                               can_fit_assignments([&](const Agent& agent) {
                                 return holds_.GetUnheldResources(&demand, agent);
                               });
  const bool is_valid = hold.agent_assignments.empty()
                            ? is_blocked_by_limit
                            : can_fit_assignments(AvailableResources::FromTotal);
  const bool needs_replan = std::exchange(starvation.needs_replan, false);
  holds_.SetHold(demand, std::move(hold));
  return is_valid && !needs_replan &&
         GetStarvationHold(demand).GetExpiry(state_.options()) > state_.now();
}

void StarvationController::PlanHold(Demand& demand, CycleBudget& budget) {
  if (demand.hold == nullptr && blocked_class_serials_.contains(demand.scheduling_class()->serial))
    return;
  // A demand blocked only by work with an end time waits for a planned start instead of getting a
  // hold.
  const bool competes =
      demand.hold == nullptr && backfill_.IsCompetingWithPlannedStart(demand, budget);
  if (!competes || !backfill_.CanFitAfterTimedGrantsEnd(demand, budget)) {
    AcquireHold(demand, competes, budget);
    if (demand.hold != nullptr) return;
    is_blocked_by_planned_start_ = is_blocked_by_planned_start_ || competes;
  }
  blocked_class_serials_.insert(demand.scheduling_class()->serial);
}

// Accumulates quota under a limit before holding agents, which would otherwise be idle meanwhile.
void StarvationController::AcquireHold(Demand& demand, bool competes, CycleBudget& budget) {
  const std::optional<Limit> blocking_limit = FindBlockingLimit(demand);
  if (blocking_limit &&
      (IsLimitHeldByEarlierDemand(demand, *blocking_limit) ||
       (competes && HasSharedLimit(demand.request(), holds_.planned_demand()->request(),
                                   state_.resource_names())))) {
    awaited_limits_.insert(*blocking_limit);
    return holds_.DropHold(demand);
  }
  if ((demand.hold == nullptr || IsHoldDisplaceable(state_, demand)) &&
      IsUnderAwaitedLimit(demand.request()))
    return holds_.DropHold(demand);

  if (blocking_limit) {
    const HoldTable::Holders other_holders = holds_.GetHoldersUnderRole(*blocking_limit->first);
    for (const auto& [arrival_sequence, other_holder] : other_holders) {
      if (other_holder != &demand && IsHoldDisplaceable(state_, *other_holder) &&
          other_holder->request().GetPoolableAmount(blocking_limit->second).is_positive()) {
        holds_.DropHold(*other_holder);
      }
    }
    AssignHold(demand, {});
  } else if (auto agent_assignments = PlanAgentAssignments(demand, budget)) {
    AssignHold(demand, *std::move(agent_assignments));
  } else if (demand.hold != nullptr
                 ? demand.hold->agent_assignments.empty() || IsBlockedByModelLimit(demand)
                 : !competes && IsBlockedByModelLimit(demand)) {
    AssignHold(demand, {});  // Hold only quota, while awaiting agents or a model's headroom.
  } else {
    holds_.DropHold(demand);
  }
}

bool StarvationController::IsUnderAwaitedLimit(const GangRequest& request) const {
  for (const Role* role : SelfAndAncestors(*request.role)) {
    for (const NamedAmount& required : request.poolable) {
      if (awaited_limits_.contains({role, required.name})) return true;
    }
  }
  return false;
}

std::optional<std::vector<Hold::AgentAssignment>> StarvationController::PlanAgentAssignments(
    const Demand& demand, CycleBudget& budget) {
  const Hold* current_hold = demand.hold.get();
  const auto get_last_end = [&](const Agent& agent) {
    const bool is_known = agent.slot < last_end_by_slot_.size() &&
                          last_end_by_slot_[agent.slot].first == agent.object_version.uid;
    return is_known ? last_end_by_slot_[agent.slot].second : 0;
  };
  // The time before trying other agents doubles with each move, so it eventually exceeds the run
  // time of any allocation on the held agents.
  const bool explores_other_agents =
      current_hold != nullptr &&
      state_.now() - GetStarvationHold(demand).moved_at >=
          GetStarvationHold(demand).moved_at - demand.pending_state().since;
  std::vector<Agent*> suitable_agents;
  std::optional<std::vector<Hold::AgentAssignment>> agent_assignments =
      PlanHoldAssignments(state_, demand.request(), HoldCapacityView(*this, demand), budget,
                          {current_hold, explores_other_agents, get_last_end}, suitable_agents);
  if (!agent_assignments) {
    for (const Agent* agent : suitable_agents) awaited_agents_.insert(agent->object_version.uid);
  }
  return agent_assignments;
}

void StarvationController::AssignHold(Demand& demand,
                                      std::vector<Hold::AgentAssignment> agent_assignments) {
  for (const Hold::AgentAssignment& agent_assignment : agent_assignments) {
    const std::vector<HoldTable::AgentHold>& agent_holds =
        holds_.GetHoldsOnAgent(*agent_assignment.agent);
    Demand* other_holder = agent_holds.empty() ? &demand : agent_holds.back().demand;
    if (other_holder != &demand && !other_holder->HasClaim()) holds_.DropHold(*other_holder);
  }
  Hold hold = demand.hold != nullptr
                  ? *demand.hold
                  : Hold{.arrival_sequence = registry_.GenerateArrivalSequence(),
                         .kind = StarvationHold{.moved_at = state_.now(),
                                                .last_progress_at = state_.now()}};
  auto& starvation = std::get<StarvationHold>(hold.kind);
  if (hold.agent_assignments != agent_assignments) starvation.moved_at = state_.now();
  if (hold.agent_assignments != agent_assignments || demand.hold == nullptr ||
      starvation.GetExpiry(state_.options()) <= state_.now()) {
    starvation.planned_at = state_.now();
  }
  hold.agent_assignments = std::move(agent_assignments);
  holds_.SetHold(demand, std::move(hold));
}

bool StarvationController::IsBlockedByModelLimit(const Demand& demand) const {
  return std::ranges::any_of(demand.request().poolable, [&](const NamedAmount& required) {
    return std::ranges::any_of(state_.resource_names()[required.name].models, [&](NameId model) {
      const QuotaHeadroom headroom = GetHeadroomAfterHolds(holds_, demand, model);
      return required.amount > headroom.amount &&
             !IsLimitHeldByEarlierDemand(demand, {headroom.limiting_role, required.name});
    });
  });
}

std::optional<StarvationController::Limit> StarvationController::FindBlockingLimit(
    const Demand& demand) const {
  const GangRequest& request = demand.request();
  for (const NamedAmount& required : request.poolable) {
    const QuotaHeadroom headroom = GetHeadroomAfterHolds(holds_, demand, required.name);
    if (GetMinPoolAmount(request, required.name, state_.resource_names()) > headroom.amount) {
      return Limit(headroom.limiting_role, required.name);
    }
  }
  return std::nullopt;
}

bool StarvationController::IsLimitHeldByEarlierDemand(const Demand& demand,
                                                      const Limit& limit) const {
  return std::ranges::any_of(holds_.GetHoldersUnderRole(*limit.first), [&](const auto& entry) {
    const Demand& other_holder = *entry.second;
    return (demand.hold == nullptr || entry.first < demand.hold->arrival_sequence) &&
           !IsHoldDisplaceable(state_, other_holder) &&
           other_holder.request().GetPoolableAmount(limit.second).is_positive();
  });
}

}  // namespace allot::core
