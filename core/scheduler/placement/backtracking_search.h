#pragma once

// Backtracking searches for gangs that greedy placement fails to place. Each requires a `builder`
// without assignments. They are exact on small clusters and bounded on large ones.

#include <optional>

#include "allot/core/scheduler/placement/placement_builder.h"

namespace allot::core {

// For identical units. Searches for a set of assignments within the quota headroom, when
// reservations or revocable resources make some assignments consume less quota than others.
std::optional<GangAssignment> SearchPlacementWithinQuota(PlacementBuilder& builder,
                                                         const CapacityView& view,
                                                         CycleBudget& budget);

// For a multi-part gang whose parts compete for the same agents.
std::optional<GangAssignment> SearchMultiPartPlacement(PlacementBuilder& builder,
                                                       const CapacityView& view,
                                                       CycleBudget& budget);

}  // namespace allot::core
