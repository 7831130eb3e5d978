#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

namespace allot::core {

// Returns `items` sorted by `less`, which must order an item with a smaller `get_sort_value` first.
// Items are first distributed into buckets by that value, so the time is O(n) if the values are
// uniformly distributed.
template <typename Item>
std::vector<Item> BucketSort(std::vector<Item> items, auto get_sort_value, auto less) {
  constexpr size_t kMinBucketSortSize = 32;
  double min_value = INFINITY;
  double max_value = -INFINITY;
  for (const Item& item : items) {
    min_value = std::min(min_value, get_sort_value(item));
    max_value = std::max(max_value, get_sort_value(item));
  }
  const double scale = static_cast<double>(items.size()) / (max_value - min_value);
  if (items.size() < kMinBucketSortSize || !std::isnormal(scale)) {
    std::sort(items.begin(), items.end(), less);
    return items;
  }

  const auto get_bucket = [&](const Item& item) {
    return static_cast<uint32_t>((get_sort_value(item) - min_value) * scale);
  };
  std::vector<uint32_t> bucket_offsets(items.size() + 2);
  for (const Item& item : items) ++bucket_offsets[get_bucket(item) + 1];
  std::partial_sum(bucket_offsets.begin(), bucket_offsets.end(), bucket_offsets.begin());
  std::vector<Item> sorted(items.size());
  for (const Item& item : items) sorted[bucket_offsets[get_bucket(item)]++] = item;

  uint32_t begin = 0;
  for (const uint32_t end : bucket_offsets) {
    if (end - begin > 1) std::sort(sorted.begin() + begin, sorted.begin() + end, less);
    begin = end;
  }
  return sorted;
}

}  // namespace allot::core
