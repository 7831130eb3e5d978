#pragma once

// The order in which victims are considered:
// 1. Offers, newest first.
// 2. Allocations of the role with the largest weighted share above its guarantee: growth steps of
// elastic gangs first, then by ascending priority, then newest first.
// 3. Overdue allocations.

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <queue>
#include <vector>

#include "allot/core/scheduler/reclaim/reclaim_snapshot.h"
#include "allot/core/scheduler/registry/demand_registry.h"

namespace allot::core {

// The allocations without a notice, by role, in victim order. Built lazily.
class VictimIndex {
 public:
  struct Key {
    bool is_essential = true;  // False for a growth step.
    int32_t priority = 0;
    uint64_t age = 0;  // Complement of the uid, so the newest sorts first.

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  using SortedAllocations = absl::btree_map<Key, Allocation*>;

  VictimIndex(const ClusterState& state, const DemandRegistry& registry)
      : state_(state), registry_(registry) {}

  // Builds the index until `budget` is exhausted. Returns whether it is complete.
  bool UpdateWithinBudget(CycleBudget& budget);
  bool IsInUse() const { return last_indexed_uid_ != Uid{}; }
  void Clear();

  // Call when `allocation` is created, or its notice or its demand's priority changes.
  void ReindexAllocation(Allocation& allocation);
  void Remove(const Allocation& allocation);

  const absl::flat_hash_map<const Role*, SortedAllocations>& by_role() const { return by_role_; }

 private:
  static constexpr Uid kMaxUid{std::numeric_limits<uint64_t>::max()};

  const ClusterState& state_;
  const DemandRegistry& registry_;
  Uid last_indexed_uid_{};
  absl::flat_hash_map<const Role*, SortedAllocations> by_role_;
  absl::flat_hash_map<Uid, int32_t> priorities_;  // The nonzero priorities, as indexed.
};

// Iterates once over all grants in victim order. The cluster state may change between calls.
class VictimCursor {
 public:
  VictimCursor(const ClusterState& state, const VictimIndex& index, const ReclaimSnapshot& snapshot)
      : state_(state), index_(index), snapshot_(snapshot) {}

  // Returns null at the end.
  ResourceGrant* GetNextGrant(CycleBudget& budget);

 private:
  // A role, and the cursor's position in its allocations.
  struct RoleCursor {
    friend bool operator<(const RoleCursor& a, const RoleCursor& b) {
      return a.excess != b.excess ? a.excess < b.excess : a.next > b.next;
    }

    const Role* role = nullptr;
    VictimIndex::Key next;
    double excess = 0;
  };

  Offer* GetNextOffer();
  Allocation* GetNextAllocationWithoutNotice(CycleBudget& budget);
  Allocation* GetNextOverdueAllocation(CycleBudget& budget);
  void EnqueueRole(const Role* role, VictimIndex::Key from);

  const ClusterState& state_;
  const VictimIndex& index_;
  const ReclaimSnapshot& snapshot_;

  uint64_t offer_serial_bound_ = std::numeric_limits<uint64_t>::max();
  bool is_heap_built_ = false;
  std::priority_queue<RoleCursor> role_heap_;
  std::optional<RoleCursor> last_cursor_;  // Requeued once its victim is accepted or rejected.
  Uid overdue_uid_bound_{std::numeric_limits<uint64_t>::max()};
};

}  // namespace allot::core
