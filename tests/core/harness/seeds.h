#pragma once

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <string>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"

namespace allot::testing {

// Returns the value of ALLOT_TEST_SEEDS, or `default_count` if it is unset.
inline uint64_t GetSeedCount(uint64_t default_count) {
  const char* value = std::getenv("ALLOT_TEST_SEEDS");
  return value == nullptr ? default_count : std::stoull(value);
}

// Returns the value of ALLOT_FIRST_SEED, or 1 if it is unset.
inline uint64_t GetFirstSeed() {
  const char* value = std::getenv("ALLOT_FIRST_SEED");
  return value == nullptr ? 1 : std::stoull(value);
}

// Calls `check` for consecutive seeds. A failed expectation or an exception is reported with its
// seed, and the other seeds still run.
inline void ForEachSeed(uint64_t default_count, absl::FunctionRef<void(uint64_t seed)> check) {
  const uint64_t first_seed = GetFirstSeed();
  const uint64_t end_seed = first_seed + GetSeedCount(default_count);
  for (uint64_t seed = first_seed; seed < end_seed; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    try {
      check(seed);
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

// Returns the `comparison_interval` for an AuditedAllocator. Comparing the standby after every call
// takes nearly half of a test's time, so the interval is 1 only for seeds up to 100 and multiples
// of 50.
inline int GetComparisonInterval(uint64_t seed) { return seed <= 100 || seed % 50 == 0 ? 1 : 16; }

}  // namespace allot::testing
