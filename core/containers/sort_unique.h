#pragma once

#include <algorithm>
#include <vector>

namespace allot::core {

template <typename Key>
std::vector<Key> SortAndDeduplicate(std::vector<Key> keys) {
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace allot::core
