#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"

#include "allot/core/records.h"

namespace allot::core {

// A bounded table of IdempotencyRecords. Eviction selects a record of the principal with the most
// records, so one principal cannot evict the records of a principal with fewer.
//
// A record affects a retry only after a later state change. The record is therefore persisted with
// the next change, and a no-op call causes no write.
class IdempotencyCache {
 public:
  explicit IdempotencyCache(size_t max_size) : max_size_(max_size) {}

  // Returns null if `key` is absent or its record has expired.
  const IdempotencyRecord* Find(IdempotencyKey key, Time now) const;
  void Put(const IdempotencyRecord& record);
  void Erase(IdempotencyKey key);
  // Sets the expiry time of the migrated records, which have none, to `expires`, and queues them to
  // be stored.
  void AdoptMigratedRecords(Time expires);

  // Evicts a bounded number of expired records, and adds the differences from the store to
  // `changes`.
  void TakeChanges(Time now, Changes& changes);
  void ApplyChanges(const Changes& changes);

 private:
  using ExpiryIndex = absl::btree_set<std::pair<Time, IdempotencyKey>>;

  void Insert(const IdempotencyRecord& record);
  void Remove(IdempotencyKey key);
  void UpdateIndexes(const IdempotencyRecord& record, bool is_insert);

  const size_t max_size_;
  absl::flat_hash_map<IdempotencyKey, IdempotencyRecord> by_key_;
  ExpiryIndex by_expiry_;
  absl::flat_hash_map<uint64_t, ExpiryIndex> by_principal_;
  absl::btree_set<std::pair<size_t, uint64_t>> principals_by_count_;

  absl::btree_set<IdempotencyKey> unsaved_keys_;  // Keys in `by_key_` that are not yet stored.
  // Stored keys whose record was erased or replaced.
  absl::btree_set<IdempotencyKey> stale_stored_keys_;
};

}  // namespace allot::core
