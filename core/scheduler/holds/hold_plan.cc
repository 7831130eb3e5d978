#include "allot/core/scheduler/holds/hold_plan.h"

#include <algorithm>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"

#include "allot/core/scheduler/placement/planner.h"

namespace allot::core {
namespace {

using UnitCountsByPart = absl::InlinedVector<uint32_t, 2>;

// Returns an empty map if any unit is outside a whole gang.
absl::btree_map<DomainId, uint32_t> CountGangsByDomain(const GangRequest& request,
                                                       const AgentAssignments& agent_assignments) {
  absl::btree_map<DomainId, UnitCountsByPart> unit_counts;
  for (const auto& [agent, units, part] : agent_assignments) {
    UnitCountsByPart& counts = unit_counts[request.GetDomainId(*agent)];
    counts.resize(request.parts.size());
    counts[part] += units;
  }
  absl::btree_map<DomainId, uint32_t> gang_counts;
  for (const auto& [domain, counts] : unit_counts) {
    const uint32_t gang_count = counts[request.order.front()] / request.GetFirstPart().count;
    const auto get_expected_count = [&](const UnitRequest& part) {
      return gang_count * part.count;
    };
    if (!std::ranges::equal(counts, request.parts, {}, {}, get_expected_count)) return {};
    gang_counts[domain] = gang_count;
  }
  return gang_counts;
}

bool IsValidGang(const ClusterState& state, const GangRequest& request,
                 const AgentAssignments& gang, const CapacityView& view, CycleBudget& budget) {
  const auto fill_parts = [&](PartOrder& order) {
    PlacementBuilder builder(state, request, view, budget,
                             request.GetRequiredDomain(*gang.front().agent));
    return std::ranges::find_if_not(order, [&](uint32_t part) {
      builder.BeginPart(part, request.parts[part].count);
      FillFromAssignments(builder, gang);
      return builder.IsPartComplete();
    });
  };
  const PartOrderResult result = TryPartOrders(request, fill_parts);
  if (result == PartOrderResult::kPlaced) return true;
  // SearchMultiPartPlacement() selects resources in order of part index, so try that order too.
  PartOrder by_index = request.order;
  std::ranges::sort(by_index);
  return result == PartOrderResult::kMayFit && fill_parts(by_index) == by_index.end();
}

}  // namespace

AgentAssignments ToAgentAssignments(const GangAssignment& assignments) {
  AgentAssignments units;
  units.reserve(assignments.size());
  for (const UnitAssignment& assignment : assignments)
    units.push_back({assignment.agent, 1, assignment.part});
  std::ranges::sort(units, {}, &Hold::AgentAssignment::GetSortKey);
  AgentAssignments agent_assignments;
  for (const Hold::AgentAssignment& unit : units) {
    if (agent_assignments.empty() || agent_assignments.back().GetSortKey() != unit.GetSortKey())
      agent_assignments.push_back({unit.agent, 0, unit.part});
    ++agent_assignments.back().unit_count;
  }
  return agent_assignments;
}

uint32_t CountAssignedUnits(std::span<const Hold::AgentAssignment> sorted,
                            const Hold::AgentAssignment& agent_assignment) {
  const auto found = std::ranges::lower_bound(sorted, agent_assignment.GetSortKey(), {},
                                              &Hold::AgentAssignment::GetSortKey);
  return found != sorted.end() && found->GetSortKey() == agent_assignment.GetSortKey()
             ? found->unit_count
             : 0;
}

void FillFromAssignments(PlacementBuilder& builder, const AgentAssignments& agent_assignments) {
  for (const auto& [agent, units, part] : agent_assignments) {
    if (builder.IsPartComplete()) return;
    if (part == builder.part_index()) builder.FillAgent(*agent, units);
  }
}

uint32_t CountGangs(const GangRequest& request, const AgentAssignments& agent_assignments) {
  uint32_t total = 0;
  for (const auto& [domain, count] : CountGangsByDomain(request, agent_assignments)) total += count;
  return total;
}

std::vector<AgentAssignments> SplitIntoGangs(const GangRequest& request,
                                             const AgentAssignments& agent_assignments) {
  struct DomainGangs {
    uint32_t first_index = 0;
    uint32_t count = 0;
    UnitCountsByPart assigned_units;
  };
  absl::btree_map<DomainId, DomainGangs> domains;
  uint32_t total = 0;
  for (const auto& [domain, count] : CountGangsByDomain(request, agent_assignments)) {
    domains[domain] = {total, count, UnitCountsByPart(request.parts.size())};
    total += count;
  }
  std::vector<AgentAssignments> gangs(total);
  if (total == 0) return gangs;
  for (const auto& [agent, units, part] : agent_assignments) {
    DomainGangs& domain = domains.at(request.GetDomainId(*agent));
    for (uint32_t unit = 0; unit < units; ++unit) {
      AgentAssignments& gang =
          gangs[domain.first_index + (domain.assigned_units[part]++ % domain.count)];
      if (gang.empty() || gang.back().agent != agent || gang.back().part != part)
        gang.push_back({agent, 0, part});
      ++gang.back().unit_count;
    }
  }
  return gangs;
}

bool IsValidPlan(const ClusterState& state, const GangRequest& request,
                 const AgentAssignments& agent_assignments, AgentIndex& index,
                 absl::FunctionRef<AvailableResources(const Agent&)> get_available,
                 CycleBudget& budget) {
  const UnlimitedQuotaView view(index, get_available);
  const std::vector<AgentAssignments> gangs = SplitIntoGangs(request, agent_assignments);
  return !gangs.empty() && std::ranges::all_of(gangs, [&](const AgentAssignments& gang) {
    return IsValidGang(state, request, gang, view, budget);
  });
}

bool IsGangOfPlan(const GangRequest& request, const GangAssignment& assignments,
                  const AgentAssignments& agent_assignments) {
  const AgentAssignments used = ToAgentAssignments(assignments);
  const auto is_held = [&](const Hold::AgentAssignment& agent_assignment) {
    return CountAssignedUnits(agent_assignments, agent_assignment) >= agent_assignment.unit_count;
  };
  if (!std::ranges::all_of(used, is_held)) return false;
  const uint32_t max_per_agent = request.GetFirstPart().GetMaxUnitsPerAgent();
  if (max_per_agent == request.GetFirstPart().count) return true;

  // No agent may retain more units than `max_per_agent` times the number of remaining gangs in its
  // domain.
  const DomainId domain = request.GetDomainId(*used.front().agent);
  uint32_t remaining_units = 0;
  uint32_t max_remaining_on_agent = 0;
  for (const Hold::AgentAssignment& agent_assignment : agent_assignments) {
    if (request.GetDomainId(*agent_assignment.agent) != domain) continue;
    const uint32_t remaining =
        agent_assignment.unit_count - CountAssignedUnits(used, agent_assignment);
    remaining_units += remaining;
    max_remaining_on_agent = std::max(max_remaining_on_agent, remaining);
  }
  return max_remaining_on_agent <= remaining_units / request.size * max_per_agent;
}

AgentAssignments FindClosestGang(const GangRequest& request,
                                 const AgentAssignments& agent_assignments,
                                 const GangAssignment& assignments) {
  absl::flat_hash_set<const Agent*> agents;
  for (const UnitAssignment& assignment : assignments) agents.insert(assignment.agent);
  const auto count_shared_units = [&](const AgentAssignments& gang) {
    uint32_t count = 0;
    for (const Hold::AgentAssignment& agent_assignment : gang)
      count += agents.contains(agent_assignment.agent) ? agent_assignment.unit_count : 0;
    return count;
  };
  std::vector<AgentAssignments> gangs = SplitIntoGangs(request, agent_assignments);
  return std::move(*std::ranges::max_element(gangs, {}, count_shared_units));
}

}  // namespace allot::core
