#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

#include "allot/server/store/etcd/leader_lease.h"
#include "allot/server/store/etcd/log.h"

namespace allot::server::etcd {

// The leader's background maintenance: one thread checkpoints the log into the records, and another
// compacts etcd's history. The leader lease must have ended before this object is destroyed.
class LogCompactor {
 public:
  LogCompactor(Client& client, const KeyLayout& layout, LeaderLease& leader_lease,
               absl::Duration history_retention);

  // Blocks while the log backlog is at its limit, which bounds the log when commits outpace
  // checkpointing.
  void WaitForBacklogCapacity();
  // Adds a commit of size `bytes` to the backlog.
  void RecordCommit(size_t bytes);
  // Returns why the latest compaction failed, or an empty string if it succeeded.
  std::string GetCompactionError() const;

 private:
  void RunCheckpointLoop();
  absl::Status LoadChunkedRecordIndex();
  // Subtracts `bytes` from the backlog incrementally, so that waiting commits are throttled rather
  // than stalled.
  absl::Status CheckpointLog(size_t bytes);
  void ShrinkBacklog(size_t bytes);
  absl::Status CheckpointRecord(const std::string& key, const std::optional<std::string>& value);
  // Buffers `operation`, flushing first if the transaction is full.
  absl::Status StageOperation(pb::RequestOp operation);
  absl::Status FlushOperations();
  void RunCompactionLoop(absl::Duration history_retention);

  Client& client_;
  const KeyLayout& layout_;
  LeaderLease& leader_lease_;
  const StoreReader reader_;

  // Used only by the checkpoint thread.
  int64_t checkpoint_count_ = 0;
  // KeyLayout::GetChunkPrefix() of each record that has additional chunks.
  absl::flat_hash_set<std::string> chunked_records_;
  std::vector<pb::RequestOp> staged_;
  size_t staged_bytes_ = 0;
  size_t max_operations_ = kMaxOperations;

  mutable std::mutex mutex_;
  std::condition_variable_any backlog_changed_;
  size_t backlog_bytes_ = 0;
  std::string compaction_error_;

  std::jthread checkpoint_thread_;
  std::jthread compaction_thread_;
};

}  // namespace allot::server::etcd
