#include "allot/benchmarks/load/cluster.h"
#include "allot/benchmarks/load/scenarios.h"

namespace allot::load {

// Heartbeats are evenly spaced, as from machines that started at independent times.
void MeasureHeartbeats(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr auto kInterval = std::chrono::seconds(10);
  constexpr int kAllocationsPerAgent = 8;
  Connection connection(target.address());
  CallForEach<v1::AddAgentResponse>(connection, workload.agents, [](int index) {
    v1::AddAgentRequest request = MakeAddAgentRequest(index, 24);
    request.mutable_heartbeat_timeout()->set_seconds(300);
    return request;
  });
  const uint64_t revision =
      connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest()).revision();

  v1::HeartbeatRequest request;
  for (int uid = 1; uid <= kAllocationsPerAgent; ++uid) request.add_allocation_uids(uid);
  Latencies latencies;
  size_t sent = 0;
  const double initial_cpu_seconds = target.GetCpuSeconds();
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now - start < workload.duration; now = Clock::now()) {
    const auto due =
        static_cast<size_t>(workload.agents * ToSeconds(now - start) / ToSeconds(kInterval));
    // Limit the heartbeats in flight to `workload.in_flight` if the server falls behind.
    for (; sent < due && sent < latencies.size() + workload.in_flight; ++sent) {
      request.set_agent_id(MakeAgentId(static_cast<int64_t>(sent % workload.agents)));
      connection.StartCheckedCall<v1::HeartbeatResponse>(
          request, [&latencies, now](const auto&) { latencies.RecordSince(now); });
    }
    connection.RunFor(std::chrono::microseconds(200));
  }
  connection.RunUntil([&] { return latencies.size() == sent; });
  const double elapsed = ToSeconds(Clock::now() - start);
  report.AddResult("heartbeats", static_cast<double>(sent) / elapsed, "/s");
  report.AddResult("server's use of a core",
                   100 * (target.GetCpuSeconds() - initial_cpu_seconds) / elapsed, "%",
                   Goal::AtMost(50));
  const uint64_t final_revision =
      connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest()).revision();
  report.AddResult("commits", static_cast<double>(final_revision - revision), "", Goal::AtMost(0));
  if (sent > 0) report.AddLatencies("Heartbeat", latencies);
}

}  // namespace allot::load
