#include "allot/client/frontend/time_parser.h"

#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/durations.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::frontend {
namespace {

// `relative_example` shows, in the error message, the relative format that the caller also accepts.
absl::StatusOr<absl::Time> ParseCalendarTime(absl::string_view text, absl::TimeZone zone,
                                             absl::string_view relative_example) {
  std::string normalized(absl::StripAsciiWhitespace(text));
  if (const size_t space_index = normalized.find(' '); space_index != std::string::npos)
    normalized[space_index] = 'T';

  absl::CivilSecond civil;
  if (normalized.size() >= std::strlen("YYYY-MM-DD") &&
      absl::ParseLenientCivilTime(normalized, &civil)) {
    const absl::TimeZone::TimeInfo local = zone.At(civil);
    if (local.kind == absl::TimeZone::TimeInfo::UNIQUE) return local.pre;
    return absl::InvalidArgumentError("time " + QuoteText(text) +
                                      " is skipped or repeated by a daylight saving transition; "
                                      "add a UTC offset, such as +01:00");
  }
  absl::Time time;
  if (absl::ParseTime(absl::RFC3339_full, normalized, &time, nullptr) ||
      absl::ParseTime("%Y-%m-%dT%H:%M %Ez", normalized, &time, nullptr) ||
      absl::ParseTime("%Y-%m-%dT%H:%M:%S %Ez", normalized, &time, nullptr)) {
    return time;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      QuoteText(text),
      " is not a valid time; use a format such as '2027-01-09 08:00', 2027-01-09T08:00Z or ",
      relative_example));
}

}  // namespace

absl::StatusOr<absl::Time> ParseFutureTime(absl::string_view text, absl::Time now,
                                           absl::TimeZone zone) {
  if (absl::StartsWith(text, "+")) {
    ALLOT_ASSIGN_OR_RETURN(const Duration offset, ParseDuration(text.substr(1)));
    return now + absl::FromChrono(offset);
  }
  ALLOT_ASSIGN_OR_RETURN(const absl::Time time, ParseCalendarTime(text, zone, "+2h"));
  if (time < now - absl::Minutes(1)) {
    return absl::InvalidArgumentError("time " + QuoteText(text) +
                                      " is in the past; specify a future time, such as +2h");
  }
  if (time > now + absl::FromChrono(kMaxDuration)) {
    return absl::InvalidArgumentError(
        "time " + QuoteText(text) +
        " is more than 10 years in the future; specify an earlier time");
  }
  return time;
}

absl::StatusOr<absl::Time> ParsePastTime(absl::string_view text, absl::Time now,
                                         absl::TimeZone zone) {
  if (const absl::StatusOr<Duration> age = ParseDuration(text); age.ok())
    return now - absl::FromChrono(*age);
  return ParseCalendarTime(text, zone, "30d");
}

}  // namespace allot::frontend
