// Cluster configurations that could scale superlinearly. Each runs once at a typical size and once
// at ten times that size, which should take about ten times as long.

#include <chrono>
#include <functional>

#include "absl/strings/str_cat.h"

#include "allot/benchmarks/core/benchmark_fixture.h"
#include "allot/core/resources/notation.h"

namespace allot::benchmarks {
namespace {

constexpr absl::string_view kPlainAgent = "cpus:32;mem:128G;ports:[31000-32000]";

// The operation to time. It verifies its own result.
using TimedOperation = std::function<void()>;

TimedOperation MakeCycleOperation(BenchmarkFixture& fixture, size_t offers) {
  return [&fixture, offers] {
    CheckResult(fixture.allocator().RunCycle().offer_count == offers,
                "the cycle makes the expected number of offers");
  };
}

// `size` frameworks in roles of depth 16, with ten offers per framework.
TimedOperation PrepareDeepTree(BenchmarkFixture& fixture, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    std::string path = MakeNumberedName("org", i % 4);
    for (size_t depth = 1; depth < kMaxRoleDepth; ++depth)
      absl::StrAppend(&path, "/", (i >> depth) % 2);
    fixture.AddFramework({.roles = {ParseRoleOrDie(path)}});
  }
  fixture.AddAgents(10 * size, kPlainAgent);
  return MakeCycleOperation(fixture, 10 * size);
}

// `size` top-level roles, with one offer each.
TimedOperation PrepareWideTree(BenchmarkFixture& fixture, size_t size) {
  fixture.AddFrameworks(size, size);
  fixture.AddAgents(size, kPlainAgent);
  return MakeCycleOperation(fixture, size);
}

// One framework receives offers, sorted behind `size` suppressed frameworks.
TimedOperation PrepareSuppressedFrameworks(BenchmarkFixture& fixture, size_t size) {
  fixture.AddFrameworks(size + 1, size + 1);
  for (size_t i = 0; i < size; ++i) CheckOk(fixture.allocator().Suppress(fixture.callers()[i], {}));
  fixture.AddAgents(2 * size, kPlainAgent);
  return MakeCycleOperation(fixture, 2 * size);
}

// `size` frameworks, each constrained to one rack.
TimedOperation PrepareConstrainedFrameworks(BenchmarkFixture& fixture, size_t size) {
  const size_t agents = 10 * size;
  for (size_t i = 0; i < size; ++i) {
    const std::string rack = MakeNumberedName("rack", i % (agents / kAgentsPerRack));
    fixture.AddFramework({.roles = {ParseRoleOrDie(MakeNumberedName("role", i % 100))},
                          .constraints = {{{"rack", AttributeTest::Op::kEquals, rack}}}});
  }
  fixture.AddAgents(agents, kPlainAgent);
  return MakeCycleOperation(fixture, agents);
}

// Ten rounds in which `size` frameworks decline every offer on `2 * size` agents.
TimedOperation PrepareDecliningFrameworks(BenchmarkFixture& fixture, size_t size) {
  fixture.AddFrameworks(size, 100);
  fixture.AddAgents(2 * size, kPlainAgent);
  return [&fixture, size] {
    for (int round = 0; round < 10; ++round) {
      CheckResult(fixture.allocator().RunCycle().offer_count == 2 * size,
                  "each agent is offered again");
      fixture.DeclineOffers(fixture.TakeOffers());
    }
  };
}

// Offers an agent with `size` non-adjacent ports and accepts one port, 1,000 times.
TimedOperation PrepareFragmentedPorts(BenchmarkFixture& fixture, size_t size) {
  std::string ports;
  for (size_t i = 0; i < size; ++i) absl::StrAppend(&ports, i == 0 ? "" : ",", 2 * i);
  fixture.AddAgents(1, absl::StrCat("cpus:2000;ports:[", ports, "]"));
  fixture.AddFrameworks(1, 1);
  return [&fixture] {
    for (size_t i = 0; i < 1'000; ++i) {
      fixture.allocator().RunCycle();
      const NewAllocation task{AllocationId(MakeNumberedName("task", i)),
                               {fixture.TakeOffers().at(0).id},
                               ParseResourcesOrDie(absl::StrCat("cpus:1;ports:[", 2 * i, "]"))};
      CheckOk(fixture.allocator().Accept(fixture.callers().front(), {{task}}));
    }
  };
}

Caller AddFrameworkWithDemand(BenchmarkFixture& fixture, const std::string& role, DemandSpec spec) {
  spec.role = ParseRoleOrDie(role);
  spec.auto_accept = true;
  Caller caller = fixture.AddFramework({.roles = {spec.role}, .on_demand = true});
  CheckOk(fixture.allocator().SetDemand(caller, DemandId("work"), spec));
  return caller;
}

// Adds agents with `allocations` CPUs in total, and allocates them all to one framework, one CPU
// per allocation.
Caller FillCluster(BenchmarkFixture& fixture, size_t allocations) {
  fixture.AddAgents(allocations / 20, "cpus:20;mem:128G");
  Caller holder = AddFrameworkWithDemand(
      fixture, "holder",
      {.unit = ParseResourcesOrDie("cpus:1;mem:1G"), .count = static_cast<uint32_t>(allocations)});
  CheckResult(fixture.allocator().RunCycle().unit_count == allocations,
              "the cycle fills the cluster");
  return holder;
}

TimedOperation PrepareFrameworkRemoval(BenchmarkFixture& fixture, size_t size) {
  return [&fixture, holder = FillCluster(fixture, size)] {
    CheckOk(fixture.allocator().RemoveFramework(holder));
    CheckResult(fixture.allocator().GetCluster().allocation_count == 0,
                "removing the framework removes all its allocations");
  };
}

// A full cluster with `size` waiting single-unit demands, 100 per framework. Releases one
// allocation and places one waiting unit, 1,000 times.
TimedOperation PrepareFullCluster(BenchmarkFixture& fixture, size_t size) {
  const Caller holder = FillCluster(fixture, size);
  Allocator& allocator = fixture.allocator();
  for (size_t i = 0; i < size / 100; ++i) {
    const DemandSpec spec{.role = ParseRoleOrDie(MakeNumberedName("role", i % 100)),
                          .unit = ParseResourcesOrDie("cpus:1;mem:1G"),
                          .auto_accept = true};
    const Caller caller = fixture.AddFramework({.roles = {spec.role}, .on_demand = true});
    for (size_t j = 0; j < 100; ++j)
      CheckOk(allocator.SetDemand(caller, DemandId(MakeNumberedName("job", j)), spec));
  }
  allocator.RunCycle();
  return [&allocator, holder, held = allocator.ListAllocations({}, {.size = 1'000}).items] {
    for (const AllocationView& allocation : held) {
      CheckOk(allocator.Release(holder, {.id = allocation.id, .lower_count = true}));
      CheckResult(allocator.RunCycle().unit_count == 1, "each release leads to one granted unit");
    }
  };
}

// Reclaims a tenth of a full cluster of `size` allocations.
TimedOperation PrepareReclaim(BenchmarkFixture& fixture, size_t size) {
  FillCluster(fixture, size);
  const auto guaranteed_cpus = static_cast<uint32_t>(size / 10);
  CheckOk(fixture.allocator().SetRoles(
      {{.role = ParseRoleOrDie("owed"),
        .guarantee = CheckOk(ParseQuantities(absl::StrCat("cpus:", guaranteed_cpus)))}}));
  AddFrameworkWithDemand(fixture, "owed",
                         {.unit = ParseResourcesOrDie("cpus:1"), .count = guaranteed_cpus});
  return [&fixture, guaranteed_cpus] {
    fixture.allocator().RunCycle();
    CheckResult(fixture.allocator().GetCluster().notice_count == guaranteed_cpus,
                "each guaranteed unit causes one notice");
  };
}

// Places two units per agent on `size` agents: one demand spreads over agents, the other over
// racks.
TimedOperation PrepareSpread(BenchmarkFixture& fixture, size_t size) {
  fixture.AddAgents(size, kPlainAgent);
  for (const char* spread_attribute : {"", "rack"}) {
    AddFrameworkWithDemand(fixture, "spread",
                           {.unit = ParseResourcesOrDie("cpus:1"),
                            .count = static_cast<uint32_t>(size),
                            .placement = Placement::kSpread,
                            .spread_over = spread_attribute});
  }
  return [&fixture, size] {
    CheckResult(fixture.allocator().RunCycle().unit_count == 2 * size,
                "the cycle grants every unit");
  };
}

// Lists `size` roles that each hold resources, as a metrics scrape does.
TimedOperation PrepareRoleListing(BenchmarkFixture& fixture, size_t size) {
  PrepareWideTree(fixture, size)();
  return [&fixture, size] {
    size_t listed = 0;
    for (std::optional<RolePath> after; listed < size;) {
      const std::vector<RoleView> page = fixture.allocator().ListRoles({}, after, 250);
      CheckResult(!page.empty(), "ListRoles() returns every role");
      listed += page.size();
      after = page.back().role;
    }
  };
}

void BenchmarkScaling(benchmark::State& state,
                      TimedOperation (*prepare)(BenchmarkFixture&, size_t)) {
  TimedOperation operation;
  size_t initial_heap_bytes = 0;
  const auto make_fixture = [&] {
    initial_heap_bytes = GetHeapBytes();
    auto fixture = std::make_unique<BenchmarkFixture>();
    operation = prepare(*fixture, state.range(0));
    fixture->DiscardEventsAndChanges();
    return fixture;
  };
  TimeWithSetup(
      state, make_fixture, [&](BenchmarkFixture& /*fixture*/) { return operation(), 0; },
      [&](BenchmarkFixture& fixture, int /*no_op*/) {
        fixture.DiscardEventsAndChanges();
        state.counters["heap_mb"] = static_cast<double>(GetHeapBytes() - initial_heap_bytes) / 1e6;
      });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ALLOT_SCALING_BENCHMARK(name, prepare, usual)   \
  BENCHMARK_CAPTURE(BenchmarkScaling, prepare, prepare) \
      ->Name("cliff/" name)                             \
      ->Arg(usual)                                      \
      ->Arg(10 * (usual))                               \
      ->Iterations(1)                                   \
      ->Unit(benchmark::kMillisecond)
// NOLINTEND(bugprone-macro-parentheses)

ALLOT_SCALING_BENCHMARK("deep_tree", PrepareDeepTree, 500);
ALLOT_SCALING_BENCHMARK("wide_tree", PrepareWideTree, 5'000);
ALLOT_SCALING_BENCHMARK("suppressed", PrepareSuppressedFrameworks, 5'000);
ALLOT_SCALING_BENCHMARK("constrained", PrepareConstrainedFrameworks, 500);
ALLOT_SCALING_BENCHMARK("decliners", PrepareDecliningFrameworks, 5'000);
ALLOT_SCALING_BENCHMARK("fragmented_ports", PrepareFragmentedPorts, 6'000);
ALLOT_SCALING_BENCHMARK("remove_framework", PrepareFrameworkRemoval, 100'000);
ALLOT_SCALING_BENCHMARK("full_cluster", PrepareFullCluster, 10'000);
ALLOT_SCALING_BENCHMARK("reclaim", PrepareReclaim, 10'000);
ALLOT_SCALING_BENCHMARK("spread", PrepareSpread, 5'000);
ALLOT_SCALING_BENCHMARK("list_roles", PrepareRoleListing, 5'000);

}  // namespace
}  // namespace allot::benchmarks
