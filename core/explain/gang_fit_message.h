#pragma once

// Builds the message that explains why a whole gang does not fit.

#include <optional>
#include <string>

#include "allot/core/scheduler/demand/demand.h"

namespace allot::core {

// Returns the index of the first requested part that does not fit even on its own, if any.
std::optional<uint32_t> FindNonFittingPart(const ClusterState& state, const GangRequest& request,
                                           const CapacityView& view);

// Returns a message such as "the best rack has room on only 3 of the 4 agents that it needs".
// Requires that the gang does not fit in `view`.
std::string DescribeGangFitFailure(const ClusterState& state, const Demand& demand,
                                   const CapacityView& view);

}  // namespace allot::core
