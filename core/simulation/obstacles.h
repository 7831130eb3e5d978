#pragma once

#include <functional>
#include <span>

#include "allot/core/allocator.h"
#include "allot/core/simulation/expected_start.h"

namespace allot::simulation {

// Sets the obstacle of each of `starts` that has no time. `allocator` must have been simulated
// until only allocations without an end time remain.
void SetObstacles(Allocator& allocator, std::span<ExpectedStart> starts,
                  const std::function<bool()>& should_continue);

// For a simulation that stopped at a limit: sets only the obstacles that would remain after all
// allocations end.
void SetPermanentObstacles(const Allocator& allocator, std::span<ExpectedStart> starts);

}  // namespace allot::simulation
