#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace allot::testing {

// Returns the path of a program of this build, such as "allotd". List the program under RUNS in the
// test's allot_test().
std::string GetProgramPath(absl::string_view name);

// Returns the path of a third-party tool, such as "etcd" or "promtool". Searches build/tools, where
// `./dev tools` unpacks it, and then PATH. Throws if the tool is not found.
std::string GetToolPath(absl::string_view name);

// For skipping tests that need a tool Debian does not package, such as "grpcurl".
bool HasTool(absl::string_view name);

// Resolve `relative` (such as "docs/cli.md") against the source directory and the build directory,
// respectively.
std::string GetSourcePath(absl::string_view relative);
std::string GetBuildPath(absl::string_view relative);

}  // namespace allot::testing
