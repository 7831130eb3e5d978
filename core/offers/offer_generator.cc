#include "allot/core/offers/offer_generator.h"

#include <algorithm>

#include "allot/core/base/prefetch.h"
#include "allot/core/offers/filters.h"
#include "allot/core/state/offers.h"

namespace allot::core {

namespace {

// Prefetches in two stages, because an agent's pointers can be followed only after the agent itself
// is in the cache.
void PrefetchAgents(std::span<const DirtyAgentSet::AgentVisit> upcoming) {
  if (upcoming.size() <= 4) return;
  upcoming[4].agent->Prefetch();
  const Agent& loaded_agent = *upcoming[2].agent;
  if (!loaded_agent.resources.HasFreeResources()) return;
  PrefetchLine(loaded_agent.profile.get());
  for (const AgentResourceEntry& entry : loaded_agent.resources.unreserved()) entry.free.Prefetch();
}

}  // namespace

bool OfferGenerator::GenerateOffers(std::span<const DirtyAgentSet::AgentVisit> visits,
                                    AllocationPass pass) {
  if ((state_.sorter().RefreshFlags() & subtree_flag::kOpen) == 0) return true;
  RefreshHeldCapacity();
  for (; !visits.empty(); visits = visits.subspan(1)) {
    PrefetchAgents(visits);
    if (!GenerateAgentOffers(visits.front(), pass)) return false;
  }
  return true;
}

bool OfferGenerator::GenerateAgentOffers(const DirtyAgentSet::AgentVisit& visit,
                                         AllocationPass pass) {
  Agent& agent = *visit.agent;
  if (held_capacity_ != nullptr && held_capacity_->FindAgentHolder(agent) != nullptr) return true;
  while (agent.resources.HasFreeResources() && agent.IsOfferable()) {
    MarkReservedRoles(agent, pass);
    FrameworkRole* candidate = OfferAgentInRankOrder(visit, pass);
    for (Role* role : reserved_roles_) Sorter::SetOwnFlags(*role, subtree_flag::kSelected, 0);
    if (candidate == nullptr) break;
    OfferFilterContext context = MakeFilterContext(*candidate, agent, pass);
    OfferPredicates::EvaluateAllPredicates(context);
    const DemandPlacementStatus outcome =
        demand_scheduler_.PlaceHigherRankedDemands(*candidate, agent, context.grant);
    RefreshHeldCapacity();
    if (outcome == DemandPlacementStatus::kInterrupted) return false;
    if (outcome == DemandPlacementStatus::kNonePlaced) GrantOffer(*candidate, agent, context);
  }
  return true;
}

FrameworkRole* OfferGenerator::OfferAgentInRankOrder(const DirtyAgentSet::AgentVisit& visit,
                                                     AllocationPass pass) {
  Agent& agent = *visit.agent;
  LeafPredicate predicate{.alternative_any_of = demand_scheduler_.GetCompetingFlags(),
                          .guarantee_only = pass == AllocationPass::kGuarantees};
  if (!UpdateLeafPredicate(predicate, visit)) return nullptr;
  predicate.attribute_bits = offers_.constraint_index().PrepareAgentSearch(agent);
  bool demands_rank_ahead = false;
  FrameworkRole* candidate = nullptr;
  state_.sorter().TraverseLeaves(predicate, [&](Node& node) {
    auto& framework_role = static_cast<FrameworkRole&>(node);
    budget_.Consume(CycleBudget::kOfferCheckCost);
    if (!framework_role.CanReceiveOpenOffers()) {
      // One match is enough to establish that demands rank ahead of all following roles.
      if ((framework_role.own_flags & predicate.alternative_any_of) != 0) {
        demands_rank_ahead = true;
        predicate.alternative_any_of = 0;
      }
      return true;
    }
    if (IsAgentFullyFiltered(framework_role, agent)) return true;

    OfferFilterContext context = MakeFilterContext(framework_role, agent, pass);
    const bool passes = OfferPredicates::EvaluateAllPredicates(context);
    if (context.trimmed_indivisible) offers_.dirty_agents().MarkDirtyNextCycle(agent);
    if (!passes) return true;
    if (demands_rank_ahead) {
      candidate = &framework_role;
      return false;
    }
    GrantOffer(framework_role, agent, context);
    return agent.resources.HasFreeResources() && UpdateLeafPredicate(predicate, visit);
  });
  return candidate;
}

bool OfferGenerator::UpdateLeafPredicate(LeafPredicate& predicate,
                                         const DirtyAgentSet::AgentVisit& visit) const {
  const AgentResources& agent_resources = visit.agent->resources;
  predicate.any_of = reserved_roles_.empty() ? 0 : subtree_flag::kSelected;
  for (const AgentResourceEntry& entry : agent_resources.unreserved()) {
    if (!entry.IsAvailable()) continue;
    if (entry.kind_info->pooled) {
      entry.ForEachName([&](NameId name) { predicate.any_of |= subtree_flag::FromNameId(name); });
    } else if (!predicate.guarantee_only) {
      predicate.any_of |=
          entry.kind_info->revocable ? subtree_flag::kAcceptsRevocable : subtree_flag::kOpen;
    }
  }
  predicate.all_of = subtree_flag::kOpen | (visit.is_sweep_only ? subtree_flag::kNeedsSweep : 0);
  if (!state_.min_offer().empty()) {
    ResourceQuantities free;
    agent_resources.ForEachEntry(
        [&](const AgentResourceEntry& entry) { entry.AddTo(free, entry.free.GetAmount()); });
    if (!SatisfiesMinOffer(state_.min_offer(), free))
      predicate.all_of |= subtree_flag::kHasOwnMinOffer;
  }
  return predicate.any_of != 0;
}

// A grant in the guarantee pass must include a pooled resource, so reservations alone select no
// role in that pass.
void OfferGenerator::MarkReservedRoles(const Agent& agent, AllocationPass pass) {
  reserved_roles_.clear();
  if (pass == AllocationPass::kGuarantees || agent.resources.reserved().empty()) return;
  const auto is_grantable = [](const AgentResourceEntry& entry) {
    return entry.IsAvailable() && !entry.kind_info->shared;
  };
  for (const auto& [role, bucket] : agent.resources.reserved()) {
    if (std::ranges::any_of(bucket, is_grantable)) reserved_roles_.push_back(role);
  }
  // Sort so that hash table iteration order cannot affect the draws of the `random` policy.
  std::ranges::sort(reserved_roles_, {}, &Role::path);
  for (Role* role : reserved_roles_)
    Sorter::SetOwnFlags(*role, subtree_flag::kSelected, subtree_flag::kSelected);
}

void OfferGenerator::GrantOffer(FrameworkRole& framework_role, Agent& agent,
                                const OfferFilterContext& context) {
  budget_.Consume(CycleBudget::kGrantCost);
  if (const auto* next =
          static_cast<const FrameworkRole*>(state_.sorter().PrefetchTopRankedNodes())) {
    PrefetchFields(next->role, next->filter_bit);
    next->framework.Prefetch();
  }
  RoleTree::IncrementGrantCount(framework_role);
  SubtractFromFree(state_, agent, context.grant);
  const auto first_pass_offer = first_pass_offers_.empty()
                                    ? first_pass_offers_.end()
                                    : first_pass_offers_.find({&agent, &framework_role});
  if (first_pass_offer != first_pass_offers_.end()) {
    const auto [offer, event_index] = first_pass_offer->second;
    UpdateGrantUsage(state_, *offer, context.grant, 1);
    offer->resources.Add(ToResources(context.grant));
    std::get<Offered>(state_.GetQueuedEvent(event_index).payload).offer.resources =
        offer->resources;
  } else {
    core::Offer& offer = CreateOffer(state_, framework_role, agent, context.grant);
    const size_t event_index = SendOffer(state_, offer);
    if (context.pass == AllocationPass::kGuarantees && agent.resources.HasFreeResources())
      first_pass_offers_[{&agent, &framework_role}] = {&offer, event_index};
  }
  for (const ResourceSlice& slice : context.grant) {
    if (!slice.entry->kind_info->shared) continue;
    agent.shared_volumes.at(slice.entry->kind_info).offered_in_cycle = offers_.cycle();
    offers_.dirty_agents().MarkDirtyNextCycle(agent);
  }
}

}  // namespace allot::core
