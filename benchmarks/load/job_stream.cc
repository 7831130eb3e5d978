#include "allot/benchmarks/load/job_stream.h"

#include "allot/benchmarks/load/cluster.h"

namespace allot::load {
namespace {

// The index of this stream's agent and framework, which no scenario uses.
constexpr int kJobStreamIndex = -1;

void RunOneJob(Connection& connection) {
  v1::SetDemandRequest job;
  job.set_framework_id(MakeFrameworkId(kJobStreamIndex));
  job.set_demand_id("job");
  job.set_payload(std::string(4'096, 'x'));
  v1::DemandSpec& spec = *job.mutable_spec();
  spec.mutable_unit()->set_text("gpus:0.75");
  spec.set_gang_size(2);
  spec.set_auto_accept(true);
  spec.mutable_once();
  spec.mutable_duration()->set_seconds(3'600);
  connection.Call<v1::SetDemandResponse>(job);

  v1::HeartbeatRequest heartbeat;
  heartbeat.set_agent_id(MakeAgentId(kJobStreamIndex));
  v1::ListAllocationsRequest list;
  list.set_framework_id(job.framework_id());
  v1::ReleaseRequest release;
  release.set_framework_id(job.framework_id());
  while (release.allocations().empty()) {
    connection.Call<v1::HeartbeatResponse>(heartbeat);
    const auto running = connection.Call<v1::ListAllocationsResponse>(list);
    for (const v1::Allocation& member : running.allocations()) {
      v1::ReleaseItem& item = *release.add_allocations();
      item.set_allocation_id(member.id());
      item.mutable_outcome();
    }
  }
  connection.Call<v1::ReleaseResponse>(release);

  v1::RemoveDemandRequest removal;
  removal.set_framework_id(job.framework_id());
  removal.set_demand_id(job.demand_id());
  connection.Call<v1::RemoveDemandResponse>(removal);
}

}  // namespace

int64_t RunJobStream(const std::string& address, const std::atomic<bool>& should_stop) {
  constexpr int kJobsPerForecast = 100;
  Connection connection(address);
  v1::AddAgentRequest agent;
  agent.set_agent_id(MakeAgentId(kJobStreamIndex));
  agent.mutable_resources()->set_text("gpus[DEVICES]:2");
  agent.mutable_heartbeat_timeout()->set_seconds(60);
  connection.Call<v1::AddAgentResponse>(agent);
  v1::AddFrameworkRequest framework = MakeAddFrameworkRequest(kJobStreamIndex, true);
  framework.mutable_spec()->clear_min_offer();
  connection.Call<v1::AddFrameworkResponse>(framework);
  connection.StartWatch([](size_t /*bytes*/) {});

  int64_t jobs = 0;
  while (!should_stop) {
    if (jobs++ % kJobsPerForecast == 0)
      connection.Call<v1::ForecastResponse>(v1::ForecastRequest());
    RunOneJob(connection);
  }
  v1::RemoveAgentRequest removal;
  removal.set_agent_id(agent.agent_id());
  connection.Call<v1::RemoveAgentResponse>(removal);
  return jobs;
}

}  // namespace allot::load
