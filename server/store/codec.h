#pragma once

// Converts between the allocator's records and the store's keys and values.

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/records.h"
#include "allot/server/store/batch.h"

namespace allot::server {

namespace codec {
class RecordReader;
}  // namespace codec

// Appends to `batch` the writes that persist `changes` and `revision`.
void EncodeChanges(const Changes& changes, uint64_t revision, Batch& batch);

// Decodes batches in the order in which a Replica receives them. Not thread-safe.
class Decoder {
 public:
  Decoder();
  ~Decoder();

  // Returns the net effect of `batch`, which may contain the output of several EncodeChanges()
  // calls. Returns DataLoss, naming the record, if one is malformed.
  absl::StatusOr<Changes> DecodeBatch(const Batch& batch);

  // Returns the latest decoded revision, or 0.
  uint64_t GetRevision() const;

 private:
  std::unique_ptr<codec::RecordReader> reader_;
};

// Returns whether the record at `key` affects scheduling. False for payload, usage and history
// keys, which sort after all others.
bool IsSchedulingKey(absl::string_view key);

// Raises the revision and last uid in `records` to at least `min_value`. A restore needs this,
// because the server that wrote the backup issued higher values afterwards.
absl::Status AdvanceCounters(Batch& records, uint64_t min_value);

}  // namespace allot::server
