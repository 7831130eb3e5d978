#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/specs.h"
#include "allot/v1/roles.pb.h"

// Quota computations over a whole plan, which a single RPC cannot validate.
namespace allot::cli {

using RolesByName = std::map<std::string, RoleConfig>;

// Returns the total guarantee that the cluster must cover. Like the server, returns
// FailedPrecondition if a role's guarantee or limit is less than the sum of its descendants'
// guarantees.
absl::StatusOr<Quantities> SumTopLevelGuarantees(const RolesByName& roles);

// Returns updates, children first, that lower each guarantee to the minimum of its `current` and
// `desired` values. After them, the roles can be set to `desired`, parents first, in any number of
// requests: if the quota is valid in both `current` and `desired`, it is valid after every update.
// `desired` must contain every role in `current`.
std::vector<v1::RoleUpdate> ComputeGuaranteeReductions(const RolesByName& current,
                                                       const RolesByName& desired);

}  // namespace allot::cli
