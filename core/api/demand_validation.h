#pragma once

// Validation of the DemandSpec passed to SetDemand.

#include "absl/status/statusor.h"

#include "allot/core/api/object_limits.h"
#include "allot/core/scheduler/placement/total_capacity_cache.h"

namespace allot::core {

absl::Status CheckParts(const DemandSpec& spec);
absl::Status CheckUnits(const ClusterState& state, const DemandSpec& spec,
                        NewNameLimitChecker& name_checker);
// Validates the fields that CheckUnits() does not, and compiles the selectors. `previous` is null
// for a new demand.
absl::StatusOr<DemandSelectors> CheckDemand(const ClusterState& state, const DemandSpec& spec,
                                            const Demand* previous);
// Rejects a gang that could not run on the empty cluster.
absl::Status CheckFeasibility(const ClusterState& state, TotalCapacityCache& total_capacity,
                              const GangRequest& request);
// Requires that existing allocations with demand id `id` belong to `requested_role`.
absl::Status CheckExistingUnitRole(const DemandRegistry& registry, const DemandId& id,
                                   const FrameworkRole& requested_role);
// For a spec with parts or an elastic gang, requires that each existing allocation with demand id
// `id` keeps its part and its growth step. `spec` must be valid.
absl::Status CheckExistingGangShape(const DemandRegistry& registry, const Framework& framework,
                                    const DemandId& id, const DemandSpec& spec);

}  // namespace allot::core
