#include "allot/core/scheduler/reclaim/reclaim_snapshot.h"

#include <algorithm>
#include <limits>

#include "allot/core/state/notices.h"

namespace allot::core {
namespace {

constexpr ArrivalSequence kMaxArrivalSequence{std::numeric_limits<uint64_t>::max()};

void AddScaledAmounts(ResourceQuantities& sum, const ResourceQuantities& amounts, int64_t factor) {
  for (const auto& [name, amount] : amounts) sum[name].amount += amount * factor;
}

}  // namespace

Victim GetVictimOfGrant(const ClusterState& state, ResourceGrant& grant) {
  const auto gang = state.gangs().GetMembers(grant.GetGangMember().gang);
  if (gang.empty()) return {&grant};
  Victim victim;
  for (ResourceGrant* member : gang) {
    if (member->GetGrowthStep() == grant.GetGrowthStep()) victim.push_back(member);
  }
  std::ranges::sort(victim, {}, &ResourceGrant::GetGangMember);
  return victim;
}

std::vector<Victim> GetDependentGrowthSteps(const ClusterState& state, const Victim& victim) {
  const auto gang = state.gangs().GetMembers(victim.front()->GetGangMember().gang);
  if (gang.empty() || victim.front()->GetGrowthStep() > 0 || gang.size() == victim.size()) {
    return {};
  }
  std::vector<ResourceGrant*> members(gang.begin(), gang.end());
  std::ranges::sort(members, std::greater(), [](const ResourceGrant* member) {
    return std::pair(member->GetGrowthStep(), member->GetGangMember());
  });
  std::vector<Victim> steps;
  for (ResourceGrant* member : members) {
    if (member->GetGrowthStep() == 0) break;
    if (steps.empty() || steps.back().front()->GetGrowthStep() != member->GetGrowthStep())
      steps.emplace_back();
    steps.back().push_back(member);
  }
  return steps;
}

ResourceQuantities SumPooledAmountsOfGrant(const ClusterState& state, const ResourceGrant& grant) {
  return SumPooledQuantities(ToResourceSlices(state, *grant.agent, grant.resources));
}

ReclaimSnapshot::ReclaimSnapshot(const ClusterState& state, TotalCapacityCache& total_capacity,
                                 const HoldTable& holds)
    : state_(state),
      total_capacity_(total_capacity),
      holds_(holds),
      index_(state, [this](const Agent& agent) { return GetAvailableResources(agent); }),
      claimed_quota_(state),
      quota_after_eviction_(state) {}

void ReclaimSnapshot::OnAgentChanged(Agent& agent) {
  index_.InvalidateAgent(agent);
  if (agents_.empty()) return;
  if (AgentSnapshot* agent_snapshot = FindValue(agents_, &agent)) agent_snapshot->available.reset();
}

void ReclaimSnapshot::SyncWithNotice(const Allocation& allocation) {
  if (!allocation.notice) return ClearVictimState(allocation);
  SetVictimState(allocation, IsOverdue(allocation) ? VictimState::kOverdue : VictimState::kEvicted);
}

void ReclaimSnapshot::RebaseQuota() {
  claimed_quota_.Rebase();
  quota_after_eviction_.Rebase();
}

void ReclaimSnapshot::MarkVictim(const Victim& victim) {
  for (const ResourceGrant* member : victim) SetVictimState(*member, VictimState::kEvicted);
}

void ReclaimSnapshot::UnmarkVictim(const Victim& victim) {
  for (const ResourceGrant* member : victim) {
    const auto* allocation = member->grant_state == GrantState::kAllocated
                                 ? static_cast<const Allocation*>(member)
                                 : nullptr;
    const bool retains_notice =
        allocation != nullptr &&
        (!HasGuaranteeNotice(*allocation) || IsOverdue(*allocation) || allocation->notice_is_final);
    retains_notice ? SyncWithNotice(*allocation) : ClearVictimState(*member);
  }
}

bool ReclaimSnapshot::IsPreemptedWithGang(const Victim& victim) const {
  if (victim.front()->GetGrowthStep() == 0) return false;
  return std::ranges::any_of(state_.gangs().GetMembers(victim.front()->GetGangMember().gang),
                             [&](const ResourceGrant* member) {
                               if (member->GetGrowthStep() > 0 || !IsAtRisk(*member)) return false;
                               if (member->grant_state == GrantState::kOffered) return true;
                               const auto& allocation = static_cast<const Allocation&>(*member);
                               return !allocation.notice || HasGuaranteeNotice(allocation);
                             });
}

void ReclaimSnapshot::SetVictimState(const ResourceGrant& grant, VictimState victim_state) {
  if (victim_state == VictimState::kRetained && evictions_.empty()) return;
  const bool was_evicted = IsEvicted(grant);
  if (const auto old = evictions_.extract(&grant)) UpdateEvictionTotals(old.mapped(), -1);
  if (victim_state != VictimState::kRetained) {
    PendingEviction eviction{victim_state, grant.framework_role,
                             grant.agent->drain_deadline.has_value(),
                             SumPooledAmountsOfGrant(state_, grant)};
    UpdateEvictionTotals(eviction, 1);
    evictions_.emplace(&grant, std::move(eviction));
  }
  if (was_evicted != (victim_state == VictimState::kEvicted))
    UpdateAgentResources(grant, !was_evicted);
}

void ReclaimSnapshot::UpdateEvictionTotals(const PendingEviction& eviction, int sign) {
  for (const Node* node = eviction.framework_role->parent; node != nullptr; node = node->parent) {
    for (const auto& [name, amount] : eviction.pooled)
      AddToSum(at_risk_, {node, name}, amount * sign);
  }
  if (eviction.victim_state != VictimState::kEvicted) return;
  quota_after_eviction_.Add(*eviction.framework_role->role, eviction.pooled, -sign);
  if (eviction.is_on_drained_agent)
    quota_after_eviction_.Add(state_.role_tree().root(), eviction.pooled, sign);
}

void ReclaimSnapshot::UpdateAgentResources(const ResourceGrant& grant, bool is_evicted) {
  Agent& agent = *grant.agent;
  AgentSnapshot& agent_snapshot = agents_[&agent];
  if (is_evicted) {
    agent_snapshot.evicted.insert(&grant);
  } else {
    agent_snapshot.evicted.erase(&grant);
  }
  if (agent_snapshot.available) {
    const ResourceSlices slices = ToResourceSlices(state_, agent, grant.resources);
    if (agent_snapshot.is_overcommitted ||
        (!is_evicted && !agent_snapshot.available->Contains(slices))) {
      agent_snapshot.available.reset();
    } else {
      is_evicted ? agent_snapshot.available->Add(slices)
                 : agent_snapshot.available->Subtract(slices);
    }
  }
  index_.InvalidateAgent(agent);
  EraseAgentIfEmpty(agent);
}

ReclaimHold& ReclaimSnapshot::CreateClaim(Demand& demand, ArrivalSequence arrival_sequence) {
  ReclaimHold& claim = claims_[&demand];
  claim.demand = &demand;
  claim.arrival_sequence = arrival_sequence;
  return claim;
}

void ReclaimSnapshot::EraseClaim(ReclaimHold& claim) {
  SetEntitlement(claim, std::nullopt);
  for (const auto& [agent, units, part] : GetAgentAssignments(claim))
    AdjustHeldUnits(claim, *agent, part, -int64_t{units});
  const Demand* demand = claim.demand;
  claims_.erase(demand);
}

void ReclaimSnapshot::AddAssignment(ReclaimHold& claim, const UnitAssignment& assignment) {
  AvailableResources available = GetAvailableResources(*assignment.agent);
  available.Subtract(assignment.slices);
  AdjustHeldUnits(claim, *assignment.agent, assignment.part, 1);
  AgentSnapshot& agent_snapshot = agents_.at(assignment.agent);
  agent_snapshot.available = std::move(available);
  const ResourceQuantities pooled = SumPooledQuantities(assignment.slices);
  AddScaledAmounts(
      agent_snapshot.held_units_by_claim.at({claim.arrival_sequence, assignment.part}).pooled,
      pooled, 1);
  AddScaledAmounts(claim.pooled, pooled, 1);
  UpdateClaimedQuota(*claim.demand->framework_role()->role, pooled, 1);
}

void ReclaimSnapshot::AdjustHeldUnits(ReclaimHold& claim, Agent& agent, uint32_t part,
                                      int64_t unit_delta) {
  AgentSnapshot& agent_snapshot = agents_[&agent];
  HeldUnits& held_units = agent_snapshot.held_units_by_claim[{claim.arrival_sequence, part}];
  held_units.claim = &claim;
  held_units.part = part;
  held_units.unit_count += unit_delta;
  claim.unit_count += unit_delta;
  claim.agents[{agent.object_version.uid, part}] = &agent;
  AddScaledAmounts(agent_snapshot.held_amounts, held_units.request().unit.total, unit_delta);
  if (held_units.unit_count == 0) {
    agent_snapshot.held_units_by_claim.erase({claim.arrival_sequence, part});
    claim.agents.erase({agent.object_version.uid, part});
  }
  OnAgentChanged(agent);
  EraseAgentIfEmpty(agent);
}

void ReclaimSnapshot::SetEntitlement(ReclaimHold& claim, std::optional<Entitlement> entitlement) {
  const Role& role = *claim.demand->framework_role()->role;
  UpdateClaimedQuota(role, claim.pooled, -1);
  claim.entitlement = std::move(entitlement);
  claim.pooled = claim.entitlement ? ComputePooledAmounts(claim) : ResourceQuantities();
  UpdateClaimedQuota(role, claim.pooled, 1);
}

void ReclaimSnapshot::ClearEntitlements() {
  for (auto& [demand, claim] : claims_) {
    claim.entitlement.reset();
    claim.pooled.clear();
  }
  for (const auto& [key, amount] : std::exchange(claimed_by_role_, {})) {
    quota_after_eviction_.Add(*key.first, key.second, -amount);
  }
  claimed_quota_ = QuotaOverlay(state_);
}

ResourceQuantities ReclaimSnapshot::ComputePooledAmounts(const ReclaimHold& claim) {
  ResourceQuantities pooled;
  for (const auto& [key, agent] : claim.agents) {
    AddScaledAmounts(
        pooled, GetHeldUnitsOnAgent(*agent).at({claim.arrival_sequence, key.second}).pooled, 1);
  }
  return pooled;
}

std::vector<Hold::AgentAssignment> ReclaimSnapshot::GetAgentAssignments(
    const ReclaimHold& claim) const {
  std::vector<Hold::AgentAssignment> agent_assignments;
  agent_assignments.reserve(claim.agents.size());
  for (const auto& [key, agent] : claim.agents) {
    const uint32_t part = key.second;
    agent_assignments.push_back(
        {agent, agents_.at(agent).held_units_by_claim.at({claim.arrival_sequence, part}).unit_count,
         part});
  }
  return agent_assignments;
}

void ReclaimSnapshot::UpdateClaimedQuota(const Role& role, const ResourceQuantities& pooled,
                                         int sign) {
  for (const auto& [name, amount] : pooled)
    AddToSum(claimed_by_role_, {&role, name}, amount * sign);
  claimed_quota_.Add(role, pooled, sign);
  quota_after_eviction_.Add(role, pooled, sign);
}

AvailableResources ReclaimSnapshot::GetAvailableResources(const Agent& agent) {
  const AgentSnapshot* agent_snapshot = GetUpdatedAgentSnapshot(agent);
  return agent_snapshot != nullptr ? *agent_snapshot->available
                                   : AvailableResources::FromFree(agent);
}

const ReclaimSnapshot::HeldUnitsMap& ReclaimSnapshot::GetHeldUnitsOnAgent(const Agent& agent) {
  static const HeldUnitsMap kEmpty;
  const AgentSnapshot* agent_snapshot = GetUpdatedAgentSnapshot(agent);
  return agent_snapshot != nullptr ? agent_snapshot->held_units_by_claim : kEmpty;
}

bool ReclaimSnapshot::IsOvercommitted(const Agent& agent) {
  const AgentSnapshot* agent_snapshot = GetUpdatedAgentSnapshot(agent);
  return agent_snapshot != nullptr && agent_snapshot->is_overcommitted;
}

// Returns null if `agent` has neither victims nor claimed units.
ReclaimSnapshot::AgentSnapshot* ReclaimSnapshot::GetUpdatedAgentSnapshot(const Agent& agent) {
  const auto found = agents_.find(&agent);
  if (found == agents_.end()) return nullptr;
  AgentSnapshot& agent_snapshot = found->second;
  if (agent_snapshot.available) return &agent_snapshot;

  AvailableResources& available =
      agent_snapshot.available.emplace(AvailableResources::FromFree(agent));
  for (const ResourceGrant* grant : agent_snapshot.evicted) {
    available.Add(ToResourceSlices(state_, agent, grant->resources));
  }
  agent_snapshot.is_overcommitted = false;
  for (auto& [key, held_units] : agent_snapshot.held_units_by_claim) {
    held_units.fits = true;
    held_units.pooled.clear();
    for (uint32_t unit = 0; unit < held_units.unit_count && held_units.fits; ++unit) {
      const SelectionResult selection =
          SelectUnitResources(state_.kind_registry(), held_units.request(), available);
      held_units.fits = selection.IsComplete();
      if (!held_units.fits) break;
      available.Subtract(selection.slices);
      AddScaledAmounts(held_units.pooled, SumPooledQuantities(selection.slices), 1);
    }
    agent_snapshot.is_overcommitted = agent_snapshot.is_overcommitted || !held_units.fits;
  }
  return &agent_snapshot;
}

bool ReclaimSnapshot::HasOverdueVictim(const Agent& agent) const {
  if (state_.notices().overdue_count() == 0 || !HasPendingVictim(agent)) return false;
  return std::ranges::any_of(agents_.at(&agent).evicted, [](const ResourceGrant* grant) {
    return grant->grant_state == GrantState::kAllocated &&
           IsOverdue(static_cast<const Allocation&>(*grant));
  });
}

void ReclaimSnapshot::EraseAgentIfEmpty(const Agent& agent) {
  const auto found = agents_.find(&agent);
  if (found->second.evicted.empty() && found->second.held_units_by_claim.empty())
    agents_.erase(found);
}

// Ignores the demand's own starvation hold, which its claim would replace.
QuotaHeadroom ReclaimSnapshot::ComputeHeadroomInOverlay(const QuotaOverlay& overlay,
                                                        const Demand& demand, NameId name) const {
  return ComputeHeadroom(
      *demand.framework_role()->role,
      RecalledQuotaRows(overlay, name, demand.request().GetPoolableAmount(name)),
      [&](const Role& ancestor) {
        const Role& role = *demand.framework_role()->role;
        if (demand.HasClaim())
          return holds_.GetQuotaHeldFromClaim(role, demand.hold->arrival_sequence, ancestor, name);
        const bool has_own_hold =
            demand.hold != nullptr &&
            holds_.GetHoldersUnderRole(ancestor).contains(demand.hold->arrival_sequence);
        return holds_.GetQuotaHeldFromClaim(role, kMaxArrivalSequence, ancestor, name) -
               (has_own_hold ? demand.held_quota->Get(name).amount : Scalar());
      });
}

QuotaHeadroom ReclaimSnapshot::GetMaxHeadroom(const Demand& demand, const Role& claimant,
                                              NameId name) const {
  const QuotaHeadroom within_claimant = ComputeHeadroom(
      *demand.framework_role()->role,
      [&](const Role& ancestor) {
        return ancestor.IsWithin(claimant) ? quota_after_eviction_.GetRow(ancestor, name)
                                           : QuotaEntry{name};
      },
      GetZeroHeldAmount);
  return std::min(
      within_claimant, total_capacity_.ComputeRequestHeadroom(demand.request(), name),
      [](const QuotaHeadroom& a, const QuotaHeadroom& b) { return a.amount < b.amount; });
}

bool ReclaimSnapshot::DoClaimsFitQuota(const ResourceQuantities& names,
                                       const ReclaimHold* excluded) {
  return std::ranges::all_of(claimed_by_role_, [&](const auto& claimed) {
    const Role& role = *claimed.first.first;
    const NameId name = claimed.first.second;
    const bool is_excluded = excluded != nullptr &&
                             &role == excluded->demand->framework_role()->role &&
                             claimed.second == excluded->pooled.Get(name).amount;
    if (is_excluded || names.Find(name) == nullptr) return true;
    quota_after_eviction_.Add(role, name, -claimed.second);
    RecalledQuotaRows get_model_row(quota_after_eviction_, name, Scalar());
    const QuotaHeadroom headroom = ComputeHeadroom(
        role,
        [&](const Role& ancestor) {
          return state_.resource_names()[name].base_resource
                     ? get_model_row(ancestor)
                     : quota_after_eviction_.GetRow(ancestor, name);
        },
        [&](const Role& ancestor) {
          return holds_.GetQuotaHeldFromClaim(role, kMaxArrivalSequence, ancestor, name);
        });
    quota_after_eviction_.Add(role, name, claimed.second);
    return headroom.amount >= claimed.second;
  });
}

}  // namespace allot::core
