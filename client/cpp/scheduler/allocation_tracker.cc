#include "allot/client/cpp/scheduler/allocation_tracker.h"

#include <utility>

namespace allot::client {
namespace {

std::optional<v1::Notice> GetOptionalNotice(const v1::Allocation& allocation) {
  return allocation.has_notice() ? std::optional(allocation.notice()) : std::nullopt;
}

}  // namespace

void AllocationTracker::ApplyEvent(const v1::Event& event, const SchedulerCalls& callbacks) {
  switch (event.event_case()) {
    case v1::Event::kSnapshotBegin: {
      const std::lock_guard lock(mutex_);
      for (const auto& [uid, tracked] : allocations_) unconfirmed_uids_.insert(uid);
      return;
    }
    case v1::Event::kSnapshotEnd:
      for (const uint64_t uid : std::exchange(unconfirmed_uids_, {}))
        RemoveAllocation(uid, v1::Lost::REASON_UNSPECIFIED, callbacks);
      return;
    case v1::Event::kAllocated:
      return UpsertAllocation(event.allocated(), callbacks);
    case v1::Event::kAllocationChanged:
      return UpsertAllocation(event.allocation_changed(), callbacks);
    case v1::Event::kReclaim:
      return SetNotice(event.reclaim().uid(), event.reclaim().notice(), callbacks);
    case v1::Event::kWithdrawn:
      return SetNotice(event.withdrawn().uid(), std::nullopt, callbacks);
    case v1::Event::kLost:
      return RemoveAllocation(event.lost().uid(), event.lost().reason(), callbacks);
    default:
      return;
  }
}

bool AllocationTracker::MarkReleased(uint64_t uid) {
  const std::lock_guard lock(mutex_);
  const auto found = allocations_.find(uid);
  return found != allocations_.end() && std::exchange(found->second.is_active, false);
}

std::vector<v1::Allocation> AllocationTracker::MarkAllReleased() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Allocation> active_allocations;
  for (auto& [uid, tracked] : allocations_) {
    if (std::exchange(tracked.is_active, false)) active_allocations.push_back(tracked.allocation);
  }
  return active_allocations;
}

void AllocationTracker::UpsertAllocation(const v1::Allocation& allocation,
                                         const SchedulerCalls& callbacks) {
  std::unique_lock lock(mutex_);
  const auto [found, is_new] = allocations_.try_emplace(allocation.uid());
  TrackedAllocation& tracked = found->second;
  // Preserve the old notice here, so that SetNotice() detects a change and invokes the callback.
  const std::optional<v1::Notice> reported_notice = GetOptionalNotice(tracked.allocation);
  tracked.allocation = allocation;
  reported_notice ? (void)(*tracked.allocation.mutable_notice() = *reported_notice)
                  : tracked.allocation.clear_notice();
  lock.unlock();
  unconfirmed_uids_.erase(allocation.uid());
  if (is_new && callbacks.granted) callbacks.granted(allocation);
  SetNotice(allocation.uid(), GetOptionalNotice(allocation), callbacks);
}

void AllocationTracker::SetNotice(uint64_t uid, const std::optional<v1::Notice>& notice,
                                  const SchedulerCalls& callbacks) {
  std::unique_lock lock(mutex_);
  const auto found = allocations_.find(uid);
  if (found == allocations_.end() || !found->second.is_active) return;
  v1::Allocation& tracked = found->second.allocation;
  if (tracked.notice().SerializeAsString() == notice.value_or(v1::Notice()).SerializeAsString())
    return;
  notice ? (void)(*tracked.mutable_notice() = *notice) : tracked.clear_notice();
  const v1::Allocation allocation = tracked;
  lock.unlock();
  if (const auto& callback = notice ? callbacks.reclaimed : callbacks.withdrawn)
    callback(allocation);
}

void AllocationTracker::RemoveAllocation(uint64_t uid, v1::Lost::Reason reason,
                                         const SchedulerCalls& callbacks) {
  std::unique_lock lock(mutex_);
  const auto ended = allocations_.extract(uid);
  lock.unlock();
  if (!ended || !ended.mapped().is_active) return;
  if (callbacks.ended) callbacks.ended(ended.mapped().allocation, reason);
  if (callbacks.lost) callbacks.lost(ended.mapped().allocation, Loss::kEnded);
}

}  // namespace allot::client
