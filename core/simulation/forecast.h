#pragma once

// Simulates the future on a copy of an allocator. Assumes that allocations finish at their end
// time, reclaimed allocations are released at their notice deadline, offered units are accepted
// immediately, and no new work arrives.

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/allocator.h"
#include "allot/core/simulation/expected_start.h"

namespace allot::simulation {

// All state needed to copy an allocator.
struct AllocatorSnapshot {
  Options options;
  Time now;
  std::vector<Changes> records;  // In an order that is valid for Allocator::ApplyChanges().
  UnavailableSet unavailable;
  HeuristicState heuristic_state;
};

// In the copy, frameworks and agents never time out or recover, and usage and history are not
// recorded.
absl::StatusOr<Allocator> CreateAllocatorFromSnapshot(const AllocatorSnapshot& snapshot);

struct Forecast {
  std::vector<ExpectedStart> starts;  // Sorted by uid.
  // Initial allocations that end early, each with its reclaim notice, or with nullopt if it is
  // lost.
  std::map<Uid, std::optional<Notice>> ended_early;
  // Role state after the initial notices have reached their deadlines.
  std::vector<RoleView> roles;
  Time end_time;
  bool complete = true;  // False if a limit stopped the simulation.
};

struct ForecastRunLimits {
  Duration horizon = std::chrono::days(365);
  // Polled between steps, which take tens of milliseconds at most. Returning false stops the
  // simulation.
  std::function<bool()> should_continue = [] { return true; };
  // If true, computes no start times, and stops once the first notices are due and all drains have
  // started.
  bool notices_only = false;
  Time min_end_time;
};

// `allocator` must come from CreateAllocatorFromSnapshot(`snapshot`), and may have been modified
// since. The simulation consumes its state.
Forecast RunForecast(Allocator& allocator, const AllocatorSnapshot& snapshot,
                     const ForecastRunLimits& limits);

}  // namespace allot::simulation
