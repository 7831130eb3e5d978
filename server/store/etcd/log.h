#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/store/etcd/client.h"
#include "allot/server/store/etcd/key_layout.h"
#include "allot/server/store/store.h"
#include "allot/server/store/write_overlay.h"

namespace allot::server::etcd {

// Serializes `batch` into the values of one or more log entries.
absl::StatusOr<std::vector<std::string>> SplitIntoEntries(const Batch& batch);

// Reassembles commits from log entries.
class CommitAssembler {
 public:
  // Returns the commit that `entry` completes, if any. A commit left incomplete by a failed leader
  // is discarded when the next commit begins.
  absl::StatusOr<std::optional<Batch>> AddEntry(absl::string_view entry);

 private:
  std::string pending_;
};

// The store's position at one etcd revision.
struct StorePosition {
  int64_t revision = 0;
  // The index of the latest log entry.
  int64_t head = 0;
  int64_t checkpoint_count = 0;
  // Zero if no server leads.
  int64_t leader_lease = 0;
  std::string leader_address;
};

// The net effect of the log on each key, at one StorePosition.
struct LogOverlay {
  WriteOverlay writes;
  // Index of the last entry of the last complete commit, or 0.
  int64_t last_committed_index = 0;
  // Holds the entries after `last_committed_index`.
  CommitAssembler partial_commit;
};

// Reads one store in etcd. Does not require leadership.
class StoreReader {
 public:
  StoreReader(Client& client, const KeyLayout& layout, std::stop_token stop_token)
      : client_(client), layout_(layout), stop_token_(std::move(stop_token)) {}

  // Linearizable read. Fails if the store's format is not supported.
  absl::StatusOr<StorePosition> ReadPosition() const;
  // Returns the entries that exist at `position`, from `first_index` through `position.head`.
  absl::StatusOr<std::vector<std::string>> ReadLog(const StorePosition& position,
                                                   int64_t first_index) const;
  absl::StatusOr<LogOverlay> ReadOverlay(const StorePosition& position) const;
  // Visits the state in key order. `overlay` must have been read at `position`.
  absl::Status ScanState(const StorePosition& position, const LogOverlay& overlay,
                         Store::Visitor visit) const;

 private:
  absl::Status VisitRecord(const StorePosition& position, absl::string_view key,
                           const std::string& first_chunk, Store::Visitor visit) const;

  Client& client_;
  const KeyLayout& layout_;
  std::stop_token stop_token_;
};

}  // namespace allot::server::etcd
