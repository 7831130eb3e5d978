#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "allot/core/simulation/job.h"

namespace allot::simulation {

// Utilization and queue length of a replay over time, as a mean per step. For a reclaimed job, only
// the completed run counts as utilization, and all earlier time counts as waiting.
struct UtilizationSeries {
  // By resource name, as fractions of the cluster total.
  std::map<std::string, std::vector<double>> utilization;
  std::vector<double> queue_length;
};

// Divides the `span` seconds after the first submission into `step_count` equal steps.
UtilizationSeries ComputeUtilizationSeries(std::span<const Job> jobs,
                                           std::span<const JobResult> results,
                                           const Quantities& cluster_total, double span,
                                           size_t step_count);

// Returns the seconds from the first submission to the last job end.
double ComputeMakespan(std::span<const Job> jobs, std::span<const JobResult> results);

}  // namespace allot::simulation
