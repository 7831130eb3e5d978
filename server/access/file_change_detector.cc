#include "allot/server/access/file_change_detector.h"

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"

namespace allot::server {

absl::StatusOr<std::string> ReadAccessControlFile(const std::string& path) {
  const auto make_error = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", EscapeUnprintable(path), ": ", cause));
  };
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return make_error(error.message());
  if (size > kMaxAccessFileBytes) {
    return make_error(absl::StrCat("file size exceeds the maximum of ", kMaxAccessFileBytes >> 20U,
                                   " MiB (", size, " bytes)"));
  }
  std::string content(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) return make_error(std::generic_category().message(errno));
  if (!file.read(content.data(), std::ssize(content)))
    return make_error("the file changed while it was being read; try again");
  return content;
}

FileChangeDetector::FileChangeDetector(std::vector<std::string> paths)
    : paths_(std::move(paths)), last_seen_(ReadSignature()), last_reported_(last_seen_) {}

bool FileChangeDetector::PollForStableChange() {
  const FileSignature previous_signature = std::exchange(last_seen_, ReadSignature());
  if (last_seen_ != previous_signature || last_seen_ == last_reported_) return false;
  last_reported_ = last_seen_;
  return true;
}

FileChangeDetector::FileSignature FileChangeDetector::ReadSignature() const {
  FileSignature signature;
  for (const std::string& path : paths_) {
    struct stat file_status{};  // Stays zeroed if the file does not exist.
    stat(path.c_str(), &file_status);
    signature.insert(signature.end(),
                     {static_cast<int64_t>(file_status.st_ino), file_status.st_size,
                      file_status.st_ctim.tv_sec, file_status.st_ctim.tv_nsec});
  }
  return signature;
}

}  // namespace allot::server
