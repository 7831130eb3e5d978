#include "allot/core/simulation/summary.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <vector>

namespace allot::simulation {
namespace {

double ToSeconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

class JobStatsAccumulator {
 public:
  void AddJob(const Job& job, const JobResult& result) {
    constexpr double kMinRunSeconds = 10;
    const double wait = waits_.emplace_back(ToSeconds(*result.start - job.submit_time));
    const double run = ToSeconds(result.run_time);
    sums_.mean_wait += wait;
    sums_.mean_bounded_slowdown += std::max(1.0, (wait + run) / std::max(run, kMinRunSeconds));
    sums_.reclaim_count += result.reclaim_count;
    if (result.run_time < job.run_time) ++sums_.timed_out_count;
    for (const auto& [name, amount] : job.requested)
      resource_seconds_[name] += amount.ToDouble() * ToSeconds(result.run_time + result.lost_time);
  }

  JobStats ComputeStats(const Quantities& cluster_total, double span) {
    if (waits_.empty()) return {};
    std::ranges::sort(waits_);
    const size_t count = waits_.size();
    JobStats stats{
        .job_count = count,
        .mean_wait = sums_.mean_wait / static_cast<double>(count),
        .median_wait = (waits_[(count - 1) / 2] + waits_[count / 2]) / 2,
        .p95_wait = waits_[((count * 95) - 1) / 100],  // Nearest-rank method.
        .max_wait = waits_.back(),
        .mean_bounded_slowdown = sums_.mean_bounded_slowdown / static_cast<double>(count),
        .reclaim_count = sums_.reclaim_count,
        .timed_out_count = sums_.timed_out_count};
    for (const auto& [name, resource_seconds] : resource_seconds_) {
      if (cluster_total.Get(name).is_positive())
        stats.utilization[name] = resource_seconds / cluster_total.Get(name).ToDouble() / span;
    }
    return stats;
  }

 private:
  JobStats sums_;
  std::vector<double> waits_;
  std::map<std::string, double> resource_seconds_;
};

}  // namespace

Summary SummarizeReplay(std::span<const Job> jobs, std::span<const JobResult> results,
                        const Quantities& cluster_total, const std::vector<std::string>& topology) {
  Summary summary;
  for (const std::string& level : topology) summary.locality.push_back({level});
  JobStatsAccumulator all;
  std::map<RolePath, JobStatsAccumulator> by_role;
  Time first = Time::max();
  Time last = Time::min();
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!results[i].start) {
      ++summary.never_started_count;
      continue;
    }
    first = std::min(first, jobs[i].submit_time);
    last = std::max(last, *results[i].start + results[i].run_time);
    for (size_t level = 0;
         level < std::min<size_t>(results[i].feasible_level_count, topology.size()); ++level) {
      ++summary.locality[level].eligible_count;
      if (level < results[i].shared_level_count) ++summary.locality[level].colocated_count;
    }
    all.AddJob(jobs[i], results[i]);
    by_role[jobs[i].role].AddJob(jobs[i], results[i]);
  }
  if (first < last) summary.span = ToSeconds(last - first);
  summary.all = all.ComputeStats(cluster_total, summary.span);
  for (auto& [role, accumulator] : by_role)
    summary.by_role[role] = accumulator.ComputeStats(cluster_total, summary.span);
  return summary;
}

std::map<double, JobStats> SummarizeBySize(std::span<const Job> jobs,
                                           std::span<const JobResult> results,
                                           const std::string& name) {
  std::map<double, JobStatsAccumulator> accumulators;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto size = static_cast<uint64_t>(std::ceil(jobs[i].requested.Get(name).ToDouble()));
    if (results[i].start) {
      accumulators[size == 0 ? 0 : static_cast<double>(std::bit_ceil(size))].AddJob(jobs[i],
                                                                                    results[i]);
    }
  }
  std::map<double, JobStats> by_size;
  for (auto& [upper_bound, accumulator] : accumulators)
    by_size[upper_bound] = accumulator.ComputeStats({}, 0);
  return by_size;
}

}  // namespace allot::simulation
