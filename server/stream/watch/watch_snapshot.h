#pragma once

#include "allot/server/stream/watch/change_publisher.h"
#include "allot/server/stream/watch/watcher.h"

namespace allot::server {

// Appends one page of the object kind that `batch.cursor` is listing, and advances the cursor.
// After the last page, the cursor moves to the next stage.
void AppendWatchSnapshotPage(const Allocator& allocator, ChangePublisher& publisher,
                             const WatchFilter& filter, WatchBatch& batch);

}  // namespace allot::server
