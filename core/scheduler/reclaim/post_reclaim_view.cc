#include "allot/core/scheduler/reclaim/post_reclaim_view.h"

#include <algorithm>
#include <ranges>

#include "allot/core/offers/filters.h"

namespace allot::core {

AvailableResources PostReclaimView::GetAvailableResources(const Agent& agent) const {
  AvailableResources available = snapshot_.GetAvailableResources(agent);
  const UnitRequest& request = demand_.request().GetFirstPart();
  for (const NameId name : entitlement_.free_only) {
    Scalar free = AvailableResources::FromFree(agent).GetUsableAmount(request, name) -
                  snapshot_.GetHeldAmount(agent, name);
    const Demand* other_holder = FindNonClaimHolder(agent);
    for (const auto& [holder, units, part] : std::views::reverse(holds_.GetHoldsOnAgent(agent))) {
      if (holder != other_holder) break;
      free -= MultiplySaturating(holder->request().parts[part].unit.total.Get(name).amount, units);
    }
    free = std::max(free, Scalar());
    agent.resources.ForEachEntryForRole(*request.role, [&](const AgentResourceEntry& entry) {
      if (!entry.IsCountedUnderName(name) || !request.CanSelectFrom(entry)) return;
      Value excess = available.GetValue(entry);
      const Value allowed = excess.TruncateTo(free);
      excess.Remove(allowed);
      free -= allowed.GetAmount();
      available.Subtract({{&entry, std::move(excess)}});
    });
  }
  return available;
}

bool PostReclaimView::IsAgentAllowed(const Agent& agent) const {
  const Demand* other_holder = FindNonClaimHolder(agent);
  return !HasActiveFilter(*demand_.framework_role(), agent) &&
         agent.CanRunUntil(demand_.request().GetEndTimeIfGranted(state_.now())) &&
         (other_holder == nullptr ||
          !other_holder->framework_role()->role->IsWithin(*entitlement_.claimant));
}

const Demand* PostReclaimView::FindNonClaimHolder(const Agent& agent) const {
  const std::vector<HoldTable::AgentHold>& agent_holds = holds_.GetHoldsOnAgent(agent);
  if (agent_holds.empty() || agent_holds.back().demand == &demand_ ||
      agent_holds.back().demand->HasClaim()) {
    return nullptr;
  }
  return agent_holds.back().demand;
}

// Ancestors that the victim shares with the claimant are not checked, because the resources stay in
// their subtrees.
bool PostReclaimView::CanPreemptVictim(const Victim& victim, const Agent* target_agent) const {
  const Role& victim_role = *victim.front()->framework_role->role;
  if (victim_role.IsWithin(*entitlement_.claimant)) return false;
  ResourceQuantities pooled;
  ResourceQuantities at_risk;  // The part of `pooled` that is already at risk.
  bool frees_unreserved = false;
  for (const ResourceGrant* member : victim) {
    frees_unreserved |= std::ranges::any_of(member->resources, [](const Resource& entry) {
      return !entry.kind.reserved() && !entry.kind.revocable();
    });
    for (const auto& [name, amount] : SumPooledAmountsOfGrant(state_, *member)) {
      pooled[name].amount += amount;
      if (snapshot_.IsAtRisk(*member)) at_risk[name].amount += amount;
    }
  }
  const auto is_protected = [&](const ResourceGrant* member) {
    return IsProtectedByEarlierClaim(*member, at_risk);
  };
  if (!frees_unreserved || std::ranges::any_of(victim, is_protected)) return false;

  for (const Role* role = &victim_role; !entitlement_.claimant->IsWithin(*role);
       role = role->parent_role()) {
    if (!role->has_quota) continue;
    const auto retains_guarantee = [&](NameId name) {
      const QuotaEntry row = role->quota.Get(name);
      const Scalar remaining = row.consumed - snapshot_.GetAmountAtRisk(*role, name) +
                               at_risk.Get(name).amount - pooled.Get(name).amount;
      return remaining >= row.guarantee;
    };
    const auto exceeds_guarantee = [&](const Entitlement::UnmetGuarantee& owed) {
      return pooled.Find(owed.name) != nullptr && !role->IsWithin(*owed.role) &&
             role->quota.Get(owed.name).guarantee.is_positive() && retains_guarantee(owed.name) &&
             IsClaimResourceInsufficient(owed.name, victim, target_agent);
    };
    if (!std::ranges::all_of(pooled, retains_guarantee, &NamedAmount::name) &&
        std::ranges::none_of(entitlement_.unmet_guarantees, exceeds_guarantee)) {
      return false;
    }
  }
  return true;
}

// Whether the claims currently lack `name`, either in headroom or on an agent of `victim`.
bool PostReclaimView::IsClaimResourceInsufficient(NameId name, const Victim& victim,
                                                  const Agent* target_agent) const {
  const GangRequest& request = demand_.request();
  const Scalar required = request.GetPoolableAmount(name);
  const auto get_offered_amount = [&](const Role& role) {
    return role.usage.Get(name).GetAmount(GrantState::kOffered, /*revocable=*/false);
  };
  // The claim's own recall, and the offers that it may rescind, must not change the result.
  const QuotaOverlay quota(state_);
  const QuotaHeadroom headroom =
      ComputeHeadroom(*request.role, RecalledQuotaRows(quota, name, required), GetZeroHeldAmount);
  if (headroom.amount + get_offered_amount(state_.role_tree().root()) -
          get_offered_amount(*entitlement_.claimant) <
      required)
    return true;
  return std::ranges::any_of(victim, [&](const ResourceGrant* member) {
    const Agent& agent = *member->agent;
    const Scalar next_unit_amount =
        &agent == target_agent ? request.GetFirstPart().unit.total.Get(name).amount : Scalar();
    return GetFreeOrOfferedResources(agent).GetUsableAmount(request.GetFirstPart(), name) <
           std::max(required, snapshot_.GetHeldAmount(agent, name) + next_unit_amount);
  });
}

// Offers count as free, because the claim can rescind them. Otherwise rescinding an offer would end
// the shortage, the claim would lose its victim, and the offer would be made again, in a livelock.
AvailableResources PostReclaimView::GetFreeOrOfferedResources(const Agent& agent) const {
  AvailableResources available = AvailableResources::FromFree(agent);
  for (const Offer& offer : agent.offers) {
    if (!offer.framework_role->role->IsWithin(*entitlement_.claimant))
      available.Add(ToResourceSlices(state_, agent, offer.resources));
  }
  return available;
}

// A grant obtained through a claim cannot be preempted while its role stays within the guarantees
// that the claim was based on.
bool PostReclaimView::IsProtectedByEarlierClaim(const ResourceGrant& member,
                                                const ResourceQuantities& at_risk) const {
  if (member.unit_metadata == nullptr || member.unit_metadata->claimed_resource_names.empty())
    return false;
  return std::ranges::all_of(
      member.unit_metadata->claimed_resource_names, [&](const std::string& text) {
        const auto id = state_.resource_names().ids().find(text);
        if (id == state_.resource_names().ids().end()) return false;
        const NameId name = id->second;
        for (const Role* role = member.framework_role->role;
             !entitlement_.claimant->IsWithin(*role); role = role->parent_role()) {
          const QuotaEntry row = role->quota.Get(name);
          const Scalar consumed =
              row.consumed - snapshot_.GetAmountAtRisk(*role, name) + at_risk.Get(name).amount;
          if (row.guarantee.is_positive() && consumed <= row.guarantee) return true;
        }
        return false;
      });
}

}  // namespace allot::core
