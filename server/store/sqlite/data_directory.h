#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace allot::server::sqlite {

// The files of one store, locked against other servers for the lifetime of this object.
class DataDirectory {
 public:
  // Creates `path` if necessary.
  static absl::StatusOr<std::unique_ptr<DataDirectory>> Lock(const std::filesystem::path& path);

  DataDirectory(const DataDirectory&) = delete;
  DataDirectory& operator=(const DataDirectory&) = delete;
  ~DataDirectory();

  std::filesystem::path GetDatabasePath() const { return path_ / "allot.db"; }
  bool HasWriteAheadLog() const;

  // If the directory has never held a store, calls `initialize` on an empty temporary file and
  // atomically renames it to the database path. An empty or missing database in a used directory
  // therefore indicates corruption, and is rejected.
  absl::Status EnsureDatabase(
      absl::FunctionRef<absl::Status(const std::filesystem::path&)> initialize);

  // SQLite treats a truncated or deleted write-ahead log as the result of a crash, and silently
  // drops its commits. The marker, a commit count in a separate file, distinguishes the two cases.
  // It is written after each commit and never synced, so it may lag behind the database but is
  // never ahead.
  void WriteCommitMarker(int64_t commit_count);
  int64_t ReadCommitMarker() const;

 private:
  DataDirectory(std::filesystem::path path, int directory_fd)
      : path_(std::move(path)), directory_fd_(directory_fd) {}

  std::filesystem::path path_;
  int directory_fd_;
  int marker_fd_ = -1;
};

}  // namespace allot::server::sqlite
