// Checks forecasts and what-if results against the actual behavior of random workloads.

#include "allot/core/simulation/forecast.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

#include "allot/core/simulation/what_if.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/properties/random_workload.h"

namespace allot::reference {
namespace {

using simulation::ExpectedStart;
using testing::RequireOk;

constexpr Duration kObservationPeriod = std::chrono::hours(3);

struct ObservedOutcome {
  std::map<Uid, Time> starts;  // Next start time, by demand uid.
  std::set<Uid> preempted;
};

// Runs the workload's real allocator forward under the assumptions that a forecast makes.
class ForwardSimulation {
 public:
  explicit ForwardSimulation(RandomWorkload& workload)
      : workload_(workload),
        allocator_(workload.allocator()),
        last_existing_uid_(allocator_.last_uid()) {}

  ObservedOutcome Run() {
    const Time end = now() + kObservationPeriod;
    for (Time next = now(); next <= end; next = FindNextEventTime()) {
      workload_.audited().AdvanceTime(next - now());
      ReleaseDueAllocations();
      do {
        while (allocator_.HasWork()) allocator_.RunCycle();
        workload_.RespondToOffers();
      } while (allocator_.HasWork());
      RecordStarts();
    }
    return outcome_;
  }

 private:
  Time now() const { return workload_.audited().now(); }

  static Time GetStopTime(const AllocationView& allocation) {
    return std::min(allocation.end.value_or(Time::max()),
                    allocation.notice ? allocation.notice->deadline : Time::max());
  }

  Time FindNextEventTime() const {
    Time next = allocator_.GetNextTimerDeadline().value_or(Time::max());
    for (const AllocationView& allocation : testing::ListAllAllocations(allocator_))
      next = std::min(next, GetStopTime(allocation));
    return std::max(next, now());
  }

  void ReleaseDueAllocations() {
    std::vector<AllocationView> allocations = testing::ListAllAllocations(allocator_);
    std::ranges::stable_sort(allocations, {}, GetStopTime);
    for (const AllocationView& listed : allocations) {
      const std::optional<AllocationView> allocation =
          allocator_.FindAllocation(listed.object_version.uid);
      if (GetStopTime(*allocation) > now()) continue;
      const bool finished = allocation->end.value_or(Time::max()) <= now();
      const bool is_preempted =
          allocation->notice && allocation->notice->cause != Notice::Cause::kTimeLimit;
      if (is_preempted && allocation->object_version.uid <= last_existing_uid_)
        outcome_.preempted.insert(allocation->object_version.uid);
      RequireOk(allocator_.Release({allocation->framework},
                                   {.id = allocation->id, .lower_count = finished}));
    }
  }

  void RecordStarts() {
    for (const AllocationView& allocation : testing::ListAllAllocations(allocator_)) {
      const auto demand = allocator_.GetDemand(allocation.framework, allocation.demand);
      if (allocation.object_version.uid > last_existing_uid_)
        outcome_.starts.try_emplace(demand->object_version.uid, allocation.created);
    }
  }

  RandomWorkload& workload_;
  Allocator& allocator_;
  const Uid last_existing_uid_;
  ObservedOutcome outcome_;
};

// Runs `workload` for 30 steps and returns a snapshot. First removes the inputs that a forecast
// cannot predict: heartbeat timeouts and offers to open frameworks.
simulation::AllocatorSnapshot RunAndTakeSnapshot(RandomWorkload& workload) {
  for (int step = 0; step < 30; ++step) {
    workload.RunRandomAction();
    if (step % 2 == 0) workload.RunUntilIdle();
  }
  for (const AgentView& agent : testing::ListAllAgents(workload.allocator())) {
    RequireOk(workload.allocator().UpdateAgent(
        {.id = agent.profile->id, .heartbeat_timeout = Duration()}));
  }
  for (const FrameworkView& framework : testing::ListAllFrameworks(workload.allocator())) {
    if (!framework.spec.on_demand) RequireOk(workload.allocator().Suppress({framework.id}, {}));
  }
  do {
    workload.RespondToOffers();
    workload.RunUntilIdle();
  } while (workload.allocator().GetCluster().offer_count > 0);
  return {workload.allocator().options(),
          workload.audited().now(),
          {workload.audited().ReadRecords()},
          workload.allocator().GetUnavailableSet(),
          workload.allocator().GetHeuristicState()};
}

simulation::Forecast ComputeForecast(const simulation::AllocatorSnapshot& snapshot) {
  Allocator copy = RequireOk(simulation::CreateAllocatorFromSnapshot(snapshot));
  return simulation::RunForecast(copy, snapshot, {});
}

struct ForecastCoverage {
  int later_starts = 0;
  int unknown_starts = 0;
  int moved_starts = 0;
  int preempted_count = 0;
};

void RequireForecastStart(const ExpectedStart& expected, const ObservedOutcome& outcome,
                          Time forecast_time, ForecastCoverage& coverage) {
  const auto format_delay = [&](std::optional<Time> time) {
    return time && *time <= forecast_time + kObservationPeriod
               ? FormatDuration(*time - forecast_time)
               : "never";
  };
  const auto found = outcome.starts.find(expected.uid);
  const std::string actual =
      format_delay(found != outcome.starts.end() ? std::optional(found->second) : std::nullopt);
  RequireTrue(actual == format_delay(expected.time),
              absl::StrCat(expected.demand.str(), " was forecast to start after ",
                           format_delay(expected.time), ", but started after ", actual));
  RequireTrue(expected.time || expected.obstacle != simulation::Obstacle::kTooFar,
              "the forecast did not complete");
  coverage.later_starts += expected.time > forecast_time ? 1 : 0;
  coverage.unknown_starts += expected.time ? 0 : 1;
}

// Skips workloads with the `random` policy, because a copy of the allocator draws different random
// numbers.
ForecastCoverage ForEachWorkload(
    const std::function<void(RandomWorkload&, ForecastCoverage&)>& check) {
  ForecastCoverage coverage;
  testing::ForEachSeed(40, [&](uint64_t seed) {
    RandomWorkload workload(seed, {.timed = true, .hardware = seed % 2 == 0, .once = seed % 4 < 2});
    try {
      if (workload.allocator().options().policy != "random") check(workload, coverage);
    } catch (const std::exception& error) {
      ADD_FAILURE() << workload.log() << error.what();
    }
  });
  return coverage;
}

TEST(ForecastPropertyTest, PredictsStartTimesWithoutNewArrivals) {
  const ForecastCoverage coverage =
      ForEachWorkload([](RandomWorkload& workload, ForecastCoverage& coverage) {
        const simulation::AllocatorSnapshot snapshot = RunAndTakeSnapshot(workload);
        const simulation::Forecast forecast = ComputeForecast(snapshot);
        const ObservedOutcome outcome = ForwardSimulation(workload).Run();
        for (const ExpectedStart& start : forecast.starts)
          RequireForecastStart(start, outcome, snapshot.now, coverage);
      });
  EXPECT_GT(coverage.later_starts, 0);
  EXPECT_GT(coverage.unknown_starts, 0);
}

std::function<absl::Status(Allocator&)> GenerateChange(RandomWorkload& workload) {
  const std::vector<AgentView> agents = testing::ListAllAgents(workload.allocator());
  const size_t choice = agents.empty() ? 0 : workload.random().PickIndex(5);
  const AgentId agent = agents.empty() ? AgentId() : workload.random().PickFrom(agents).profile->id;
  const RolePath role = testing::MakeRole(workload.random().Pick({"a", "b", "c"}));
  return [=](Allocator& allocator) {
    if (choice == 0) {
      return allocator.AddAgent({{AgentId("new")}, testing::MakeResources("cpus:8;mem:16")})
          .status();
    }
    if (choice == 1) return allocator.DrainAgent({.id = agent}).status();
    if (choice == 2) return allocator.RemoveAgent({.id = agent}).status();
    return allocator
        .SetRoles({{role, 3, testing::MakeQuantities("gpus:4"), Limits(), /*lend=*/true}})
        .status();
  };
}

void RequireWhatIfMatchesActual(RandomWorkload& workload, ForecastCoverage& coverage) {
  const simulation::AllocatorSnapshot snapshot = RunAndTakeSnapshot(workload);
  const auto change = GenerateChange(workload);
  const simulation::Forecast baseline = ComputeForecast(snapshot);
  const auto what_if =
      simulation::RunWhatIf(snapshot, change, [] { return simulation::ForecastRunLimits(); });

  const std::vector<AllocationView> previous_allocations =
      testing::ListAllAllocations(workload.allocator());
  RequireTrue(change(workload.allocator()) == what_if.status(),
              "the what-if and the allocator return different statuses for the change");
  if (!what_if.ok()) return;
  std::set<Uid> lost;
  for (const AllocationView& allocation : previous_allocations) {
    if (!workload.allocator().FindAllocation(allocation.object_version.uid))
      lost.insert(allocation.object_version.uid);
  }
  ObservedOutcome outcome = ForwardSimulation(workload).Run();
  outcome.preempted.merge(lost);

  std::map<Uid, ExpectedStart> starts;
  for (const ExpectedStart& start : baseline.starts) starts[start.uid] = start;
  for (const auto& [before, after] : what_if->moved_starts) {
    if (before) starts.erase(before->uid);
    if (after) starts[after->uid] = *after;
    ++coverage.moved_starts;
  }
  for (const auto& [uid, start] : starts)
    RequireForecastStart(start, outcome, snapshot.now, coverage);

  for (const auto& [allocation, notice] : what_if->ended_early) {
    RequireTrue(outcome.preempted.erase(allocation.view.object_version.uid) == 1,
                allocation.view.id.str() + " was forecast to end early, but did not");
    ++coverage.preempted_count;
  }
  for (const Uid other : outcome.preempted) {
    RequireTrue(baseline.ended_early.contains(other),
                "an allocation ended early, but neither forecast predicted it");
  }
}

TEST(ForecastPropertyTest, WhatIfMatchesApplyingTheChange) {
  const ForecastCoverage coverage = ForEachWorkload(RequireWhatIfMatchesActual);
  EXPECT_GT(coverage.moved_starts, 0);
  EXPECT_GT(coverage.preempted_count, 0);
}

}  // namespace
}  // namespace allot::reference
