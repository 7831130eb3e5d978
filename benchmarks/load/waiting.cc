// Measures the latency of small calls while the server handles many waiting demands.

#include <algorithm>
#include <thread>
#include <utility>

#include "allot/benchmarks/load/cluster.h"
#include "allot/benchmarks/load/probe.h"
#include "allot/benchmarks/load/scenarios.h"

namespace allot::load {
namespace {

constexpr int kUnitsPerAgent = 8;

std::string GetFrameworkRole(int framework) {
  return MakeAddFrameworkRequest(framework).spec().roles(0);
}

// Adds on-demand frameworks 1 to `count`. Framework 0 holds the initial allocations.
void AddOnDemandFrameworks(Connection& connection, int count) {
  CallForEach<v1::AddFrameworkResponse>(
      connection, count, [](int index) { return MakeAddFrameworkRequest(1 + index, true); });
}

// Sets `count` demands, round-robin over frameworks 1 to `frameworks`. `customize_spec` takes the
// index and the spec.
void SetDemands(Connection& connection, int count, int frameworks, const auto& customize_spec) {
  CallForEach<v1::SetDemandResponse>(connection, count, [&](int index) {
    v1::SetDemandRequest request;
    request.set_framework_id(MakeFrameworkId(1 + (index % frameworks)));
    request.set_demand_id(absl::StrCat("work-", index));
    request.mutable_spec()->set_auto_accept(true);
    request.mutable_spec()->mutable_unit()->set_text("cpus:1;mem:1G");
    customize_spec(index, *request.mutable_spec());
    return request;
  });
}

void WaitUntil(const auto& condition) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (Clock::now() > deadline) {
      throw std::runtime_error(
          "timed out after 2 minutes waiting for the server to process the demands; lower --agents "
          "or --frameworks");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

v1::Cluster GetCluster(Connection& connection) {
  return connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest()).cluster();
}

// Probes latency while releasing `count` allocations of framework 0 sequentially.
Latencies ProbeDuringReleases(Connection& connection, const ServerUnderTest& target, int count) {
  return ProbeLatencyDuring(target.address(), [&] {
    for (int i = 0; i < count; ++i) {
      v1::ReleaseRequest release;
      release.set_framework_id(MakeFrameworkId(0));
      release.add_allocations()->set_allocation_id(absl::StrCat("task-", i));
      connection.Call<v1::ReleaseResponse>(release);
    }
  });
}

}  // namespace

void MeasurePlacement(const Workload& workload, ServerUnderTest& target, Report& report) {
  const int units_per_framework = std::max(5 * workload.agents / workload.frameworks, 1);
  Connection connection(target.address());
  PopulateCluster(connection, workload.agents, 1, 24, 0);
  AddOnDemandFrameworks(connection, workload.frameworks);
  const auto place_units = [&] {
    SetDemands(connection, workload.frameworks, workload.frameworks,
               [&](int /*index*/, v1::DemandSpec& spec) { spec.set_count(units_per_framework); });
    // GetCluster is expensive while many demands wait, so poll the last framework's demand first.
    v1::ListDemandsRequest last;
    last.set_framework_id(MakeFrameworkId(workload.frameworks));
    WaitUntil([&] {
      return connection.Call<v1::ListDemandsResponse>(last).demands(0).waiting_units() == 0;
    });
    WaitUntil([&] {
      return std::cmp_equal(GetCluster(connection).allocation_count(),
                            units_per_framework * workload.frameworks);
    });
  };
  report.AddLatencies("small call while units are placed",
                      ProbeLatencyDuring(target.address(), place_units), Goal::AtMost(10));
}

void MeasureMixedQueue(const Workload& workload, ServerUnderTest& target, Report& report) {
  const int agents = std::max(workload.agents / 10, 4);
  const int frameworks = std::max(workload.frameworks / 5, 1);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 1, kUnitsPerAgent, kUnitsPerAgent);
  AddOnDemandFrameworks(connection, frameworks);
  SetDemands(connection, 20 * agents, frameworks, [](int index, v1::DemandSpec& spec) {
    spec.mutable_unit()->set_text(
        absl::StrCat("cpus:", 1 + (index % 4), ";mem:", 1 + (index % 997)));
  });
  report.AddLatencies("small call during releases", ProbeDuringReleases(connection, target, agents),
                      Goal::AtMost(10));
}

void MeasureGangQueue(const Workload& workload, ServerUnderTest& target, Report& report) {
  const int agents = std::max(workload.agents / 100, 4);
  const int frameworks = std::max(workload.frameworks / 50, 1);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 1, kUnitsPerAgent, kUnitsPerAgent);
  AddOnDemandFrameworks(connection, frameworks);
  SetDemands(connection, 2 * agents, frameworks,
             [&](int /*index*/, v1::DemandSpec& spec) { spec.set_gang_size(agents + 12); });
  report.AddLatencies("small call during releases", ProbeDuringReleases(connection, target, agents),
                      Goal::AtMost(10));
}

void MeasureLimitedQueue(const Workload& workload, ServerUnderTest& target, Report& report) {
  const int agents = std::max(workload.agents / 10, 4);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 1, kUnitsPerAgent, 1);
  AddOnDemandFrameworks(connection, 1);
  v1::AddAgentRequest reserved;
  reserved.set_agent_id(MakeAgentId(agents));
  reserved.mutable_resources()->set_text(absl::StrCat("cpus(", GetFrameworkRole(1), "):1"));
  connection.Call<v1::AddAgentResponse>(reserved);
  v1::SetRolesRequest limit;
  limit.add_roles()->set_name(GetFrameworkRole(1));
  limit.mutable_roles(0)->mutable_limit()->set_text("cpus:2");
  connection.Call<v1::SetRolesResponse>(limit);
  SetDemands(connection, 1 + (agents / 5), 1, [](int /*index*/, v1::DemandSpec& /*spec*/) {});
  report.AddLatencies("small call during releases", ProbeDuringReleases(connection, target, agents),
                      Goal::AtMost(10));
}

void MeasureClaims(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kClaimants = 8;
  const int agents = std::max(workload.agents / 40, 4);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 1, kUnitsPerAgent, kUnitsPerAgent);
  AddOnDemandFrameworks(connection, kClaimants);
  SetDemands(connection, kClaimants * agents, kClaimants,
             [](int /*index*/, v1::DemandSpec& /*spec*/) {});
  v1::SetRolesRequest guarantees;
  for (int framework = 1; framework <= kClaimants; ++framework) {
    v1::RoleUpdate& role = *guarantees.add_roles();
    role.set_name(GetFrameworkRole(framework));
    role.mutable_guarantee()->set_text(absl::StrCat("cpus:", agents));
  }
  const auto trigger_claims = [&] {
    connection.Call<v1::SetRolesResponse>(guarantees);
    WaitUntil(
        [&] { return std::cmp_equal(GetCluster(connection).notice_count(), kClaimants * agents); });
  };
  report.AddLatencies("small call while notices are sent",
                      ProbeLatencyDuring(target.address(), trigger_claims), Goal::AtMost(10));
}

}  // namespace allot::load
