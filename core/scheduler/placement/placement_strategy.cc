#include "allot/core/scheduler/placement/placement_strategy.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"

#include "allot/core/containers/map_lookup.h"

namespace allot::core {
namespace {

// The number of agents, beyond those needed, that a gang compares by stranded resources in each
// tier.
constexpr uint32_t kExtraAgentsToCompare = 32;

// Returns the increase in stranded scarce resources if `unit` is placed on `agent`. Free scarce
// resources are stranded if the agent's other free resources cannot support them, at the ratios of
// `ratio_estimator`, or else at the ratios of the agent's capacity.
double ComputeStrandingIncrease(const ResourceNameTable& names,
                                const ResourceRatioEstimator& ratio_estimator, const Agent& agent,
                                const ResourceQuantities& unit) {
  ResourceQuantities free;
  agent.resources.ForEachEntry([&](const AgentResourceEntry& entry) {
    if (entry.kind_info->counted) free[entry.kind_info->name()].amount += entry.free.GetAmount();
  });
  const double scarce_total = SumPackingAmount(names, agent.capacity, /*scarce=*/true).ToDouble();
  const auto compute_stranded_amount = [&](const ResourceQuantities& taken) {
    double remaining_scarce = 0;
    double supported_scarce = std::numeric_limits<double>::infinity();
    for (const auto& [name, amount] : free) {
      const double remaining = (amount - taken.Get(name).amount).ToDouble();
      if (IsScarce(names[name])) {
        remaining_scarce += remaining;
        continue;
      }
      const double ratio = ratio_estimator.GetRatioToScarce(name).value_or(
          agent.capacity.Get(name).amount.ToDouble() / scarce_total);
      if (ratio > 0) supported_scarce = std::min(supported_scarce, remaining / ratio);
    }
    return std::max(0.0, remaining_scarce - supported_scarce);
  };
  return compute_stranded_amount(unit) - compute_stranded_amount({});
}

void PackUnitsWithLeastStranding(PlacementBuilder& builder,
                                 const ResourceRatioEstimator& ratio_estimator,
                                 const AgentList& list) {
  constexpr double kEpsilon = 1e-9;
  absl::InlinedVector<std::pair<double, Agent*>, 8> stranding_agents;
  bool is_scan_complete = true;
  for (const PackingTier tier : {PackingTier::kScarceInUse, PackingTier::kScarceIdle}) {
    uint32_t compared_count = 0;
    is_scan_complete &= builder.ScanTier(list, tier, /*fullest_first=*/true, [&](Agent& agent) {
      const double increase = ComputeStrandingIncrease(
          builder.state().resource_names(), ratio_estimator, agent, builder.part().unit.total);
      if (increase <= kEpsilon) return builder.FillAgent(agent);
      const bool may_be_best = stranding_agents.empty() || builder.remaining_unit_count() > 1 ||
                               increase < stranding_agents.back().first - kEpsilon;
      if (may_be_best && builder.CanPlaceUnitOn(agent))
        stranding_agents.emplace_back(increase, &agent);
      return stranding_agents.empty() ||
             ++compared_count + 1 < kExtraAgentsToCompare + builder.remaining_unit_count();
    });
    if (builder.IsPartComplete()) return;
  }
  std::ranges::stable_sort(stranding_agents, {},
                           [](const auto& scored_agent) { return scored_agent.first; });
  for (const auto& [increase, agent] : stranding_agents) {
    if (!builder.FillAgent(*agent)) return;
  }
  if (is_scan_complete) return;
  const auto fill_agent = [&](Agent& agent) { return builder.FillAgent(agent); };
  if (builder.ScanTier(list, PackingTier::kScarceInUse, /*fullest_first=*/true, fill_agent)) {
    builder.ScanTier(list, PackingTier::kScarceIdle, /*fullest_first=*/true, fill_agent);
  }
}

class Spreader {
 public:
  Spreader(PlacementBuilder& builder, const SpreadOptions& options)
      : builder_(builder), options_(options), cache_(options.cache) {}

  bool PlaceNextUnit() {
    if (PlaceOnCachedCandidate()) return true;
    CollectCandidates(/*scarce=*/false);
    if (cache_.candidate_agents.empty()) {
      if (!std::exchange(cache_.has_only_scarce_agents, true)) cache_.min_unit_count = 0;
      CollectCandidates(/*scarce=*/true);
    }
    return PlaceOnCachedCandidate();
  }

 private:
  // Returns the emptiest agent of a domain on which the unit fits, or null.
  using AgentFinder = absl::FunctionRef<Agent*()>;

  bool PlaceOnCachedCandidate() {
    while (!cache_.candidate_agents.empty()) {
      Agent& agent = *cache_.candidate_agents.back();
      cache_.candidate_agents.pop_back();
      if (builder_.FillAgent(agent, 1) == 0) continue;
      if (!builder_.IsPartComplete())
        ++assigned_counts_[GetSpreadDomain(options_.attribute, agent)];
      return true;
    }
    return false;
  }

  uint32_t CountUnitsInDomain(absl::string_view domain) const {
    return GetOrDefault(options_.granted_counts, domain) + GetOrDefault(assigned_counts_, domain);
  }

  Agent* FindEmptiestFittingAgent(const AgentList& list, bool scarce) {
    Agent* found = nullptr;
    builder_.ScanEmptiestAgentsFirst(list, scarce, [&](Agent& agent) {
      if (builder_.CanPlaceUnitOn(agent)) found = &agent;
      return found == nullptr;
    });
    return found;
  }

  void ForEachDomain(bool scarce, absl::FunctionRef<bool(absl::string_view, AgentFinder)> visit) {
    if (options_.attribute.empty()) {
      const auto visit_agent = [&](Agent& agent) {
        return visit(agent.id.str(),
                     [&] { return builder_.CanPlaceUnitOn(agent) ? &agent : nullptr; });
      };
      for (const AgentList* list : builder_.agent_lists()) {
        if (!builder_.ScanEmptiestAgentsFirst(*list, scarce, visit_agent)) return;
      }
      return;
    }
    for (const auto& domain : builder_.index().GetPartition(options_.attribute)) {
      if (!visit(domain.first, [&] { return FindEmptiestFittingAgent(domain.second, scarce); }))
        return;
    }
  }

  // Collects the emptiest fitting agent of each domain that has the minimum unit count.
  void CollectCandidates(bool scarce) {
    const size_t max_count = std::min<size_t>(options_.waiting_unit_count, cache_.max_candidates);
    std::vector<Agent*>& candidate_agents = cache_.candidate_agents;
    absl::flat_hash_set<const Agent*> seen;  // An agent may be in several of the lists.
    uint32_t min_unit_count = std::numeric_limits<uint32_t>::max();
    ForEachDomain(scarce, [&](absl::string_view domain, AgentFinder find_agent) {
      const uint32_t count = CountUnitsInDomain(domain);
      Agent* agent = count <= min_unit_count ? find_agent() : nullptr;
      if (agent == nullptr) return true;
      if (count < std::exchange(min_unit_count, count)) candidate_agents.clear();
      if (candidate_agents.size() < max_count && seen.insert(agent).second)
        candidate_agents.push_back(agent);
      return min_unit_count > cache_.min_unit_count || candidate_agents.size() < max_count;
    });
    if (!candidate_agents.empty()) cache_.min_unit_count = min_unit_count;
    if (candidate_agents.size() == cache_.max_candidates) cache_.max_candidates *= 2;
    std::ranges::reverse(candidate_agents);
  }

  PlacementBuilder& builder_;
  const SpreadOptions& options_;
  SpreadCache& cache_;
  SpreadCounts assigned_counts_;
};

}  // namespace

void ResourceRatioEstimator::RecordGrant(const ResourceNameTable& names,
                                         const ResourceQuantities& granted) {
  constexpr double kDecayFactor = 1 - (1.0 / 4'096);
  const Scalar scarce = SumPackingAmount(names, granted, /*scarce=*/true);
  if (scarce.is_zero()) return;
  scarce_sum_ = (scarce_sum_ * kDecayFactor) + scarce.ToDouble();
  for (Sum& sum : sums_) sum.amount *= kDecayFactor;
  for (const auto& [name, amount] : granted) sums_[name].amount += amount.ToDouble();
}

void ResourceRatioEstimator::SaveState(const ResourceNameTable& names,
                                       HeuristicState& heuristic_state) const {
  heuristic_state.scarce_resource_sum = scarce_sum_;
  for (const auto& [name, amount] : sums_)
    heuristic_state.companion_resource_sums[names[name].text] += amount;
}

void ResourceRatioEstimator::RestoreState(const ResourceNameTable& names,
                                          const HeuristicState& heuristic_state) {
  scarce_sum_ = heuristic_state.scarce_resource_sum;
  for (const auto& [text, amount] : heuristic_state.companion_resource_sums) {
    if (const NameId* name = FindValue(names.ids(), text)) sums_[*name].amount = amount;
  }
}

void PackUnits(PlacementBuilder& builder, const ResourceRatioEstimator& ratio_estimator) {
  const auto fill_agent = [&](Agent& agent) { return builder.FillAgent(agent); };
  for (const AgentList* list : builder.agent_lists()) {
    for (const PackingTier tier : {PackingTier::kPlainInUse, PackingTier::kPlainIdle}) {
      if (!builder.ScanTier(*list, tier, /*fullest_first=*/true, fill_agent)) return;
    }
  }
  for (const AgentList* list : builder.agent_lists()) {
    if (!builder.IsPartComplete()) PackUnitsWithLeastStranding(builder, ratio_estimator, *list);
  }
}

absl::string_view GetSpreadDomain(const std::string& attribute, const Agent& agent) {
  if (attribute.empty()) return agent.id.str();
  const std::string* value = FindAttribute(*agent.profile, attribute);
  return value == nullptr ? absl::string_view() : *value;
}

void SpreadUnits(PlacementBuilder& builder, const SpreadOptions& options) {
  Spreader spreader(builder, options);
  while (!builder.IsPartComplete() && spreader.PlaceNextUnit()) {
  }
}

}  // namespace allot::core
