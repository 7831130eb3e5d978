// The cost of `all_events`: two scheduler loops, each with the option off (/0) and on (/1).

#include <cstddef>
#include <utility>
#include <variant>
#include <vector>

#include "allot/benchmarks/core/benchmark_fixture.h"

namespace allot::benchmarks {
namespace {

constexpr size_t kSchedulerCount = 10;
constexpr size_t kSchedulerAgentCount = 100;
constexpr int kSchedulerRoundCount = 100;
constexpr absl::string_view kTaskResources = "cpus:4;mem:16G";

// A cluster whose frameworks have `all_events` set from the benchmark's argument. Counts their
// events.
class SchedulerCluster : public BenchmarkFixture {
 public:
  SchedulerCluster(const benchmark::State& state, const FrameworkSpec& spec) {
    AddAgents(kSchedulerAgentCount, "cpus:32;mem:128G");
    AddFrameworks(kSchedulerCount, kSchedulerCount, spec);
    if (state.range(0) == 0) return;
    for (const Caller& caller : callers())
      allocator().EnableAllEvents(allocator().FindFrameworkIdentity(caller.framework)->uid);
  }

  // Takes the changed records and the events, as the server does after each writer iteration.
  EventList TakeEventsAndChanges() {
    allocator().TakeChanges();
    EventList events = allocator().TakeEvents();
    event_count_ += events.size();
    return events;
  }

  void ReportEventCount(benchmark::State& state, size_t allocations_per_round) const {
    state.counters["events_per_allocation"] =
        benchmark::Counter(static_cast<double>(event_count_) / allocations_per_round,
                           benchmark::Counter::kAvgIterations);
  }

 private:
  size_t event_count_ = 0;
};

// In each round, every agent is offered, and one task is accepted on it and then released.
void BenchmarkOfferEvents(benchmark::State& state) {
  SchedulerCluster cluster(state, {});
  Allocator& allocator = cluster.allocator();
  const Resources task = ParseResourcesOrDie(kTaskResources);
  cluster.DiscardEventsAndChanges();
  while (state.KeepRunning()) {
    CheckResult(allocator.RunCycle().offer_count == kSchedulerAgentCount, "one offer per agent");
    std::vector<std::pair<Caller, AllocationId>> tasks;
    for (const Event& event : cluster.TakeEventsAndChanges()) {
      const OfferView& offer = std::get<Offered>(event.payload).offer;
      const auto& [caller, id] =
          tasks.emplace_back(Caller{offer.framework}, AllocationId(offer.agent->id.str()));
      CheckOk(allocator.Accept(
          caller, {.allocations = {{id, {offer.id}, task}}, .refuse_for = Duration{}}));
    }
    cluster.TakeEventsAndChanges();
    for (const auto& [caller, id] : tasks) CheckOk(allocator.Release(caller, {.id = id}));
    cluster.TakeEventsAndChanges();
  }
  cluster.ReportEventCount(state, kSchedulerAgentCount);
}
BENCHMARK(BenchmarkOfferEvents)
    ->Name("all_events/offers")
    ->DenseRange(0, 1)
    ->Iterations(kSchedulerRoundCount)
    ->Unit(benchmark::kMillisecond);

// Each framework has one demand for 50 units. In each round it releases one unit, and a cycle
// grants the replacement.
void BenchmarkDemandEvents(benchmark::State& state) {
  SchedulerCluster cluster(state, {.on_demand = true});
  Allocator& allocator = cluster.allocator();
  DemandSpec spec{.unit = ParseResourcesOrDie(kTaskResources), .count = 50, .auto_accept = true};
  for (const Caller& caller : cluster.callers()) {
    spec.role = *CheckOk(allocator.GetFramework(caller.framework)).spec.roles.begin();
    CheckOk(allocator.SetDemand(caller, DemandId("work"), spec));
  }
  allocator.RunCycle();
  cluster.DiscardEventsAndChanges();
  std::vector<AllocationView> units;
  for (const Caller& caller : cluster.callers()) {
    units.push_back(
        allocator.ListAllocations({.framework = caller.framework}, {.size = 1}).items.at(0));
  }
  while (state.KeepRunning()) {
    for (const AllocationView& unit : std::exchange(units, {}))
      CheckOk(allocator.Release({unit.framework}, {.id = unit.id}));
    allocator.RunCycle();
    for (Event& event : cluster.TakeEventsAndChanges()) {
      if (auto* allocated = std::get_if<Allocated>(&event.payload))
        units.push_back(std::move(allocated->allocation));
    }
    CheckResult(units.size() == kSchedulerCount, "one replacement unit per framework");
  }
  cluster.ReportEventCount(state, kSchedulerCount);
}
BENCHMARK(BenchmarkDemandEvents)
    ->Name("all_events/demands")
    ->DenseRange(0, 1)
    ->Iterations(kSchedulerRoundCount)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace allot::benchmarks
