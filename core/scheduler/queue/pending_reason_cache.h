#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

#include "allot/core/scheduler/holds/hold_table.h"
#include "allot/core/scheduler/placement/quota_overlay.h"
#include "allot/core/scheduler/queue/scheduling_queue.h"
#include "allot/core/views.h"

namespace allot::core {

// Computes why each demand is waiting, and the total waiting resources of each role. Results are
// computed lazily, and cached for as long as `get_version` returns the same value.
class PendingReasonCache {
 public:
  // The totals of a role's subtree.
  struct PendingTotals {
    Quantities plain;  // The plain amounts of all waiting units.
    WaitingQuantities by_state;
  };

  PendingReasonCache(const ClusterState& state, AgentIndex& index, const HoldTable& holds,
                     const SchedulingQueue& queue, std::function<uint64_t()> get_version)
      : state_(state),
        index_(index),
        holds_(holds),
        queue_(queue),
        get_version_(std::move(get_version)) {}

  DemandState GetDemandState(const Demand& demand);
  PendingTotals GetPendingTotals(const Role& role);

 private:
  // Planning steps allowed for each version. Beyond that, a demand's state is derived from
  // its last placement failure.
  static constexpr size_t kPlanningStepLimit = 40'000;

  void ClearStaleResults();
  DemandState ComputeClassState(const Demand& member);
  void ComputeAllTotals();

  const ClusterState& state_;
  AgentIndex& index_;
  const HoldTable& holds_;
  const SchedulingQueue& queue_;
  const std::function<uint64_t()> get_version_;

  std::optional<uint64_t> cached_version_;
  CycleBudget budget_{kPlanningStepLimit};
  absl::flat_hash_map<const EquivalenceClass*, DemandState> state_by_class_;
  absl::flat_hash_map<const Role*, PendingTotals> totals_by_role_;
};

}  // namespace allot::core
