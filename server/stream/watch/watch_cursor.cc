#include "allot/server/stream/watch/watch_cursor.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"

namespace allot::server {

std::string WatchCursor::ToString() const {
  return absl::StrCat(term, ".", filter_fingerprint, ".", next_entry, ".", stage, ".", position,
                      ".", last_role ? last_role->str() : "");
}

absl::StatusOr<WatchCursor> WatchCursor::Parse(absl::string_view text) {
  WatchCursor cursor;
  if (text.empty()) return cursor;
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits('.', 5));
  bool is_valid = parts.size() == 6;
  size_t part_index = 0;
  for (uint64_t* number : {&cursor.term, &cursor.filter_fingerprint, &cursor.next_entry,
                           &cursor.stage, &cursor.position}) {
    is_valid = is_valid && absl::SimpleAtoi(parts[part_index++], number);
  }
  if (is_valid && !parts.back().empty()) {
    const absl::StatusOr<RolePath> role = RolePath::Parse(parts.back());
    is_valid = role.ok();
    if (is_valid) cursor.last_role = *role;
  }
  if (is_valid && cursor.stage <= kFollowing) return cursor;
  return MakeFieldError(
      "cursor",
      absl::StrCat(
          QuoteText(text),
          " is not a valid cursor; use the cursor from a previous response, or leave it empty"));
}

}  // namespace allot::server
