#include "allot/client/cli/output/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

#include "allot/client/process/unique_fd.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

absl::Status MakeWriteError(absl::string_view name) {
  const std::string cause = std::strerror(errno);
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", EscapeUnprintable(name), ": ", cause));
}

absl::Status SyncParentDirectory(const std::string& path) {
  const std::filesystem::path directory = std::filesystem::path(path).parent_path() / ".";
  const process::UniqueFd descriptor(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!descriptor.is_open() || fsync(descriptor.get()) != 0) return MakeWriteError(path);
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteFileAtomically(const std::string& path, bool replace,
                                 absl::FunctionRef<absl::Status(ByteSink)> write_contents) {
  std::error_code ignored;  // If the stat fails, the write also fails and reports errno.
  if (const auto file_status = std::filesystem::status(path, ignored);
      std::filesystem::exists(file_status)) {
    if (!std::filesystem::is_regular_file(file_status)) {
      return absl::InvalidArgumentError(EscapeUnprintable(path) +
                                        " is not a regular file; specify a different output path");
    }
    if (!replace) {
      return absl::AlreadyExistsError(EscapeUnprintable(path) +
                                      " already exists; use --force to overwrite it");
    }
  }
  std::string temporary_path = path + ".partial.XXXXXX";
  const int descriptor = mkostemp(temporary_path.data(), O_CLOEXEC);
  if (descriptor < 0) return MakeWriteError(path);
  const absl::Cleanup cleanup = [&] {
    close(descriptor);
    unlink(temporary_path.c_str());
  };
  ALLOT_RETURN_IF_ERROR(write_contents(
      [&](absl::string_view bytes) { return WriteAllBytes(descriptor, bytes, path); }));
  if (fsync(descriptor) != 0 || std::rename(temporary_path.c_str(), path.c_str()) != 0) {
    return MakeWriteError(path);
  }
  return SyncParentDirectory(path);
}

absl::Status WriteAllBytes(int descriptor, absl::string_view bytes, absl::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return MakeWriteError(name);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace allot::cli
