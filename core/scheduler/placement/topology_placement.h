#pragma once

// Topology-aware placement: places a gang in as few domains as the free resources allow.

#include <optional>

#include "allot/core/scheduler/placement/planner.h"

namespace allot::core {

struct TopologyPreferences {
  std::optional<TopologyLevel> prefer_within;
  // The location of the existing gang that the units join, or null.
  const TopologyPath* gang_location = nullptr;
  const ResourceQuantities* full_size = nullptr;  // See PlanInBestFitDomain().
};

// Like PlanGang(), but applies `preferences`, which never cause a failure. A preference falls back
// level by level, and finally to as few domains as possible.
PlacementPlan PlanWithTopologyPreferences(const ClusterState& state, const GangRequest& request,
                                          const CapacityView& view, CycleBudget& budget,
                                          const TopologyPreferences& preferences,
                                          PlacementStrategy strategy);

}  // namespace allot::core
