#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "allot/core/simulation/job.h"

namespace allot::simulation {

// Statistics of a set of completed jobs. Times are in seconds, and a wait lasts until the start of
// the completed run.
struct JobStats {
  size_t job_count = 0;
  double mean_wait = 0;
  double median_wait = 0;
  double p95_wait = 0;
  double max_wait = 0;
  // Mean of max(1, (wait + run) / max(run, 10 s)).
  double mean_bounded_slowdown = 0;
  uint64_t reclaim_count = 0;
  size_t timed_out_count = 0;  // Jobs that reached their end time before completing.
  // By resource name: the fraction of the cluster that the jobs used over the whole span, including
  // reclaimed runs.
  std::map<std::string, double> utilization;
};

// Counts the gangs that could fit in one domain of `level`.
struct LocalityStats {
  std::string level;
  size_t eligible_count = 0;
  size_t colocated_count = 0;  // Those that actually ran in one domain.
};

struct Summary {
  double span = 0;  // Seconds from the first submission to the last end, over the jobs that ran.
  size_t never_started_count = 0;
  JobStats all;
  std::map<RolePath, JobStats> by_role;
  std::vector<LocalityStats> locality;
};

Summary SummarizeReplay(std::span<const Job> jobs, std::span<const JobResult> results,
                        const Quantities& cluster_total,
                        const std::vector<std::string>& topology = {});

// Groups the wait statistics by the requested amount of `name`, in buckets with upper bounds 0, 1,
// 2, 4, 8 and so on.
std::map<double, JobStats> SummarizeBySize(std::span<const Job> jobs,
                                           std::span<const JobResult> results,
                                           const std::string& name);

}  // namespace allot::simulation
