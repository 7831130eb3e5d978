#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

#include "allot/client/frontend/time_parser.h"
#include "allot/core/base/status_annotate.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/time.h"

namespace allot::frontend {

// Selects usage or history records. `since` and `until` have the format of ParsePastTime().
struct AccountingFilter {
  std::string role;
  std::optional<std::string> user;
  std::optional<std::string> since;
  std::optional<std::string> until;
};

// A time without a UTC offset is interpreted in `zone`. Errors name the command-line option.
template <typename Request>
absl::StatusOr<Request> BuildAccountingRequest(const AccountingFilter& filter,
                                               absl::TimeZone zone) {
  Request request;
  request.set_role(filter.role);
  if (filter.user) request.set_user(*filter.user);
  for (const bool is_start : {true, false}) {
    const std::optional<std::string>& text = is_start ? filter.since : filter.until;
    if (!text) continue;
    const absl::StatusOr<absl::Time> time = ParsePastTime(*text, absl::Now(), zone);
    if (!time.ok()) return AddErrorContext(time.status(), is_start ? "--since" : "--until");
    constexpr absl::Duration kMaxTimeSinceEpoch = absl::Hours(24 * 365 * 229);
    const absl::Time clamped =
        std::clamp(*time, absl::UnixEpoch(), absl::UnixEpoch() + kMaxTimeSinceEpoch);
    ToMessage(absl::ToChronoTime(clamped),
              is_start ? request.mutable_start_time() : request.mutable_end_time());
  }
  if (filter.until && request.end_time().seconds() <= request.start_time().seconds()) {
    return absl::InvalidArgumentError("--until " + QuoteText(*filter.until) +
                                      " must be later than --since " +
                                      QuoteText(filter.since.value_or("1970-01-01")));
  }
  return request;
}

}  // namespace allot::frontend
