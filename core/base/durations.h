#pragma once

// Parsing and formatting of durations.

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot {

using Duration = std::chrono::nanoseconds;

// The maximum duration accepted in a request or option.
inline constexpr Duration kMaxDuration = std::chrono::days(3650);

// Parses text such as "500ms", "1h30m" or "7d12h", from 0 to kMaxDuration. A day is 24 hours.
absl::StatusOr<Duration> ParseDuration(absl::string_view text);
// Formats `duration` so that ParseDuration() returns exactly the same value.
std::string FormatDuration(Duration duration);

}  // namespace allot
