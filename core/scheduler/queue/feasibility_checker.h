#pragma once

#include <cstdint>

#include "allot/core/scheduler/placement/total_capacity_cache.h"
#include "allot/core/scheduler/queue/scheduling_queue.h"

namespace allot::core {

// Determines, for each waiting scheduling class, whether its gang fits on the empty cluster.
class FeasibilityChecker {
 public:
  FeasibilityChecker(const ClusterState& state, TotalCapacityCache& total_capacity,
                     SchedulingQueue& queue)
      : state_(state), total_capacity_(total_capacity), queue_(queue) {}

  // Call when the capacity or quota of the empty cluster may have increased or decreased.
  void OnCapacityChanged(bool grew, bool shrank);

  // Increases whenever the capacity or quota of the empty cluster may have changed.
  uint64_t capacity_version() const { return version_; }
  bool HasWork() const {
    return queue_.HasUncheckedClasses() ||
           (checked_version_ != version_ && !queue_.waiting_classes().empty());
  }
  // Each runs until `budget` is exhausted. CheckNewClasses() returns whether it completed, and
  // grants should wait until it has; the other classes have a result that is at most slightly
  // stale.
  bool CheckNewClasses(CycleBudget& budget);
  void RecheckAllClasses(CycleBudget& budget);

 private:
  void CheckClass(SchedulingClass& scheduling_class, CycleBudget& budget);

  const ClusterState& state_;
  TotalCapacityCache& total_capacity_;
  SchedulingQueue& queue_;

  uint64_t version_ = 1;
  uint64_t last_shrink_version_ = 1;
  uint64_t checked_version_ = 1;
  // The recheck in progress: `version_` at its start, and the serial of the next class to check.
  uint64_t round_version_ = 1;
  uint64_t next_serial_ = 0;
};

}  // namespace allot::core
