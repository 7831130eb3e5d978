#include "allot/server/access/token_digest.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace allot::server {

TokenDigest TokenDigest::FromToken(absl::string_view token) {
  TokenDigest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.bytes_.data());
  return digest;
}

std::optional<TokenDigest> TokenDigest::FromHex(absl::string_view hex) {
  TokenDigest digest;
  if (hex.size() != 2 * digest.bytes_.size() || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return std::nullopt;
  }
  std::ranges::copy(absl::HexStringToBytes(hex), digest.bytes_.begin());
  return digest;
}

bool operator==(const TokenDigest& a, const TokenDigest& b) {
  return CRYPTO_memcmp(a.bytes_.data(), b.bytes_.data(), a.bytes_.size()) == 0;
}

}  // namespace allot::server
