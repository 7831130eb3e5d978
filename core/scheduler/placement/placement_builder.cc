#include "allot/core/scheduler/placement/placement_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "allot/core/containers/map_lookup.h"
#include "allot/core/fairness/self_and_ancestors.h"

namespace allot::core {

bool ChargeHeadroom(ResourceQuantities& headroom, const ResourceSlices& slices) {
  const ResourceQuantities pooled = SumPooledQuantities(slices);
  bool is_sufficient = true;
  for (auto& [name, remaining] : headroom) {
    remaining -= pooled.Get(name).amount;
    is_sufficient = is_sufficient && remaining >= Scalar();
  }
  return is_sufficient;
}

PlacementBuilder::PlacementBuilder(const ClusterState& state, const GangRequest& request,
                                   const CapacityView& view, CycleBudget& budget,
                                   std::optional<Domain> domain)
    : state_(state), request_(request), view_(view), budget_(budget), domain_(domain) {
  if (IsSubjectToQuota(*request.role)) {
    ForEachQuotaName(request, state.resource_names(), [&](NameId name) {
      headroom_[name].amount = view.GetAvailableQuota(name).amount;
    });
  }
  BeginPart(request.order.front(), request.GetFirstPart().count);
}

void PlacementBuilder::BeginPart(uint32_t part, uint32_t unit_count) {
  part_index_ = part;
  remaining_unit_count_ = unit_count;
  const UnitRequest& unit_request = request_.parts[part];
  unit_cpus_ = SumPackingAmount(state_.resource_names(), unit_request.unit.total, /*scarce=*/false);
  unit_scarce_amount_ =
      SumPackingAmount(state_.resource_names(), unit_request.unit.total, /*scarce=*/true);
  index().Update(budget_);
  agent_lists_.clear();
  if (unit_request.only_agent.empty()) SelectAgentLists();
}

void PlacementBuilder::SelectAgentLists() {
  if (const std::optional<Domain> domain = domain_ ? domain_ : part().domain) {
    if (const DomainIndex::Entry* entry = index().GetDomainIndex(domain->level).Find(domain->id))
      agent_lists_.push_back(&entry->agents);
    return;
  }
  const bool is_pool_quota_exhausted =
      !part().revocable && std::ranges::any_of(headroom_, [&](const NamedAmount& limit) {
        return limit.amount < part().unit.poolable.Get(limit.name).amount;
      });
  for (const AgentSelector& selector : std::views::reverse(part().selectors)) {
    if (selector.equalities().empty() || is_pool_quota_exhausted) continue;
    for (const AttributeTest& test : selector.equalities()) {
      const AgentIndex::Partition& partition = index().GetPartition(test.attribute);
      if (const AgentList* list = FindValue(partition, test.value)) agent_lists_.push_back(list);
    }
    return;
  }
  for (const Role* role : SelfAndAncestors(*request_.role)) {
    if (const AgentList* reserved = index().FindReservedAgents(*role))
      agent_lists_.push_back(reserved);
  }
  hit_quota_ = hit_quota_ || is_pool_quota_exhausted;
  if (!is_pool_quota_exhausted) agent_lists_.push_back(&index().pool());
}

AvailableResources PlacementBuilder::GetAvailableResources(const Agent& agent) const {
  AvailableResources available = view_.GetAvailableResources(agent);
  if (assigned_by_agent_.empty()) return available;
  if (const ResourceSlices* assigned = FindValue(assigned_by_agent_, &agent))
    available.Subtract(*assigned);
  return available;
}

bool PlacementBuilder::TrySelectUnit(const AvailableResources& available, ResourceSlices& slices) {
  budget_.Consume(CycleBudget::kOfferCheckCost);
  SelectionResult selection =
      SelectUnitResources(state_.kind_registry(), part(), available,
                          {.headroom = headroom_.empty() ? nullptr : &headroom_});
  if (!selection.IsComplete()) {
    hit_quota_ =
        hit_quota_ || (!headroom_.empty() &&
                       SelectUnitResources(state_.kind_registry(), part(), available).IsComplete());
    return false;
  }
  if (view_.IsRejectedByFilter(available.agent(), selection.slices)) {
    hit_filter_ = true;
    return false;
  }
  slices = std::move(selection.slices);
  return true;
}

bool PlacementBuilder::CanPlaceUnitOn(const Agent& agent) {
  ResourceSlices slices;
  return CanUseAgent(agent) && TrySelectUnit(GetAvailableResources(agent), slices);
}

uint32_t PlacementBuilder::FillAgent(Agent& agent, uint32_t max_count) {
  if (!CanUseAgent(agent)) return 0;
  if (part().one_per_agent) max_count = std::min(max_count, 1U);
  AvailableResources available = GetAvailableResources(agent);
  uint32_t placed_count = 0;
  for (ResourceSlices slices;
       placed_count < max_count && !IsPartComplete() && TrySelectUnit(available, slices);
       ++placed_count) {
    if (--remaining_unit_count_ > 0 || request_.HasMultipleParts()) {
      available.Subtract(slices);
      if (!headroom_.empty()) ChargeHeadroom(headroom_, slices);
      ResourceSlices& assigned = assigned_by_agent_[&agent];
      for (const ResourceSlice& slice : slices) {
        ResourceSlice* existing = std::ranges::find(assigned, slice.entry, &ResourceSlice::entry);
        existing != assigned.end() ? existing->value.Add(slice.value) : assigned.push_back(slice);
      }
    }
    assignments_.push_back({&agent, std::exchange(slices, {}), part_index_});
  }
  return placed_count;
}

bool PlacementBuilder::ScanTier(const AgentList& list, PackingTier tier, bool fullest_first,
                                AgentVisitor visit) {
  const bool scarce = tier >= PackingTier::kScarceInUse;
  if (!scarce && unit_scarce_amount_.is_positive()) return true;
  const AgentKey from{tier, scarce ? unit_scarce_amount_ : unit_cpus_};
  const AgentKey to{tier, Scalar::Unbounded()};
  const auto may_fit_unit = [&](const ResourceVectorSummary& free) {
    return free.IsAtLeast(part().unit.summary);
  };
  const auto visit_agent = [&](const AgentList::Entry& entry) {
    budget_.Consume(1);
    return visit(*entry.key.agent);
  };
  return fullest_first ? list.ScanAscending(from, to, may_fit_unit, visit_agent)
                       : list.ScanDescending(from, to, may_fit_unit, visit_agent);
}

bool PlacementBuilder::ScanEmptiestAgentsFirst(const AgentList& list, bool scarce,
                                               AgentVisitor visit) {
  using enum PackingTier;
  return ScanTier(list, scarce ? kScarceIdle : kPlainIdle, false, visit) &&
         ScanTier(list, scarce ? kScarceInUse : kPlainInUse, false, visit);
}

bool PlacementBuilder::ForEachCandidate(AgentVisitor visit) {
  if (!part().only_agent.empty()) {
    Agent* agent = state_.agents().Find(part().only_agent);
    return agent == nullptr || visit(*agent);
  }
  return std::ranges::all_of(agent_lists_, [&](const AgentList* list) {
    return ScanEmptiestAgentsFirst(*list, false, visit) &&
           ScanEmptiestAgentsFirst(*list, true, visit);
  });
}

}  // namespace allot::core
