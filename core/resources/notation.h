#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/quantities.h"
#include "allot/core/resources/resources.h"

namespace allot {

// Parses `cpus:8;mem(eng):16G;ports:[80,31000-32000]`, or a Mesos JSON array. Errors are
// InvalidArgument, and name the entry and the cause.
absl::StatusOr<Resources> ParseResources(absl::string_view text);
// Like ParseResources(), but also expands `gpus[DEVICES]:8` to devices 0 to 7. That shorthand is
// only for an agent's resources: in a unit it would request those exact devices, and in a batch a
// few bytes could expand to a large amount of memory.
absl::StatusOr<Resources> ParseAgentResources(absl::string_view text);

// Parses `cpus:8;mem:16G`: plain scalars only, with no duplicate name.
absl::StatusOr<Quantities> ParseQuantities(absl::string_view text);
absl::StatusOr<Limits> ParseLimits(absl::string_view text);

// Parses one amount, such as `16G` or `500m`. The meaning of a suffix depends on the resource
// `name`.
absl::StatusOr<Scalar> ParseAmount(absl::string_view name, absl::string_view text);

// Returns canonical text, which parses back to an equal value.
std::string ToString(const Value& value);
std::string ToString(const Resource& entry);
std::string ToString(const Resources& resources);
std::string ToString(const Quantities& quantities);
std::string ToString(const Limits& limits);

// Returns canonical text for an error message, truncated with "..." after 200 bytes.
std::string FormatAbbreviated(const Resources& resources);

}  // namespace allot
