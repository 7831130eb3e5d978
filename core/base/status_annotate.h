#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace allot {

// The payload with the path of the field that the message starts with. See field_error.h.
inline constexpr absl::string_view kFieldPayload = "allot/field";

// Returns a status with the code and payloads of `status` and the given `message`. The field path
// is dropped, because `message` replaces the text that starts with it.
absl::Status ReplaceErrorMessage(const absl::Status& status, absl::string_view message);

// Returns `status` with `context` and ": " prepended to its message, and without a field path. An
// OK status is returned unchanged. For a request field, use NestUnderField() instead.
absl::Status AddErrorContext(const absl::Status& status, absl::string_view context);

}  // namespace allot
