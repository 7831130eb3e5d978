// The cost of waiting demands: one release while many demands wait that it cannot satisfy, and many
// simultaneous claims.

#include <chrono>

#include "absl/strings/str_cat.h"

#include "allot/benchmarks/core/benchmark_fixture.h"
#include "allot/core/resources/notation.h"

namespace allot::benchmarks {
namespace {

// Runs budgeted cycles, as the server does, until the allocator is idle. Returns the number of
// units placed.
size_t RunUntilIdle(Allocator& allocator) {
  constexpr size_t kServerBudget = 20'000;
  size_t units = 0;
  while (allocator.HasWork()) units += allocator.RunCycle(kServerBudget).unit_count;
  return units;
}

Caller AddOnDemandFramework(BenchmarkFixture& fixture, absl::string_view role) {
  return fixture.AddFramework({.roles = {ParseRoleOrDie(role)}, .on_demand = true});
}

void AddDemand(BenchmarkFixture& fixture, const Caller& caller, size_t index,
               absl::string_view unit, DemandSpec spec = {}) {
  spec.role = *CheckOk(fixture.allocator().GetFramework(caller.framework)).spec.roles.begin();
  spec.unit = ParseResourcesOrDie(unit);
  spec.auto_accept = true;
  CheckOk(fixture.allocator().SetDemand(caller, DemandId(MakeNumberedName("demand", index)), spec));
}

// Adds a framework in `role` and allocates `count` units to it.
Caller AddFrameworkWithUnits(BenchmarkFixture& fixture, absl::string_view role,
                             absl::string_view unit, uint32_t count) {
  const Caller caller = AddOnDemandFramework(fixture, role);
  AddDemand(fixture, caller, 0, unit, {.count = count});
  CheckResult(RunUntilIdle(fixture.allocator()) == count, "all initial units are granted");
  return caller;
}

// Times one release by `holder` and the cycles and reviews that follow, which place the unit again.
// The clock advances a second per release, so that no review is deferred.
void TimeReleases(benchmark::State& state, BenchmarkFixture& fixture, const Caller& holder) {
  Allocator& allocator = fixture.allocator();
  RunUntilIdle(allocator);
  Time now;
  while (state.KeepRunning()) {
    state.PauseTiming();
    fixture.DiscardEventsAndChanges();
    const AllocationId id =
        allocator.ListAllocations({.framework = holder.framework}, {.size = 1}).items.at(0).id;
    state.ResumeTiming();
    allocator.AdvanceTo(now += std::chrono::seconds(1));
    CheckOk(allocator.Release(holder, {.id = id}));
    CheckResult(RunUntilIdle(allocator) == 1, "each release leads to one granted unit");
  }
}

// Must be less than `hold_after` in seconds, or holds would take the released units.
constexpr int kReleaseCount = 50;

// 1,000 full agents. The demands have up to 10,000 shapes, and belong to 1,000 frameworks.
void BenchmarkReleaseWithMixedShapes(benchmark::State& state) {
  BenchmarkFixture fixture;
  fixture.AddAgents(1'000, "cpus:32;mem:128G");
  const Caller holder = AddFrameworkWithUnits(fixture, "holder", "cpus:1;mem:4G", 32'000);
  fixture.AddFrameworks(1'000, 100, {.on_demand = true});
  for (size_t i = 0; i < static_cast<size_t>(state.range(0)); ++i) {
    AddDemand(fixture, fixture.callers()[1 + (i % 1'000)], i,
              absl::StrCat("cpus:", 2 + (i % 16), ";mem:", 1'024 + (64 * (i % 625))));
  }
  TimeReleases(state, fixture, holder);
}
BENCHMARK(BenchmarkReleaseWithMixedShapes)
    ->Name("release/mixed")
    ->Arg(1'000)
    ->Arg(100'000)
    ->Iterations(kReleaseCount)
    ->Unit(benchmark::kMillisecond);

void BenchmarkReleaseWithLargeGangs(benchmark::State& state) {
  BenchmarkFixture fixture;
  fixture.AddAgents(500, "cpus:64;gpus:8");
  const Caller holder = AddFrameworkWithUnits(fixture, "holder", "cpus:1;gpus:1", 4'000 - 256);
  fixture.AddFrameworks(1'000, 100, {.on_demand = true});
  for (size_t i = 1; i <= 1'000; ++i) {
    AddDemand(fixture, fixture.callers()[i], 0, "cpus:1;gpus:1", {.count = 512, .gang = 512});
  }
  TimeReleases(state, fixture, holder);
}
BENCHMARK(BenchmarkReleaseWithLargeGangs)
    ->Name("release/gangs")
    ->Iterations(kReleaseCount)
    ->Unit(benchmark::kMillisecond);

// The role is at its CPU limit, so its demands could only use its reserved CPU, whose agent has too
// little memory for any of them.
void BenchmarkReleaseWithRoleAtLimit(benchmark::State& state) {
  BenchmarkFixture fixture;
  fixture.AddAgents(5'000, "cpus:32;mem:128G");
  fixture.AddAgents(1, "cpus(limited):1;mem:1G");
  CheckOk(fixture.allocator().SetRoles(
      {{.role = ParseRoleOrDie("limited"), .limit = CheckOk(ParseLimits("cpus:101"))}}));
  const Caller holder = AddFrameworkWithUnits(fixture, "holder", "cpus:1;mem:4G", 100);
  const Caller limited = AddFrameworkWithUnits(fixture, "limited", "cpus:2;mem:4G", 50);
  for (size_t i = 1; i <= 1'000; ++i)
    AddDemand(fixture, limited, i, absl::StrCat("cpus:1;mem:", 2'048 + i));
  TimeReleases(state, fixture, holder);
}
BENCHMARK(BenchmarkReleaseWithRoleAtLimit)
    ->Name("release/limit")
    ->Iterations(kReleaseCount)
    ->Unit(benchmark::kMillisecond);

// Half of 1,000 agents are idle and reserved for a planned start. The demands would fit on them,
// but each has a distinct duration that is too long for backfill.
void BenchmarkReleaseWithPlannedStart(benchmark::State& state) {
  using std::chrono::hours;
  BenchmarkFixture fixture;
  fixture.AddAgents(1'000, "gpus:8");
  const Caller holder = AddOnDemandFramework(fixture, "holder");
  AddDemand(fixture, holder, 0, "gpus:8", {.count = 500, .duration = hours(2)});
  RunUntilIdle(fixture.allocator());
  const Caller short_job_caller = AddOnDemandFramework(fixture, "brief");
  AddDemand(fixture, AddOnDemandFramework(fixture, "large"), 0, "gpus:8",
            {.count = 1'000, .gang = 1'000});
  RunUntilIdle(fixture.allocator());
  AddDemand(fixture, short_job_caller, 0, "gpus:1", {.duration = hours(1)});
  fixture.AddFrameworks(1'000, 100, {.on_demand = true});
  for (int64_t i = 0; i < state.range(0); ++i) {
    AddDemand(fixture, fixture.callers()[3 + (i % 1'000)], i, "gpus:1",
              {.duration = hours(3) + std::chrono::seconds(i)});
  }
  TimeReleases(state, fixture, short_job_caller);
}
BENCHMARK(BenchmarkReleaseWithPlannedStart)
    ->Name("release/planned")
    ->Arg(1'000)
    ->Arg(100'000)
    ->Iterations(kReleaseCount)
    ->Unit(benchmark::kMillisecond);

// 10,000 borrowed GPUs, and 10,000 single-GPU demands in the ten roles that lent them.
void BenchmarkNoticesForManyClaims(benchmark::State& state) {
  constexpr size_t kClaimCount = 10'000;
  const auto make_fixture = [] {
    auto fixture = std::make_unique<BenchmarkFixture>();
    fixture->AddAgents(kClaimCount / 8, "cpus:64;gpus:8");
    AddFrameworkWithUnits(*fixture, "borrower", "cpus:1;gpus:1", kClaimCount);
    fixture->AddFrameworks(100, 10, {.on_demand = true});
    for (size_t i = 0; i < 10; ++i) {
      CheckOk(fixture->allocator().SetRoles({{.role = ParseRoleOrDie(MakeNumberedName("role", i)),
                                              .guarantee = CheckOk(ParseQuantities("gpus:1000")),
                                              .lend = true}}));
    }
    for (size_t i = 0; i < kClaimCount; ++i)
      AddDemand(*fixture, fixture->callers()[1 + (i % 100)], i, "cpus:1;gpus:1");
    fixture->DiscardEventsAndChanges();
    return fixture;
  };
  TimeWithSetup(
      state, make_fixture,
      [](BenchmarkFixture& fixture) { return RunUntilIdle(fixture.allocator()); },
      [&](BenchmarkFixture& fixture, size_t /*units*/) {
        CheckResult(fixture.allocator().GetCluster().notice_count == kClaimCount,
                    "each claim causes one notice");
      });
}
BENCHMARK(BenchmarkNoticesForManyClaims)->Name("notices/10000")->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace allot::benchmarks
