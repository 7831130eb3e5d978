#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot::server {

// Format version of the records, the layouts of both backends, and the backup file; see
// docs/storage.md. A store with an older version is read without conversion, and is marked with
// this version before the first write.
inline constexpr uint32_t kStoreFormat = 2;

// Maximum key size that every backend supports. It fits the largest resource kind that the limits
// allow.
inline constexpr size_t kMaxKeyBytes = size_t{640} << 10U;

// Sets `key`, or erases it if `value` is unset. Keys are non-empty; keys and values are opaque
// bytes.
struct Write {
  std::string key;
  std::optional<std::string> value;

  friend bool operator==(const Write&, const Write&) = default;
};

// Writes are applied in order, so batches can be merged by concatenation.
using Batch = std::vector<Write>;

// Fails if this version cannot read `format`. `description` names the store or backup in the error
// message.
absl::Status CheckFormat(absl::string_view description, int64_t format);

// Convert between a Batch and a serialized allot.store.v1.Batch.
absl::StatusOr<std::string> SerializeBatch(const Batch& batch);
absl::StatusOr<Batch> ParseBatch(const std::string& bytes);

// Returns the CRC-32 of `bytes`, continuing from `previous_checksum`.
uint32_t ComputeChecksum(absl::string_view bytes, uint32_t previous_checksum = 0);

}  // namespace allot::server
