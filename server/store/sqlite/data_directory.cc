#include "allot/server/store/sqlite/data_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/store/sqlite/database.h"

namespace allot::server::sqlite {
namespace {

constexpr const char* kCommitMarkerFile = "allot.mark";
constexpr const char* kTemporaryDatabaseFile = "allot.new";
constexpr mode_t kOwnerOnlyMode = S_IRUSR | S_IWUSR;

absl::Status MakeDirectoryError(int error, const std::filesystem::path& path) {
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot use data directory ", EscapeUnprintable(path.string()), ": ",
      std::system_category().message(error), "; set --data-dir to a writable directory"));
}

// Best effort: skips each parent directory of `path` that cannot be opened.
void SyncParentDirectories(std::filesystem::path path) {
  while (path.has_relative_path()) {
    path = path.parent_path();
    const int directory_fd = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0) continue;
    fsync(directory_fd);
    close(directory_fd);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataDirectory>> DataDirectory::Lock(
    const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  if (!error && std::filesystem::create_directories(absolute, error))
    SyncParentDirectories(absolute);
  if (error) return MakeDirectoryError(error.value(), path);

  const int directory_fd = open(absolute.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory_fd < 0) return MakeDirectoryError(errno, path);
  std::unique_ptr<DataDirectory> directory(new DataDirectory(absolute, directory_fd));
  if (flock(directory_fd, LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno != EWOULDBLOCK) return MakeDirectoryError(errno, path);
  return absl::FailedPreconditionError(
      absl::StrCat("data directory ", EscapeUnprintable(path.string()),
                   " is in use by another allotd; stop that process, or change --data-dir"));
}

DataDirectory::~DataDirectory() {
  if (marker_fd_ >= 0) close(marker_fd_);
  close(directory_fd_);
}

bool DataDirectory::HasWriteAheadLog() const {
  return faccessat(directory_fd_, "allot.db-wal", F_OK, 0) == 0;
}

absl::Status DataDirectory::EnsureDatabase(
    absl::FunctionRef<absl::Status(const std::filesystem::path&)> initialize) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(GetDatabasePath(), error);
  // SQLite also treats a one-byte file as empty, and would delete its write-ahead log.
  if (!error) {
    return size > 1 ? absl::OkStatus()
                    : MakeCorruptionError(GetDatabasePath(), "the database file is empty");
  }
  if (error != std::errc::no_such_file_or_directory)
    return MakeDirectoryError(error.value(), path_);
  if (HasWriteAheadLog() || ReadCommitMarker() > 0)
    return MakeCorruptionError(GetDatabasePath(), "the database file is missing");

  const int temporary_fd = openat(directory_fd_, kTemporaryDatabaseFile,
                                  O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kOwnerOnlyMode);
  if (temporary_fd < 0) return MakeDirectoryError(errno, path_);
  close(temporary_fd);
  ALLOT_RETURN_IF_ERROR(initialize(path_ / kTemporaryDatabaseFile));
  std::filesystem::rename(path_ / kTemporaryDatabaseFile, GetDatabasePath(), error);
  if (error) return MakeDirectoryError(error.value(), path_);
  return fsync(directory_fd_) == 0 ? absl::OkStatus() : MakeDirectoryError(errno, path_);
}

void DataDirectory::WriteCommitMarker(int64_t commit_count) {
  if (marker_fd_ < 0) {
    marker_fd_ =
        openat(directory_fd_, kCommitMarkerFile, O_WRONLY | O_CREAT | O_CLOEXEC, kOwnerOnlyMode);
  }
  const std::string text = absl::StrFormat("%020d\n", commit_count);
  // The commit is durable even if this write fails.
  std::ignore = pwrite(marker_fd_, text.data(), text.size(), 0);
}

int64_t DataDirectory::ReadCommitMarker() const {
  int64_t commit_count = 0;
  std::ifstream(path_ / kCommitMarkerFile) >> commit_count;
  return commit_count;
}

}  // namespace allot::server::sqlite
