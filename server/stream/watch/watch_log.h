#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "allot/server/stream/indexed_log.h"
#include "allot/server/stream/watch/watch_filter.h"

namespace allot::server {

struct WatchLogEntry {
  // Returns the change that a watcher with `filter` sees for this entry, if any.
  std::optional<WatchChange> ToFilteredChange(const WatchFilter& filter) const;
  // Returns whether a watcher with `filter` must restart from a snapshot.
  bool RequiresSnapshot(const WatchFilter& filter) const { return has_new_owner && filter.owner; }

  Revision revision = 0;
  // The object before and after the change. `before` is set only if the object was removed, or if
  // a filter could match one version but not the other.
  std::optional<WatchedObject> before;
  std::optional<WatchedObject> after;
  std::string owner;           // Owner of the object's framework.
  bool has_new_owner = false;  // Marker entry without an object: a framework's owner changed.
  size_t bytes = 0;
};

// The most recent changes to all watched objects. Evicts the oldest entries to stay within
// `max_bytes`, even if a watcher has not read them.
class WatchLog : public IndexedLog<WatchLogEntry> {
 public:
  explicit WatchLog(size_t max_bytes) : max_bytes_(max_bytes) {}

  void Append(WatchLogEntry entry);

 private:
  const size_t max_bytes_;
};

}  // namespace allot::server
