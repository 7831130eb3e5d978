#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "allot/core/containers/timer_heap.h"

namespace allot::core {

// Schedules reviews. Reviews requested by changes are rate-limited to one per interval and, unless
// the interval is zero, to about 20% of the time. ReviewBarrier can start a review of claims
// earlier.
class ReviewTimer {
 public:
  explicit ReviewTimer(Duration interval) : interval_(interval) {}

  bool is_running() const { return is_running_; }
  // Whether a review is running, or a change has requested one.
  bool IsPending() const { return is_running_ || is_requested_; }
  // The number of steps of the last complete review.
  size_t last_cost() const { return last_cost_; }
  Time GetDueTime() const {
    return std::min(scheduled_time_, is_requested_ ? not_before_ : kNever);
  }

  void RequestReview(Time now) {
    if (!std::exchange(is_requested_, true)) not_before_ = std::max(not_before_, now);
  }
  // Requests a review at `time`. BeginReview() clears the request, so each review must renew it.
  void ScheduleReviewAt(Time time) { scheduled_time_ = std::min(scheduled_time_, time); }

  void BeginReview() {
    is_running_ = true;
    is_requested_ = false;
    scheduled_time_ = kNever;
    step_count_ = 0;
  }
  void AddSteps(size_t steps) { step_count_ += steps; }
  void EndReview(Time now) {
    constexpr Duration kCooldownPerStep = std::chrono::nanoseconds(200);
    is_running_ = false;
    last_cost_ = step_count_;
    const Duration cooldown =
        std::max(interval_, kCooldownPerStep * static_cast<int64_t>(step_count_));
    not_before_ = interval_ == Duration::zero() ? now : now + cooldown;
  }

 private:
  Duration interval_;
  bool is_running_ = false;
  bool is_requested_ = false;
  Time not_before_;
  Time scheduled_time_ = kNever;
  size_t step_count_ = 0;
  size_t last_cost_ = 0;
};

}  // namespace allot::core
