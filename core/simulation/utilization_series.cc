#include "allot/core/simulation/utilization_series.h"

#include <algorithm>

namespace allot::simulation {
namespace {

double GetSecondsBetween(Time from, Time to) {
  return std::chrono::duration<double>(to - from).count();
}

Time FindFirstSubmitTime(std::span<const Job> jobs) {
  return jobs.empty() ? Time() : std::ranges::min_element(jobs, {}, &Job::submit_time)->submit_time;
}

// Adds `amount` to each element of `means`, weighted by its overlap with [`from`, `to`), which is
// measured in steps.
void AccumulateInterval(double amount, double from, double to, std::vector<double>& means) {
  for (auto step = static_cast<size_t>(from); step < means.size(); ++step) {
    const auto begin = static_cast<double>(step);
    if (begin >= to) return;
    means[step] += amount * (std::min(to, begin + 1) - std::max(from, begin));
  }
}

}  // namespace

double ComputeMakespan(std::span<const Job> jobs, std::span<const JobResult> results) {
  const Time first = FindFirstSubmitTime(jobs);
  double span = 0;
  for (const JobResult& result : results) {
    if (result.start)
      span = std::max(span, GetSecondsBetween(first, *result.start + result.run_time));
  }
  return span;
}

UtilizationSeries ComputeUtilizationSeries(std::span<const Job> jobs,
                                           std::span<const JobResult> results,
                                           const Quantities& cluster_total, double span,
                                           size_t step_count) {
  const Time first = FindFirstSubmitTime(jobs);
  const auto to_steps = [&](Time time) {
    return GetSecondsBetween(first, time) / span * static_cast<double>(step_count);
  };
  UtilizationSeries series{.queue_length = std::vector<double>(step_count)};
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!results[i].start) continue;
    const double start = to_steps(*results[i].start);
    AccumulateInterval(1, to_steps(jobs[i].submit_time), start, series.queue_length);
    for (const auto& [name, amount] : jobs[i].requested) {
      if (!cluster_total.Get(name).is_positive()) continue;
      AccumulateInterval(amount.ToDouble() / cluster_total.Get(name).ToDouble(), start,
                         to_steps(*results[i].start + results[i].run_time),
                         series.utilization.try_emplace(name, step_count).first->second);
    }
  }
  return series;
}

}  // namespace allot::simulation
