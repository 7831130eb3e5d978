#include "allot/server/stream/watch/watch_log.h"

#include <utility>

namespace allot::server {

std::optional<WatchChange> WatchLogEntry::ToFilteredChange(const WatchFilter& filter) const {
  using enum WatchChange::Type;
  if (after && filter.Matches(*after, owner)) return WatchChange{kSet, revision, *after};
  if (before && filter.Matches(*before, owner)) return WatchChange{kRemoved, revision, *before};
  return std::nullopt;
}

void WatchLog::Append(WatchLogEntry entry) {
  entry.bytes = sizeof(entry) + (entry.before ? EstimateSize(*entry.before) : 0) +
                (entry.after ? EstimateSize(*entry.after) : 0);
  AppendEntry(std::move(entry));
  TrimToSize(max_bytes_);
}

}  // namespace allot::server
