#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "absl/functional/function_ref.h"

#include "allot/client/client.h"
#include "allot/client/web/server/cluster_snapshot.h"

namespace allot::web {

// Keeps a ClusterSnapshot up to date, across server outages. The last complete snapshot is served
// until the next one is loaded, unless the server denies access. Thread-safe.
class ClusterWatcher {
 public:
  explicit ClusterWatcher(client::Client client);

  v1::ConnectionState GetConnectionState() const;

  // Calls `reader` under the lock, which blocks updates. Returns Unavailable if there is no
  // snapshot yet.
  absl::Status ReadSnapshot(absl::FunctionRef<void(const ClusterSnapshot&)> reader) const;

 private:
  void WatchObjects(const std::stop_token& stop);
  // Applies watch messages until the stream fails permanently, and returns that error.
  absl::Status ReadStream(const std::stop_token& stop);
  void PollSummary(const std::stop_token& stop);
  // These require `mutex_` to be held.
  void UpdateSummary(const api::GetClusterResponse& summary, absl::Time now);
  void UpdateFairShares();
  bool HasSnapshot() const {
    return objects_status_.last_sync_time && summary_status_.last_sync_time;
  }

  struct SourceStatus {
    absl::Status connection;
    std::optional<absl::Time> last_sync_time;
  };

  const client::Client client_;

  mutable std::mutex mutex_;
  ClusterSnapshot snapshot_;
  SourceStatus objects_status_;
  SourceStatus summary_status_;
  std::optional<size_t> loaded_object_count_ = 0;  // Set while a snapshot is loading.

  std::jthread object_thread_;
  std::jthread summary_thread_;
};

}  // namespace allot::web
