#pragma once

#include <mutex>
#include <span>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "google/protobuf/arena.h"

#include "allot/server/stream/watch/watch_change.h"

namespace allot::server {

// Caches serialized changes, so that a change sent to many watchers is serialized once.
// Thread-safe.
class ChangeEncoder {
 public:
  // Returns a serialized WatchResponse that contains only `changes`. Returns an empty string if it
  // exceeds 3 MiB, since the message might then need truncation.
  std::string EncodeChanges(std::span<const WatchChange> changes);

 private:
  struct CacheEntry {
    WatchedObject object;  // Keeps the object alive, so that its address stays a unique key.
    std::string bytes;
  };
  using CacheKey = std::tuple<const void*, WatchChange::Type, Revision>;

  const std::string& GetOrEncodeChange(const WatchChange& change, google::protobuf::Arena& arena);

  std::mutex mutex_;
  absl::flat_hash_map<CacheKey, CacheEntry> cache_;
  size_t cache_bytes_ = 0;
};

}  // namespace allot::server
