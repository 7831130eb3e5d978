#pragma once

#include <optional>

#include "allot/core/records.h"
#include "allot/core/scheduler/demand_scheduler.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Converts demands, with their holds, runs and payloads, to and from stored records. An instance
// has no state of its own, so one load may span several instances.
class DemandPersistence {
 public:
  DemandPersistence(ClusterState& state, DemandScheduler& scheduler)
      : state_(state), scheduler_(scheduler) {}

  // Appends to `changes` the demands, runs and payloads of `dirty_keys`, and consumes those keys.
  void CollectChanges(DirtyKeys& dirty_keys, Changes& changes) const;

  // Suspends scheduling, and converts each hold to its record, since the agents that it points to
  // may be removed. A no-op if loading has already begun.
  void BeginLoading();
  // Creates or replaces a demand. Requires a validated `record`, and `selectors` compiled from it.
  void LoadDemand(Framework& framework, const DemandRecord& record, DemandSelectors selectors);
  // Upgrades the demands of format 1, restores the holds, and resumes scheduling.
  void FinishLoading();

 private:
  ClusterState& state_;
  DemandScheduler& scheduler_;
};

}  // namespace allot::core
