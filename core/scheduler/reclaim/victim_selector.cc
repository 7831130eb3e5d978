#include "allot/core/scheduler/reclaim/victim_selector.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <span>

#include "allot/core/containers/map_lookup.h"

namespace allot::core {
namespace {

const Role& GetTopLevelRole(const Victim& victim) {
  const Role* role = victim.front()->framework_role->role;
  while (!role->parent_role()->IsRoot()) role = role->parent_role();
  return *role;
}

void AddGrantAmounts(const ClusterState& state, const ResourceGrant& grant,
                     ResourceQuantities& sum) {
  for (const ResourceSlice& slice : ToResourceSlices(state, *grant.agent, grant.resources)) {
    Scalar& amount = sum[slice.entry->kind_info->name()].amount;
    amount = std::min(amount + slice.value.GetAmount(), kMaxTotal);
  }
}

}  // namespace

VictimSelector::Outcome VictimSelector::SelectVictims(const Demand& demand, CycleBudget& budget,
                                                      GangAssignment& assignments,
                                                      std::vector<Victim>& selected_victims) {
  const PostReclaimView view(state_, holds_, snapshot_, demand, entitlement_);
  Attempt attempt{demand, view, budget};
  const bool is_simple = demand.request().IsSimple();
  Outcome outcome = is_simple ? FindCapacity(attempt) : FindCapacityForWholeGang(attempt);
  if (outcome == Outcome::kFound) outcome = FindHeadroom(attempt);
  if (is_simple) {
    ready_agents_.insert(ready_agents_.end(), attempt.used_agents.begin(),
                         attempt.used_agents.end());
  }

  if (outcome == Outcome::kFound) {
    EraseSelectedCandidates(attempt);
    blocking_victim_.clear();
    assignments = std::move(attempt.assignments);
    std::ranges::move(attempt.selected_victims, std::back_inserter(selected_victims));
  } else {
    for (const Victim& victim : attempt.selected_victims) snapshot_.UnmarkVictim(victim);
    is_free_capacity_exhausted_ = false;
  }
  return outcome;
}

std::unique_ptr<VictimSelector> VictimSelector::MakeAlternativeSelector() const {
  constexpr int kMaxAlternatives = 3;
  if (blocking_victim_.empty() || alternative_count_ == kMaxAlternatives) return nullptr;
  auto alternative =
      std::make_unique<VictimSelector>(state_, holds_, victims_, snapshot_, entitlement_);
  alternative->alternative_count_ = alternative_count_ + 1;
  alternative->excluded_grants_ = excluded_grants_;
  alternative->excluded_grants_.insert(blocking_victim_.begin(), blocking_victim_.end());
  return alternative;
}

void VictimSelector::RecordRejectedVictim(const Victim& rejected,
                                          std::span<const Victim> selected_victims) {
  if (!blocking_victim_.empty()) return;
  const auto has_same_top_level_role = [&](const Victim& victim) {
    return &GetTopLevelRole(victim) == &GetTopLevelRole(rejected);
  };
  const auto related_victim = std::ranges::find_if(selected_victims, has_same_top_level_role);
  if (related_victim == selected_victims.end()) return;
  for (const ResourceGrant* member : *related_victim)
    blocking_victim_.push_back(GrantKey::FromGrant(*member));
}

bool VictimSelector::AddCandidateVictim(const Attempt& attempt, const ResourceGrant& grant) {
  const GangRequest& request = attempt.demand.request();
  const Agent& agent = *grant.agent;
  const auto matches_agent = [&](uint32_t part) { return request.parts[part].MatchesAgent(agent); };
  if (grant.framework_role->role->IsWithin(*entitlement_.claimant) ||
      std::ranges::none_of(request.order, matches_agent) || !attempt.view.IsAgentAllowed(agent) ||
      excluded_grants_.contains(GrantKey::FromGrant(grant))) {
    return false;
  }
  AgentVictims& agent_victims = victims_by_agent_[agent.object_version.uid];
  agent_victims.victims.push_back(GrantKey::FromGrant(grant));
  AddGrantAmounts(state_, grant, agent_victims.amounts);
  return true;
}

// Iterates over the victims until the candidates on one agent free enough capacity for a unit, and
// repeats for each unit.
VictimSelector::Outcome VictimSelector::FindCapacity(Attempt& attempt) {
  PlacementBuilder& builder =
      attempt.builder.emplace(state_, attempt.demand.request(), attempt.view, attempt.budget);
  if (!is_free_capacity_exhausted_) {
    is_free_capacity_exhausted_ =
        builder.ForEachCandidate([&](Agent& agent) { return builder.FillAgent(agent); });
  }
  for (; !builder.IsPartComplete() && !ready_agents_.empty(); ready_agents_.pop_back()) {
    if (Agent* agent = state_.agents().Find(ready_agents_.back()))
      FillAgentWithPreemption(attempt, *agent);
  }
  while (!builder.IsPartComplete()) {
    if (ShouldSuspendAttempt(attempt)) return Outcome::kOutOfBudget;
    ResourceGrant* grant = capacity_cursor_.GetNextGrant(attempt.budget);
    if (grant == nullptr) return Outcome::kNotFound;
    if (AddCandidateVictim(attempt, *grant)) FillAgentWithPreemption(attempt, *grant->agent);
  }
  attempt.assignments = builder.TakeAssignments();
  return Outcome::kFound;
}

// Iterates over the victims until the candidates in one domain free enough capacity for the whole
// gang. Each attempt replans the whole gang, so attempts are spaced geometrically.
VictimSelector::Outcome VictimSelector::FindCapacityForWholeGang(Attempt& attempt) {
  const GangRequest& request = attempt.demand.request();
  if (PlacementPlan plan = PlanGang(state_, request, attempt.view, attempt.budget);
      !plan.fit_error) {
    attempt.assignments = std::move(plan.assignments);
    return Outcome::kFound;
  }
  if (last_successful_domain_ &&
      TryDomain(attempt, *std::exchange(last_successful_domain_, std::nullopt)))
    return Outcome::kFound;
  while (true) {
    if (ShouldSuspendAttempt(attempt)) return Outcome::kOutOfBudget;
    const ResourceGrant* grant = capacity_cursor_.GetNextGrant(attempt.budget);
    if (grant == nullptr) break;
    const Uid agent = grant->agent->object_version.uid;
    const bool is_new_agent = !victims_by_agent_.contains(agent);
    if (!AddCandidateVictim(attempt, *grant)) continue;
    const DomainId id = request.GetDomainId(*grant->agent);
    DomainVictims& domain_victims = victims_by_domain_[id];
    if (is_new_agent) domain_victims.agents.push_back(agent);
    AddGrantAmounts(state_, *grant, domain_victims.amounts);
    if (++domain_victims.victim_count >
            domain_victims.last_tried_victim_count + (domain_victims.last_tried_victim_count / 8) &&
        TryDomain(attempt, id))
      return Outcome::kFound;
  }
  const auto can_fit_in_domain = [&](const auto& entry) {
    return entry.second.last_tried_victim_count < entry.second.victim_count &&
           TryDomain(attempt, entry.first);
  };
  return std::ranges::any_of(victims_by_domain_, can_fit_in_domain) ? Outcome::kFound
                                                                    : Outcome::kNotFound;
}

bool VictimSelector::TryDomain(Attempt& attempt, DomainId id) {
  const GangRequest& request = attempt.demand.request();
  DomainVictims& domain_victims = victims_by_domain_.at(id);
  std::optional<Domain> domain;
  if (request.within) domain = {*request.within, id};
  if (domain && !MayDomainFitGang(attempt, *domain, domain_victims)) return false;
  domain_victims.last_tried_victim_count = domain_victims.victim_count;

  const auto fill_part = [&](uint32_t part) {
    PlacementBuilder& builder = *attempt.builder;
    builder.BeginPart(part, request.parts[part].count);
    PlaceFirstFit(builder);
    for (const Uid uid : domain_victims.agents) {
      if (builder.IsPartComplete()) break;
      if (Agent* agent = state_.agents().Find(uid)) FillAgentWithPreemption(attempt, *agent);
    }
    return builder.IsPartComplete();
  };
  const auto fill_parts = [&](PartOrder& order) {
    attempt.builder.emplace(state_, request, attempt.view, attempt.budget, domain);
    uint32_t* failed = std::ranges::find_if_not(order, fill_part);
    if (failed == order.end()) return failed;
    for (const Victim& victim : std::exchange(attempt.selected_victims, {}))
      snapshot_.UnmarkVictim(victim);
    attempt.used_agents.clear();
    return failed;
  };
  if (TryPartOrders(request, fill_parts) != PartOrderResult::kPlaced) return false;
  attempt.assignments = attempt.builder->TakeAssignments();
  last_successful_domain_ = id;
  return true;
}

bool VictimSelector::MayDomainFitGang(Attempt& attempt, Domain domain,
                                      const DomainVictims& domain_victims) {
  snapshot_.index().Update(attempt.budget);
  const DomainIndex::Entry* domain_entry =
      snapshot_.index().GetDomainIndex(domain.level).Find(domain.id);
  return std::ranges::all_of(attempt.demand.request().plain, [&](const NamedAmount& required) {
    const Scalar free =
        domain_entry != nullptr ? domain_entry->free.Get(required.name).amount : Scalar();
    return !state_.resource_names()[required.name].IsCounted() ||
           free + domain_victims.amounts.Get(required.name).amount >= required.amount;
  });
}

bool VictimSelector::TrySelectVictim(Attempt& attempt, ResourceGrant& grant,
                                     const Agent* target_agent,
                                     std::vector<Victim>& selected_victims) {
  Victim victim = GetVictimOfGrant(state_, grant);
  std::vector<Victim> steps = GetDependentGrowthSteps(state_, victim);
  std::erase_if(steps, [&](const Victim& step) {
    return std::ranges::all_of(
        step, [&](const ResourceGrant* member) { return snapshot_.IsEvicted(*member); });
  });
  Victim all_members = victim;
  for (const Victim& step : steps) all_members.insert(all_members.end(), step.begin(), step.end());
  attempt.budget.Consume(CycleBudget::kGrantCost * all_members.size());
  if (!attempt.view.CanPreemptVictim(all_members, target_agent)) {
    if (target_agent == nullptr) return false;
    RecordRejectedVictim(victim, attempt.selected_victims);
    RecordRejectedVictim(victim, selected_victims);
    return false;
  }
  snapshot_.MarkVictim(all_members);
  std::ranges::move(steps, std::back_inserter(selected_victims));
  selected_victims.push_back(std::move(victim));
  return true;
}

void VictimSelector::FillAgentWithPreemption(Attempt& attempt, Agent& agent) {
  PlacementBuilder& builder = *attempt.builder;
  const uint32_t initial_remaining_count = builder.remaining_unit_count();
  const size_t initial_victim_count = attempt.selected_victims.size();
  while (builder.FillAgent(agent) && builder.CanUseAgent(agent) &&
         FreeCapacityForUnit(attempt, agent)) {
  }
  if (builder.remaining_unit_count() < initial_remaining_count)
    attempt.used_agents.push_back(agent.object_version.uid);
  // Preempting a gang also frees resources on its other agents.
  for (const Victim& victim : std::span(attempt.selected_victims).subspan(initial_victim_count)) {
    for (const ResourceGrant* member : victim) {
      if (member->agent == &agent) continue;
      builder.FillAgent(*member->agent);
      attempt.used_agents.push_back(member->agent->object_version.uid);
    }
  }
}

bool VictimSelector::FreeCapacityForUnit(Attempt& attempt, Agent& agent) {
  const AgentVictims* agent_victims = FindValue(victims_by_agent_, agent.object_version.uid);
  if (agent_victims == nullptr) return false;
  PlacementBuilder& builder = *attempt.builder;
  const UnitRequest& request = builder.part();
  const AvailableResources available = builder.GetAvailableResources(agent);
  if (std::ranges::any_of(request.unit.plain, [&](const NamedAmount& required) {
        return available.GetUsableAmount(request, required.name) +
                   agent_victims->amounts.Get(required.name).amount <
               required.amount;
      })) {
    return false;
  }

  std::vector<Victim> tentative_victims;
  for (const GrantKey& key : agent_victims->victims) {
    attempt.budget.Consume(CycleBudget::kAgentVisitCost);
    ResourceGrant* grant = key.FindGrant(state_);
    if (grant == nullptr || snapshot_.IsEvicted(*grant)) continue;
    const AvailableResources remaining = builder.GetAvailableResources(agent);
    const auto is_insufficient = [&](const ResourceSlice& slice) {
      return IsResourceInsufficient(state_, request, remaining, slice.entry->kind_info->name());
    };
    if (std::ranges::none_of(ToResourceSlices(state_, agent, grant->resources), is_insufficient))
      continue;
    if (TrySelectVictim(attempt, *grant, &agent, tentative_victims) &&
        builder.CanPlaceUnitOn(agent)) {
      RetainNeededVictims(attempt, agent, std::move(tentative_victims));
      return true;
    }
  }
  for (const Victim& victim : tentative_victims) snapshot_.UnmarkVictim(victim);
  return false;
}

// The last victim is always needed. The others are tested in reverse order of selection.
void VictimSelector::RetainNeededVictims(Attempt& attempt, const Agent& agent,
                                         std::vector<Victim> tentative_victims) {
  const size_t initial_victim_count = attempt.selected_victims.size();
  for (Victim& victim : std::views::reverse(tentative_victims)) {
    if (attempt.selected_victims.size() > initial_victim_count &&
        !snapshot_.IsPreemptedWithGang(victim)) {
      snapshot_.UnmarkVictim(victim);
      if (attempt.builder->CanPlaceUnitOn(agent)) continue;
      snapshot_.MarkVictim(victim);
    }
    attempt.selected_victims.push_back(std::move(victim));
  }
  std::reverse(attempt.selected_victims.begin() + static_cast<ptrdiff_t>(initial_victim_count),
               attempt.selected_victims.end());
}

// Agent capacity is not sufficient if a sibling role has exhausted a parent's limit.
VictimSelector::Outcome VictimSelector::FindHeadroom(Attempt& attempt) {
  ResourceQuantities pooled;
  for (const UnitAssignment& assignment : attempt.assignments) {
    for (const auto& [name, amount] : SumPooledQuantities(assignment.slices))
      pooled[name].amount += amount;
  }
  for (const NameId name : entitlement_.free_only) {
    if (snapshot_.GetHeadroomBeforeEviction(attempt.demand, name).amount <
        pooled.Get(name).amount) {
      return Outcome::kNotFound;
    }
  }
  for (const auto& [name, amount] : pooled) {
    const Outcome outcome = FindHeadroomForName(attempt, name, amount);
    if (outcome != Outcome::kFound) return outcome;
  }
  return Outcome::kFound;
}

VictimSelector::Outcome VictimSelector::FindHeadroomForName(Attempt& attempt, NameId name,
                                                            Scalar required) {
  for (size_t index = 0;; ++index) {
    const QuotaHeadroom headroom = snapshot_.GetHeadroomAfterEviction(attempt.demand, name);
    if (headroom.amount >= required) return Outcome::kFound;
    if (headroom.limiting_role->IsWithin(*entitlement_.claimant)) return Outcome::kNotFound;
    if (index == quota_candidates_.size()) {
      if (ShouldSuspendAttempt(attempt)) return Outcome::kOutOfBudget;
      const ResourceGrant* next_grant = quota_cursor_.GetNextGrant(attempt.budget);
      if (next_grant == nullptr) return Outcome::kNotFound;
      quota_candidates_.push_back(GrantKey::FromGrant(*next_grant));
    }
    attempt.budget.Consume(CycleBudget::kOfferCheckCost);
    ResourceGrant* grant = quota_candidates_[index].FindGrant(state_);
    if (grant == nullptr || snapshot_.IsEvicted(*grant) ||
        !grant->framework_role->role->IsWithin(*headroom.limiting_role) ||
        SumPooledAmountsOfGrant(state_, *grant).Find(name) == nullptr) {
      continue;
    }
    TrySelectVictim(attempt, *grant, nullptr, attempt.selected_victims);
  }
}

bool VictimSelector::ShouldSuspendAttempt(Attempt& attempt) {
  const size_t repeated_count = attempt.selected_victims.size() / 2;
  return ++attempt.new_victim_count > 1 + repeated_count && attempt.budget.IsExhausted();
}

void VictimSelector::EraseSelectedCandidates(const Attempt& attempt) {
  const auto is_ended_or_evicted = [&](const GrantKey& key) {
    const ResourceGrant* grant = key.FindGrant(state_);
    return grant == nullptr || snapshot_.IsEvicted(*grant);
  };
  for (const Uid agent : attempt.used_agents) {
    const auto it = victims_by_agent_.find(agent);
    if (it == victims_by_agent_.end()) continue;
    std::erase_if(it->second.victims, is_ended_or_evicted);
    if (it->second.victims.empty()) victims_by_agent_.erase(it);
  }
  while (!quota_candidates_.empty() && is_ended_or_evicted(quota_candidates_.front()))
    quota_candidates_.pop_front();
}

}  // namespace allot::core
