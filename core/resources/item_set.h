#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/ref_ptr.h"

namespace allot {

// A set of strings, sorted by their bytes. Immutable: copies share their storage.
class ItemSet {
 public:
  ItemSet() = default;

  // Accepts `items` in any order. Rejects an item that is duplicated or is not a valid name.
  static absl::StatusOr<ItemSet> FromItems(std::vector<std::string> items);

  std::span<const std::string> items() const {
    return items_ ? std::span<const std::string>(*items_) : std::span<const std::string>();
  }
  bool empty() const { return !items_; }
  uint64_t CountItems() const { return items().size(); }

  bool Contains(const ItemSet& other) const;
  ItemSet Union(const ItemSet& other) const;
  ItemSet Difference(const ItemSet& other) const;
  // Returns the first `count` items in natural order, or all items if there are fewer.
  ItemSet GetFirstItems(uint64_t count) const;

  friend bool operator==(const ItemSet& a, const ItemSet& b);

 private:
  explicit ItemSet(std::vector<std::string> sorted);

  RefPtr<std::vector<std::string>> items_;  // Null when empty.
};

// Compares a trailing number by value: "2" sorts before "10", and "gpu2" before "gpu10".
bool IsLessInNaturalOrder(absl::string_view a, absl::string_view b);

}  // namespace allot
