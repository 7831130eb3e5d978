#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "allot/server/stream/subscriber.h"
#include "allot/server/stream/watch/watch_cursor.h"
#include "allot/server/stream/watch/watch_filter.h"

namespace allot::server {

// One message of a watch stream.
struct WatchBatch {
  void AddChange(WatchChange change) {
    if (change.type >= WatchChange::Type::kSet) bytes += EstimateSize(change.object);
    changes.push_back(std::move(change));
  }

  std::vector<WatchChange> changes;
  size_t bytes = 0;
  WatchCursor cursor;  // Position at which the next read resumes.
  Revision revision = 0;
  // See the fields of the same names in WatchResponse.
  bool consistent = false;
  bool settled = false;
};

using Watcher = Subscriber<WatchFilter, WatchBatch>;

}  // namespace allot::server
