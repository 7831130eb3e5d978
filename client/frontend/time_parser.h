#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace allot::frontend {

// Parses "2027-01-09 08:00" in `zone`, with optional seconds, "T" separator and UTC offset, or
// "+2h" relative to `now`. Rejects a time in the past, and a local time that a daylight saving
// transition in `zone` skips or repeats.
absl::StatusOr<absl::Time> ParseFutureTime(absl::string_view text, absl::Time now,
                                           absl::TimeZone zone);

// Parses a calendar time as ParseFutureTime() does, or a duration such as "30d" before `now`.
absl::StatusOr<absl::Time> ParsePastTime(absl::string_view text, absl::Time now,
                                         absl::TimeZone zone);

}  // namespace allot::frontend
