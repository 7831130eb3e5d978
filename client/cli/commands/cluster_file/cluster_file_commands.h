#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/commands/cluster_file/plan.h"
#include "allot/client/cli/invocation.h"

namespace allot::cli {

// Returns the plan that makes the live cluster match the cluster files at `paths`.
absl::StatusOr<Plan> BuildPlanFromFiles(Invocation& invocation,
                                        const std::vector<std::string>& paths, PlanOptions options);

}  // namespace allot::cli
