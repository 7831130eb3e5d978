#include "allot/server/store/batch.h"

#include <zlib.h>

#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/store/v1/batch.pb.h"

namespace allot::server {

absl::Status CheckFormat(absl::string_view description, int64_t format) {
  if (format >= 1 && format <= kStoreFormat) return absl::OkStatus();
  if (format < 1) {
    return absl::DataLossError(absl::StrCat(
        description,
        " is corrupt: its format version is missing or invalid; restore from a valid backup"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat(description, " has format version ", format,
                   ", but this allotd supports only versions up to ", kStoreFormat,
                   "; upgrade to a newer allotd"));
}

absl::StatusOr<std::string> SerializeBatch(const Batch& batch) {
  store::v1::Batch message;
  for (const Write& write : batch) {
    store::v1::Write& stored = *message.add_writes();
    stored.set_key(write.key);
    if (write.value) stored.set_value(*write.value);
  }
  std::string bytes;
  if (!message.SerializeToString(&bytes)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot serialize a commit of ", batch.size(),
                     " writes: its size exceeds the maximum of 2 GiB"));
  }
  return bytes;
}

absl::StatusOr<Batch> ParseBatch(const std::string& bytes) {
  store::v1::Batch message;
  if (!message.ParseFromString(bytes)) {
    return absl::DataLossError(absl::StrCat(
        "a stored commit of ", bytes.size(),
        " bytes is corrupt: it cannot be parsed as a Batch message; restore from a valid backup"));
  }
  Batch batch;
  batch.reserve(message.writes().size());
  for (store::v1::Write& stored : *message.mutable_writes()) {
    Write& write = batch.emplace_back(Write{.key = std::move(*stored.mutable_key())});
    if (stored.has_value()) write.value = std::move(*stored.mutable_value());
  }
  return batch;
}

uint32_t ComputeChecksum(absl::string_view bytes, uint32_t previous_checksum) {
  if (bytes.empty()) return previous_checksum;  // zlib resets the checksum if given a null pointer.
  return crc32_z(previous_checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace allot::server
