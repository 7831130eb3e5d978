#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

#include "allot/core/ids.h"

namespace allot::server::codec {

// The first byte of a key. In key order, a record refers only to records of earlier types.
enum class RecordType : char {
  kRole = '1',
  kFramework = '2',
  kAgent = '3',
  kCapacity = '4',
  kConvertedResource = '5',
  kDemand = '6',
  kAllocation = '7',
  kIdempotency = '8',  // Keyed by the idempotency key instead of a uid.
  // Runs and payloads are keyed by the uid of their demand.
  kRun = '9',
  kPayload = 'A',
  // Encoded in codec/accounting.cc. kDecayedUsage must sort before kPayload; see IsSchedulingKey().
  kDecayedUsage = ':',
  kUsage = 'B',
  kOpenUsage = 'C',
  kHistory = 'D',
};

inline constexpr absl::string_view kCountersKey = "0";

// A key is the record type followed by the big-endian uid. A converted resource's key appends its
// encoded kind, and a run's key appends its index in the same 9-byte form.
inline constexpr size_t kKeyBytes = 9;

inline std::string MakeKey(RecordType record_type, Uid uid) {
  std::string key(kKeyBytes, static_cast<char>(record_type));
  auto remaining_bits = static_cast<uint64_t>(uid);
  for (size_t i = kKeyBytes - 1; i > 0; --i, remaining_bits >>= 8U)
    key[i] = static_cast<char>(remaining_bits);
  return key;
}

inline std::string MakeRunKey(Uid demand, uint32_t index) {
  return MakeKey(RecordType::kRun, demand) + MakeKey(RecordType::kRun, Uid{index});
}

// Requires key.size() >= kKeyBytes.
inline Uid ExtractUid(absl::string_view key) {
  uint64_t uid = 0;
  for (size_t i = 1; i < kKeyBytes; ++i) uid = uid << 8U | static_cast<unsigned char>(key[i]);
  return Uid{uid};
}

}  // namespace allot::server::codec
