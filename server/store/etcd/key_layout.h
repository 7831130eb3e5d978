#pragma once

#include <openssl/sha.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#include "allot/server/store/etcd/client.h"

namespace allot::server::etcd {

// By default, etcd allows 128 operations and 1.5 MiB per transaction.
inline constexpr size_t kMaxOperations = 128;
inline constexpr size_t kMaxTransactionBytes = size_t{1} << 20U;
// Small enough to fit in one transaction together with the longest key.
inline constexpr size_t kChunkBytes = size_t{512} << 10U;

// The store's key layout in etcd. A commit is appended to a log as one or more entries, and takes
// effect once its last entry is written. The state is the records overlaid with the log's complete
// commits, so the leader can checkpoint the log into the records incrementally without affecting
// readers.
class KeyLayout {
 public:
  // `prefix` cannot contain '@', so the key ranges of different stores never overlap.
  explicit KeyLayout(const std::string& prefix) : root_(prefix + "/@") {}

  const std::string& root() const { return root_; }

  std::string GetFormatKey() const { return root_ + "format"; }
  // Holds the leader's address, and is attached to the leader's lease.
  std::string GetLeaderKey() const { return root_ + "leader"; }
  // Counter keys. Their etcd versions are the total numbers of log entries and of checkpoint
  // transactions, respectively.
  std::string GetHeadKey() const { return root_ + "head"; }
  std::string GetCheckpointCounterKey() const { return root_ + "folds"; }

  // Log entry indexes start at 1.
  std::string GetLogEntryKey(int64_t index) const {
    return absl::StrCat(root_, "log/", absl::Dec(index, absl::kZeroPad20));
  }
  KeyRange GetLogRange(int64_t index) const { return {GetLogEntryKey(index), root_ + "log0"}; }
  // The keys that a standby watches. A single range keeps leader and log events in order.
  KeyRange GetLeaderAndLogRange() const { return {GetLeaderKey(), root_ + "log0"}; }

  // A record key holds the first chunk of the value. If that chunk has kChunkBytes, more may
  // follow.
  std::string GetRecordKey(absl::string_view key) const {
    return absl::StrCat(root_, "record/", key);
  }
  KeyRange GetRecordRange() const { return {GetRecordKey(""), root_ + "record0"}; }

  // Chunk indexes start at 1. Chunk keys use the SHA-256 of the record key, which has a fixed
  // length.
  std::string GetChunkPrefix(absl::string_view key) const {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
           reinterpret_cast<unsigned char*>(digest.data()));
    return absl::StrCat(root_, "piece/", absl::BytesToHexString(digest));
  }
  std::string GetChunkKey(absl::string_view key, size_t index) const {
    return absl::StrCat(GetChunkPrefix(key), "/", absl::Dec(index, absl::kZeroPad6));
  }
  KeyRange GetChunkRange(absl::string_view key, size_t index) const {
    return {GetChunkKey(key, index), GetChunkPrefix(key) + "0"};
  }
  KeyRange GetAllChunksRange() const { return {root_ + "piece/", root_ + "piece0"}; }

 private:
  std::string root_;
};

}  // namespace allot::server::etcd
