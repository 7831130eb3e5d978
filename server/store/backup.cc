#include "allot/server/store/backup.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/store/codec.h"

namespace allot::server {
namespace {

constexpr absl::string_view kBackupMagic = "allot backup\n";
constexpr size_t kBackupFrameBytes = size_t{1} << 19U;
constexpr size_t kBackupChunkBytes = size_t{1} << 20U;

std::string EncodeBigEndian32(uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
          static_cast<char>(value >> 8U), static_cast<char>(value)};
}

// Each frame ends with a cumulative checksum of all frames so far, which also detects a missing
// frame.
class BackupWriter {
 public:
  explicit BackupWriter(absl::FunctionRef<absl::Status(absl::string_view)> sink) : sink_(sink) {}

  absl::Status AddRecord(absl::string_view key, absl::string_view value) {
    records_.push_back({std::string(key), std::string(value)});
    bytes_ += key.size() + value.size();
    return bytes_ < kBackupFrameBytes ? absl::OkStatus() : WriteFrame();
  }

  absl::Status Finish() {
    if (!records_.empty()) ALLOT_RETURN_IF_ERROR(WriteFrame());
    return WriteFrame();
  }

 private:
  absl::Status WriteFrame() {
    ALLOT_ASSIGN_OR_RETURN(const std::string payload, SerializeBatch(std::exchange(records_, {})));
    bytes_ = 0;
    checksum_ = ComputeChecksum(payload, checksum_);
    const std::string frame =
        EncodeBigEndian32(payload.size()) + payload + EncodeBigEndian32(checksum_);
    for (size_t offset = 0; offset < frame.size(); offset += kBackupChunkBytes) {
      ALLOT_RETURN_IF_ERROR(sink_(absl::string_view(frame).substr(offset, kBackupChunkBytes)));
    }
    return absl::OkStatus();
  }

  absl::FunctionRef<absl::Status(absl::string_view)> sink_;
  Batch records_;
  size_t bytes_ = 0;
  uint32_t checksum_ = 0;
};

class BackupReader {
 public:
  explicit BackupReader(const std::filesystem::path& file)
      : name_("backup file " + EscapeUnprintable(file.string())), file_(file, std::ios::binary) {}

  absl::StatusOr<Batch> ReadAllRecords() {
    if (!file_) return absl::ErrnoToStatus(errno, "cannot read " + name_);
    if (ReadBytes(kBackupMagic.size()).value_or("") != kBackupMagic) {
      return absl::InvalidArgumentError(
          name_ + " has an invalid header; expected a file written by `allot backup`");
    }
    ALLOT_ASSIGN_OR_RETURN(const uint32_t format, ReadUint32());
    ALLOT_RETURN_IF_ERROR(CheckFormat(name_, format));
    Batch records;
    while (true) {
      ALLOT_ASSIGN_OR_RETURN(Batch frame, ReadFrame());
      if (frame.empty()) break;
      std::ranges::move(frame, std::back_inserter(records));
    }
    if (ReadBytes(1).ok()) return MakeCorruptionError("unexpected data after the last frame");
    return records;
  }

 private:
  absl::StatusOr<Batch> ReadFrame() {
    ALLOT_ASSIGN_OR_RETURN(const uint32_t size, ReadUint32());
    ALLOT_ASSIGN_OR_RETURN(const std::string payload, ReadBytes(size));
    ALLOT_ASSIGN_OR_RETURN(const uint32_t stored_checksum, ReadUint32());
    checksum_ = ComputeChecksum(payload, checksum_);
    if (stored_checksum != checksum_) {
      return MakeCorruptionError(absl::StrCat("checksum mismatch in a frame that ends at offset ",
                                              static_cast<int64_t>(file_.tellg())));
    }
    return ParseBatch(payload);
  }

  absl::StatusOr<uint32_t> ReadUint32() {
    ALLOT_ASSIGN_OR_RETURN(const std::string bytes, ReadBytes(4));
    uint32_t value = 0;
    for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  }

  // Grows the buffer incrementally, so that a corrupt `size` cannot allocate much more memory than
  // the file's length.
  absl::StatusOr<std::string> ReadBytes(size_t size) {
    std::string bytes;
    while (bytes.size() < size) {
      const size_t offset = bytes.size();
      bytes.resize(std::min(size, offset + kBackupChunkBytes));
      if (!file_.read(&bytes[offset], static_cast<std::streamsize>(bytes.size() - offset))) {
        return MakeCorruptionError("the file is truncated");
      }
    }
    return bytes;
  }

  absl::Status MakeCorruptionError(absl::string_view detail) const {
    return absl::DataLossError(
        absl::StrCat(name_, " is corrupt: ", detail, "; restore from another backup"));
  }

  std::string name_;
  std::ifstream file_;
  uint32_t checksum_ = 0;
};

class EmptyStoreCheck final : public Replica {
 public:
  void Reset() override {}
  absl::Status ApplyWrites(const Batch& /*batch*/) override {
    return absl::FailedPreconditionError(
        "the store is not empty; restore into a new --data-dir or --etcd-prefix");
  }
  absl::Status OnStandby(const std::string& leader) override {
    return absl::FailedPreconditionError(absl::StrCat("the store is in use by the server at ",
                                                      EscapeUnprintable(leader),
                                                      "; stop that server before restoring"));
  }
};

}  // namespace

absl::Status WriteBackup(Store& store, absl::FunctionRef<absl::Status(absl::string_view)> sink) {
  ALLOT_RETURN_IF_ERROR(sink(absl::StrCat(kBackupMagic, EncodeBigEndian32(kStoreFormat))));
  BackupWriter writer(sink);
  ALLOT_RETURN_IF_ERROR(store.Scan([&](absl::string_view key, absl::string_view value) {
    return writer.AddRecord(key, value);
  }));
  return writer.Finish();
}

absl::StatusOr<uint64_t> RestoreBackup(const std::filesystem::path& file, Store& store) {
  ALLOT_ASSIGN_OR_RETURN(Batch records, BackupReader(file).ReadAllRecords());
  EmptyStoreCheck empty_store_check;
  ALLOT_ASSIGN_OR_RETURN(const Term term, store.AcquireLeadership(empty_store_check));
  const auto record_count =
      std::ranges::count_if(records, [](const Write& write) { return write.key != kTermKey; });
  // Keep the higher term. The backup's is higher if this machine's clock is behind that of the
  // server that wrote it.
  std::erase_if(records, [&](const Write& write) {
    Term backup_term = 0;
    return write.key == kTermKey && absl::SimpleAtoi(write.value.value_or(""), &backup_term) &&
           backup_term < term;
  });
  // No server issues a million uids or revisions per second, so the Unix time in microseconds
  // exceeds both counters.
  ALLOT_RETURN_IF_ERROR(AdvanceCounters(records, absl::ToUnixMicros(absl::Now())));
  ALLOT_RETURN_IF_ERROR(store.Commit(records));
  return record_count;
}

}  // namespace allot::server
