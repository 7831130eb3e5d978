#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/store/etcd/log.h"
#include "allot/server/store/store.h"

namespace allot::server::etcd {

// Keeps a replica synchronized with the store in etcd. Not thread-safe.
class Follower {
 public:
  using ProgressCallback = std::function<void(const std::string& leader_address, uint64_t lag)>;

  Follower(Client& client, const KeyLayout& layout, Replica& replica, ProgressCallback on_progress,
           const std::stop_token& stop_token);

  // Brings the replica up to date: from the log if it still contains all missing entries, otherwise
  // by a full reload.
  absl::Status CatchUp();
  // Applies the leader's commits as they arrive, and returns when there is no leader.
  absl::Status FollowUntilLeaderless();

  // The index of the last log entry that the replica has processed.
  int64_t head() const { return position_.head; }

 private:
  absl::Status CatchUpToPosition(const StorePosition& target);
  absl::Status ReloadReplica(const StorePosition& target);
  absl::Status ApplyEntry(absl::string_view entry);
  // Returns when there is no leader, or when the watch must be recreated.
  absl::Status WatchLogEntries();
  absl::Status ApplyEvents(const pb::WatchResponse& response);
  absl::Status ReportProgress();

  Client& client_;
  const KeyLayout& layout_;
  const StoreReader reader_;
  Replica& replica_;
  const ProgressCallback on_progress_;
  const std::stop_token stop_token_;

  bool loaded_ = false;
  // The store position that the replica reflects.
  StorePosition position_;
  CommitAssembler assembler_;
  int64_t latest_head_ = 0;
  int64_t reported_lease_ = 0;
};

}  // namespace allot::server::etcd
