#pragma once

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/string_view.h"

namespace allot::server {

// The SHA-256 digest of a bearer token. The server never stores the token itself.
class TokenDigest {
 public:
  static TokenDigest FromToken(absl::string_view token);
  // Returns nullopt unless `hex` is 64 hexadecimal digits.
  static std::optional<TokenDigest> FromHex(absl::string_view hex);

  // Constant-time comparison.
  friend bool operator==(const TokenDigest& a, const TokenDigest& b);

  template <typename H>
  friend H AbslHashValue(H state, const TokenDigest& digest) {
    return H::combine(std::move(state), digest.bytes_);
  }

 private:
  TokenDigest() = default;

  std::array<unsigned char, 32> bytes_{};
};

}  // namespace allot::server
