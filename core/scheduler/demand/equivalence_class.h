#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"

#include "allot/core/containers/owned_by.h"
#include "allot/core/scheduler/placement/planner.h"

namespace allot::core {

class BackfillScheduler;
class Demand;
struct SchedulingClass;
class SchedulingQueue;
class UnschedulableIndex;

// Sort key of the demands of one framework role: replacements first, then by descending priority,
// then by age.
struct DemandOrder {
  bool whole_gang = true;
  Duration duration{};  // Zero except in the shortest-first order.
  int64_t negated_priority = 0;
  Uid uid{};

  friend auto operator<=>(const DemandOrder&, const DemandOrder&) = default;
};

// Waiting demands that fit or fail together: either all demands of one scheduling class that have
// no hold, or a single demand with a hold.
struct EquivalenceClass {
  // Sorted by framework uid, then by DemandOrder.
  using Members = absl::btree_map<std::pair<Uid, DemandOrder>, Demand*>;

  struct RetryState {
    uint64_t serial = 0;
    std::optional<FitError> fit_error;  // Absent while a placement attempt is pending.
    uint64_t tried_at_version = 0;
  };

  SchedulingClass* const scheduling_class = nullptr;
  const Demand* const holder = nullptr;

  OwnedBy<SchedulingQueue, Members> members;
  OwnedBy<UnschedulableIndex, RetryState> retry;
  // The last sweep in which no start could be planned for this class.
  OwnedBy<BackfillScheduler, uint64_t> unplannable_sweep;
};

}  // namespace allot::core
