#include "allot/core/scheduler/holds/hold_table.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/fairness/self_and_ancestors.h"
#include "allot/core/offers/filters.h"

namespace allot::core {
namespace {

std::pair<bool, ArrivalSequence> GetHoldPrecedence(const Hold& hold) {
  return {!hold.Is<Claim>(), hold.arrival_sequence};
}

// Returns the quota that a starvation hold withholds, including the models of its agents.
ResourceQuantities ComputeHeldQuota(const ResourceNameTable& names, const GangRequest& request,
                                    const Hold& hold) {
  ResourceQuantities amounts = request.poolable;
  // A hold without agents may later use any model.
  for (const auto& [name, amount] :
       hold.agent_assignments.empty() ? request.poolable : ResourceQuantities()) {
    const auto is_requested = [&](NameId model) { return request.poolable.Find(model) != nullptr; };
    if (std::ranges::any_of(names[name].models, is_requested)) continue;
    for (const NameId model : names[name].models) amounts[model].amount = amount;
  }
  for (const auto& [agent, units, part] : hold.agent_assignments) {
    for (const auto& [name, amount] : request.parts[part].unit.poolable) {
      const std::optional<NameId> model = agent->resources.FindModel(name);
      if (model && request.parts[part].unit.poolable.Find(*model) == nullptr)
        amounts[*model].amount += MultiplySaturating(amount, units);
    }
  }
  return amounts;
}

// Adds to `amounts` the quota that `agent_assignment` requires for models, and for the resource
// names that `claim` is not owed. The guarantee's headroom already protects the owed names.
void AddUnowedAmounts(const GangRequest& request, const Claim& claim,
                      const Hold::AgentAssignment& agent_assignment, ResourceQuantities& amounts) {
  const ResourceQuantities& unit = request.parts[agent_assignment.part].unit.poolable;
  for (const auto& [name, amount] : unit) {
    if (std::ranges::count(claim.owed_names, name) == 0)
      amounts[name].amount += MultiplySaturating(amount, agent_assignment.unit_count);
    const std::optional<NameId> model = agent_assignment.agent->resources.FindModel(name);
    if (model && unit.Find(*model) == nullptr)
      amounts[*model].amount += MultiplySaturating(amount, agent_assignment.unit_count);
  }
}

// Of two equal gangs, the earlier starts first, on the held agents of whichever is ready first.
bool CanUseHeldAgents(const Demand* requester, const Demand& holder) {
  return requester != nullptr && requester->hold != nullptr && !requester->HasPlannedStart() &&
         requester->scheduling_class()->gang_hash == holder.scheduling_class()->gang_hash &&
         requester->HasClaim() == holder.HasClaim() &&
         requester->hold->arrival_sequence < holder.hold->arrival_sequence;
}

}  // namespace

void NotifyHeadroomIncreased(ClusterState& state, Role& role) {
  if (!IsSubjectToQuota(role)) return;
  for (Role* ancestor : SelfAndAncestors(role)) {
    if (ancestor->has_quota || (ancestor->IsRoot() && !ancestor->descendant_guarantees.empty()))
      state.sorter().RequestSweep(*ancestor);
  }
}

void HoldTable::SetHold(Demand& demand, Hold hold) {
  std::ranges::sort(hold.agent_assignments, {}, &Hold::AgentAssignment::GetSortKey);
  if (demand.hold != nullptr && *demand.hold == hold) return;
  ReplaceHold(demand, std::make_unique<Hold>(std::move(hold)));
}

void HoldTable::DropHold(Demand& demand) {
  if (demand.hold != nullptr) ReplaceHold(demand, nullptr);
}

void HoldTable::RemoveAgent(Agent& agent) {
  while (!GetHoldsOnAgent(agent).empty()) {
    Demand& demand = *GetHoldsOnAgent(agent).back().demand;
    Hold hold = *demand.hold;
    std::erase_if(hold.agent_assignments, [&](const Hold::AgentAssignment& agent_assignment) {
      return agent_assignment.agent == &agent;
    });
    SetHold(demand, std::move(hold));
  }
}

void HoldTable::ConsumeHold(Demand& demand, const GangAssignment& assignments) {
  if (demand.hold == nullptr) return;
  // Another starvation hold on these agents loses resources, so other agents may now have a better
  // score for that hold.
  for (const UnitAssignment& assignment : assignments) {
    Demand* other = GetHoldsOnAgent(*assignment.agent).empty()
                        ? &demand
                        : GetHoldsOnAgent(*assignment.agent).back().demand;
    if (other == &demand || !other->HasStarvationHold()) continue;
    std::get<StarvationHold>(other->hold.GetMutable()->kind).needs_replan = true;
    NotifyHoldChanged(*other);
  }
  if (!demand.HasClaim() || demand.hold->CountUnits() <= assignments.size())
    return DropHold(demand);
  const GangRequest& request = demand.request();
  AgentAssignments& agent_assignments = demand.hold.GetMutable()->agent_assignments;
  // The remaining assignments must form whole gangs, wherever this gang was placed.
  const bool removes_closest_gang = !request.IsSimple() &&
                                    !IsGangOfPlan(request, assignments, agent_assignments) &&
                                    CountGangs(request, agent_assignments) > 0;
  const AgentAssignments used = removes_closest_gang
                                    ? FindClosestGang(request, agent_assignments, assignments)
                                    : ToAgentAssignments(assignments);
  for (const Hold::AgentAssignment& used_assignment : used) {
    for (uint32_t unit = 0; unit < used_assignment.unit_count; ++unit) {
      auto agent_assignment = std::ranges::lower_bound(
          agent_assignments, used_assignment.GetSortKey(), {}, &Hold::AgentAssignment::GetSortKey);
      if (agent_assignment == agent_assignments.end() ||
          agent_assignment->GetSortKey() != used_assignment.GetSortKey())
        agent_assignment = agent_assignments.end() - 1;
      ResourceQuantities amounts;
      AddUnowedAmounts(request, std::get<Claim>(demand.hold->kind),
                       {agent_assignment->agent, 1, agent_assignment->part}, amounts);
      UpdateUnowedQuota(demand, amounts, -1);
      --agent_assignment->unit_count;
      SetAgentHold(demand, *agent_assignment);
      if (agent_assignment->unit_count == 0) agent_assignments.erase(agent_assignment);
    }
  }
  NotifyHoldChanged(demand);
}

void HoldTable::UpdateHolderIndex(Demand& demand, const Hold& hold, bool is_held) {
  if (const auto* start = std::get_if<PlannedStart>(&hold.kind)) {
    planned_demand_ = is_held ? &demand : nullptr;
    planned_start_ = start->time;
    if (!is_held) NotifyHeadroomIncreased(state_, *demand.request().role);
    return;
  }
  Holders& holders = hold.Is<Claim>() ? claims_ : starvation_holds_;
  if (is_held) {
    holders.emplace(hold.arrival_sequence, &demand);
  } else {
    holders.erase(hold.arrival_sequence);
  }
  UpdateHeldQuota(demand, hold, is_held ? 1 : -1);
}

void HoldTable::ReplaceHold(Demand& demand, std::unique_ptr<Hold> hold) {
  const std::unique_ptr<Hold> old_hold = std::move(demand.hold.GetMutable());
  const bool retains_precedence = old_hold && hold &&
                                  GetHoldPrecedence(*old_hold) == GetHoldPrecedence(*hold) &&
                                  old_hold->GetPlannedStartTime() == hold->GetPlannedStartTime();
  if (old_hold != nullptr) {
    UpdateHolderIndex(demand, *old_hold, /*is_held=*/false);
    if (!retains_precedence) UpdateAgentHolds(demand, old_hold->agent_assignments, {});
  }
  demand.hold.GetMutable() = std::move(hold);
  if (const Hold* new_hold = demand.hold.get()) {
    UpdateHolderIndex(demand, *new_hold, /*is_held=*/true);
    UpdateAgentHolds(
        demand, retains_precedence ? AssignmentSpan(old_hold->agent_assignments) : AssignmentSpan(),
        new_hold->agent_assignments);
  } else {
    labels_.erase(&demand);
    demand.held_quota.GetMutable().reset();
  }
  NotifyHoldChanged(demand);
}

void HoldTable::UpdateAgentHolds(Demand& demand, AssignmentSpan from, AssignmentSpan to) {
  for (const Hold::AgentAssignment& agent_assignment : from) {
    if (CountAssignedUnits(to, agent_assignment) == 0)
      SetAgentHold(demand, {agent_assignment.agent, 0, agent_assignment.part});
  }
  for (const Hold::AgentAssignment& agent_assignment : to) {
    if (CountAssignedUnits(from, agent_assignment) != agent_assignment.unit_count)
      SetAgentHold(demand, agent_assignment);
  }
}

const std::string& HoldTable::GetHolderLabel(const Demand& demand) const {
  const auto [label, is_new] = labels_.try_emplace(&demand);
  if (is_new) {
    label->second = absl::StrCat("demand `", demand.id.str(), "` of `",
                                 demand.framework_role()->framework.id.str(), "`");
  }
  return label->second;
}

void HoldTable::SetAgentHold(Demand& demand, const Hold::AgentAssignment& agent_assignment) {
  std::vector<AgentHold>& agent_holds = holds_by_agent_[agent_assignment.agent];
  if (agent_assignment.unit_count == 0) {
    agent_holds.erase(std::ranges::find_if(agent_holds, [&](const AgentHold& agent_hold) {
      return agent_hold.demand == &demand && agent_hold.part == agent_assignment.part;
    }));
    if (agent_holds.empty()) holds_by_agent_.erase(agent_assignment.agent);
  } else {
    const auto get_sort_key = [](const AgentHold& agent_hold) {
      return std::pair(GetHoldPrecedence(*agent_hold.demand->hold), agent_hold.part);
    };
    const AgentHold new_entry{&demand, agent_assignment.unit_count, agent_assignment.part};
    auto position =
        std::ranges::lower_bound(agent_holds, get_sort_key(new_entry), {}, get_sort_key);
    if (position == agent_holds.end() || get_sort_key(*position) != get_sort_key(new_entry))
      position = agent_holds.insert(position, new_entry);
    position->unit_count = agent_assignment.unit_count;
  }
  state_.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased,
                         *agent_assignment.agent);
}

void HoldTable::UpdateHeldQuota(Demand& demand, const Hold& hold, int sign) {
  const GangRequest& request = demand.request();
  if (const auto* claim = std::get_if<Claim>(&hold.kind)) {
    // Subtract the stored amounts, because an agent's models may have changed since they were
    // added.
    ResourceQuantities amounts = sign > 0 ? ResourceQuantities() : *demand.held_quota;
    if (sign > 0) {
      demand.held_quota.GetMutable() = std::make_unique<ResourceQuantities>();
      for (const Hold::AgentAssignment& agent_assignment : hold.agent_assignments)
        AddUnowedAmounts(request, *claim, agent_assignment, amounts);
    }
    return UpdateUnowedQuota(demand, amounts, sign);
  }
  if (sign > 0) {
    demand.held_quota.GetMutable() = std::make_unique<ResourceQuantities>(
        ComputeHeldQuota(state_.resource_names(), request, hold));
  }
  for (Role* role : SelfAndAncestors(*request.role)) {
    if (role->IsRoot() && !std::get<StarvationHold>(hold.kind).keeps_headroom) break;
    HeldQuota& held_quota = held_quota_by_role_[role];
    for (const auto& [name, amount] : *demand.held_quota)
      held_quota.sum[name].amount += amount * sign;
    if (sign > 0) {
      held_quota.holders.emplace(hold.arrival_sequence, &demand);
      continue;
    }
    held_quota.holders.erase(hold.arrival_sequence);
    if (held_quota.holders.empty()) held_quota_by_role_.erase(role);
    if (role->IsBounded()) state_.sorter().RequestSweep(*role);
  }
}

void HoldTable::UpdateUnowedQuota(Demand& demand, const ResourceQuantities& amounts, int sign) {
  for (const auto& [name, amount] : amounts) {
    if (amount.is_zero()) continue;
    (*demand.held_quota.GetMutable())[name].amount += amount * sign;
    for (Role* role : SelfAndAncestors(*demand.request().role)) {
      if (sign < 0 && role->IsBounded()) state_.sorter().RequestSweep(*role);
      AddToSum(unowed_quota_, {role, name}, amount * sign);
    }
  }
}

Scalar HoldTable::GetUnowedQuotaInSubtree(const Role& role, NameId name) const {
  const auto found = unowed_quota_.find({&role, name});
  if (found == unowed_quota_.end()) return {};
  // If the root has no unmet guarantees, only agent capacity limits the cluster.
  const QuotaEntry row = role.quota.Get(name);
  return role.IsRoot() && row.committed == row.consumed ? Scalar() : found->second;
}

AvailableResources HoldTable::GetUnheldResources(const Demand* requester, const Agent& agent,
                                                 ReservationMobility mobility) const {
  AvailableResources available = AvailableResources::FromFree(agent);
  if (holds_by_agent_.empty() || !agent.resources.HasFreeResources()) return available;
  constexpr size_t kFitCheckInterval = 8;
  size_t subtracted_count = 0;
  std::optional<AvailableResources> surplus;  // Free at the planned start, minus the planned gang.
  for (const auto& [holder, units, part] : GetHoldsOnAgent(agent)) {
    if (holder == requester) break;
    const UnitRequest& held = holder->request().parts[part];
    if (holder == planned_demand_) {
      if (mobility == ReservationMobility::kMovable || !WouldOverlapPlannedStart(requester))
        continue;
      if (!surplus) surplus = end_time_index_.GetAvailableResourcesAt(agent, planned_start_);
      SubtractUnits(state_.kind_registry(), held, units, *surplus);
      available.ClampTo(*surplus, held);
      continue;
    }
    if (CanUseHeldAgents(requester, *holder)) continue;
    SubtractUnits(state_.kind_registry(), held, units, available);
    // An agent may have thousands of holds. Stop once no unit of `requester` fits.
    if (requester != nullptr && ++subtracted_count % kFitCheckInterval == 0 &&
        !requester->request().HasMultipleParts() &&
        !SelectUnitResources(state_.kind_registry(), requester->request().GetFirstPart(), available)
             .IsComplete()) {
      break;
    }
  }
  return available;
}

Scalar HoldTable::GetQuotaHeldFrom(const Demand* requester, const Role& role, NameId name) const {
  if (held_quota_by_role_.empty() && unowed_quota_.empty()) return {};
  if (requester != nullptr && requester->HasClaim()) {
    return GetQuotaHeldFromClaim(*requester->framework_role()->role,
                                 requester->hold->arrival_sequence, role, name);
  }
  Scalar held_amount = GetUnowedQuotaInSubtree(role, name);
  if (requester == nullptr || requester->hold == nullptr)
    return held_amount + GetQuotaHeldInSubtree(role, name);
  // The planned start time has been reached, so `requester` does not yield to starvation holds.
  if (requester == planned_demand_ && planned_start_ <= state_.now()) return held_amount;
  for (const auto& [arrival_sequence, holder] : GetHoldersUnderRole(role)) {
    if (arrival_sequence >= requester->hold->arrival_sequence) break;
    held_amount += holder->held_quota->Get(name).amount;
  }
  return held_amount;
}

Scalar HoldTable::GetQuotaHeldFromClaim(const Role& claiming_role, ArrivalSequence arrival_sequence,
                                        const Role& role, NameId name) const {
  const Role* guaranteed_role = &claiming_role;
  while (!guaranteed_role->IsRoot() && guaranteed_role->config.guarantee.empty())
    guaranteed_role = guaranteed_role->parent_role();
  if (role.IsRoot()) {
    Scalar held_amount;
    for (const auto& [hold_sequence, holder] : GetHoldersUnderRole(role)) {
      if (hold_sequence < arrival_sequence &&
          holder->framework_role()->role->IsWithin(*guaranteed_role))
        held_amount += holder->held_quota->Get(name).amount;
    }
    return held_amount;
  }
  const Role& subtree = role.IsWithin(*guaranteed_role) ? role : *guaranteed_role;
  Scalar held_amount = GetQuotaHeldInSubtree(subtree, name);
  const Holders& holders = GetHoldersUnderRole(subtree);
  for (const auto& [hold_sequence, later_holder] :
       std::ranges::subrange(holders.upper_bound(arrival_sequence), holders.end()))
    held_amount -= later_holder->held_quota->Get(name).amount;
  return held_amount;
}

QuotaHeadroom HoldTable::GetHeadroomForDemand(const Demand* requester, const Role& role,
                                              NameId name) const {
  QuotaHeadroom headroom = GetCurrentHeadroom(requester, role, name);
  if (!slack_.quota || !WouldOverlapPlannedStart(requester) ||
      (requester != nullptr && requester->HasClaim()))
    return headroom;
  const QuotaHeadroom projected = ComputeHeadroom(
      role, [&](const Role& ancestor) { return slack_.quota->GetRow(ancestor, name); },
      [&](const Role& ancestor) { return GetQuotaHeldFrom(requester, ancestor, name); });
  if (projected.amount < headroom.amount)
    headroom = {projected.amount, headroom.unmet_guarantee, projected.limiting_role};
  return headroom;
}

QuotaHeadroom HoldTable::GetCurrentHeadroom(const Demand* requester, const Role& role,
                                            NameId name) const {
  return ComputeHeadroom(
      role,
      [&](const Role& ancestor) {
        return GetCurrentQuotaEntry(ancestor, name, state_.resource_names());
      },
      [&](const Role& ancestor) { return GetQuotaHeldFrom(requester, ancestor, name); });
}

const std::string* HoldTable::FindAgentHolder(const Agent& agent) const {
  const std::vector<AgentHold>& agent_holds = GetHoldsOnAgent(agent);
  return agent_holds.empty() || agent_holds.front().demand == planned_demand_
             ? nullptr
             : &GetHolderLabel(*agent_holds.front().demand);
}

const std::string* HoldTable::TrimForPlannedStart(const Agent& agent,
                                                  ResourceSlices& slices) const {
  if (planned_demand_ == nullptr || GetHoldsOnAgent(agent).empty()) return nullptr;
  const AvailableResources unheld = GetUnheldResources(nullptr, agent);
  bool is_trimmed = false;
  for (ResourceSlice& slice : slices) {
    Value allowed = unheld.GetValue(*slice.entry);
    is_trimmed = is_trimmed || allowed != slice.value;
    slice.value = std::move(allowed);
  }
  const auto emptied = std::ranges::remove_if(slices, &Value::empty, &ResourceSlice::value);
  slices.erase(emptied.begin(), emptied.end());
  return is_trimmed ? &GetHolderLabel(*planned_demand_) : nullptr;
}

AvailableResources FreeCapacityView::GetAvailableResources(const Agent& agent) const {
  return holds_ != nullptr ? holds_->GetUnheldResources(&demand_, agent, mobility_)
                           : AvailableResources::FromFree(agent);
}

QuotaHeadroom FreeCapacityView::GetAvailableQuota(NameId name) const {
  const Role& role = *demand_.framework_role()->role;
  return holds_ != nullptr ? holds_->GetHeadroomForDemand(&demand_, role, name)
                           : ComputeHeadroom(role, name, state_.resource_names());
}

Scalar FreeCapacityView::GetPoolAmount(NameId name) const {
  return GetUnconsumedAmount(
      GetCurrentQuotaEntry(state_.role_tree().root(), name, state_.resource_names()));
}

bool FreeCapacityView::IsRejectedByFilter(const Agent& agent, const ResourceSlices& slices) const {
  return IsFiltered(*demand_.framework_role(), agent, slices);
}

}  // namespace allot::core
