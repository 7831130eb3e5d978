#include <atomic>
#include <future>
#include <list>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

#include "allot/benchmarks/load/cluster.h"
#include "allot/benchmarks/load/scenarios.h"
#include "allot/benchmarks/load/scheduler.h"

namespace allot::load {
namespace {

// Returns calls per second. `start` begins one call, and invokes its argument when the call
// completes.
double MeasureRate(Connection& connection, int in_flight, Clock::duration duration,
                   Latencies& latencies,
                   const std::function<void(const std::function<void()>&)>& start) {
  const Clock::time_point begin = Clock::now();
  const size_t calls = connection.RunPipeline(in_flight, [&](const auto& done) {
    const Clock::time_point now = Clock::now();
    if (now - begin >= duration) return false;
    start([&done, &latencies, now] {
      latencies.RecordSince(now);
      done();
    });
    return true;
  });
  return static_cast<double>(calls) / ToSeconds(Clock::now() - begin);
}

void MeasureBatches(const Workload& workload, const SchedulerOptions& options, int agents,
                    ServerUnderTest& target, Report& report) {
  constexpr int kSchedulerCount = 4;
  Connection connection(target.address());
  PopulateCluster(connection, agents, 0, workload.batch, 0);
  SchedulerCounters counters;
  std::list<Scheduler> schedulers;
  for (int i = 0; i < kSchedulerCount; ++i)
    schedulers.emplace_back(connection, i, options, counters);

  const uint64_t initial_released_count = counters.released;
  const Clock::time_point start = Clock::now();
  connection.RunFor(workload.duration);
  const auto released = static_cast<double>(counters.released - initial_released_count);
  report.AddResult("allocations accepted and released", released / ToSeconds(Clock::now() - start),
                   "/s", Goal::AtLeast(100'000));
  if (counters.rejected_calls > 0) {
    throw std::runtime_error(
        absl::StrCat("the server rejected ", counters.rejected_calls,
                     " Accept calls with FailedPrecondition or NotFound; expected 0"));
  }
  report.AddResult(
      "mean batch",
      static_cast<double>(counters.accepted) / static_cast<double>(counters.accepts.size()), "");
  report.AddLatencies("Accept", counters.accepts);
  report.AddLatencies("Release", counters.releases);
}

}  // namespace

void MeasureMutations(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kMaxAgentCount = 10'000;
  // Empty RPCs and mutations alternate, so that a change in machine speed affects both.
  constexpr int kRounds = 5;
  const int agents = std::min(kMaxAgentCount, workload.agents);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 0, 24, 0);

  int64_t serial = 0;
  v1::UpdateAgentRequest request;
  const auto send_mutation = [&](const std::function<void()>& done) {
    // Use a stride, so that the records of one commit are not adjacent in the store.
    request.set_agent_id(MakeAgentId(++serial * 7'919 % agents));
    (*request.mutable_attributes()->mutable_values())["serial"] = absl::StrCat(serial);
    connection.StartCheckedCall<v1::UpdateAgentResponse>(request, [done](const auto& reply) {
      if (!reply.changed())
        throw std::runtime_error("UpdateAgent returned changed=false for a new attribute value");
      done();
    });
  };
  Latencies empty_latencies;
  Latencies mutation_latencies;
  std::vector<double> empty_rates;
  std::vector<double> mutation_rates;
  for (int round = 0; round < kRounds; ++round) {
    const Clock::duration duration = workload.duration / kRounds;
    empty_rates.push_back(MeasureRate(connection, workload.in_flight, duration, empty_latencies,
                                      [&](const auto& done) { connection.SendPing(done); }));
    mutation_rates.push_back(
        MeasureRate(connection, workload.in_flight, duration, mutation_latencies, send_mutation));
  }
  const double empty_rate = ComputePercentile(empty_rates, 0.5);
  const double mutation_rate = ComputePercentile(mutation_rates, 0.5);
  report.AddResult("empty RPCs", empty_rate, "/s");
  report.AddResult("single mutations", mutation_rate, "/s");
  report.AddResult("single mutations, of the empty RPC's rate", 100 * mutation_rate / empty_rate,
                   "%", Goal::AtLeast(70));
  report.AddLatencies("empty RPC", empty_latencies);
  report.AddLatencies("UpdateAgent", mutation_latencies);
}

void MeasureOpenBatches(const Workload& workload, ServerUnderTest& target, Report& report) {
  // Each of the 16 agents fits one batch, so 16 batches are in flight at once.
  MeasureBatches(workload, {.batch = workload.batch}, 16, target, report);
}

void MeasureWatchedBatches(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kWatchers = 10;
  std::atomic<bool> should_stop = false;
  std::atomic<size_t> bytes = 0;
  std::future<void> watchers = std::async(std::launch::async, [&] {
    Connection connection(target.address());
    for (int i = 0; i < kWatchers; ++i)
      connection.StartWatch([&](size_t message_bytes) { bytes += message_bytes; });
    while (!should_stop) connection.RunFor(std::chrono::milliseconds(100));
  });
  {
    const absl::Cleanup stop = [&] { should_stop = true; };
    MeasureOpenBatches(workload, target, report);
  }
  watchers.get();
  report.AddResult("sent to each watcher",
                   static_cast<double>(bytes) / 1e6 / kWatchers / ToSeconds(workload.duration),
                   "MB/s");
}

void MeasureDemandBatches(const Workload& workload, ServerUnderTest& target, Report& report) {
  MeasureBatches(workload, {.demand = 4 * workload.batch, .batch = workload.batch}, 1'000, target,
                 report);
}

}  // namespace allot::load
