#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "allot/client/scheduler.h"

namespace allot::client {

// Tracks a scheduler's allocations and deduplicates their events: a snapshot and the events after
// it may report the same change, but each callback is invoked once. Call ApplyEvent() from one
// thread; MarkReleased() and MarkAllReleased() are thread-safe.
class AllocationTracker {
 public:
  void ApplyEvent(const v1::Event& event, const SchedulerCalls& callbacks);

  // Returns true if the allocation was still active.
  bool MarkReleased(uint64_t uid);
  // Returns the allocations that were still active.
  std::vector<v1::Allocation> MarkAllReleased();

 private:
  // A released allocation stays tracked until the feed reports its end. Otherwise a repeated event
  // would invoke `granted` again.
  struct TrackedAllocation {
    v1::Allocation allocation;
    bool is_active = true;
  };

  void UpsertAllocation(const v1::Allocation& allocation, const SchedulerCalls& callbacks);
  void SetNotice(uint64_t uid, const std::optional<v1::Notice>& notice,
                 const SchedulerCalls& callbacks);
  void RemoveAllocation(uint64_t uid, v1::Lost::Reason reason, const SchedulerCalls& callbacks);

  // The allocations that the current snapshot has not listed yet. Only ApplyEvent() uses it.
  std::set<uint64_t> unconfirmed_uids_;

  std::mutex mutex_;  // Never held while a callback runs.
  std::map<uint64_t, TrackedAllocation> allocations_;
};

}  // namespace allot::client
