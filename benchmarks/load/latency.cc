#include <algorithm>
#include <optional>
#include <random>
#include <thread>

#include "allot/benchmarks/load/cluster.h"
#include "allot/benchmarks/load/probe.h"
#include "allot/benchmarks/load/scenarios.h"
#include "allot/benchmarks/load/scheduler.h"

namespace allot::load {
namespace {

// Long enough for the client's and the server's threads to go idle.
constexpr std::chrono::milliseconds kIdleGap{1'200};

void TimePing(Connection& connection, Latencies& latencies) {
  bool answered = false;
  const Clock::time_point start = Clock::now();
  connection.SendPing([&] { answered = true; });
  connection.RunUntil([&] { return answered; });
  latencies.RecordSince(start);
}

// A full cluster in which one framework releases one unit at a time and another waits for the
// offer.
class ReleaseLatencyScenario {
 public:
  ReleaseLatencyScenario(Connection& connection, int agents)
      : connection_(connection), agent_count_(agents) {
    PopulateCluster(connection, agents, 1, 1, 1);
    connection.Call<v1::AddFrameworkResponse>(MakeAddFrameworkRequest(1));
    PollFeed(connection, MakeFrameworkId(1), [this](const v1::OfferResponse& reply) {
      for (const v1::Event& event : reply.events()) {
        if (event.has_offered()) offer_ = event.offered().id();
      }
    });
  }

  void MeasureRelease(Latencies& latencies) {
    if (released_count_ == agent_count_) {
      throw std::runtime_error(
          absl::StrCat("the wake-up scenario needs one agent per sample, but --agents is ",
                       agent_count_, "; raise --agents, or lower --samples"));
    }
    v1::ReleaseRequest release;
    release.set_framework_id(MakeFrameworkId(0));
    release.add_allocations()->set_allocation_id(absl::StrCat("task-", released_count_++));
    const Clock::time_point start = Clock::now();
    connection_.StartCheckedCall<v1::ReleaseResponse>(release, [](const auto& /*reply*/) {});
    connection_.RunUntil([&] { return offer_.has_value(); });
    latencies.RecordSince(start);

    v1::AcceptRequest accept;
    accept.set_framework_id(MakeFrameworkId(1));
    accept.add_allocations()->set_allocation_id(*offer_);
    accept.mutable_allocations(0)->add_offer_ids(*offer_);
    offer_.reset();
    connection_.Call<v1::AcceptResponse>(accept);
  }

 private:
  Connection& connection_;
  const int agent_count_;
  int released_count_ = 0;
  std::optional<std::string> offer_;
};

// Adds a framework and reads its feed until every agent has been offered to it.
void OfferWholeCluster(const std::string& address, int framework, int agents) {
  Connection connection(address);
  connection.Call<v1::AddFrameworkResponse>(MakeAddFrameworkRequest(framework));
  int offers = 0;
  PollFeed(connection, MakeFrameworkId(framework), [&](const v1::OfferResponse& reply) {
    for (const v1::Event& event : reply.events()) {
      if (event.has_snapshot_begin()) offers = 0;
      if (event.has_offered()) ++offers;
    }
  });
  connection.RunUntil([&] { return offers >= agents; });
}

void ListEveryAgent(Connection& connection) {
  v1::ListAgentsRequest request;
  request.set_page_size(10'000);
  do {
    bool answered = false;
    connection.StartCheckedCall<v1::ListAgentsResponse>(
        request, [&](const v1::ListAgentsResponse& page) {
          request.set_page_token(page.next_page_token());
          answered = true;
        });
    connection.RunUntil([&] { return answered; });
  } while (!request.page_token().empty());
}

// Returns a job seeded by `index`: 1 to 8 of an agent's 8 units, for 10 minutes to 8 hours. One in
// 20 is a gang of four.
v1::SetDemandRequest MakeRandomJob(int index, int frameworks) {
  std::mt19937 random(index);
  v1::SetDemandRequest request;
  request.set_framework_id(MakeFrameworkId(index % frameworks));
  request.set_demand_id(absl::StrCat("job-", index));
  v1::DemandSpec& spec = *request.mutable_spec();
  AddUnitResources(1 << (random() % 4), *spec.mutable_unit());
  spec.set_gang_size(random() % 20 == 0 ? 4 : 1);
  spec.set_auto_accept(true);
  spec.mutable_once();
  spec.mutable_duration()->set_seconds(static_cast<int64_t>(600 + (random() % 28'200)));
  return request;
}

// Submits jobs until the agents are full, and then `waiting` more.
void QueueJobs(Connection& connection, int agents, int frameworks, int waiting) {
  CallForEach<v1::AddFrameworkResponse>(
      connection, frameworks, [](int index) { return MakeAddFrameworkRequest(index, true); });
  CallForEach<v1::AddAgentResponse>(connection, agents,
                                    [](int index) { return MakeAddAgentRequest(index, 8); });
  int jobs = 0;
  const auto add_jobs = [&](int count) {
    CallForEach<v1::SetDemandResponse>(
        connection, count, [&](int /*index*/) { return MakeRandomJob(jobs++, frameworks); });
  };
  const auto is_any_waiting = [&] {
    return connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest())
               .cluster()
               .waiting_units() > 0;
  };
  add_jobs(agents * 3 / 2);
  while (!is_any_waiting()) add_jobs(1 + (agents / 50));
  add_jobs(waiting);
}

}  // namespace

void MeasureWakeUp(const Workload& workload, ServerUnderTest& target, Report& report) {
  Connection connection(target.address());
  ReleaseLatencyScenario scenario(connection, workload.agents);
  const auto measure_latency = [&](const std::string& state, int64_t samples, Clock::duration gap) {
    Latencies empty;
    Latencies offers;
    for (int64_t i = 0; i < samples; ++i) {
      std::this_thread::sleep_for(gap);
      TimePing(connection, empty);
      std::this_thread::sleep_for(gap);
      scenario.MeasureRelease(offers);
    }
    report.AddLatencies("empty round trip" + state, empty);
    report.AddLatencies("Release to offer" + state, offers);
    report.AddResult("Release to offer" + state + ", p99 over the empty p50",
                     offers.GetPercentileMs(0.99) / empty.GetPercentileMs(0.5), "round trips",
                     Goal::AtMost(10));
  };
  measure_latency("", workload.samples, {});
  measure_latency(" after idling", std::max<int64_t>(1, workload.duration / kIdleGap), kIdleGap);
}

void MeasureInterference(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kCycles = 5;
  const Goal goal = Goal::AtMost(10);
  Connection connection(target.address());
  PopulateCluster(connection, workload.agents, workload.frameworks, 24, 1);
  const auto probe_while_repeating = [&](const std::function<void()>& work) {
    return ProbeLatencyDuring(target.address(), [&] {
      const Clock::time_point end = Clock::now() + workload.duration / 2;
      while (Clock::now() < end) work();
    });
  };
  report.AddLatencies("small call alone", probe_while_repeating([] {
                        std::this_thread::sleep_for(std::chrono::milliseconds(10));
                      }));

  Latencies during_cycles;
  v1::RemoveFrameworkRequest removal;
  removal.set_framework_id(MakeFrameworkId(workload.frameworks));
  for (int i = 0; i < kCycles; ++i) {
    during_cycles.Merge(ProbeLatencyDuring(target.address(), [&] {
      OfferWholeCluster(target.address(), workload.frameworks, workload.agents);
    }));
    connection.Call<v1::RemoveFrameworkResponse>(removal);
  }
  report.AddLatencies("small call during a full cycle", during_cycles, goal);
  report.AddLatencies("small call during a listing",
                      probe_while_repeating([&] { ListEveryAgent(connection); }), goal);
  report.AddLatencies("small call during a scrape",
                      probe_while_repeating([&] { target.ScrapeMetrics(); }), goal);
  const Clock::time_point start = Clock::now();
  target.ScrapeMetrics();
  report.AddResult("one scrape", 1e3 * ToSeconds(Clock::now() - start), "ms");
}

void MeasureForecast(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kForecasts = 7;
  const int agents = std::max(workload.agents / 10, 4);
  Connection connection(target.address());
  QueueJobs(connection, agents, std::max(workload.frameworks / 50, 1), 2 * agents);

  // Change the state before each forecast, or the server would return the cached one.
  v1::ForecastRequest request;
  request.set_page_size(1);
  int changes = 0;
  const auto time_forecasts = [&] {
    Latencies forecasts;
    for (int i = 0; i < kForecasts; ++i) {
      connection.Call<v1::AddFrameworkResponse>(
          MakeAddFrameworkRequest(workload.frameworks + ++changes, true));
      const Clock::time_point start = Clock::now();
      connection.Call<v1::ForecastResponse>(request);
      forecasts.RecordSince(start);
    }
    return forecasts;
  };
  const Latencies forecasts = time_forecasts();
  const Latencies small_calls = ProbeLatencyDuring(target.address(), time_forecasts);

  int start_count = 0;
  request.set_page_size(10'000);
  do {
    const auto page = connection.Call<v1::ForecastResponse>(request);
    for (const v1::ExpectedStart& start : page.starts()) {
      if (!start.has_expected_start_time()) {
        throw std::runtime_error(
            absl::StrCat("the forecast has no expected_start_time for the demand with uid ",
                         start.demand_uid(), ": ", start.reason()));
      }
      ++start_count;
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());

  report.AddResult("starts in a forecast", start_count, "demands");
  report.AddResult("one forecast, median", forecasts.GetPercentileMs(0.5), "ms",
                   Goal::AtMost(1'000));
  report.AddLatencies("small call during a forecast", small_calls, Goal::AtMost(10));
}

}  // namespace allot::load
