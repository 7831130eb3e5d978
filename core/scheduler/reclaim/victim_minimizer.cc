#include "allot/core/scheduler/reclaim/victim_minimizer.h"

#include <algorithm>
#include <ranges>

#include "allot/core/scheduler/placement/planner.h"
#include "allot/core/scheduler/reclaim/post_reclaim_view.h"

namespace allot::core {
namespace {

// Held units that do not fit are not subtracted from the available resources, so an overcommitted
// agent appears free.
bool CanReceiveClaimedUnits(ReclaimSnapshot& snapshot, const Agent& agent) {
  return !snapshot.HasOverdueVictim(agent) && !snapshot.IsOvercommitted(agent);
}

// A claim's view, limited to the quota that it has without further victims.
class QuotaBoundView final : public PostReclaimView {
 public:
  using PostReclaimView::PostReclaimView;

  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    return snapshot().GetHeadroomAfterEviction(demand(), name);
  }
  bool IsAgentAllowed(const Agent& agent) const override {
    return PostReclaimView::IsAgentAllowed(agent) && CanReceiveClaimedUnits(snapshot(), agent);
  }
};

}  // namespace

VictimMinimizer::VictimStatus VictimMinimizer::TryUnmarkVictim(const Victim& victim) {
  budget_.Consume(CycleBudget::kAgentVisitCost * victim.size());
  if (snapshot_.IsPreemptedWithGang(victim) ||
      std::ranges::any_of(
          victim, [&](const ResourceGrant* member) { return IsCertainlyNeeded(*member); })) {
    return VictimStatus::kNeededForCapacity;
  }
  budget_.Consume(CycleBudget::kGrantCost * victim.size());
  snapshot_.UnmarkVictim(victim);
  std::vector<UnitMove> moves;
  ResourceQuantities names;
  VictimStatus status = VictimStatus::kNotNeeded;
  for (const ResourceGrant* member : victim) {
    for (const auto& [name, amount] : SumPooledAmountsOfGrant(state_, *member))
      names[name].amount += amount;
    if (status == VictimStatus::kNotNeeded && !MoveClaimsFromAgent(*member->agent, moves)) {
      status = VictimStatus::kNeededForCapacity;
    }
  }
  RecountClaimsOnVictimAgents(victim, names);
  for (const UnitMove& move : moves) {
    for (const auto& [name, amount] : move.claim->pooled) names[name].amount += amount;
  }
  if (status == VictimStatus::kNotNeeded && !snapshot_.DoClaimsFitQuota(names)) {
    const bool is_needed_for_capacity = !moves.empty();
    if (!MoveClaimsWithinQuota(moves, names)) {
      status =
          is_needed_for_capacity ? VictimStatus::kNeededForCapacity : VictimStatus::kNeededForQuota;
    }
  }
  if (status == VictimStatus::kNotNeeded) {
    for (const UnitMove& move : moves) moved_.insert(move.claim->demand->uid());
    return status;
  }
  snapshot_.MarkVictim(victim);
  for (const UnitMove& move : std::views::reverse(moves))
    ApplyMove({move.claim, move.part, move.to, move.from});
  RecountClaimsOnVictimAgents(victim, names);
  return status;
}

void VictimMinimizer::RecountClaimsOnVictimAgents(const Victim& victim, ResourceQuantities& names) {
  for (const ResourceGrant* member : victim) {
    std::vector<ReclaimHold*> claims;
    for (const auto& [key, held_units] : snapshot_.GetHeldUnitsOnAgent(*member->agent)) {
      if (held_units.request().revocable || !member->agent->resources.reserved().empty())
        claims.push_back(held_units.claim);
    }
    for (ReclaimHold* claim : claims) {
      budget_.Consume(CycleBudget::kAgentVisitCost * claim->agents.size());
      snapshot_.SetEntitlement(*claim, claim->entitlement);
      for (const auto& [name, amount] : claim->pooled) names[name].amount += amount;
    }
  }
}

bool VictimMinimizer::IsBorrowed(const Victim& victim, VictimStatus status) {
  const auto can_preempt_victim = [&](const ReclaimHold& claim) {
    budget_.Consume(CycleBudget::kAgentVisitCost * victim.size());
    return claim.entitlement &&
           PostReclaimView(state_, holds_, snapshot_, *claim.demand, *claim.entitlement)
               .CanPreemptVictim(victim);
  };
  for (const ResourceGrant* member : victim) {
    for (const auto& [key, held_units] : snapshot_.GetHeldUnitsOnAgent(*member->agent)) {
      if (can_preempt_victim(*held_units.claim)) return true;
    }
  }
  return status == VictimStatus::kNeededForQuota &&
         std::ranges::any_of(snapshot_.claims(),
                             [&](const auto& entry) { return can_preempt_victim(entry.second); });
}

bool VictimMinimizer::IsCertainlyNeeded(const ResourceGrant& member) {
  const Agent& agent = *member.agent;
  if (snapshot_.GetHeldUnitsOnAgent(agent).empty()) return false;
  // The claims must not rely on an overdue holder: the next review would select the victim again.
  if (snapshot_.HasOverdueVictim(agent)) return true;
  if (member.grant_state == GrantState::kAllocated) {
    const auto& notice = static_cast<const Allocation&>(member).notice;
    if (notice && notice->cause != Notice::Cause::kGuarantee) return false;
  }
  const ResourceQuantities surplus = snapshot_.GetAvailableResources(agent).GetAmounts();
  if (std::ranges::all_of(SumPooledAmountsOfGrant(state_, member), [&](const NamedAmount& held) {
        // AvailableResources has no amounts by model.
        return state_.resource_names()[held.name].base_resource ||
               surplus.Get(held.name).amount >= held.amount;
      })) {
    return false;
  }
  if (immovable_agents_.contains(&agent)) return true;
  for (const auto& [key, held_units] : snapshot_.GetHeldUnitsOnAgent(agent)) {
    const SchedulingClass* scheduling_class = held_units.claim->demand->scheduling_class();
    const std::tuple class_key(scheduling_class, held_units.part,
                               scheduling_class->request.GetDomainId(agent));
    if (immovable_classes_.contains(class_key)) continue;
    if (FindFreeAgent(held_units, agent, /*gang=*/nullptr) == nullptr) {
      if (held_units.claim->entitlement) immovable_classes_.insert(class_key);
    } else if (scheduling_class->request.IsSimple() ||
               FindDestination(held_units, agent, /*caches_failure=*/true) != nullptr) {
      return false;
    }
  }
  immovable_agents_.insert(&agent);
  return true;
}

Agent* VictimMinimizer::FindDestination(const ReclaimSnapshot::HeldUnits& held_units,
                                        const Agent& source, bool caches_failure) {
  if (held_units.claim->demand->request().IsSimple()) {
    const AgentAssignments no_other_units;
    return FindFreeAgent(held_units, source, &no_other_units);
  }
  GangIndex& index = GetGangIndex(*held_units.claim);
  const auto found = index.gang_by_agent_and_part.find(std::pair(&source, held_units.part));
  if (found == index.gang_by_agent_and_part.end()) return nullptr;
  const std::pair key(found->second, held_units.part);
  if (index.immovable_gangs_and_parts.contains(key)) return nullptr;
  Agent* destination = FindFreeAgent(held_units, source, &index.gangs[found->second]);
  if (destination == nullptr && caches_failure) index.immovable_gangs_and_parts.insert(key);
  return destination;
}

Agent* VictimMinimizer::FindFreeAgent(const ReclaimSnapshot::HeldUnits& held_units,
                                      const Agent& source, const AgentAssignments* gang) {
  const ReclaimHold& claim = *held_units.claim;
  if (!claim.entitlement) return nullptr;
  const GangRequest& request = claim.demand->request();
  const PostReclaimView view(state_, holds_, snapshot_, *claim.demand, *claim.entitlement);
  PlacementBuilder builder(state_, request, view, budget_, request.GetRequiredDomain(source));
  builder.BeginPart(held_units.part, 1);
  if (gang != nullptr) {
    budget_.Consume(gang->size());
    for (const Hold::AgentAssignment& agent_assignment : *gang)
      builder.AddExistingUnit(*agent_assignment.agent);
  }
  builder.ForEachCandidate([&](Agent& agent) {
    return (gang != nullptr && &agent == &source) || !CanReceiveClaimedUnits(snapshot_, agent) ||
           builder.FillAgent(agent);
  });
  return builder.IsPartComplete() ? builder.assignments().front().agent : nullptr;
}

VictimMinimizer::GangIndex& VictimMinimizer::GetGangIndex(const ReclaimHold& claim) {
  const auto [entry, is_new] = gang_indexes_.try_emplace(&claim);
  GangIndex& index = entry->second;
  if (!is_new) return index;
  budget_.Consume(CycleBudget::kOfferCheckCost * claim.unit_count);
  index.gangs = SplitIntoGangs(claim.demand->request(), snapshot_.GetAgentAssignments(claim));
  for (size_t gang = 0; gang < index.gangs.size(); ++gang) {
    for (const Hold::AgentAssignment& agent_assignment : index.gangs[gang]) {
      index.gang_by_agent_and_part.emplace(std::pair(agent_assignment.agent, agent_assignment.part),
                                           gang);
    }
  }
  return index;
}

bool VictimMinimizer::MoveClaimsFromAgent(Agent& agent, std::vector<UnitMove>& moves) {
  while (snapshot_.IsOvercommitted(agent)) {
    UnitMove move{.from = &agent};
    absl::flat_hash_set<std::pair<const SchedulingClass*, uint32_t>> tried;
    const ReclaimSnapshot::HeldUnitsMap& held_units_by_claim = snapshot_.GetHeldUnitsOnAgent(agent);
    budget_.Consume(CycleBudget::kOfferCheckCost * held_units_by_claim.size());
    for (const auto& [key, held_units] : std::views::reverse(held_units_by_claim)) {
      move.claim = held_units.claim;
      move.part = held_units.part;
      const SchedulingClass* scheduling_class = move.claim->demand->scheduling_class();
      if (!scheduling_class->request.IsSimple() ||
          tried.emplace(scheduling_class, move.part).second)
        move.to = FindDestination(held_units, agent, /*caches_failure=*/false);
      if (move.to != nullptr) break;
    }
    if (move.to == nullptr) return false;
    ApplyMove(moves.emplace_back(move));
  }
  return true;
}

bool VictimMinimizer::MoveClaimsWithinQuota(std::vector<UnitMove>& moves,
                                            ResourceQuantities& names) {
  constexpr size_t kMaxClaims = 4;
  constexpr uint32_t kMaxUnits = 16;
  for (const auto& [arrival_sequence, demand] : holds_.claims() | std::views::take(kMaxClaims)) {
    ReclaimHold* claim = snapshot_.FindClaim(*demand);
    if (claim == nullptr || !claim->entitlement || !demand->request().IsSimple() ||
        claim->unit_count > kMaxUnits || remaining_replan_count_ == 0) {
      continue;
    }
    --remaining_replan_count_;
    const AgentAssignments agent_assignments = snapshot_.GetAgentAssignments(*claim);
    const GangAssignment assignments = ReplanClaimWithinQuota(*claim, agent_assignments);
    if (assignments.empty()) continue;
    const UnitAssignment* assignment = assignments.begin();
    for (const auto& [agent, units, part] : agent_assignments) {
      for (uint32_t unit = 0; unit < units; ++unit)
        ApplyMove(moves.emplace_back(claim, part, agent, (assignment++)->agent));
    }
    for (const auto& [name, amount] : claim->pooled) names[name].amount += amount;
    if (snapshot_.DoClaimsFitQuota(names)) return true;
  }
  return false;
}

GangAssignment VictimMinimizer::ReplanClaimWithinQuota(ReclaimHold& claim,
                                                       const AgentAssignments& agent_assignments) {
  const uint32_t unit_count = claim.unit_count;
  const auto adjust_held_units = [&](int64_t sign) {
    for (const auto& [agent, units, part] : agent_assignments)
      snapshot_.AdjustHeldUnits(claim, *agent, part, sign * units);
    snapshot_.SetEntitlement(claim, claim.entitlement);
  };
  adjust_held_units(-1);
  const QuotaBoundView view(state_, holds_, snapshot_, *claim.demand, *claim.entitlement);
  PlacementBuilder builder(state_, claim.demand->request(), view, budget_);
  builder.BeginPart(builder.part_index(), unit_count);
  PlaceFirstFit(builder);
  GangAssignment assignments =
      builder.IsPartComplete() ? builder.TakeAssignments() : GangAssignment();
  adjust_held_units(1);
  return assignments;
}

void VictimMinimizer::ApplyMove(const UnitMove& move) {
  gang_indexes_.erase(move.claim);
  snapshot_.AdjustHeldUnits(*move.claim, *move.to, move.part, 1);
  snapshot_.AdjustHeldUnits(*move.claim, *move.from, move.part, -1);
  snapshot_.SetEntitlement(*move.claim, move.claim->entitlement);
}

}  // namespace allot::core
