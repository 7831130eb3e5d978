#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/ids.h"
#include "allot/core/views.h"

namespace allot::server {

// A subscriber's position in a feed. The server keeps no other position state, even during a
// snapshot, so a poll can be retried. A default-constructed cursor is always stale.
struct FeedCursor {
  enum class Phase : uint8_t { kEvents, kSnapshotOffers, kSnapshotAllocations, kSnapshotDemands };

  uint64_t term = 0;
  Uid framework{};
  // Index of the next event. A snapshot is followed by all events since the snapshot began.
  uint64_t next_event = 0;
  Phase phase = Phase::kEvents;
  PagePosition snapshot_position;
  bool all_events = false;  // The subscriber has received all event types since its snapshot.

  std::string ToString() const;
  // Returns the default cursor if `text` is empty.
  static absl::StatusOr<FeedCursor> Parse(absl::string_view text);

  friend bool operator==(const FeedCursor&, const FeedCursor&) = default;
};

}  // namespace allot::server
