#include "allot/benchmarks/load/probe.h"

#include <future>

#include "allot/benchmarks/load/cluster.h"

namespace allot::load {

Latencies ProbeLatencyDuring(const std::string& address, const std::function<void()>& work) {
  Connection connection(address);
  v1::GetAgentRequest read;
  read.set_agent_id(MakeAgentId(0));
  connection.Call<v1::GetAgentResponse>(read);
  v1::UpdateFrameworkRequest update;
  update.set_framework_id(MakeFrameworkId(0));

  Latencies latencies;
  auto work_result = std::async(std::launch::async, work);
  do {
    (*update.mutable_labels()->mutable_values())["probe"] =
        absl::StrCat(Clock::now().time_since_epoch().count());
    const Clock::time_point start = Clock::now();
    if (latencies.size() % 2 == 0) {
      connection.Call<v1::GetAgentResponse>(read);
    } else {
      connection.Call<v1::UpdateFrameworkResponse>(update);
    }
    latencies.RecordSince(start);
  } while (work_result.wait_for(std::chrono::microseconds(500)) != std::future_status::ready);
  work_result.get();
  return latencies;
}

}  // namespace allot::load
