#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace allot::server {

inline constexpr size_t kMaxAccessFileBytes = 16 << 20;

// Reads an access file, key or certificate of at most kMaxAccessFileBytes.
absl::StatusOr<std::string> ReadAccessControlFile(const std::string& path);

// Detects changes to a set of files, whether by in-place write, rename or symbolic link
// replacement.
class FileChangeDetector {
 public:
  // Construct the detector before first reading the files, so that no change is missed.
  explicit FileChangeDetector(std::vector<std::string> paths);

  // Returns true once per change, after two consecutive polls see the same metadata, so that a
  // partially written file is not reported.
  bool PollForStableChange();

 private:
  using FileSignature = std::vector<int64_t>;

  FileSignature ReadSignature() const;

  std::vector<std::string> paths_;
  FileSignature last_seen_;
  FileSignature last_reported_;
};

}  // namespace allot::server
