#include "allot/server/store/etcd/log_compactor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"

namespace allot::server::etcd {
namespace {

// The delay coalesces writes to the same key, such as an accept and its release.
constexpr std::chrono::seconds kCheckpointDelay(1);
constexpr size_t kImmediateCheckpointBytes = size_t{4} << 20U;
constexpr size_t kMaxBacklogBytes = size_t{8} << 20U;

}  // namespace

LogCompactor::LogCompactor(Client& client, const KeyLayout& layout, LeaderLease& leader_lease,
                           absl::Duration history_retention)
    : client_(client),
      layout_(layout),
      leader_lease_(leader_lease),
      reader_(client, layout, leader_lease.GetStopToken()),
      checkpoint_thread_(&LogCompactor::RunCheckpointLoop, this),
      compaction_thread_(&LogCompactor::RunCompactionLoop, this, history_retention) {}

void LogCompactor::WaitForBacklogCapacity() {
  std::unique_lock lock(mutex_);
  backlog_changed_.wait(lock, leader_lease_.GetStopToken(),
                        [&] { return backlog_bytes_ < kMaxBacklogBytes; });
}

void LogCompactor::RecordCommit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const bool was_idle = backlog_bytes_ == 0;
  backlog_bytes_ += bytes;
  if (was_idle || backlog_bytes_ >= kImmediateCheckpointBytes) backlog_changed_.notify_all();
}

// Each term begins with a commit, so entries left by a previous leader are checkpointed soon
// afterwards.
void LogCompactor::RunCheckpointLoop() {
  const std::stop_token stop_token = leader_lease_.GetStopToken();
  absl::Status status = LoadChunkedRecordIndex();
  while (status.ok() && !stop_token.stop_requested()) {
    std::unique_lock lock(mutex_);
    backlog_changed_.wait(lock, stop_token, [&] { return backlog_bytes_ > 0; });
    backlog_changed_.wait_for(lock, stop_token, kCheckpointDelay,
                              [&] { return backlog_bytes_ >= kImmediateCheckpointBytes; });
    const size_t bytes = backlog_bytes_;
    lock.unlock();

    status = CheckpointLog(bytes);
    // Compacted before any write; retry.
    if (IsRevisionUnavailable(status)) status = absl::OkStatus();
  }
  if (!status.ok()) leader_lease_.ReportLeadershipLost(status);
}

absl::Status LogCompactor::LoadChunkedRecordIndex() {
  return client_.ForEachKey(
      layout_.GetAllChunksRange(), 0, leader_lease_.GetStopToken(), [&](const pb::KeyValue& chunk) {
        chunked_records_.insert(chunk.key().substr(0, chunk.key().rfind('/')));
        return absl::OkStatus();
      });
}

absl::Status LogCompactor::CheckpointLog(size_t bytes) {
  ALLOT_ASSIGN_OR_RETURN(const StorePosition position, reader_.ReadPosition());
  ALLOT_ASSIGN_OR_RETURN(const LogOverlay overlay, reader_.ReadOverlay(position));
  checkpoint_count_ = position.checkpoint_count;
  size_t remaining_record_count = overlay.writes.size();
  for (const auto& [key, value] : overlay.writes) {
    ALLOT_RETURN_IF_ERROR(CheckpointRecord(key, value));
    const size_t record_bytes = bytes / remaining_record_count--;
    ShrinkBacklog(record_bytes);
    bytes -= record_bytes;
  }
  ShrinkBacklog(bytes);
  if (overlay.last_committed_index == 0) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(StageOperation(MakeDeleteOp(
      {layout_.GetLogEntryKey(0), layout_.GetLogEntryKey(overlay.last_committed_index + 1)})));
  return FlushOperations();
}

void LogCompactor::ShrinkBacklog(size_t bytes) {
  const std::lock_guard lock(mutex_);
  backlog_bytes_ -= bytes;
  backlog_changed_.notify_all();
}

absl::Status LogCompactor::CheckpointRecord(const std::string& key,
                                            const std::optional<std::string>& value) {
  const absl::string_view bytes = value ? absl::string_view(*value) : "";
  ALLOT_RETURN_IF_ERROR(
      StageOperation(value ? MakePutOp(layout_.GetRecordKey(key), bytes.substr(0, kChunkBytes))
                           : MakeDeleteOp({layout_.GetRecordKey(key)})));
  size_t chunk_index = 1;
  for (; chunk_index * kChunkBytes < bytes.size(); ++chunk_index) {
    ALLOT_RETURN_IF_ERROR(
        StageOperation(MakePutOp(layout_.GetChunkKey(key, chunk_index),
                                 bytes.substr(chunk_index * kChunkBytes, kChunkBytes))));
  }
  const bool had_chunks =
      !chunked_records_.empty() && chunked_records_.erase(layout_.GetChunkPrefix(key)) > 0;
  if (chunk_index > 1) chunked_records_.insert(layout_.GetChunkPrefix(key));
  return had_chunks ? StageOperation(MakeDeleteOp(layout_.GetChunkRange(key, chunk_index)))
                    : absl::OkStatus();
}

absl::Status LogCompactor::StageOperation(pb::RequestOp operation) {
  const size_t bytes = operation.ByteSizeLong();
  // Reserve one operation for the counter.
  if (staged_.size() + 1 == kMaxOperations || staged_bytes_ + bytes > kMaxTransactionBytes) {
    ALLOT_RETURN_IF_ERROR(FlushOperations());
  }
  staged_.push_back(std::move(operation));
  staged_bytes_ += bytes;
  return absl::OkStatus();
}

// etcd does not expose its operation limit, so a transaction that exceeds it is retried at half the
// size.
absl::Status LogCompactor::FlushOperations() {
  staged_bytes_ = 0;
  while (!staged_.empty()) {
    const size_t count = std::min(staged_.size(), max_operations_);
    const auto end = staged_.begin() + static_cast<ptrdiff_t>(count);
    const absl::Status status = leader_lease_.ExecuteFencedWrite(
        layout_.GetCheckpointCounterKey(), checkpoint_count_, {staged_.begin(), end});
    if (HasTooManyOperations(status) && count > 1) {
      max_operations_ = count / 2;
      continue;
    }
    ALLOT_RETURN_IF_ERROR(status);
    staged_.erase(staged_.begin(), end);
  }
  return absl::OkStatus();
}

void LogCompactor::RunCompactionLoop(absl::Duration history_retention) {
  if (history_retention == absl::ZeroDuration()) return;
  while (true) {
    const absl::StatusOr<StorePosition> position = reader_.ReadPosition();
    if (!SleepUnlessStopped(history_retention, leader_lease_.GetStopToken())) return;
    if (!position.ok()) continue;
    // The term continues even if compaction is denied, or another client has already compacted
    // further.
    const absl::Status status =
        client_.CompactHistory(position->revision, leader_lease_.GetStopToken());
    const std::lock_guard lock(mutex_);
    compaction_error_ =
        status.ok() || IsRevisionUnavailable(status) || absl::IsCancelled(status)
            ? ""
            : absl::StrCat(
                  "etcd compaction failed (", status.message(),
                  "), so its database will keep growing; grant this server's etcd user the root "
                  "role, or enable etcd's auto-compaction and set --etcd-history 0s");
  }
}

std::string LogCompactor::GetCompactionError() const {
  const std::lock_guard lock(mutex_);
  return compaction_error_;
}

}  // namespace allot::server::etcd
