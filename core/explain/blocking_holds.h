#pragma once

#include <optional>

#include "allot/core/explanation.h"
#include "allot/core/scheduler/demand_scheduler.h"

namespace allot::core {

// If the gang of `demand` fits the free resources within its role limits but cannot be granted,
// returns a gate that names the holds on those resources or on their quota. Otherwise returns
// nullopt.
std::optional<Gate> DescribeBlockingHolds(const ClusterState& state,
                                          DemandScheduler& demand_scheduler, const Demand& demand);

}  // namespace allot::core
