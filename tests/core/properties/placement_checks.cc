#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/properties/snapshot.h"

namespace allot::reference {

namespace {

bool WillEndBeforePlannedStart(const ModelState& state, const Demand& demand, const Demand& other) {
  return other.planned_start &&
         ComputeUnitEndTime(state, demand).value_or(Time::max()) <= *other.planned_start;
}

}  // namespace

Limits ComputeHeadroomExcludingHolds(const ModelState& state, const Demand& demand,
                                     bool include_claims) {
  const auto shares_quota_with = [&](const Demand& other) {
    return std::ranges::any_of(state.configs, [&](const auto& entry) {
      const auto& [role, config] = entry;
      return !config.guarantee.empty() ||
             (!config.limit.empty() && demand.spec.role.IsWithin(role) &&
              other.spec.role.IsWithin(role));
    });
  };
  Limits headroom = ComputeDemandHeadroom(state, demand);
  for (const Demand& other : state.demands) {
    if (!other.held_assignments || (!other.claimed_names.empty() && !include_claims) ||
        (other.planned_start &&
         (!include_claims || WillEndBeforePlannedStart(state, demand, other))) ||
        FormatDemandName(other) == FormatDemandName(demand) || !shares_quota_with(other)) {
      continue;
    }
    std::vector<uint32_t> held_parts;
    for (const AgentAssignment& assignment : *other.held_assignments)
      held_parts.push_back(assignment.part);
    const Quantities held_amounts = ComputeRequiredQuota(state, other.spec, held_parts);
    const Quantities gang_amounts =
        ComputeRequiredQuota(state, other.spec, ComputePendingRequest(state, other).parts);
    for (const auto& [name, amount] : Limits(headroom)) {
      if (std::ranges::count(other.claimed_names, name) > 0) continue;
      const std::string resource = GetBaseResourceName(state.options, name);
      const Scalar reserved = std::max(held_amounts.Get(resource), gang_amounts.Get(resource));
      headroom.Set(name, std::max(Scalar(), amount - reserved));
    }
  }
  return headroom;
}

bool CanFitNow(const ModelState& state, const Demand& demand) {
  const PendingRequest request = ComputePendingRequest(state, demand);
  if (request.count == 0 || !CanReceiveGrants(state, demand)) return false;
  FreeByAgent free = ComputeFreeByAgent(state);
  if (!CanFit(state, demand, request, free, {})) return false;
  for (const Demand& other : state.demands) {
    if (&other == &demand || !other.held_assignments ||
        WillEndBeforePlannedStart(state, demand, other))
      continue;
    for (const auto& [agent, part] : *other.held_assignments) {
      Resources& remaining = free[agent];
      remaining = remaining.Difference(SelectPartialUnit(state, other.spec, part, remaining));
      // The rules do not specify which devices a hold reserves, so all are excluded.
      if (ComputeRequiredQuota(state, other.spec, {part}).Get("gpus").is_positive()) {
        remaining =
            remaining.FilterEntries([](const Resource& entry) { return !entry.kind.is_device(); });
      }
    }
  }
  return CanFit(state, demand, request, free,
                ComputeHeadroomExcludingHolds(state, demand, /*include_claims=*/true));
}

void RequireWorkConserving(const ModelState& state, const Allocator& allocator) {
  for (const Demand& demand : state.demands) {
    RequireTrue(!CanFitNow(state, demand),
                "property 1: " + FormatDemandName(demand) + " is waiting although its gang fits");
  }
  for (const auto& [id, framework] : state.frameworks) {
    const Explanation explanation = testing::RequireOk(allocator.Explain({.framework = id}));
    RequireTrue(
        !explanation.would_be_offered,
        "property 1: Explain predicts a grant, but the cycle made none: " + explanation.summary);
  }
}

int RequireBlockingHoldsAreNamed(const ModelState& state, const Allocator& allocator) {
  const auto has_hold = [](const Demand& demand) { return demand.held_assignments.has_value(); };
  if (std::ranges::none_of(state.demands, has_hold)) return 0;
  ModelState state_without_holds = state;
  for (Demand& demand : state_without_holds.demands) {
    demand.held_assignments.reset();
    demand.max_revoking_gangs = 0;
  }
  int blocked_count = 0;
  for (const Demand& demand : state_without_holds.demands) {
    if (!CanFitNow(state_without_holds, demand)) continue;
    const std::string summary =
        testing::RequireOk(allocator.Explain({.framework = demand.framework, .demand = demand.id}))
            .summary;
    const auto is_named = [&](const Demand& holder) {
      return has_hold(holder) &&
             absl::StrContains(summary, absl::StrCat("demand `", holder.id.str(), "` of `",
                                                     holder.framework.str(), "`"));
    };
    RequireTrue(std::ranges::any_of(state.demands, is_named),
                "property 1: the gang fits, but Explain names no blocking hold: " + summary);
    ++blocked_count;
  }
  return blocked_count;
}

int RequireGangsInOneDomain(const ModelState& state) {
  int gang_count = 0;
  for (const Demand& demand : state.demands) {
    std::map<Uid, std::set<std::string>> domains;
    std::set<std::pair<Uid, AgentId>> gang_agents;
    for (const Grant& unit : state.grants) {
      if (unit.framework_role.framework != demand.framework || unit.demand != demand.id ||
          unit.gang == Uid{})
        continue;
      domains[unit.gang].insert(GetDomainKey(state, demand.spec.within, unit.agent));
      RequireTrue(gang_agents.emplace(unit.gang, unit.agent).second || !demand.spec.one_per_agent,
                  "a gang of " + FormatDemandName(demand) + " has two units on one agent");
    }
    for (const auto& [gang, gang_domains] : domains) {
      RequireTrue(gang_domains.size() == 1,
                  "a gang of " + FormatDemandName(demand) + " spans two domains");
    }
    if (!demand.spec.within.empty()) gang_count += static_cast<int>(domains.size());
  }
  return gang_count;
}

void RequireInfeasibleDemandsHaveNoEffect(const ModelState& state, const Allocator& allocator) {
  for (const Demand& demand : state.demands) {
    if (ComputePendingRequest(state, demand).count == 0) continue;
    const std::string prefix = "property 6: " + FormatDemandName(demand);
    RequireTrue(demand.feasible || !demand.held_assignments,
                prefix + " is infeasible, but has a hold");
    const DemandView view = testing::RequireOk(allocator.GetDemand(demand.framework, demand.id));
    RequireTrue((view.state == DemandState::kInfeasible) != demand.feasible,
                prefix + " has a state that contradicts its feasibility");
    if (demand.feasible || state.agents.empty()) continue;
    const Explanation explanation =
        testing::RequireOk(allocator.Explain({.framework = demand.framework, .demand = demand.id}));
    RequireTrue(
        absl::StrContains(explanation.summary, "empty cluster"),
        prefix + " is infeasible, but Explain does not report that: " + explanation.summary);
  }
}

}  // namespace allot::reference
