#include "allot/core/scheduler/starvation/hold_scoring.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"

#include "allot/core/scheduler/holds/hold_table.h"

namespace allot::core {
namespace {

// The minimum and the sum, over resource names, of the available fraction of the requested amount.
struct FreeFraction {
  double min = 1;
  double sum = 0;
};

FreeFraction ComputeFreeFraction(const UnitRequest& request, const AvailableResources& available,
                                 uint32_t units) {
  FreeFraction free_fraction;
  for (const auto& [name, amount] : request.unit.plain) {
    const double fraction = std::min(
        1.0, available.GetUsableAmount(request, name).ToDouble() / amount.ToDouble() / units);
    free_fraction.min = std::min(free_fraction.min, fraction);
    free_fraction.sum += fraction;
  }
  return free_fraction;
}

// Units on one agent that have the same free fraction.
struct ScoredAgent {
  auto GetSortKey() const {
    return std::tuple(-free_fraction.min, !is_held, -free_fraction.sum, ~last_end);
  }

  Agent* agent = nullptr;
  uint32_t units = 0;
  FreeFraction free_fraction;
  bool is_held = false;
  uint64_t last_end = 0;
};

// Returns all agents that can fit a unit.
std::vector<Agent*> FillAgentsByFreeFraction(PlacementBuilder& builder,
                                             const HoldTieBreak& tie_break) {
  const UnitRequest& request = builder.part();
  const ResourceKindRegistry& kind_registry = builder.state().kind_registry();
  absl::flat_hash_set<const Agent*> held_agents;
  if (tie_break.current_hold != nullptr) {
    for (const Hold::AgentAssignment& agent_assignment : tie_break.current_hold->agent_assignments)
      held_agents.insert(agent_assignment.agent);
  }
  std::vector<Agent*> agents;
  builder.ForEachCandidate([&](Agent& agent) {
    if (builder.CanPlaceUnitOn(agent)) agents.push_back(&agent);
    return true;
  });
  std::ranges::sort(agents, {}, [](const Agent* agent) { return agent->object_version.uid; });
  agents.erase(std::unique(agents.begin(), agents.end()), agents.end());

  std::vector<ScoredAgent> scored_agents;
  for (Agent* agent : agents) {
    AvailableResources free = AvailableResources::FromFree(*agent);
    const uint32_t ready_count =
        CountFittingUnits(kind_registry, request, free, request.GetMaxUnitsPerAgent());
    SubtractUnits(kind_registry, request, ready_count, free);
    FreeFraction next_unit = ComputeFreeFraction(request, free, 1);
    if (next_unit.min == 1 && ready_count < request.GetMaxUnitsPerAgent())
      next_unit.min = 0;  // A named resource is missing.
    const bool is_preferred = held_agents.contains(agent) && (!tie_break.explores_other_agents ||
                                                              ready_count > 0 || next_unit.min > 0);
    const uint64_t last_end = tie_break.get_last_end(*agent);
    if (ready_count > 0) {
      scored_agents.push_back(
          {agent, ready_count, {1, static_cast<double>(ready_count)}, is_preferred, last_end});
    }
    if (next_unit.min > 0) scored_agents.push_back({agent, 1, next_unit, is_preferred, last_end});
    scored_agents.push_back(
        {agent, request.count, {0, next_unit.sum + ready_count}, is_preferred, last_end});
  }
  std::ranges::stable_sort(scored_agents, {}, &ScoredAgent::GetSortKey);
  for (const ScoredAgent& scored_agent : scored_agents) {
    if (builder.IsPartComplete()) break;
    builder.FillAgent(*scored_agent.agent, scored_agent.units);
  }
  return agents;
}

// Higher is better. Uses the same criteria as ScoredAgent::GetSortKey().
auto ScoreDomain(const GangRequest& request,
                 const std::vector<Hold::AgentAssignment>& agent_assignments,
                 const HoldTieBreak& tie_break) {
  const HoldProgress progress = ComputeHoldProgress(request, agent_assignments);
  const Hold* current_hold = tie_break.current_hold;
  const bool is_preferred =
      current_hold != nullptr && !current_hold->agent_assignments.empty() &&
      request.GetRequiredDomain(*current_hold->agent_assignments.front().agent) ==
          request.GetRequiredDomain(*agent_assignments.front().agent) &&
      (!tie_break.explores_other_agents || progress.ready_units > 0);
  uint64_t last_end = 0;
  for (const Hold::AgentAssignment& agent_assignment : agent_assignments)
    last_end = std::max(last_end, tie_break.get_last_end(*agent_assignment.agent));
  return std::tuple(progress.ready_units, is_preferred, progress.fraction_sum, last_end);
}

}  // namespace

std::optional<std::vector<Hold::AgentAssignment>> PlanHoldAssignments(
    const ClusterState& state, const GangRequest& request, const CapacityView& view,
    CycleBudget& budget, const HoldTieBreak& tie_break, std::vector<Agent*>& suitable_agents) {
  if (CheckAggregateFit(state, request, view)) return std::nullopt;
  std::optional<std::vector<Hold::AgentAssignment>> best_assignments;
  const auto fill_by_free_fraction = [&](PlacementBuilder& builder) {
    const std::vector<Agent*> agents = FillAgentsByFreeFraction(builder, tie_break);
    budget.Consume(2 * CycleBudget::kAgentVisitCost * agents.size());
    suitable_agents.insert(suitable_agents.end(), agents.begin(), agents.end());
  };
  SearchBudget search_budget;
  const auto try_domain = [&](std::optional<Domain> domain) {
    const PlacementPlan plan = PlanWithinDomain(state, request, view, budget, domain,
                                                fill_by_free_fraction, search_budget);
    if (plan.fit_error) return true;
    std::vector<Hold::AgentAssignment> agent_assignments = ToAgentAssignments(plan.assignments);
    if (!best_assignments || ScoreDomain(request, agent_assignments, tie_break) >
                                 ScoreDomain(request, *best_assignments, tie_break)) {
      best_assignments = std::move(agent_assignments);
    }
    return true;
  };
  if (request.within) {
    view.index().Update(budget);
    view.index()
        .GetDomainIndex(*request.within)
        .Scan(request.total, /*tightest_first=*/true, try_domain);
  } else {
    try_domain(std::nullopt);
  }
  return best_assignments;
}

HoldProgress ComputeHoldProgress(const GangRequest& request,
                                 const std::vector<Hold::AgentAssignment>& agent_assignments) {
  HoldProgress progress;
  for (const auto& [agent, units, part] : agent_assignments) {
    const FreeFraction free_fraction =
        ComputeFreeFraction(request.parts[part], AvailableResources::FromFree(*agent), units);
    progress.ready_units += units * free_fraction.min;
    progress.fraction_sum += units * free_fraction.sum;
  }
  return progress;
}

}  // namespace allot::core
