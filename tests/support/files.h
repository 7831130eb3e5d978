#pragma once

#include <string>

#include "absl/strings/string_view.h"

// Like all of tests/support, these helpers throw if setup fails, which fails the test.
namespace allot::testing {

std::string ReadFile(const std::string& path);

// Atomically replaces the file at `path`, creating its parent directories.
void WriteFile(const std::string& path, absl::string_view content);

// A new, empty directory that the destructor removes recursively.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string GetPath(absl::string_view name) const;

  // Writes `content` to the file `name` in this directory and returns the file's path.
  std::string CreateFile(absl::string_view name, absl::string_view content) const;

 private:
  std::string path_;
};

}  // namespace allot::testing
