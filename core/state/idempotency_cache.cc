#include "allot/core/state/idempotency_cache.h"

namespace allot::core {

const IdempotencyRecord* IdempotencyCache::Find(IdempotencyKey key, Time now) const {
  const auto it = by_key_.find(key);
  return it != by_key_.end() && now < it->second.expires ? &it->second : nullptr;
}

void IdempotencyCache::Put(const IdempotencyRecord& record) {
  Erase(record.key);
  while (!by_key_.empty() && by_key_.size() >= max_size_) {
    Erase(by_principal_.at(principals_by_count_.rbegin()->second).begin()->second);
  }
  Insert(record);
  unsaved_keys_.insert(record.key);
}

void IdempotencyCache::Erase(IdempotencyKey key) {
  if (!by_key_.contains(key)) return;
  Remove(key);
  if (unsaved_keys_.erase(key) == 0) stale_stored_keys_.insert(key);
}

void IdempotencyCache::AdoptMigratedRecords(Time expires) {
  while (!by_expiry_.empty() && by_expiry_.begin()->first == Time()) {
    IdempotencyRecord record = by_key_.at(by_expiry_.begin()->second);
    record.expires = expires;
    Put(record);
  }
}

void IdempotencyCache::TakeChanges(Time now, Changes& changes) {
  constexpr int kMaxEvictionsPerCall = 256;
  for (int i = 0;
       i < kMaxEvictionsPerCall && !by_expiry_.empty() && by_expiry_.begin()->first <= now; ++i) {
    Erase(by_expiry_.begin()->second);
  }
  for (const IdempotencyKey key : std::exchange(unsaved_keys_, {})) {
    changes.idempotency_records.push_back(by_key_.at(key));
    stale_stored_keys_.erase(key);
  }
  changes.removed_idempotency_records.assign(stale_stored_keys_.begin(), stale_stored_keys_.end());
  stale_stored_keys_.clear();
}

void IdempotencyCache::ApplyChanges(const Changes& changes) {
  for (const IdempotencyKey key : changes.removed_idempotency_records) Remove(key);
  for (const IdempotencyRecord& record : changes.idempotency_records) {
    Remove(record.key);
    Insert(record);
  }
}

void IdempotencyCache::Insert(const IdempotencyRecord& record) {
  by_key_.emplace(record.key, record);
  UpdateIndexes(record, /*is_insert=*/true);
}

void IdempotencyCache::Remove(IdempotencyKey key) {
  if (const auto removed = by_key_.extract(key))
    UpdateIndexes(removed.mapped(), /*is_insert=*/false);
}

void IdempotencyCache::UpdateIndexes(const IdempotencyRecord& record, bool is_insert) {
  ExpiryIndex& principal_index = by_principal_[record.principal_fingerprint];
  principals_by_count_.erase({principal_index.size(), record.principal_fingerprint});
  for (ExpiryIndex* index : {&by_expiry_, &principal_index}) {
    is_insert ? (void)index->emplace(record.expires, record.key)
              : (void)index->erase({record.expires, record.key});
  }
  if (principal_index.empty()) {
    by_principal_.erase(record.principal_fingerprint);
  } else {
    principals_by_count_.emplace(principal_index.size(), record.principal_fingerprint);
  }
}

}  // namespace allot::core
