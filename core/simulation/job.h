#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "allot/core/ids.h"
#include "allot/core/resources/quantities.h"
#include "allot/core/resources/role_path.h"

namespace allot::simulation {

inline constexpr uint32_t kMaxJobMachines = 250'000;

// One job of a workload trace.
struct Job {
  std::string id;
  Time submit_time;
  Duration run_time{};    // Must be positive.
  Duration time_limit{};  // Zero if the job declared none.
  Quantities requested;   // Total over all of the job's machines.
  uint32_t min_machine_count = 1;
  RolePath role;
};

// The simulated result of one job.
struct JobResult {
  // Start of the completed run. Unset if the job could never start.
  std::optional<Time> start;
  Duration run_time{};
  // Number and total duration of the runs that were lost to reclaim.
  uint32_t reclaim_count = 0;
  Duration lost_time{};
  bool rounded_up = false;  // True if the gang was allocated more than the job requested.
  // For a gang: the number of topology levels, from the widest, that have a domain large enough for
  // it, and the number at which it actually ran within one domain.
  uint8_t feasible_level_count = 0;
  uint8_t shared_level_count = 0;
};

}  // namespace allot::simulation
