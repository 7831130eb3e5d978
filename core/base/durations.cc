#include "allot/core/base/durations.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

#include "allot/core/base/text.h"

namespace allot {

absl::StatusOr<Duration> ParseDuration(absl::string_view text) {
  absl::Duration days;
  absl::Duration remainder_duration;
  const size_t day_suffix_index = text.find('d');
  bool is_valid = true;
  if (day_suffix_index == absl::string_view::npos) {
    is_valid = absl::ParseDuration(text, &remainder_duration);
  } else {
    const absl::string_view remainder_text = text.substr(day_suffix_index + 1);
    is_valid =
        text.find_first_not_of("0123456789.") == day_suffix_index &&
        absl::ParseDuration(absl::StrCat(text.substr(0, day_suffix_index), "h"), &days) &&
        (remainder_text.empty() || (absl::ascii_isdigit(remainder_text[0]) &&
                                    absl::ParseDuration(remainder_text, &remainder_duration)));
  }
  const absl::Duration sum = (days * 24) + remainder_duration;
  if (is_valid && sum >= absl::ZeroDuration() && sum <= absl::FromChrono(kMaxDuration)) {
    return absl::ToChronoNanoseconds(sum);
  }
  return absl::InvalidArgumentError(absl::StrCat(QuoteText(text),
                                                 " is not a valid duration; expected a value from "
                                                 "0 to 10 years, such as 500ms, 30s, 1h30m or 7d"));
}

std::string FormatDuration(Duration duration) {
  using std::chrono::days;
  const auto whole_days = std::chrono::floor<days>(duration);
  if (whole_days < days(3)) return absl::FormatDuration(absl::FromChrono(duration));
  return absl::StrCat(whole_days.count(), "d",
                      duration == whole_days ? "" : FormatDuration(duration - whole_days));
}

}  // namespace allot
