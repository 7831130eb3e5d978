#include "allot/core/scheduler/queue/pending_reason_cache.h"

#include <algorithm>
#include <map>
#include <utility>

#include "allot/core/containers/map_lookup.h"
#include "allot/core/fairness/self_and_ancestors.h"
#include "allot/core/scheduler/demand/eligibility.h"

namespace allot::core {
namespace {

Quantities& GetAmountsForState(WaitingQuantities& amounts, DemandState state) {
  switch (state) {
    case DemandState::kWaitingForQuota:
      return amounts.quota;
    case DemandState::kBehindHold:
      return amounts.hold;
    case DemandState::kInfeasible:
      return amounts.infeasible;
    case DemandState::kWaitingForFramework:
      return amounts.framework;
    default:
      return amounts.capacity;
  }
}

void AddGangAmounts(const ResourceNameTable& names, const ResourceQuantities& gang,
                    uint64_t gang_count, Quantities& sum) {
  for (const auto& [name, amount] : gang) {
    const std::string& text = names[name].text;
    if (gang_count > 0)
      sum.Set(text, std::min(sum.Get(text) + MultiplySaturating(amount, gang_count), kMaxTotal));
  }
}

// Returns how many of `gang_count` gangs fit in the free pool minus `counted`, and adds their
// resources to `counted`.
uint64_t CountGangsInFreePool(const ClusterState& state, const GangRequest& request,
                              uint64_t gang_count, ResourceQuantities& counted) {
  if (gang_count == 0) return 0;
  for (const auto& [name, amount] : request.poolable) {
    if (!state.resource_names()[name].IsCounted()) continue;
    const Scalar remaining =
        std::max(Scalar(), GetUnconsumedAmount(GetCurrentQuotaEntry(state.role_tree().root(), name,
                                                                    state.resource_names())) -
                               counted.Get(name).amount);
    gang_count =
        std::min(gang_count, static_cast<uint64_t>(remaining.thousandths() / amount.thousandths()));
  }
  for (const auto& [name, amount] : request.poolable)
    counted[name].amount += MultiplySaturating(amount, gang_count);
  return gang_count;
}

// Returns how many of `gang_count` gangs fit within the role's limits under `admitted`, and adds
// their resources to `admitted`.
uint64_t CountGangsWithinLimits(const ClusterState& state, const GangRequest& request,
                                uint64_t gang_count, QuotaOverlay& admitted) {
  if (gang_count == 0 || !IsSubjectToQuota(*request.role)) return gang_count;
  ResourceQuantities bounded;
  for (const auto& [name, amount] : request.poolable) {
    const auto get_row = [&, name = name](const Role& ancestor) {
      return ancestor.IsRoot() ? QuotaEntry{name} : admitted.GetRow(ancestor, name);
    };
    const Scalar headroom = ComputeHeadroom(*request.role, get_row, GetZeroHeldAmount).amount;
    if (headroom == Scalar::Unbounded() || !state.resource_names()[name].IsCounted()) continue;
    bounded[name].amount = amount;
    gang_count =
        std::min(gang_count, static_cast<uint64_t>(headroom.thousandths() / amount.thousandths()));
  }
  for (const auto& [name, amount] : bounded)
    admitted.Add(*request.role, name, MultiplySaturating(amount, gang_count));
  return gang_count;
}

}  // namespace

DemandState PendingReasonCache::GetDemandState(const Demand& demand) {
  if (const Job* job = demand.job()) {
    if (job->HasSucceeded()) return DemandState::kSucceeded;
    if (job->status().finished)
      return job->status().cancelled ? DemandState::kCancelled : DemandState::kFailed;
    if (job->HasPendingDependencies()) return DemandState::kWaitingForDependency;
  }
  if (demand.CountMissingUnits() == 0) return DemandState::kSatisfied;
  // Still being loaded.
  if (demand.scheduling_class() == nullptr) return DemandState::kWaitingForCapacity;
  // Less than one gang is missing. That is permanent, unless the framework has yet to release a
  // gang that is being reclaimed.
  if (demand.waiting_unit_count() == 0) {
    return demand.HasPartialGangRemainder() ? DemandState::kInfeasible
                                            : DemandState::kWaitingForFramework;
  }
  if (demand.scheduling_class()->IsInfeasible()) return DemandState::kInfeasible;
  if (!CanDeliverGang(state_, demand)) return DemandState::kWaitingForFramework;
  ClearStaleResults();
  const auto [cached, is_new] = state_by_class_.try_emplace(demand.queue_entry->equivalence_class);
  if (is_new) cached->second = ComputeClassState(demand);
  return cached->second;
}

PendingReasonCache::PendingTotals PendingReasonCache::GetPendingTotals(const Role& role) {
  ClearStaleResults();
  if (totals_by_role_.empty()) ComputeAllTotals();
  return GetOrDefault(totals_by_role_, &role);
}

void PendingReasonCache::ClearStaleResults() {
  const uint64_t version = get_version_();
  if (std::exchange(cached_version_, version) == version) return;
  state_by_class_.clear();
  totals_by_role_.clear();
  budget_ = CycleBudget(kPlanningStepLimit);
}

DemandState PendingReasonCache::ComputeClassState(const Demand& member) {
  const auto to_demand_state = [](const FitError& fit_error) {
    return fit_error.kind == FitError::Kind::kQuota ? DemandState::kWaitingForQuota
                                                    : DemandState::kWaitingForCapacity;
  };
  const GangRequest& request = member.request();
  const FreeCapacityView without_holds(state_, index_, nullptr, member);
  if (const auto fit_error = CheckAggregateFit(state_, request, without_holds)) {
    return to_demand_state(*fit_error);
  }
  const std::optional<FitError>& last_error =
      member.queue_entry->equivalence_class->retry->fit_error;
  if (!last_error) return DemandState::kWaitingForCapacity;
  if (holds_.empty() && last_error->kind == FitError::Kind::kCapacity)
    return DemandState::kWaitingForCapacity;
  if (budget_.IsExhausted()) return to_demand_state(*last_error);

  if (const auto fit_error = PlanGang(state_, request, without_holds, budget_).fit_error) {
    return to_demand_state(*fit_error);
  }
  const FreeCapacityView with_holds(state_, index_, &holds_, member);
  return PlanGang(state_, request, with_holds, budget_).fit_error
             ? DemandState::kBehindHold
             : DemandState::kWaitingForCapacity;
}

void PendingReasonCache::ComputeAllTotals() {
  QuotaOverlay admitted(state_);
  ResourceQuantities counted_free;
  for (const auto& [serial, scheduling_class] : queue_.waiting_classes()) {
    const GangRequest& request = scheduling_class->request;
    std::map<DemandState, uint64_t> gangs_by_state;
    for (const Demand& demand : scheduling_class->membership->waiting_demands)
      gangs_by_state[GetDemandState(demand)] += demand.waiting_unit_count() / request.size;
    // Gangs blocked only by headroom for guarantees, and gangs behind holds that exceed the free
    // pool, count as waiting for capacity: more agents would start them.
    uint64_t& behind_holds = gangs_by_state[DemandState::kBehindHold];
    uint64_t& for_quota = gangs_by_state[DemandState::kWaitingForQuota];
    uint64_t& for_capacity = gangs_by_state[DemandState::kWaitingForCapacity];
    const uint64_t total_count = behind_holds + for_quota + for_capacity;
    behind_holds = CountGangsInFreePool(state_, request, behind_holds, counted_free);
    for_capacity = CountGangsWithinLimits(state_, request, total_count - behind_holds, admitted);
    for_quota = total_count - behind_holds - for_capacity;

    for (const Role* role : SelfAndAncestors(*request.role)) {
      PendingTotals& totals = totals_by_role_[role];
      for (const auto& [state, count] : gangs_by_state) {
        AddGangAmounts(state_.resource_names(), request.plain, count, totals.plain);
        AddGangAmounts(state_.resource_names(), request.total, count,
                       GetAmountsForState(totals.by_state, state));
      }
    }
  }
}

}  // namespace allot::core
