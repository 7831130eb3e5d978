#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace allot {

// A 64-bit digest that distinguishes a retried request from a different one. Fingerprints are
// persisted, so unlike absl::Hash the function must never change. Not cryptographically secure.
class Fingerprint {
 public:
  constexpr Fingerprint& Add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9e3779b97f4a7c15;
    state_ ^= state_ >> 32U;
    return *this;
  }

  constexpr Fingerprint& Add(absl::string_view text) {
    uint64_t word = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      word = word << 8U | static_cast<unsigned char>(text[i]);
      if (i % 8 == 7) Add(word);
    }
    return Add(word).Add(text.size());
  }

  constexpr uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

}  // namespace allot
