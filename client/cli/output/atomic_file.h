#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace allot::cli {

using ByteSink = absl::FunctionRef<absl::Status(absl::string_view)>;

// Creates a file that only its owner can read, from the bytes that `write_contents` passes to its
// sink. The file is synced and appears atomically. Returns AlreadyExists if `path` exists and
// `replace` is false.
absl::Status WriteFileAtomically(const std::string& path, bool replace,
                                 absl::FunctionRef<absl::Status(ByteSink)> write_contents);

// Writes all of `bytes` to `descriptor`. `name` identifies the file in error messages.
absl::Status WriteAllBytes(int descriptor, absl::string_view bytes, absl::string_view name);

}  // namespace allot::cli
