#pragma once

// The pack and spread placement strategies. Each leaves the builder incomplete only if no agent
// fits another unit.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/scheduler/placement/placement_builder.h"

namespace allot::core {

// Tracks a moving average of the resource ratios of recently granted gangs that use scarce
// resources.
class ResourceRatioEstimator {
 public:
  void RecordGrant(const ResourceNameTable& names, const ResourceQuantities& granted);
  void SaveState(const ResourceNameTable& names, HeuristicState& heuristic_state) const;
  void RestoreState(const ResourceNameTable& names, const HeuristicState& heuristic_state);
  // Returns the average amount of `name` per 1.0 of scarce resources, or nullopt before the first
  // grant.
  std::optional<double> GetRatioToScarce(NameId name) const {
    return scarce_sum_ > 0 ? std::optional(sums_.Get(name).amount / scarce_sum_) : std::nullopt;
  }

 private:
  struct Sum {
    NameId name{};
    double amount = 0;
  };

  double scarce_sum_ = 0;
  ResourceNameMap<Sum> sums_;
};

void PackUnits(PlacementBuilder& builder, const ResourceRatioEstimator& ratio_estimator);

// Unit counts by spread domain: an agent id or an attribute value.
using SpreadCounts = absl::flat_hash_map<std::string, uint32_t>;

// Returns the spread domain of `agent`: the value of `attribute`, or the agent id if `attribute` is
// empty.
absl::string_view GetSpreadDomain(const std::string& attribute, const Agent& agent);

// Cached results of the spread search for one demand. Valid only while no resources are freed and
// every plan that used the cache is granted.
struct SpreadCache {
  // Lower bound on the demand's unit count in any domain where a unit fits.
  uint32_t min_unit_count = 0;
  // Agents in distinct domains that had exactly `min_unit_count` units, best last.
  std::vector<Agent*> candidate_agents;
  // Doubles whenever it is reached, because each refill may scan all agents.
  size_t max_candidates = 1'024;
  bool has_only_scarce_agents = false;
};

struct SpreadOptions {
  const std::string& attribute;
  const SpreadCounts& granted_counts;
  uint32_t waiting_unit_count = 0;  // Upper bound on the number of candidates to collect.
  SpreadCache& cache;
};

void SpreadUnits(PlacementBuilder& builder, const SpreadOptions& options);

}  // namespace allot::core
