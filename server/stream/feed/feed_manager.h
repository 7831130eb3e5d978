#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/allocator.h"
#include "allot/server/stream/feed/event_backlog.h"
#include "allot/server/stream/feed/event_subscriber.h"
#include "allot/server/stream/subscriber_table.h"

namespace allot::server {

struct FeedLimits {
  // A subscriber that needs an event evicted by these two limits restarts from a snapshot.
  size_t backlog_bytes = 32 << 20;
  size_t total_backlog_bytes = 128 << 20;
  size_t subscribers_per_framework = 16;
};

struct FeedStats {
  size_t subscriber_count = 0;
  size_t backlog_bytes = 0;
  uint64_t snapshot_count = 0;  // Snapshots started in this term.
};

// Manages the event feeds of all frameworks and their subscribers for one term. Used only on the
// writer thread.
class FeedManager final : public SubscriberTable<EventSubscriber, SubscriptionHandle> {
 public:
  FeedManager(Allocator& allocator, uint64_t term, FeedLimits limits)
      : allocator_(allocator), term_(term), limits_(limits) {}

  // Appends `events` to their feeds, and revalidates the subscribers of the frameworks in
  // `changes`.
  void PublishEvents(EventList events, const Changes& changes, Time now);

  FeedStats GetStats() const { return {subscriber_count(), backlog_bytes_, snapshot_count_}; }

 private:
  // Created on a framework's first read, which returns a snapshot. No events are stored before
  // then.
  struct Feed {
    EventBacklog backlog;
    std::vector<Entry*> subscribers;
    bool framework_removed = false;
  };

  absl::Status AttachSubscriber(Entry& entry) override;
  void DetachSubscriber(Entry& entry) override;
  bool TryStartWaiting(Entry& entry, Time deadline) override;
  absl::StatusOr<FeedBatch> BuildNextBatch(Entry& entry) override;

  void AppendEvent(Event event, Time now);
  void ShrinkBacklogs();
  void EraseFeedIfUnused(Uid framework);

  absl::Status ValidateSubscriber(const Entry& entry) const;
  bool IsCursorValid(const Entry& entry, const Feed& feed) const;

  Allocator& allocator_;
  const uint64_t term_;
  const FeedLimits limits_;
  absl::node_hash_map<Uid, Feed> feeds_;
  size_t backlog_bytes_ = 0;
  uint64_t snapshot_count_ = 0;
};

}  // namespace allot::server
