#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/server/stream/watch/watch_change.h"

namespace allot::server {

// A watcher's position. The server keeps no other position state. A default-constructed cursor is
// always stale.
//
// A snapshot lists one object kind at a time while the cluster keeps changing. It then replays the
// log from the entry at which the snapshot began, and ends once it has caught up.
struct WatchCursor {
  // Values of `stage`. Lower values mean that the ObjectKind with that number is being listed.
  static constexpr uint64_t kReplaying = kObjectKindCount;
  static constexpr uint64_t kFollowing = kObjectKindCount + 1;

  std::string ToString() const;
  // Returns the default cursor if `text` is empty.
  static absl::StatusOr<WatchCursor> Parse(absl::string_view text);

  uint64_t term = 0;
  uint64_t filter_fingerprint = 0;
  uint64_t next_entry = 0;
  uint64_t stage = 0;
  uint64_t position = 0;              // Position at which the listing resumes.
  std::optional<RolePath> last_role;  // Replaces `position` while listing roles.
};

}  // namespace allot::server
