#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/container/btree_map.h"

#include "allot/core/ids.h"

namespace allot::core {

// Returns the pointer stored under `key` in a map of raw or owning pointers, or null.
template <typename Map, typename Key>
auto* FindOrNull(const Map& map, const Key& key) {
  const auto it = map.find(key);
  return it == map.end() ? nullptr : std::to_address(it->second);
}

// Base of the tables that own objects of type T. Iteration yields (uid, pointer) pairs in uid
// order, which is creation order. Only the derived table inserts and erases.
template <typename T>
class ObjectTable {
 public:
  size_t size() const { return by_uid_.size(); }
  bool empty() const { return by_uid_.empty(); }
  auto begin() const { return by_uid_.begin(); }
  auto end() const { return by_uid_.end(); }
  auto upper_bound(Uid uid) const { return by_uid_.upper_bound(uid); }
  // Returns null if there is no such object.
  T* Find(Uid uid) const { return FindOrNull(by_uid_, uid); }

 protected:
  T& InsertObject(Uid uid, std::unique_ptr<T> object) {
    return *by_uid_.emplace_hint(by_uid_.end(), uid, std::move(object))->second;
  }
  void EraseObject(Uid uid) { by_uid_.erase(uid); }

 private:
  absl::btree_map<Uid, std::unique_ptr<T>> by_uid_;
};

}  // namespace allot::core
