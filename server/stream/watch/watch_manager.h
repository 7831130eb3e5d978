#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/stream/subscriber_table.h"
#include "allot/server/stream/watch/change_publisher.h"
#include "allot/server/stream/watch/watcher.h"

namespace allot::server {

struct WatchLimits {
  // A watcher that needs an entry evicted by this limit restarts from a snapshot.
  size_t log_bytes = 64 << 20;
  // A scope is one agent, one framework, or anything wider. One client may use a quarter of this
  // limit.
  size_t watchers_per_scope = 256;
};

struct WatchStats {
  size_t watcher_count = 0;
  size_t log_bytes = 0;
  uint64_t snapshot_count = 0;  // Snapshots started in this term.
};

struct WatcherGroup;

struct WatcherState {
  WatcherGroup* group = nullptr;
  bool has_reported_settled = false;
};

using WatcherTable = SubscriberTable<Watcher, WatcherState>;

// The watchers of one scope. A log entry is matched only against the groups that it can affect.
struct WatcherGroup {
  size_t watcher_count = 0;
  absl::flat_hash_map<ClientId, size_t> count_by_client;
  absl::flat_hash_set<WatcherTable::Entry*> waiting;
};

// Manages the watchers of one term. Used only on the writer thread.
class WatchManager final : public WatcherTable {
 public:
  WatchManager(Allocator& allocator, uint64_t term, const Clock& clock, WatchLimits limits)
      : allocator_(allocator),
        term_(term),
        limits_(limits),
        log_(limits.log_bytes),
        publisher_(allocator, clock, log_) {}

  // Called after each writer iteration. See ChangePublisher::PublishChanges() for the arguments.
  void PublishChanges(const Changes& changes, Revision revision, bool has_activity);
  std::optional<Time> GetNextSweepTime() const { return publisher_.GetNextSweepTime(); }

  WatchStats GetStats() const { return {subscriber_count(), log_.bytes(), snapshot_count_}; }

 private:
  // The single agent or framework that all of a watcher's objects belong to. Both ids are empty for
  // a wider watch.
  using Scope = std::pair<AgentId, FrameworkId>;

  absl::Status AttachSubscriber(Entry& entry) override;
  void DetachSubscriber(Entry& entry) override;
  bool TryStartWaiting(Entry& entry, Time deadline) override;
  // Advances the cursor to `next_dispatch_index_`, since no earlier log entry matched the filter.
  void OnWaitEnded(Entry& entry) override;
  absl::StatusOr<WatchBatch> BuildNextBatch(Entry& entry) override;

  static Scope GetScope(const WatchFilter& filter);
  // Marks the waiting reads ready that match a log entry appended since the last call.
  void DispatchNewEntries();
  void DispatchToScope(const Scope& scope, const WatchLogEntry& log_entry);

  bool IsSettled() const { return publisher_.IsSweepComplete() && !allocator_.HasWork(); }
  bool IsCursorValid(const Entry& entry) const;
  // Appends the remaining snapshot pages, if any. Returns false if `batch` fills up first.
  bool AppendSnapshotPages(const WatchFilter& filter, WatchBatch& batch);
  void AppendLogEntries(const WatchFilter& filter, WatchBatch& batch) const;

  Allocator& allocator_;
  const uint64_t term_;
  const WatchLimits limits_;
  WatchLog log_;
  ChangePublisher publisher_;

  absl::node_hash_map<Scope, WatcherGroup> groups_;
  absl::flat_hash_set<Entry*> waiting_for_settled_;
  uint64_t next_dispatch_index_ = 0;
  uint64_t snapshot_count_ = 0;
};

}  // namespace allot::server
