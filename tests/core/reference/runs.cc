#include <algorithm>

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

std::set<uint32_t> CollectGrantedRunIndexes(const ModelState& state, const Demand& demand) {
  std::set<uint32_t> granted_indexes;
  for (const Grant& unit : state.grants) {
    if (unit.framework_role.framework == demand.framework && unit.demand == demand.id)
      granted_indexes.insert(unit.run.index);
  }
  return granted_indexes;
}

RunHistory GetRunHistory(const Demand& demand, uint32_t index) {
  return demand.runs.contains(index) ? demand.runs.at(index) : RunHistory();
}

}  // namespace

std::vector<RunTry> ListStartableRuns(const ModelState& state, const Demand& demand) {
  if (!demand.pending_dependencies.empty() || demand.dependency_failed || demand.cancelled)
    return {};
  const std::set<uint32_t> granted_indexes = CollectGrantedRunIndexes(state, demand);
  const uint32_t max_running = demand.spec.once->max_running;
  std::vector<RunTry> startable;
  for (uint32_t index = 0; index < demand.spec.count / demand.spec.gang; ++index) {
    if (max_running > 0 && granted_indexes.size() + startable.size() >= max_running) break;
    const RunHistory run = GetRunHistory(demand, index);
    if (!granted_indexes.contains(index) && !run.succeeded)
      startable.push_back({index, run.tries_ended + 1});
  }
  return startable;
}

std::optional<bool> HasSucceeded(const Demand& demand) {
  if (demand.dependency_failed) return false;
  if (!demand.pending_dependencies.empty()) return std::nullopt;
  bool all_succeeded = true;
  for (uint32_t index = 0; index < demand.spec.count / demand.spec.gang; ++index) {
    const std::optional<bool> succeeded = GetRunHistory(demand, index).succeeded;
    if (!succeeded) return std::nullopt;
    all_succeeded = all_succeeded && *succeeded;
  }
  return all_succeeded;
}

void EndRunMember(const ModelState& state, Demand& demand, const Grant& unit,
                  std::optional<int32_t> exit_code) {
  RunHistory& run = demand.runs[unit.run.index];
  const bool is_first_failure =
      exit_code != 0 && std::ranges::all_of(run.exit_codes, [](auto code) { return code == 0; });
  const auto is_peer_drained_or_unreachable = [&](const Grant& other) {
    const Agent& agent = state.agents.at(other.agent);
    return unit.gang != Uid{} && other.gang == unit.gang &&
           (agent.drained || agent.unreachable_at.value_or(Time::max()) <= state.now);
  };
  if (unit.is_lost ||
      (is_first_failure && std::ranges::any_of(state.grants, is_peer_drained_or_unreachable)))
    run.exit_codes = {std::nullopt};
  run.exit_codes.push_back(exit_code);
  if (CollectGrantedRunIndexes(state, demand).contains(unit.run.index)) return;
  ++run.tries_ended;
  std::vector<std::optional<int32_t>> failures = std::exchange(run.exit_codes, {});
  std::erase(failures, 0);
  const size_t exempt_tries =
      demand.spec.once->exempts_preempted_tries ? run.preempted_tries.size() : 0;
  if (failures.empty()) {
    run.succeeded = true;
  } else if (failures.front() || demand.cancelled ||
             run.tries_ended - exempt_tries >= demand.spec.once->max_tries) {
    run.succeeded = false;
  }
}

void PreemptRuns(ModelState& state, const AgentId& agent) {
  for (Demand& demand : state.demands) {
    for (const Grant& unit : state.grants) {
      if (!unit.allocated || unit.agent != agent || unit.run.try_number == 0 ||
          unit.framework_role.framework != demand.framework || unit.demand != demand.id) {
        continue;
      }
      RunHistory& run = demand.runs[unit.run.index];
      if (std::ranges::all_of(run.exit_codes, [](auto code) { return code == 0; }))
        run.preempted_tries.insert(unit.run.try_number);
    }
  }
}

void CancelRuns(const ModelState& state, Demand& demand) {
  if (HasSucceeded(demand).has_value()) return;
  demand.cancelled = true;
  demand.pending_dependencies.clear();
  const std::set<uint32_t> granted_indexes = CollectGrantedRunIndexes(state, demand);
  for (uint32_t index = 0; index < demand.spec.count / demand.spec.gang; ++index) {
    if (!granted_indexes.contains(index) && !GetRunHistory(demand, index).succeeded)
      demand.runs[index].succeeded = false;
  }
}

// A dependency is always older than its dependent, so a single pass is sufficient.
void ResolveDependencies(ModelState& state) {
  for (Demand& demand : state.demands) {
    const size_t resolved_count =
        std::erase_if(demand.pending_dependencies, [&](const Dependency& dependency) {
          const std::optional<bool> succeeded =
              HasSucceeded(*std::ranges::find_if(state.demands, [&](const Demand& other) {
                return other.framework == demand.framework && other.id == dependency.demand;
              }));
          demand.dependency_failed |= succeeded == false && !dependency.any_end;
          return succeeded.has_value();
        });
    if (resolved_count > 0 && ComputePendingRequest(state, demand).count > 0)
      RestartWait(state, demand);
  }
}

}  // namespace allot::reference
