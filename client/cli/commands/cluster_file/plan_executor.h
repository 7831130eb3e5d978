#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/commands/cluster_file/plan.h"
#include "allot/client/cli/output/console.h"
#include "allot/v1/forecast.pb.h"

// CheckPlan() and ExecutePlan() issue RPCs concurrently, and show progress on a terminal. An error
// has one line per rejected entry.
namespace allot::cli {

// Validates every step on the server as a dry run. Returns the server's quota warnings, except for
// shortfall warnings, which Plan::shortfall covers.
absl::StatusOr<std::vector<std::string>> CheckPlan(const Plan& plan, const client::Client& server,
                                                   Console& console);

// Applies role changes first, so that a new agent's resources cannot be granted beyond a new limit,
// and removals last. Stops at the first failure, and reports how many changes were applied.
absl::Status ExecutePlan(const Plan& plan, const client::Client& server, Console& console);

// Returns the requests that ExecutePlan() would send, in the same order.
v1::WhatIfRequest ToWhatIfRequest(const Plan& plan);

}  // namespace allot::cli
