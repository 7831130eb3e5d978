#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/base/ref_ptr.h"

namespace allot {

// Both ends are included.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  friend bool operator==(const Range&, const Range&) = default;
};

// A set of unsigned integers, as sorted, coalesced ranges. Immutable: copies share their storage,
// so copying a fragmented port list from an agent to an offer is O(1).
class Ranges {
 public:
  Ranges() = default;

  // Accepts `ranges` in any order, and merges overlaps. Rejects a range whose `end` is less than
  // its `begin`.
  static absl::StatusOr<Ranges> FromRanges(std::vector<Range> ranges);

  std::span<const Range> ranges() const {
    return ranges_ ? std::span<const Range>(*ranges_) : std::span<const Range>();
  }
  bool empty() const { return !ranges_; }
  // Prefetches the memory that a copy accesses.
  void Prefetch() const { ranges_.Prefetch(); }
  // Returns the number of integers, saturating at the maximum uint64_t.
  uint64_t CountItems() const;

  bool Contains(const Ranges& other) const;
  Ranges Union(const Ranges& other) const;
  Ranges Difference(const Ranges& other) const;
  // The lowest `count` integers, or all if there are fewer.
  Ranges GetFirstItems(uint64_t count) const;

  friend bool operator==(const Ranges& a, const Ranges& b);

 private:
  explicit Ranges(std::vector<Range> coalesced);

  RefPtr<std::vector<Range>> ranges_;  // Null when empty.
};

}  // namespace allot
