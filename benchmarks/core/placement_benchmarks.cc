// Placement throughput: 250,000 units in three sizes, for 5,000 frameworks in 100 roles under 10
// parents, on 50,000 agents of which a fifth have GPUs.

#include <array>
#include <chrono>

#include "absl/strings/str_cat.h"

#include "allot/benchmarks/core/benchmark_fixture.h"
#include "allot/core/resources/notation.h"

namespace allot::benchmarks {
namespace {

constexpr size_t kDemandingFrameworks = 5'000;
constexpr uint32_t kUnitsPerFramework = 50;
constexpr size_t kBusyFrameworks = 4'000;
constexpr uint32_t kUnitsPerBusyFramework = 95;

std::unique_ptr<BenchmarkFixture> MakeDemandCluster(const char* policy) {
  auto fixture = std::make_unique<BenchmarkFixture>(Options{.policy = policy});
  fixture->AddAgents(40'000, "cpus:32;mem:128G;ports:[31000-32000]");
  fixture->AddAgents(10'000, "cpus:64;mem:512G;gpus:8;ports:[31000-32000]");
  const std::array units = {
      ParseResourcesOrDie("cpus:1;mem:4G"), ParseResourcesOrDie("cpus:4;mem:8G;ports:2"),
      ParseResourcesOrDie("cpus:1;mem:4G"), ParseResourcesOrDie("cpus:4;mem:8G;ports:2"),
      ParseResourcesOrDie("cpus:6;mem:32G;gpus:1")};
  for (size_t i = 0; i < kDemandingFrameworks; ++i) {
    const RolePath role = ParseRoleOrDie(absl::StrCat("org-", i % 10, "/team-", i % 100));
    const Caller caller = fixture->AddFramework({.roles = {role}, .on_demand = true});
    CheckOk(fixture->allocator().SetDemand(caller, DemandId("work"),
                                           {.role = role,
                                            .unit = units[(i / 100) % units.size()],
                                            .count = kUnitsPerFramework,
                                            .auto_accept = true}));
  }
  fixture->DiscardEventsAndChanges();
  return fixture;
}

void BenchmarkPlacement(benchmark::State& state, const char* policy) {
  constexpr size_t kUnits = kDemandingFrameworks * kUnitsPerFramework;
  TimeCycle(state, [&] { return MakeDemandCluster(policy); }, 0, kUnits);
  state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(kUnits));
}
BENCHMARK_CAPTURE(BenchmarkPlacement, drf, "drf")
    ->Name("demands/drf")
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(BenchmarkPlacement, hdrf, "hdrf")
    ->Name("demands/hdrf")
    ->Unit(benchmark::kMillisecond);

// The agents of MakeDemandCluster(), with a rack topology. Each team has a limit and each
// organization a guarantee. A fifth of the demands have a constraint, all have a duration, and a
// tenth of the units are in single-rack gangs of five. The 380,000 units of 4,000 frameworks use
// 95% of the CPUs and GPUs.
std::unique_ptr<BenchmarkFixture> MakeMixedQueueCluster() {
  auto fixture = std::make_unique<BenchmarkFixture>(Options{.topology = {"rack"}});
  fixture->AddAgents(40'000, "cpus:32;mem:128G");
  fixture->AddAgents(10'000, "cpus:64;mem:512G;gpus:8");
  for (size_t i = 0; i < 100; ++i) {
    const std::string organization = absl::StrCat("org-", i % 10);
    CheckOk(fixture->allocator().SetRoles(
        {{.role = ParseRoleOrDie(organization),
          .guarantee = CheckOk(ParseQuantities("cpus:100000"))},
         {.role = ParseRoleOrDie(absl::StrCat(organization, "/team-", i)),
          .limit = CheckOk(ParseLimits("cpus:25000;gpus:1000"))}}));
  }
  const std::array units = {ParseResourcesOrDie("cpus:4;mem:8G"),
                            ParseResourcesOrDie("cpus:8;mem:32G;gpus:1")};
  for (size_t i = 0; i < kBusyFrameworks; ++i) {
    const RolePath role = ParseRoleOrDie(absl::StrCat("org-", i % 10, "/team-", i % 100));
    const size_t demand_type = (i / 100) % 10;
    DemandSpec spec{.role = role,
                    .unit = units[demand_type < 2 ? 1 : 0],
                    .count = kUnitsPerBusyFramework,
                    .auto_accept = true,
                    .duration = std::chrono::hours(1 + (i % 24))};
    if (demand_type == 0) {
      spec.gang = 5;
      spec.within = "rack";
    }
    if (demand_type >= 8) spec.constraints = {{{"rack", AttributeTest::Op::kNotEquals, "rack-7"}}};
    CheckOk(fixture->allocator().SetDemand(
        fixture->AddFramework({.roles = {role}, .on_demand = true}), DemandId("work"), spec));
  }
  fixture->DiscardEventsAndChanges();
  return fixture;
}

void BenchmarkMixedQueuePlacement(benchmark::State& state) {
  constexpr size_t kUnits = kBusyFrameworks * kUnitsPerBusyFramework;
  TimeCycle(state, MakeMixedQueueCluster, 0, kUnits);
  state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(kUnits));
}
BENCHMARK(BenchmarkMixedQueuePlacement)->Name("demands/busy")->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace allot::benchmarks
