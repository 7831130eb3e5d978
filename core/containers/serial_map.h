#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace allot::core {

// An owning map keyed by serial number. Consecutive serials share a page, so they need one
// allocation and are contiguous in memory. Pointers to items are stable.
template <typename T>
class SerialMap {
 public:
  size_t size() const { return size_; }

  // Returns null if `serial` is not in the map.
  T* Find(uint64_t serial) const {
    const auto page = pages_.find(serial / kPageSize);
    if (page == pages_.end()) return nullptr;
    std::optional<T>& item = page->second->items[serial % kPageSize];
    return item ? &*item : nullptr;
  }

  // `serial` must not be in the map.
  template <typename... Arguments>
  T& Emplace(uint64_t serial, Arguments&&... arguments) {
    std::unique_ptr<Page>& page = pages_[serial / kPageSize];
    if (page == nullptr) page = std::make_unique_for_overwrite<Page>();
    ++page->size;
    ++size_;
    return page->items[serial % kPageSize].emplace(std::forward<Arguments>(arguments)...);
  }

  // `serial` must be in the map.
  void Erase(uint64_t serial) {
    const auto page = pages_.find(serial / kPageSize);
    page->second->items[serial % kPageSize].reset();
    --size_;
    if (--page->second->size == 0) pages_.erase(page);
  }

 private:
  static constexpr size_t kPageSize = 16;

  struct Page {
    size_t size = 0;
    std::array<std::optional<T>, kPageSize> items;
  };

  absl::flat_hash_map<uint64_t, std::unique_ptr<Page>> pages_;
  size_t size_ = 0;
};

}  // namespace allot::core
