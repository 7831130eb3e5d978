#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// A lossy, fixed-size summary of resource quantities, for fast pruning of agents. Name ids map to
// `kSlotCount` slots, each of which stores the maximum of its names. If quantities A cover B, then
// the summary of A covers that of B; the converse does not hold.
class ResourceVectorSummary {
 public:
  ResourceVectorSummary() = default;
  explicit ResourceVectorSummary(const ResourceQuantities& quantities) {
    for (const auto& [name, amount] : quantities) {
      int32_t& slot = slots_[static_cast<size_t>(name) % kSlotCount];
      slot = std::max(slot, std::bit_cast<int32_t>(static_cast<float>(amount.thousandths())));
    }
  }

  static ResourceVectorSummary MakeMax() {
    ResourceVectorSummary result;
    result.slots_.fill(std::numeric_limits<int32_t>::max());
    return result;
  }

  // Lexicographic order, which sorts similar summaries together.
  bool IsOrderedBefore(const ResourceVectorSummary& other) const { return slots_ < other.slots_; }

  bool IsAtLeast(const ResourceVectorSummary& other) const {
    int32_t margins = 0;
    for (size_t i = 0; i < kSlotCount; ++i) margins |= slots_[i] - other.slots_[i];
    return margins >= 0;
  }

  // Element-wise maximum (|=) and minimum (&=).
  ResourceVectorSummary& operator|=(const ResourceVectorSummary& other) {
    for (size_t i = 0; i < kSlotCount; ++i) slots_[i] = std::max(slots_[i], other.slots_[i]);
    return *this;
  }
  ResourceVectorSummary& operator&=(const ResourceVectorSummary& other) {
    for (size_t i = 0; i < kSlotCount; ++i) slots_[i] = std::min(slots_[i], other.slots_[i]);
    return *this;
  }

  // Has no early exit, so that it compiles to a few vector instructions.
  friend bool operator==(const ResourceVectorSummary& a, const ResourceVectorSummary& b) {
    int32_t differences = 0;
    for (size_t i = 0; i < kSlotCount; ++i) differences |= a.slots_[i] ^ b.slots_[i];
    return differences == 0;
  }

 private:
  static constexpr size_t kSlotCount = 8;

  // Bit patterns of non-negative floats, which have the same order as the floats and compare
  // faster.
  std::array<int32_t, kSlotCount> slots_{};
};

}  // namespace allot::core
