// Lookups in maps that store their values directly. For maps of pointers, see FindOrNull().

#pragma once

namespace allot::core {

// Returns a pointer to the value of `key` in `map`, or null if `key` is absent.
template <typename Map, typename Key = typename Map::key_type>
auto* FindValue(Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// Returns the value of `key` in `map`, or a shared value-initialized one if `key` is absent.
template <typename Map, typename Key = typename Map::key_type>
const typename Map::mapped_type& GetOrDefault(const Map& map, const Key& key) {
  if (const auto* value = FindValue(map, key)) return *value;
  static const typename Map::mapped_type kDefault{};
  return kDefault;
}

}  // namespace allot::core
