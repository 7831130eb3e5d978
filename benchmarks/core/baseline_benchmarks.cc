// Benchmarks for which Mesos allocator timings are recorded, and the calibration benchmark
// ("yardstick") that scales those timings to this machine. docs/performance.md describes each.

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"

#include "allot/benchmarks/core/benchmark_fixture.h"
#include "allot/core/resources/notation.h"

namespace allot::benchmarks {
namespace {

constexpr size_t kAgentCount = 10'000;
constexpr size_t kFrameworkCount = 1'000;
constexpr absl::string_view kAgentResources = "cpus:24;mem:4096;disk:4096;ports:[31000-32000]";

void BenchmarkCalibrationSort(benchmark::State& state) {
  const auto make_random_numbers = [] {
    auto numbers = std::make_unique<std::vector<uint32_t>>(1'000'000);
    std::ranges::generate(*numbers, std::mt19937(1));
    return numbers;
  };
  const auto sort_numbers = [](std::vector<uint32_t>& numbers) {
    std::sort(numbers.begin(), numbers.end());
    return numbers.size();
  };
  TimeWithSetup(state, make_random_numbers, sort_numbers,
                [](const std::vector<uint32_t>& numbers, size_t /*size*/) {
                  CheckResult(std::ranges::is_sorted(numbers),
                              "the calibration numbers are sorted");
                });
}
BENCHMARK(BenchmarkCalibrationSort)->Name("yardstick")->Unit(benchmark::kMillisecond);

Resources MakeReservation(size_t index) {
  const std::string reservation_suffix =
      absl::StrCat("(role-", index, " dynamic label=", index, ")");
  return ParseResourcesOrDie(absl::StrCat("cpus", reservation_suffix, ":100;mem",
                                          reservation_suffix, ":100;disk", reservation_suffix,
                                          ":100;ports", reservation_suffix, ":[", index + 1, "]"));
}

void BenchmarkReserve(benchmark::State& state) {
  const auto roles = static_cast<size_t>(state.range(0)) / 4;
  BenchmarkFixture fixture;
  fixture.AddFrameworks(roles, roles);
  NewAgent agent{.profile = {AgentId("agent")}};
  for (size_t i = 0; i < roles; ++i) {
    agent.allocations.push_back(
        {fixture.callers()[i].framework, AllocationId("task"), {}, MakeReservation(i)});
    agent.resources.Add(agent.allocations.back().resources);
  }
  Allocator& allocator = fixture.allocator();
  CheckOk(allocator.AddAgent(agent));

  const Caller caller = fixture.callers()[roles / 2];
  const Resources reserved = MakeReservation(roles / 2);
  const AllocationUpdate unreserve{AllocationId("task"), {{Operation::Type::kUnreserve, reserved}}};
  const AllocationUpdate reserve{AllocationId("task"), {{Operation::Type::kReserve, reserved}}};
  while (state.KeepRunning()) {
    CheckResult(CheckOk(allocator.UpdateAllocation(caller, unreserve)).changed,
                "the kUnreserve operation changes the allocation");
    CheckResult(CheckOk(allocator.UpdateAllocation(caller, reserve)).changed,
                "the kReserve operation changes the allocation");
    if (state.iterations() % 1'000 != 0) continue;
    state.PauseTiming();
    fixture.DiscardEventsAndChanges();
    state.ResumeTiming();
  }
  CheckResult(CheckOk(allocator.GetAgent(AgentId("agent"))).total == agent.resources,
              "the agent's total is unchanged");
}
BENCHMARK(BenchmarkReserve)
    ->Name("reserve")
    ->Arg(200)
    ->Arg(800)
    ->Arg(6'400)
    ->Unit(benchmark::kMillisecond);

std::string FormatAdoptedResources() {
  std::string ports;
  for (int i = 0; i < 16; ++i) absl::StrAppend(&ports, i == 0 ? "" : ",", 31'000 + (2 * i));
  return absl::StrCat("cpus:16;mem:2014;disk:1024;ports:[", ports, "]");
}

NewAgent MakeBusyAgent(size_t index, const Resources& total, const Resources& adopted) {
  return {.profile = {AgentId(MakeNumberedName("agent", index))},
          .resources = total,
          .allocations = {{FrameworkId(MakeNumberedName("framework", index % kFrameworkCount)),
                           AllocationId(MakeNumberedName("task", index)),
                           {},
                           adopted}}};
}

std::unique_ptr<BenchmarkFixture> MakeClusterWithoutAgents(size_t roles) {
  auto fixture = std::make_unique<BenchmarkFixture>();
  fixture->AddFrameworks(kFrameworkCount, roles);
  return fixture;
}

// Parses each agent's resources separately, as the server does, so that agents share no memory.
std::unique_ptr<BenchmarkFixture> MakeBusyCluster(size_t roles, size_t agents = kAgentCount) {
  auto fixture = MakeClusterWithoutAgents(roles);
  const std::string adopted = FormatAdoptedResources();
  for (size_t i = 0; i < agents; ++i) {
    CheckOk(fixture->allocator().AddAgent(
        MakeBusyAgent(i, ParseResourcesOrDie(kAgentResources), ParseResourcesOrDie(adopted))));
    if (i % 1'000 == 0) fixture->DiscardEventsAndChanges();
  }
  fixture->DiscardEventsAndChanges();
  return fixture;
}

std::unique_ptr<BenchmarkFixture> MakeDeclinedCluster(size_t roles,
                                                      std::vector<OfferView>& declined) {
  auto fixture = MakeBusyCluster(roles);
  fixture->allocator().RunCycle();
  declined = fixture->TakeOffers();
  fixture->DeclineOffers(declined);
  return fixture;
}

void BenchmarkAddAgents(benchmark::State& state) {
  const std::string adopted = FormatAdoptedResources();
  std::vector<NewAgent> agents;
  agents.reserve(kAgentCount);
  for (size_t i = 0; i < kAgentCount; ++i) {
    agents.push_back(
        MakeBusyAgent(i, ParseResourcesOrDie(kAgentResources), ParseResourcesOrDie(adopted)));
  }
  const auto add_agents = [&](BenchmarkFixture& fixture) {
    for (const NewAgent& agent : agents) CheckOk(fixture.allocator().AddAgent(agent));
    return fixture.allocator().GetCluster();
  };
  TimeWithSetup(
      state, [&] { return MakeClusterWithoutAgents(state.range(0)); }, add_agents,
      [](BenchmarkFixture& /*fixture*/, const ClusterView& cluster) {
        CheckResult(cluster.allocation_count == kAgentCount &&
                        cluster.free.regular.Get("cpus") == Scalar::FromUnits(8 * kAgentCount),
                    "each agent has one allocation and 8 free CPUs");
      });
}
BENCHMARK(BenchmarkAddAgents)
    ->Name("add_agents")
    ->Arg(100)
    ->Arg(1'000)
    ->Unit(benchmark::kMillisecond);

void BenchmarkFirstCycle(benchmark::State& state) {
  TimeCycle(state, [&] { return MakeBusyCluster(state.range(0)); }, kAgentCount);
}
BENCHMARK(BenchmarkFirstCycle)->Name("cycle")->Arg(100)->Arg(1'000)->Unit(benchmark::kMillisecond);

void BenchmarkDeclineAll(benchmark::State& state) {
  std::vector<OfferView> offers;
  const auto make_offered_cluster = [&] {
    auto fixture = MakeBusyCluster(state.range(0));
    fixture->allocator().RunCycle();
    offers = fixture->TakeOffers();
    return fixture;
  };
  const auto decline_offers = [&](BenchmarkFixture& fixture) {
    fixture.DeclineOffers(offers);
    return fixture.allocator().GetCluster();
  };
  TimeWithSetup(state, make_offered_cluster, decline_offers,
                [](BenchmarkFixture& /*fixture*/, const ClusterView& cluster) {
                  CheckResult(cluster.offer_count == 0 && cluster.filter_count == kAgentCount,
                              "each declined offer leaves one filter");
                });
}
BENCHMARK(BenchmarkDeclineAll)->Name("decline")->Arg(100)->Unit(benchmark::kMillisecond);

void BenchmarkSecondCycle(benchmark::State& state) {
  std::vector<OfferView> declined;
  TimeWithSetup(
      state, [&] { return MakeDeclinedCluster(state.range(0), declined); },
      [](BenchmarkFixture& fixture) { return fixture.allocator().RunCycle(); },
      [&](BenchmarkFixture& fixture, const CycleReport& report) {
        std::map<AgentId, FrameworkId> decliners;
        for (const OfferView& offer : declined) decliners[offer.agent->id] = offer.framework;
        const auto is_new = [&](const OfferView& offer) {
          return decliners.at(offer.agent->id) != offer.framework;
        };
        const std::vector<OfferView> offers = fixture.TakeOffers();
        CheckResult(report.offer_count == kAgentCount && offers.size() == kAgentCount &&
                        std::ranges::all_of(offers, is_new),
                    "each agent is offered to a framework other than the one that declined it");
      });
}
BENCHMARK(BenchmarkSecondCycle)->Name("second_cycle")->Arg(100)->Unit(benchmark::kMillisecond);

// Each role holds uncorrelated amounts of CPUs and memory. A huge CPU-only agent is alternately
// added and removed, so the dominant resource alternates between memory and CPUs.
void BenchmarkSortRoles(benchmark::State& state) {
  const auto roles = static_cast<size_t>(state.range(0));
  const auto fixture = MakeClusterWithoutAgents(roles);
  Allocator& allocator = fixture->allocator();
  std::vector<size_t> cpus(roles);
  std::iota(cpus.begin(), cpus.end(), 1'001);
  std::vector<size_t> memory = cpus;
  std::mt19937 random(1);
  std::ranges::shuffle(cpus, random);
  std::ranges::shuffle(memory, random);
  for (size_t i = 0; i < roles; ++i) {
    const Resources held = ParseResourcesOrDie(absl::StrCat("cpus:", cpus[i], ";mem:", memory[i]));
    CheckOk(
        allocator.AddAgent(MakeBusyAgent(i, ParseResourcesOrDie("cpus:10000;mem:100000"), held)));
  }
  allocator.SortRoleTree();

  const NewAgent huge{.profile = {AgentId("huge")},
                      .resources = ParseResourcesOrDie("cpus:1000000000")};
  bool by_memory = false;
  while (state.KeepRunning()) {
    state.PauseTiming();
    by_memory = !CheckOk(allocator.RemoveAgent({huge.profile.id})).changed;
    if (by_memory) CheckOk(allocator.AddAgent(huge));
    fixture->DiscardEventsAndChanges();
    state.ResumeTiming();
    CheckResult(allocator.SortRoleTree() == roles, "every role is sorted again");
  }
  const std::vector<RankedFrameworkRole> ranking = allocator.ListRankedFrameworkRoles();
  for (size_t i = 0; i < roles; ++i) {
    const size_t rank = (by_memory ? memory : cpus)[i] - 1'001;
    CheckResult(ranking.at(rank).framework == fixture->callers()[i].framework,
                "roles are ranked by dominant share");
  }
}
BENCHMARK(BenchmarkSortRoles)->Name("sort")->Arg(1'000)->Unit(benchmark::kMillisecond);

void TimeForcedIdleCycles(benchmark::State& state, Allocator& allocator, size_t agents) {
  while (state.KeepRunning()) {
    allocator.RequestFullCycle();
    const CycleReport report = allocator.RunCycle();
    CheckResult(report.offer_count == 0 && report.visited_agent_count == agents,
                "the cycle visits every agent and makes no offer");
  }
}

void BenchmarkAllFiltered(benchmark::State& state) {
  constexpr size_t kFilteredAgents = 1'000;
  constexpr size_t kDecliners = 100;
  BenchmarkFixture fixture;
  fixture.AddFrameworks(kDecliners, 10);
  const Resources total = ParseResourcesOrDie(kAgentResources);
  const Resources adopted = ParseResourcesOrDie(FormatAdoptedResources());
  for (size_t i = 0; i < kFilteredAgents; ++i) {
    NewAgent agent = MakeBusyAgent(i, total, adopted);
    agent.allocations.front().framework = fixture.callers()[i % kDecliners].framework;
    CheckOk(fixture.allocator().AddAgent(agent));
  }
  while (fixture.allocator().RunCycle().offer_count > 0)
    fixture.DeclineOffers(fixture.TakeOffers());
  CheckResult(fixture.allocator().GetCluster().filter_count == kFilteredAgents * kDecliners,
              "every pair of agent and framework has a filter");
  TimeForcedIdleCycles(state, fixture.allocator(), kFilteredAgents);
}
BENCHMARK(BenchmarkAllFiltered)->Name("all_filtered")->Unit(benchmark::kMillisecond);

constexpr size_t kQuotaAgents = 3'000;
constexpr size_t kSmallRoles = 2'500;
constexpr size_t kLargeRoles = 500;

std::unique_ptr<BenchmarkFixture> MakeQuotaCluster() {
  auto fixture = std::make_unique<BenchmarkFixture>();
  std::vector<RoleUpdate> roles;
  for (size_t i = 0; i < kSmallRoles + kLargeRoles; ++i) {
    const char* quota = i < kSmallRoles ? "cpus:1;mem:1024;disk:1024" : "cpus:4;mem:4096;disk:4096";
    roles.push_back({ParseRoleOrDie(MakeNumberedName("role", i)),
                     {},
                     CheckOk(ParseQuantities(quota)),
                     CheckOk(ParseLimits(quota))});
  }
  CheckOk(fixture->allocator().SetRoles(roles));
  fixture->AddFrameworks(roles.size(), roles.size());
  fixture->AddAgents(kQuotaAgents, "cpus:2;mem:2048;disk:2048");
  fixture->DiscardEventsAndChanges();
  return fixture;
}

void BenchmarkQuotaCycle(benchmark::State& state) {
  TimeWithSetup(
      state, MakeQuotaCluster,
      [](BenchmarkFixture& fixture) { return fixture.allocator().RunCycle(); },
      [](BenchmarkFixture& fixture, const CycleReport& report) {
        const ClusterView cluster = fixture.allocator().GetCluster();
        CheckResult(report.offer_count == 3'545 && cluster.offered.regular == cluster.guaranteed,
                    "the offers equal the guarantees");
      });
}
BENCHMARK(BenchmarkQuotaCycle)->Name("quota_cycle")->Unit(benchmark::kMillisecond);

void BenchmarkQuotaIdle(benchmark::State& state) {
  const auto fixture = MakeQuotaCluster();
  fixture->allocator().RunCycle();
  TimeForcedIdleCycles(state, fixture->allocator(), kQuotaAgents);
}
BENCHMARK(BenchmarkQuotaIdle)->Name("quota_idle")->Unit(benchmark::kMillisecond);

// Peak RSS is per process, so the result is meaningful only when this benchmark runs alone.
void BenchmarkPeakMemory(benchmark::State& state) {
  while (state.KeepRunning()) {
    std::vector<OfferView> declined;
    const auto fixture = MakeDeclinedCluster(state.range(0), declined);
    declined = std::vector<OfferView>();
    CheckResult(fixture->allocator().RunCycle().offer_count == kAgentCount,
                "the second cycle offers every agent");
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_mb"] = static_cast<double>(usage.ru_maxrss) * 1'024 / 1e6;
}
BENCHMARK(BenchmarkPeakMemory)->Name("memory")->Arg(1'000)->Unit(benchmark::kMillisecond);

// Times the first cycle on `state.range(0)` agents, and reports heap bytes per agent.
void BenchmarkScale(benchmark::State& state) {
  const auto agents = static_cast<size_t>(state.range(0));
  const auto make_measured_cluster = [&] {
    const size_t initial_heap_bytes = GetHeapBytes();
    auto fixture = MakeBusyCluster(100, agents);
    state.counters["bytes_per_agent"] =
        static_cast<double>(GetHeapBytes() - initial_heap_bytes) / static_cast<double>(agents);
    return fixture;
  };
  TimeCycle(state, make_measured_cluster, agents);
}
BENCHMARK(BenchmarkScale)->Name("scale")->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace allot::benchmarks
