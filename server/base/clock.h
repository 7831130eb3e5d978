#pragma once

#include <chrono>

#include "allot/core/ids.h"

namespace allot::server {

// A monotonic time source. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Time Now() const = 0;
};

// Returns the wall time at construction plus the monotonic time elapsed since, so that adjusting
// the system clock neither fires nor delays timers.
class SteadyClock final : public Clock {
 public:
  Time Now() const override { return wall_start_ + (std::chrono::steady_clock::now() - start_); }

 private:
  const Time wall_start_ = std::chrono::system_clock::now();
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace allot::server
