#pragma once

// Errors that identify the request field that caused them.
//
// The field's path, such as "allocations[0].duration", is a payload of the status, and the message
// is "PATH: DESCRIPTION". A validator names the field relative to the value that it checks, and
// each caller prepends its own part of the path as the error propagates. A description writes the
// names of other request fields in backticks.

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot {

inline constexpr absl::string_view kFieldPathSeparator = ": ";

// Returns an InvalidArgument error for `field`.
absl::Status MakeFieldError(absl::string_view field, absl::string_view description);

// Returns `status` with `field` prepended to its path, or as its path if it has none. Returns
// `status` unchanged if it is OK or `field` is empty.
absl::Status NestUnderField(absl::Status status, absl::string_view field);

template <typename T>
absl::StatusOr<T> NestUnderField(absl::StatusOr<T> result, absl::string_view field) {
  if (!result.ok()) return NestUnderField(result.status(), field);
  return result;
}

// Like NestUnderField(), for the item at `index` of the repeated `field`.
absl::Status NestUnderItem(const absl::Status& status, absl::string_view field, size_t index);

// Returns the field path of `status`, or an empty string if it has none.
std::string GetErrorField(const absl::Status& status);

// Returns the message of `status` without its field path.
absl::string_view GetErrorDescription(const absl::Status& status);

}  // namespace allot
