#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

#include "allot/core/simulation/forecast.h"

namespace allot::simulation {

// The difference between the forecasts with and without a change.
struct WhatIfResult {
  struct EarlyEnd {
    OwnedAllocation allocation;    // Current state.
    std::optional<Notice> notice;  // Unset if the allocation is lost immediately.
  };

  // Each side is unset if the demand has no pending gang in that forecast.
  struct MovedStart {
    std::optional<ExpectedStart> before;
    std::optional<ExpectedStart> after;
  };

  // Each side is unset if the role does not exist in that forecast.
  struct RoleDiff {
    std::optional<RoleView> before;
    std::optional<RoleView> after;
  };

  // Allocations that end early only with the change, or earlier because of it.
  std::vector<EarlyEnd> ended_early;
  std::vector<MovedStart> moved_starts;  // New demands first.
  std::vector<RoleDiff> roles;           // All roles, sorted by name.
  Quantities shortfall;                  // The cluster's guarantee shortfall with the change.
  bool complete = true;
};

// Calls `apply_change` on a copy of the allocator, and returns its error if it fails.
absl::StatusOr<WhatIfResult> RunWhatIf(const AllocatorSnapshot& snapshot,
                                       absl::FunctionRef<absl::Status(Allocator&)> apply_change,
                                       const std::function<ForecastRunLimits()>& make_limits);

}  // namespace allot::simulation
