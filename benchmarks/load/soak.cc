#include <algorithm>
#include <future>
#include <list>
#include <set>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

#include "allot/benchmarks/load/cluster.h"
#include "allot/benchmarks/load/job_stream.h"
#include "allot/benchmarks/load/scenarios.h"
#include "allot/benchmarks/load/scheduler.h"

namespace allot::load {
namespace {

constexpr int kSoakAgentUnits = 20;

// Continuously replaces the oldest agent, and a short-lived framework and its role, with new ones.
class ChurnGenerator {
 public:
  ChurnGenerator(Connection& connection, int agents)
      : connection_(connection), agent_count_(agents) {}

  void RunStep() {
    if (paused_) return;
    v1::RemoveAgentRequest agent;
    agent.set_agent_id(MakeAgentId(replaced_count_));
    v1::RemoveFrameworkRequest framework;
    framework.set_framework_id(MakeFrameworkId(kFirstFramework + replaced_count_ - 1));
    SendRequest<v1::RemoveAgentResponse>(agent);
    SendRequest<v1::RemoveFrameworkResponse>(framework);
    SendRequest<v1::AddAgentResponse>(
        MakeAddAgentRequest(replaced_count_ + agent_count_, kSoakAgentUnits));
    SendRequest<v1::AddFrameworkResponse>(
        MakeAddFrameworkRequest(kFirstFramework + replaced_count_));
    ++replaced_count_;
  }

  void Pause() { paused_ = true; }
  bool IsIdle() const { return calls_in_flight_ == 0; }
  int64_t replaced_count() const { return replaced_count_; }
  std::set<std::string> ListLiveAgents() const {
    std::set<std::string> live;
    for (int i = 0; i < agent_count_; ++i) live.insert(MakeAgentId(replaced_count_ + i));
    return live;
  }

 private:
  static constexpr int kFirstFramework = 1'000;

  template <typename Response>
  void SendRequest(const google::protobuf::Message& request) {
    ++calls_in_flight_;
    connection_.StartCheckedCall<Response>(request, [this](const Response& /*reply*/) {
      if (--calls_in_flight_ == 0)
        connection_.ScheduleAfter(std::chrono::milliseconds(20), [this] { RunStep(); });
    });
  }

  Connection& connection_;
  const int agent_count_;
  int64_t replaced_count_ = 0;
  int calls_in_flight_ = 0;
  bool paused_ = false;
};

// Throws unless the server lists exactly the allocations acknowledged to `schedulers` on `agents`,
// and its totals match them.
void VerifyClusterState(Connection& connection, const std::list<Scheduler>& schedulers,
                        const std::set<std::string>& agents) {
  std::set<std::string> expected;
  for (const Scheduler& scheduler : schedulers) {
    for (const auto& [id, agent] : scheduler.allocations()) {
      if (agents.contains(agent))
        expected.insert(absl::StrCat(scheduler.framework(), " ", id, " ", agent));
    }
  }
  std::set<std::string> listed;
  v1::ListAllocationsRequest request;
  do {
    const auto page = connection.Call<v1::ListAllocationsResponse>(request);
    for (const v1::Allocation& allocation : page.allocations()) {
      listed.insert(absl::StrCat(allocation.framework_id(), " ", allocation.id(), " ",
                                 allocation.agent_id()));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());

  const v1::Cluster cluster =
      connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest()).cluster();
  const auto get_cpus = [](const v1::Amounts& amounts) {
    return amounts.regular().contains("cpus") ? static_cast<size_t>(amounts.regular().at("cpus"))
                                              : 0;
  };
  if (listed != expected || get_cpus(cluster.allocated()) != expected.size() ||
      get_cpus(cluster.total()) != agents.size() * kSoakAgentUnits ||
      get_cpus(cluster.free()) + get_cpus(cluster.offered()) + get_cpus(cluster.allocated()) !=
          get_cpus(cluster.total())) {
    throw std::runtime_error(absl::StrCat("the cluster state is inconsistent: the schedulers have ",
                                          expected.size(), " allocations, and the server lists ",
                                          listed.size(),
                                          "; cluster: ", cluster.ShortDebugString()));
  }
}

// Returns the growth from the middle sample to the last, in percent.
double ComputeGrowthPercent(const std::vector<double>& samples) {
  const double middle = samples[samples.size() / 2 - 1];
  return middle == 0 ? 0 : 100 * (samples.back() / middle - 1);
}

}  // namespace

void MeasureScale(const Workload& workload, ServerUnderTest& target, Report& report) {
  const int allocations_per_agent = workload.allocations / workload.agents;
  const Clock::time_point start = Clock::now();
  Connection loader(target.address());
  PopulateCluster(loader, workload.agents, workload.frameworks, allocations_per_agent + 4,
                  allocations_per_agent);
  report.AddResult("loading through the API", ToSeconds(Clock::now() - start), "s");
  report.AddResult("resident", target.GetResidentMegabytes(), "MB", Goal::AtMost(700));
  report.AddResult("store", target.GetStoreMegabytes(), "MB");

  report.AddResult("serving after a restart", ToSeconds(target.KillAndRestart()), "s",
                   Goal::AtMost(4));
  Connection connection(target.address());
  const v1::Cluster cluster =
      connection.Call<v1::GetClusterResponse>(v1::GetClusterRequest()).cluster();
  if (std::cmp_not_equal(cluster.allocation_count(), allocations_per_agent * workload.agents)) {
    throw std::runtime_error(absl::StrCat("the server has ", cluster.allocation_count(),
                                          " allocations after the restart; expected ",
                                          allocations_per_agent * workload.agents));
  }
  report.AddResult("agents", cluster.agent_count(), "");
  report.AddResult("frameworks", cluster.framework_count(), "");
  report.AddResult("allocations", cluster.allocation_count(), "");
  report.AddResult("peak resident after the restart", target.GetPeakResidentMegabytes(), "MB",
                   Goal::AtMost(700));

  std::this_thread::sleep_for(workload.duration / 10);
  const double initial_cpu_seconds = target.GetCpuSeconds();
  std::this_thread::sleep_for(workload.duration);
  report.AddResult(
      "idle", 100 * (target.GetCpuSeconds() - initial_cpu_seconds) / ToSeconds(workload.duration),
      "% of a core", Goal::AtMost(1));
}

void RunSoakTest(const Workload& workload, ServerUnderTest& target, Report& report) {
  constexpr int kSchedulerCount = 8;
  constexpr int kSampleCount = 10;
  constexpr int kReadingsPerSample = 50;
  const int agents = std::min(1'000, workload.agents);
  Connection connection(target.address());
  PopulateCluster(connection, agents, 0, kSoakAgentUnits, 0);
  SchedulerCounters counters;
  std::list<Scheduler> schedulers;
  for (int i = 0; i < kSchedulerCount; ++i) {
    const int demand = i % 2 == 0 ? agents * kSoakAgentUnits / kSchedulerCount : 0;
    schedulers.emplace_back(
        connection, i, SchedulerOptions{demand, workload.batch, std::chrono::seconds(1)}, counters);
  }
  ChurnGenerator churn(connection, agents);
  churn.RunStep();
  std::atomic<bool> should_stop = false;
  auto jobs =
      std::async(std::launch::async, [&] { return RunJobStream(target.address(), should_stop); });
  absl::Cleanup stop_jobs = [&] { should_stop = true; };

  std::vector<double> resident;
  std::vector<double> store;
  for (int sample = 1; sample <= kSampleCount; ++sample) {
    // The store's journal grows and shrinks constantly, so each sample is the maximum of many
    // readings.
    double& max_resident = resident.emplace_back();
    double& max_stored = store.emplace_back();
    for (int reading = 0; reading < kReadingsPerSample; ++reading) {
      connection.RunFor(workload.duration / (kSampleCount * kReadingsPerSample));
      max_resident = std::max(max_resident, target.GetResidentMegabytes());
      max_stored = std::max(max_stored, target.GetStoreMegabytes());
    }
    const std::string label_suffix = absl::StrCat(", most in tenth ", sample);
    report.AddResult("resident" + label_suffix, max_resident, "MB");
    report.AddResult("store" + label_suffix, max_stored, "MB");
  }
  std::move(stop_jobs).Invoke();
  report.AddResult("jobs run", static_cast<double>(jobs.get()), "");
  churn.Pause();
  for (Scheduler& scheduler : schedulers) scheduler.Pause();
  connection.RunUntil(
      [&] { return churn.IsIdle() && std::ranges::all_of(schedulers, &Scheduler::IsIdle); });
  VerifyClusterState(connection, schedulers, churn.ListLiveAgents());
  target.KillAndRestart();
  Connection restarted(target.address());
  VerifyClusterState(restarted, schedulers, churn.ListLiveAgents());

  report.AddResult("resident, growth over the second half", ComputeGrowthPercent(resident), "%",
                   Goal::AtMost(10));
  report.AddResult("store, growth over the second half", ComputeGrowthPercent(store), "%",
                   Goal::AtMost(10));
  report.AddResult("allocations accepted", static_cast<double>(counters.accepted), "");
  report.AddResult("accepts refused since an agent had gone",
                   static_cast<double>(counters.rejected_calls), "");
  report.AddResult("agents, frameworks and roles replaced, each",
                   static_cast<double>(churn.replaced_count()), "");
  report.AddLatencies("Accept", counters.accepts);
  report.AddLatencies("Release", counters.releases);
}

}  // namespace allot::load
