#include "allot/tests/support/programs.h"

#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace allot::testing {
namespace {

std::optional<std::string> FindTool(absl::string_view name) {
  const std::string search_path = absl::StrCat(GetSourcePath("build/tools/usr/bin"), ":",
                                               absl::NullSafeStringView(std::getenv("PATH")));
  for (const absl::string_view directory : absl::StrSplit(search_path, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(directory, "/", name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace

std::string GetProgramPath(absl::string_view name) {
  return GetBuildPath(absl::StrCat("bin/", name));
}

std::string GetToolPath(absl::string_view name) {
  if (auto path = FindTool(name)) return *path;
  throw std::runtime_error(
      absl::StrCat(name, " is not in build/tools or on PATH; run ./dev tools"));
}

bool HasTool(absl::string_view name) { return FindTool(name).has_value(); }

std::string GetSourcePath(absl::string_view relative) {
  return absl::StrCat(ALLOT_SOURCE_DIR, "/", relative);
}

std::string GetBuildPath(absl::string_view relative) {
  return absl::StrCat(ALLOT_BINARY_DIR, "/", relative);
}

}  // namespace allot::testing
