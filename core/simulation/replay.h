#pragma once

// Replays a workload trace through an Allocator, on a simulated clock.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

#include "allot/core/config/options.h"
#include "allot/core/requests.h"
#include "allot/core/simulation/job.h"

namespace allot::simulation {

struct SimulationConfig {
  Options options;
  std::vector<NewAgent> agents;
  std::vector<RoleUpdate> roles;
  // As in DemandSpec. Applied only to jobs that are gangs.
  std::string within;
  std::string prefer_within;
};

// Creates one framework per role and one demand per job. At each timestamp, processes job ends
// first, then arrivals in input order, and then allocation cycles. A job ends after its `run_time`,
// or at its end time if that is earlier. A reclaimed job stops at the notice deadline, and is
// requeued to run from the start.
//
// Returns one result per job. Calls `on_progress` periodically with the number of finished jobs.
absl::StatusOr<std::vector<JobResult>> ReplayJobs(const SimulationConfig& config,
                                                  std::span<const Job> jobs,
                                                  absl::FunctionRef<void(size_t)> on_progress);

}  // namespace allot::simulation
