#include <algorithm>
#include <chrono>
#include <set>

#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/properties/snapshot.h"

namespace allot::reference {
namespace {

// Returns whether `grant` is expected to free its resources by `time`. False if it is a minute or
// more past its end time, or if its agent is drained.
bool HasEndedBy(const ModelState& state, const Grant& grant, Time time) {
  return grant.end && *grant.end <= time && *grant.end + std::chrono::minutes(1) > state.now &&
         !state.agents.at(grant.agent).drained;
}

bool CanFitAt(const ModelState& state, const Demand& demand, Time time) {
  ModelState future_state = state;
  future_state.now = std::max(time, state.now);
  std::erase_if(future_state.grants,
                [&](const Grant& grant) { return HasEndedBy(state, grant, time); });
  Demand frozen_demand = demand;
  frozen_demand.request_override = ComputePendingRequest(state, demand);
  return CanFit(future_state, frozen_demand, *frozen_demand.request_override,
                ComputeFreeByAgent(future_state),
                ComputeDemandHeadroom(future_state, frozen_demand));
}

std::optional<Time> FindEarliestStart(const ModelState& state, const Demand& demand) {
  std::set<Time> end_times;
  for (const Grant& grant : state.grants) {
    if (HasEndedBy(state, grant, Time::max())) end_times.insert(*grant.end);
  }
  const auto first =
      std::ranges::find_if(end_times, [&](Time end) { return CanFitAt(state, demand, end); });
  return first == end_times.end() ? std::nullopt : std::optional(*first);
}

}  // namespace

bool RequireEarliestStart(const ModelState& state) {
  const auto has_other_hold = [](const Demand& demand) {
    return demand.held_assignments && !demand.planned_start;
  };
  if (std::ranges::any_of(state.demands, has_other_hold)) return false;
  const auto planned = std::ranges::find_if(
      state.demands, [](const Demand& demand) { return demand.planned_start.has_value(); });
  if (planned != state.demands.end()) {
    // A planned start in the past is waiting for an overdue allocation, which property 7 permits.
    if (planned->planned_start <= state.now) return false;
    RequireTrue(
        planned->planned_start == FindEarliestStart(state, *planned),
        "the planned start of " + FormatDemandName(*planned) + " is not the earliest possible");
    return true;
  }
  for (const Demand& demand : state.demands) {
    RequireTrue(
        !demand.feasible || ComputePendingRequest(state, demand).is_growth ||
            !CanReceiveGrants(state, demand) || !FindEarliestStart(state, demand),
        FormatDemandName(demand) + " is eligible for a planned start, but no demand has one");
  }
  return false;
}

}  // namespace allot::reference
