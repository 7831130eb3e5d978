#include "allot/core/scheduler/placement/topology_placement.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace allot::core {
namespace {

TopologyLevel GetNarrowerLevel(TopologyLevel level) {
  return static_cast<TopologyLevel>(static_cast<int>(level) + 1);
}

// At each level, fills the domains with the most capacity first, and puts the remaining units in
// the smallest domain that fits them.
class TopologyPacker {
 public:
  TopologyPacker(PlacementBuilder& builder, TopologyLevel narrowest)
      : builder_(builder), narrowest_(narrowest) {}

  void PackFromLevel(TopologyLevel widest) {
    std::vector<AgentCapacity> capacities;
    absl::flat_hash_set<const Agent*> seen;
    builder_.ForEachCandidate([&](Agent& agent) {
      if (builder_.CanUseAgent(agent) && seen.insert(&agent).second) {
        capacities.push_back(
            {&agent, CountFittingUnits(builder_.state().kind_registry(), builder_.part(),
                                       builder_.GetAvailableResources(agent),
                                       std::min(builder_.remaining_unit_count(),
                                                builder_.part().GetMaxUnitsPerAgent()))});
      }
      return true;
    });
    FillDomains(capacities, widest);
  }

 private:
  struct AgentCapacity {
    Agent* agent = nullptr;
    uint32_t units = 0;
  };
  struct DomainCapacity {
    std::span<AgentCapacity> capacities;
    uint64_t units = 0;
  };

  // Returns the domains of `level` in descending order of unit capacity.
  static std::vector<DomainCapacity> GroupAgentsByDomain(TopologyLevel level,
                                                         std::span<AgentCapacity> capacities) {
    const auto get_domain_id = [&](const AgentCapacity& capacity) {
      return capacity.agent->topology_path.GetDomain(level).id;
    };
    std::ranges::stable_sort(capacities, {}, get_domain_id);
    std::vector<DomainCapacity> domains;
    for (AgentCapacity& capacity : capacities) {
      if (domains.empty() ||
          get_domain_id(domains.back().capacities.front()) != get_domain_id(capacity))
        domains.push_back({{&capacity, 0}});
      DomainCapacity& domain = domains.back();
      domain = {{domain.capacities.data(), domain.capacities.size() + 1},
                domain.units + capacity.units};
    }
    std::ranges::stable_sort(domains, std::greater(), &DomainCapacity::units);
    return domains;
  }

  void FillDomains(std::span<AgentCapacity> capacities, TopologyLevel level) {
    if (level > narrowest_) {
      for (const AgentCapacity& capacity : capacities) builder_.FillAgent(*capacity.agent);
      return;
    }
    std::vector<DomainCapacity> domains = GroupAgentsByDomain(level, capacities);
    for (auto next = domains.begin(); next != domains.end() && !builder_.IsPartComplete(); ++next) {
      const auto too_small =
          std::partition_point(next, domains.end(), [&](const DomainCapacity& domain) {
            return domain.units >= builder_.remaining_unit_count();
          });
      if (too_small != next) std::rotate(next, too_small - 1, too_small);
      FillDomains(next->capacities, GetNarrowerLevel(level));
    }
  }

  PlacementBuilder& builder_;
  const TopologyLevel narrowest_;
};

}  // namespace

PlacementPlan PlanWithTopologyPreferences(const ClusterState& state, const GangRequest& request,
                                          const CapacityView& view, CycleBudget& budget,
                                          const TopologyPreferences& preferences,
                                          PlacementStrategy strategy) {
  budget.Consume(CycleBudget::kOfferCheckCost);
  if (auto fit_error = CheckAggregateFit(state, request, view)) return {.fit_error = fit_error};
  const auto plan_at_level = [&](std::optional<TopologyLevel> level,
                                 PlacementStrategy domain_strategy) {
    if (!level)
      return PlanWithinDomain(state, request, view, budget, std::nullopt, domain_strategy);
    return preferences.gang_location != nullptr
               ? PlanWithinDomain(state, request, view, budget,
                                  preferences.gang_location->GetDomain(*level), domain_strategy)
               : PlanInBestFitDomain(state, request, view, budget, *level, preferences.full_size,
                                     domain_strategy);
  };
  const std::optional<TopologyLevel> preferred = preferences.prefer_within;
  if (preferred <= request.within) return plan_at_level(request.within, strategy);

  if (PlacementPlan preferred_plan = plan_at_level(preferred, strategy); !preferred_plan.fit_error)
    return preferred_plan;
  PlacementPlan fallback_plan = plan_at_level(request.within, strategy);
  if (fallback_plan.fit_error) return fallback_plan;
  for (TopologyLevel inner = *preferred;;
       inner = static_cast<TopologyLevel>(static_cast<int>(inner) - 1)) {
    std::optional<TopologyLevel> outer;
    if (inner != TopologyLevel{}) outer = static_cast<TopologyLevel>(static_cast<int>(inner) - 1);
    PlacementPlan plan = plan_at_level(outer, [&](PlacementBuilder& builder) {
      TopologyPacker(builder, *preferred).PackFromLevel(inner);
    });
    if (!plan.fit_error) return plan;
    if (outer == request.within) return fallback_plan;
  }
}

}  // namespace allot::core
