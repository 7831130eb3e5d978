#pragma once

// Software prefetching. On a large cluster, cache misses would dominate the cycle time; prefetching
// lets their latencies overlap.

#include <cstddef>

namespace allot {

inline constexpr ptrdiff_t kCacheLineBytes = 64;

inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address);
  // Prevents g++ from treating a function that only prefetches as side-effect free and eliminating
  // it.
  asm volatile("");
}

// Prefetches the fields of one object from `first` through `last`.
[[gnu::always_inline]] inline void PrefetchFields(const auto& first, const auto& last) {
  const auto* start = reinterpret_cast<const char*>(&first);
  const ptrdiff_t bytes = reinterpret_cast<const char*>(&last + 1) - start;
#pragma GCC unroll 16
  for (ptrdiff_t offset = 0; offset < bytes; offset += kCacheLineBytes)
    PrefetchLine(start + offset);
  PrefetchLine(start + bytes - 1);
}

}  // namespace allot
