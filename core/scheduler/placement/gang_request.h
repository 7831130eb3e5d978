#pragma once

// The input of the planner: a compiled request for one gang.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"

#include "allot/core/scheduler/placement/resource_vector_summary.h"
#include "allot/core/state/cluster_state.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {

// A demand's unit, preprocessed for placement.
struct CompiledUnit {
  ResourceQuantities plain;     // Amounts that may come from any entry that the role can use.
  std::vector<Resource> named;  // Resources that must be matched exactly.
  ResourceQuantities total;     // `plain` plus `named`, by name, and by model if one is requested.
  ResourceQuantities poolable;  // The part of `total` that may come from the pool.
  ResourceVectorSummary summary;
  std::vector<NameRef> names;
};

// The identical units of one part of a gang.
struct UnitRequest {
  // Whether `agent` is offerable and meets all constraints. Ignores resource amounts.
  bool MatchesAgent(const Agent& agent) const {
    return agent.IsOfferable() && (only_agent.empty() || only_agent == agent.id) &&
           (!domain || agent.topology_path.IsInDomain(*domain)) &&
           std::ranges::all_of(selectors, [&](const AgentSelector& selector) {
             return selector.MatchesAgent(*agent.profile);
           });
  }
  // Whether an agent can be unsuitable although it has enough of each resource name.
  bool IsConstrained() const {
    return !only_agent.empty() || domain || !selectors.empty() || !unit.named.empty();
  }
  uint32_t GetMaxUnitsPerAgent() const { return one_per_agent ? 1 : count; }
  // Whether the unit's unmarked resources may be selected from `entry`.
  bool CanSelectFrom(const AgentResourceEntry& entry) const {
    return !entry.kind_info->requires_explicit_request &&
           (!entry.kind_info->revocable || revocable);
  }

  Role* role = nullptr;
  CompiledUnit unit;
  uint32_t count = 0;
  bool revocable = false;
  AgentId only_agent;
  bool one_per_agent = false;
  std::optional<Domain> domain;          // The domain of the gang that the units join.
  std::vector<AgentSelector> selectors;  // Ordered from the most general to the most specific.
};

// Indexes into `GangRequest::parts`.
using PartOrder = absl::InlinedVector<uint32_t, 2>;

// A request for one gang. A single unit is a gang of size 1.
struct GangRequest {
  // Returns the gang's amount of `name` if it all comes from the pool.
  Scalar GetPoolableAmount(NameId name) const { return poolable.Get(name).amount; }
  const UnitRequest& GetFirstPart() const { return parts[order.front()]; }
  bool HasMultipleParts() const { return order.size() > 1; }
  // Whether each unit can be placed independently of the others.
  bool IsSimple() const { return !HasMultipleParts() && !within && !GetFirstPart().one_per_agent; }
  bool IsConstrained() const { return !IsSimple() || GetFirstPart().IsConstrained(); }
  Time GetEndTimeIfGranted(Time time) const { return ComputeEndTime(time, span); }
  // Returns the domain to which a gang with a unit on `agent` is confined, if any.
  std::optional<Domain> GetRequiredDomain(const Agent& agent) const {
    return within ? std::optional(agent.topology_path.GetDomain(*within)) : std::nullopt;
  }
  // Returns the id of that domain. All agents have the same id if the gang is not confined.
  DomainId GetDomainId(const Agent& agent) const {
    return GetRequiredDomain(agent).value_or(Domain()).id;
  }

  Role* role = nullptr;
  // One element for each part of the demand. Parts that are not requested have a `count` of 0.
  absl::InlinedVector<UnitRequest, 1> parts;
  PartOrder order;  // The requested parts, largest unit first.
  uint32_t size = 0;
  // Sums over all units.
  ResourceQuantities plain;
  ResourceQuantities total;
  ResourceQuantities poolable;
  ResourceVectorSummary min_unit_summary;  // Element-wise minimum over all units.
  // If set, the gang must lie in one domain of this level, which the planner selects.
  std::optional<TopologyLevel> within;
  // The request only grows an elastic gang, so it gets no starvation hold or planned start.
  bool is_growth = false;
  // `duration` is the maximum run time of a unit. `span` is the maximum time from grant to end,
  // including the offer timeout. Zero means unlimited.
  Duration duration{};
  Duration span{};
};

// Identifies the units that a demand requests next.
struct NextRequest {
  enum class Kind : uint8_t { kGang, kReplacement, kGrowth };

  Kind kind = Kind::kGang;
  uint32_t size = 1;
  // Only for a replacement or growth: the part index, and the gang's location if the demand has a
  // topology requirement or preference.
  uint32_t part = 0;
  std::optional<TopologyPath> gang_location;

  friend bool operator==(const NextRequest&, const NextRequest&) = default;
};

// The compiled constraints of a demand.
struct DemandSelectors {
  AgentSelector common;
  std::vector<AgentSelector> by_part;
};

absl::StatusOr<DemandSelectors> CompileSelectors(const DemandSpec& spec,
                                                 const ObjectLimits& limits);

GangRequest MakeGangRequest(ClusterState& state, const FrameworkRole& framework_role,
                            const DemandSpec& spec, const DemandSelectors& selectors,
                            const NextRequest& next_request);

// Calls `visit` for each resource name whose quota can block `request`: the requested names and
// their models.
void ForEachQuotaName(const GangRequest& request, const ResourceNameTable& names, auto visit) {
  for (const NamedAmount& required : request.poolable) {
    if (!names[required.name].IsCounted()) continue;
    visit(required.name);
    for (const NameId model : names[required.name].models) {
      if (names[model].quota_count > 0 && request.poolable.Find(model) == nullptr) visit(model);
    }
  }
}

// Whether a common ancestor role of `a` and `b` limits a resource name that both request.
bool HasSharedLimit(const GangRequest& a, const GangRequest& b, const ResourceNameTable& names);

// Returns an upper bound on the amount of `name` that the gang can get from reservations and
// revocable resources.
Scalar GetMaxNonPoolAmount(const GangRequest& request, NameId name, const ResourceNameTable& names);
// Returns a lower bound on the amount of `name` that the gang must take from the pool.
inline Scalar GetMinPoolAmount(const GangRequest& request, NameId name,
                               const ResourceNameTable& names) {
  if (!names[name].IsCounted()) return {};
  return std::max(Scalar(),
                  request.GetPoolableAmount(name) - GetMaxNonPoolAmount(request, name, names));
}

}  // namespace allot::core
