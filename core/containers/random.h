#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "absl/numeric/int128.h"

namespace allot::core {

// A seeded pseudo-random generator. Unlike the standard distributions, its results do not depend on
// the library, so a seed reproduces the same decisions on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // Returns a uniformly distributed integer in [0, bound).
  size_t DrawUniform(size_t bound) {
    return absl::Uint128High64(absl::uint128(GenerateBits()) * bound);
  }

  // Exponentially distributed, with mean 1.
  double DrawExponential() {
    return -std::log((static_cast<double>(GenerateBits() >> 11U) + 0.5) * 0x1p-53);
  }

 private:
  // SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
  uint64_t GenerateBits() {
    state_ += 0x9e3779b97f4a7c15;
    uint64_t mixed = (state_ ^ (state_ >> 30U)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31U);
  }

  uint64_t state_;
};

}  // namespace allot::core
