#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "allot/core/events.h"
#include "allot/core/requests.h"
#include "allot/server/base/types.h"
#include "allot/server/stream/feed/feed_cursor.h"
#include "allot/server/stream/subscriber.h"

namespace allot::server {

// One feed message: part of a snapshot, a list of events, or empty if the read timed out.
struct FeedBatch {
  bool begins_snapshot = false;
  std::vector<OfferView> offers;
  std::vector<AllocationView> allocations;
  std::vector<DemandView> demands;
  bool ends_snapshot = false;
  std::vector<std::shared_ptr<const Event>> events;
  // Position at which the next read resumes.
  FeedCursor cursor;
  Revision revision = 0;

  size_t size() const {
    return offers.size() + allocations.size() + demands.size() + events.size();
  }
};

// Selects a framework's feed and the event types to read from it.
struct FeedFilter {
  Caller caller;
  bool all_events = false;  // Also read AllocationSet, DemandSet and DemandRemoved events.
};

using EventSubscriber = Subscriber<FeedFilter, FeedBatch>;

}  // namespace allot::server
