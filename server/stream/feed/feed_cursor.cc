#include "allot/server/stream/feed/feed_cursor.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"

namespace allot::server {

std::string FeedCursor::ToString() const {
  std::string text = absl::StrCat(term, ".", static_cast<uint64_t>(framework), ".", next_event);
  if (phase != Phase::kEvents) {
    absl::StrAppend(&text, ".", static_cast<int>(phase), ".", snapshot_position.item);
  }
  return all_events ? text + "a" : text;
}

absl::StatusOr<FeedCursor> FeedCursor::Parse(absl::string_view text) {
  if (text.empty()) return FeedCursor{};
  std::array<uint64_t, 5> parts{};
  size_t part_count = 0;
  bool is_numeric = true;
  for (const absl::string_view part : absl::StrSplit(absl::StripSuffix(text, "a"), '.')) {
    is_numeric = part_count < parts.size() && absl::SimpleAtoi(part, &parts[part_count]);
    if (!is_numeric) break;
    ++part_count;
  }
  if (!is_numeric || (part_count != 3 && part_count != 5) ||
      parts[3] > static_cast<uint64_t>(Phase::kSnapshotDemands)) {
    return MakeFieldError(
        "cursor",
        absl::StrCat(
            QuoteText(text),
            " is not a valid cursor; use the cursor from a previous response, or leave it empty"));
  }
  return FeedCursor{.term = parts[0],
                    .framework = Uid{parts[1]},
                    .next_event = parts[2],
                    .phase = static_cast<Phase>(parts[3]),
                    .snapshot_position = {.item = parts[4]},
                    .all_events = text.back() == 'a'};
}

}  // namespace allot::server
