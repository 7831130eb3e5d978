// Tests of the simulator, including a comparison with a reference implementation of EASY
// backfilling.

#include <algorithm>
#include <random>

#include "allot/core/simulation/machine_inventory.h"
#include "allot/core/simulation/replay.h"
#include "allot/core/simulation/summary.h"
#include "allot/core/simulation/utilization_series.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using simulation::Job;
using simulation::JobResult;
using std::chrono::seconds;

constexpr int kProcessorCount = 12;

int GetCpuCount(const Job& job) {
  return static_cast<int>(job.requested.Get("cpus").whole_units());
}

class ReferenceEasyBackfill {
 public:
  ReferenceEasyBackfill(const std::vector<Job>& jobs, bool shortest_first)
      : jobs_(jobs), shortest_first_(shortest_first), starts_(jobs.size()) {}

  std::vector<Time> ComputeStartTimes() {
    for (size_t next = 0; next < jobs_.size() || !running_.empty();) {
      now_ = next < jobs_.size() ? jobs_[next].submit_time : Time::max();
      for (const size_t job : running_) now_ = std::min(now_, GetEndTime(job));
      std::erase_if(running_, [&](size_t job) { return GetEndTime(job) == now_; });
      while (next < jobs_.size() && jobs_[next].submit_time == now_) queue_.push_back(next++);
      while (!queue_.empty() && GetCpuCount(jobs_[queue_[0]]) <= CountFreeCpusAt(now_))
        StartJob(queue_[0]);
      if (!queue_.empty()) BackfillJobs();
    }
    return starts_;
  }

 private:
  Time GetEndTime(size_t job) const {
    return starts_[job] + std::min(jobs_[job].run_time, jobs_[job].time_limit);
  }

  int CountFreeCpusAt(Time time) const {
    int free = kProcessorCount;
    for (const size_t job : running_)
      free -= starts_[job] + jobs_[job].time_limit > time ? GetCpuCount(jobs_[job]) : 0;
    return free;
  }

  void StartJob(size_t job) {
    starts_[job] = now_;
    running_.push_back(job);
    std::erase(queue_, job);
  }

  void BackfillJobs() {
    const int required = GetCpuCount(jobs_[queue_[0]]);
    Time planned = now_;
    while (CountFreeCpusAt(planned) < required) planned += 1s;
    std::vector<size_t> candidates(queue_.begin() + 1, queue_.end());
    if (shortest_first_)
      std::ranges::stable_sort(candidates, {}, [&](size_t job) { return jobs_[job].time_limit; });
    for (const size_t job : candidates) {
      const int size = GetCpuCount(jobs_[job]);
      if (size <= CountFreeCpusAt(now_) &&
          (now_ + jobs_[job].time_limit <= planned || size + required <= CountFreeCpusAt(planned)))
        StartJob(job);
    }
  }

  const std::vector<Job>& jobs_;
  const bool shortest_first_;
  std::vector<Time> starts_;
  std::vector<size_t> queue_;
  std::vector<size_t> running_;
  Time now_;
};

// Times are small multiples of 10 s, so that simultaneous events are common.
std::vector<Job> GenerateJobs(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto sample_positive_integer = [&](uint64_t maximum) {
    return static_cast<int64_t>(1 + (random() % maximum));
  };
  std::vector<Job> jobs(80);
  Time now;
  for (Job& job : jobs) {
    job.submit_time = now += seconds(10 * (sample_positive_integer(4) - 1));
    job.run_time = seconds(10 * sample_positive_integer(12));
    job.time_limit = seconds(10 * sample_positive_integer(20));
    job.requested.Set(
        "cpus",
        Scalar::FromUnits(sample_positive_integer(sample_positive_integer(kProcessorCount))));
  }
  return jobs;
}

std::vector<NewAgent> MakeAgents(int count, const std::string& resources) {
  std::vector<NewAgent> agents;
  agents.reserve(count);
  for (int i = 0; i < count; ++i) {
    agents.push_back(
        {.profile = {AgentId(absl::StrCat("n", i))}, .resources = MakeResources(resources)});
  }
  return agents;
}

std::vector<JobResult> ReplayJobs(const simulation::SimulationConfig& config,
                                  const std::vector<Job>& jobs) {
  return RequireOk(simulation::ReplayJobs(config, jobs, [](size_t) {}));
}

TEST(SimulationTest, MatchesReferenceEasyBackfill) {
  ForEachSeed(40, [](uint64_t seed) {
    const std::vector<Job> jobs = GenerateJobs(seed);
    const bool shortest_first = seed % 2 == 0;
    const Options options{
        .backfill_order = shortest_first ? BackfillOrder::kShortest : BackfillOrder::kQueue,
        .max_wait = 2min,
        .reclaim_interval = {}};
    for (const int agent_count : {1, kProcessorCount}) {
      std::vector<Time> starts;
      for (const JobResult& result : ReplayJobs(
               {options,
                MakeAgents(agent_count, absl::StrCat("cpus:", kProcessorCount / agent_count))},
               jobs)) {
        starts.push_back(result.start.value());
      }
      ASSERT_EQ(starts, ReferenceEasyBackfill(jobs, shortest_first).ComputeStartTimes())
          << "agents: " << agent_count;
    }
  });
}

TEST(SimulationTest, RerunsPreemptedJobAndNeverStartsOversizedJob) {
  const std::vector<Job> jobs = {{.id = "borrower",
                                  .run_time = 1h,
                                  .requested = MakeQuantities("gpus:16"),
                                  .role = MakeRole("a")},
                                 {.id = "owner",
                                  .submit_time = Time(10min),
                                  .run_time = 5min,
                                  .requested = MakeQuantities("gpus:8"),
                                  .role = MakeRole("b")},
                                 {.id = "too large",
                                  .run_time = 1s,
                                  .requested = MakeQuantities("gpus:17"),
                                  .role = MakeRole("a")},
                                 {.id = "over its limit",
                                  .run_time = 1s,
                                  .requested = MakeQuantities("gpus:9"),
                                  .role = MakeRole("b")},
                                 {.id = "cut",
                                  .submit_time = Time(2h),
                                  .run_time = 3h,
                                  .time_limit = 9h,
                                  .requested = MakeQuantities("gpus:1"),
                                  .role = MakeRole("b")}};
  const RoleUpdate lender{.role = MakeRole("b"),
                          .guarantee = MakeQuantities("gpus:8"),
                          .limit = MakeLimits("gpus:8"),
                          .lend = true,
                          .max_duration = 2h};
  const std::vector<JobResult> results =
      ReplayJobs({{.reclaim_interval = {}}, MakeAgents(2, "gpus:8"), {lender}}, jobs);
  EXPECT_EQ(results[1].start, Time(11min));
  EXPECT_EQ(results[0].start, Time(16min));

  const simulation::Summary summary =
      simulation::SummarizeReplay(jobs, results, MakeQuantities("gpus:16"));
  EXPECT_EQ(summary.never_started_count, 2U);
  EXPECT_EQ(summary.span, 4 * 3600);
  EXPECT_EQ(summary.all.reclaim_count, 1U);
  EXPECT_EQ(summary.all.timed_out_count, 1U);
  EXPECT_EQ(summary.all.mean_wait, 340);
  EXPECT_EQ(summary.all.median_wait, 60);
  EXPECT_EQ(summary.all.p95_wait, 960);
  EXPECT_DOUBLE_EQ(summary.by_role.at(MakeRole("b")).mean_bounded_slowdown, 1.1);
  EXPECT_DOUBLE_EQ(summary.all.utilization.at("gpus"), ((16 * 71) + (8 * 5) + 120) / (16.0 * 240));
}

TEST(SimulationTest, ContinuesJobAfterNoticeIsWithdrawn) {
  const Quantities half = MakeQuantities("gpus:4");
  const std::vector<JobResult> results = ReplayJobs(
      {{.reclaim_interval = {}},
       MakeAgents(1, "gpus:8"),
       {{.role = MakeRole("o"), .guarantee = half, .lend = true}}},
      {{.run_time = 60s, .requested = half, .role = MakeRole("z")},
       {.submit_time = Time(1s),
        .run_time = 100s,
        .time_limit = 100s,
        .requested = half,
        .role = MakeRole("z")},
       {.submit_time = Time(30s), .run_time = 10s, .requested = half, .role = MakeRole("o")}});
  EXPECT_EQ(results[2].start, Time(60s));
  EXPECT_EQ(results[1].reclaim_count, 0U);
}

TEST(SimulationTest, ComputesUtilizationSeriesAndSizeBuckets) {
  const Time first = Time() + seconds(1'000);
  const std::vector<Job> jobs = {
      {.submit_time = first, .requested = MakeQuantities("cpus:3")},
      {.submit_time = first + seconds(5), .requested = MakeQuantities("cpus:4;fpgas:1")},
      {.submit_time = first, .requested = MakeQuantities("cpus:0.5")},
      {.submit_time = first, .requested = MakeQuantities("cpus:9")}};
  const std::vector<JobResult> results = {
      {first, seconds(15)}, {first + seconds(20), seconds(20)}, {first, seconds(10)}, {}};
  ASSERT_EQ(simulation::ComputeMakespan(jobs, results), 40);
  const simulation::UtilizationSeries series =
      simulation::ComputeUtilizationSeries(jobs, results, MakeQuantities("cpus:4"), 40, 4);
  EXPECT_EQ(series.queue_length, (std::vector<double>{0.5, 1, 0, 0}));
  EXPECT_EQ(series.utilization, (decltype(series.utilization){{"cpus", {0.875, 0.375, 1, 1}}}));

  const auto by_size = simulation::SummarizeBySize(jobs, results, "cpus");
  ASSERT_EQ(by_size.size(), 2U);
  EXPECT_EQ(by_size.at(1).job_count, 1U);
  EXPECT_EQ(by_size.at(4).mean_wait, 7.5);
}

TEST(SimulationTest, SplitsJobAcrossFewestMachines) {
  std::vector<NewAgent> agents = MakeAgents(8, "gpus:4;mem:100");
  agents.push_back(MakeAgents(1, "gpus:8;mem:100")[0]);
  const simulation::MachineInventory fleet(agents);
  const auto format_gang = [&](const char* needs, uint32_t machines = 1) {
    const auto found =
        fleet.SplitIntoGang({.requested = MakeQuantities(needs), .min_machine_count = machines});
    return found ? absl::StrCat(found->size, " of ", ToString(found->unit)) : "none";
  };
  EXPECT_EQ(format_gang("gpus:8;fpgas:1"), "1 of gpus:8");
  EXPECT_EQ(format_gang("gpus:16"), "4 of gpus:4");
  EXPECT_EQ(format_gang("gpus:1.5;mem:201"), "3 of gpus:0.5;mem:67");
  EXPECT_EQ(format_gang("gpus:3", 2), "2 of gpus:2");
  EXPECT_EQ(format_gang("gpus:41"), "none");
}

}  // namespace
}  // namespace allot::testing
