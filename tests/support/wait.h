#pragma once

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace allot::testing {

// Timeout for events that should occur immediately; long enough for a loaded machine and the
// sanitizers.
inline constexpr absl::Duration kTestTimeout = absl::Seconds(60);

// Polls `condition` until it is true. Returns false if `timeout` expires first.
[[nodiscard]] inline bool WaitUntil(absl::FunctionRef<bool()> condition,
                                    absl::Duration timeout = kTestTimeout) {
  const absl::Time deadline = absl::Now() + timeout;
  absl::Duration poll_interval = absl::Milliseconds(1);
  while (!condition()) {
    if (absl::Now() >= deadline) return false;
    absl::SleepFor(poll_interval);
    poll_interval = std::min(poll_interval * 2, absl::Milliseconds(50));
  }
  return true;
}

}  // namespace allot::testing
