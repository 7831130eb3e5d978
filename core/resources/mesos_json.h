#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/resources.h"

namespace allot {

inline constexpr size_t kMaxResourceJsonBytes = size_t{8} << 20U;

// Like ValidateName(), but also rejects leading and trailing whitespace. The text notation strips
// whitespace and JSON does not, so " disk " would be a separate resource that looks like "disk".
absl::Status ValidateJsonName(absl::string_view field_name, absl::string_view name);

// Parses a JSON array of Mesos `Resource` messages, with reservations in either Mesos format. `{}`
// is accepted as an empty list, since older masters write it that way. Errors are InvalidArgument,
// and name the entry and the cause.
absl::StatusOr<Resources> ParseMesosJson(absl::string_view json);

}  // namespace allot
