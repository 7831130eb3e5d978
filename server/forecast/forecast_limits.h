#pragma once

#include <chrono>
#include <cstddef>

#include "allot/core/base/durations.h"

namespace allot::server {

struct ForecastLimits {
  // Maximum total number of agents, frameworks, allocations, demands and runs. A forecast copies
  // each of them in memory.
  size_t max_object_count = 500'000;
  // Time limit for copying the allocator and running the simulation.
  Duration timeout = std::chrono::seconds(5);
};

}  // namespace allot::server
