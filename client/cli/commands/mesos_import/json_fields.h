#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "nlohmann/json.hpp"

#include "allot/core/resources/resources.h"

// Accessors for the fields of Mesos JSON. Every error is InvalidArgument.
namespace allot::cli::mesos {

using Json = nlohmann::json;

// A syntax error includes the line number.
absl::StatusOr<Json> ParseJson(absl::string_view text);

// Returns InvalidArgument with the message "expected EXPECTED, found ACTUAL".
absl::Status MakeJsonTypeError(absl::string_view expected, const Json& actual);

// Returns the value at a dotted `path` such as "id.value", or JSON null if any component is absent.
const Json& GetField(const Json& object, absl::string_view path);

// Returns an error unless the field is present and a string.
absl::StatusOr<std::string> GetStringField(const Json& object, absl::string_view path);

// Returns an empty span if the field is absent or is `{}`, which older Mesos masters write for an
// empty list.
absl::StatusOr<std::span<const Json>> GetArrayField(const Json& object, absl::string_view path);

// Accepts a number, or an object whose `value` field is a number.
absl::StatusOr<Scalar> ParseJsonAmount(const Json& value);

}  // namespace allot::cli::mesos
