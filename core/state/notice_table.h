#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <utility>

#include "absl/container/btree_map.h"

#include "allot/core/state/objects.h"

namespace allot::core {

inline bool IsOverdue(const Allocation& allocation) {
  return allocation.notice && !allocation.notice_timer.IsSet();
}

inline bool IsPastTimeLimit(const Allocation& allocation) {
  return IsOverdue(allocation) && allocation.notice->cause == Notice::Cause::kTimeLimit;
}

// Returns whether the allocation has an overdue time-limit or requested notice. Such a notice does
// not block the framework, but the allocation occupies an agent that others could use.
inline bool HasOverdueOwnNotice(const Allocation& allocation) {
  return IsPastTimeLimit(allocation) ||
         (IsOverdue(allocation) && allocation.notice == allocation.requested_notice);
}

inline bool HasGuaranteeNotice(const Allocation& allocation) {
  return allocation.notice && allocation.notice->cause == Notice::Cause::kGuarantee;
}

// Indexes the allocations that have a notice, and owns the timers of notices and time limits.
class NoticeTable {
 public:
  // The allocations that have a notice, by uid.
  const auto& allocations() const { return allocations_; }
  size_t overdue_count() const { return allocations_.size() - deadline_timers_.size(); }
  size_t guarantee_count() const { return guarantee_count_; }
  size_t past_time_limit_count() const { return past_time_limit_count_; }
  size_t CountTimers() const { return deadline_timers_.size() + end_notice_timers_.size(); }
  Time GetNextTimerDeadline() const {
    return std::min(deadline_timers_.GetNextDeadline(), end_notice_timers_.GetNextDeadline());
  }

  // Requires that `allocation` has no notice.
  void Insert(Allocation& allocation, Notice notice) {
    allocation.notice = notice;
    deadline_timers_.Set(allocation, notice.deadline);
    allocations_.emplace(allocation.object_version.uid, &allocation);
    if (HasGuaranteeNotice(allocation)) ++guarantee_count_;
  }

  // Requires that `allocation` has a notice.
  void Erase(Allocation& allocation) {
    if (HasGuaranteeNotice(allocation)) --guarantee_count_;
    if (IsPastTimeLimit(allocation)) --past_time_limit_count_;
    deadline_timers_.Cancel(allocation);
    allocations_.erase(allocation.object_version.uid);
    allocation.notice.reset();
  }

  // Marks one notice whose deadline has passed at `now` as overdue. Returns its allocation, or
  // null.
  Allocation* PopOverdueAllocation(Time now) {
    Allocation* allocation = deadline_timers_.PopExpired(now);
    if (allocation != nullptr && IsPastTimeLimit(*allocation)) ++past_time_limit_count_;
    return allocation;
  }

  // Sets when the allocation's time-limit notice is due. kNever cancels it.
  void SetEndNoticeTime(Allocation& allocation, Time time) {
    time == kNever ? end_notice_timers_.Cancel(allocation)
                   : end_notice_timers_.Set(allocation, time);
  }
  Allocation* PopDueEndNotice(Time now) { return end_notice_timers_.PopExpired(now); }

  // Queues `agent` for the next ReconcileStaleNotices().
  void MarkAgentStale(const Agent& agent) { stale_agents_.insert(agent.object_version.uid); }
  std::set<Uid> TakeStaleAgents() { return std::exchange(stale_agents_, {}); }

 private:
  absl::btree_map<Uid, Allocation*> allocations_;
  std::set<Uid> stale_agents_;
  TimerHeap<Allocation, &Allocation::notice_timer> deadline_timers_;
  TimerHeap<Allocation, &Allocation::end_notice_timer> end_notice_timers_;
  size_t guarantee_count_ = 0;
  size_t past_time_limit_count_ = 0;
};

}  // namespace allot::core
