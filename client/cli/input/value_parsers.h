#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/resources.h"
#include "allot/v1/common.pb.h"

// Parsers for command-line values. Every error is InvalidArgument.
namespace allot::cli {

// Parses the text notation or Mesos JSON, given inline or as "file://PATH".
absl::StatusOr<Resources> ReadResources(const std::string& value);
absl::StatusOr<Resources> ReadAgentResources(const std::string& value);
// Returns a warning for each set item or device name that looks like a range, as in `gpus:{0-3}`.
std::vector<std::string> LintResources(const Resources& resources);

// Parses the Mesos format, "rack:r1;level:10;keys:[1-5]". Every value is stored as a string.
absl::StatusOr<Labels> ParseAttributes(absl::string_view text);
// Like ParseAttributes(), but `value` may also be "file://PATH".
absl::StatusOr<Labels> ReadAttributes(const std::string& value);

// Parses "KEY=VALUE" strings and rejects duplicate keys. `pair_kind` is "label" or "attribute".
absl::StatusOr<Labels> ParsePairs(absl::string_view pair_kind,
                                  const std::vector<std::string>& pairs);

// Returns one constraint group, or no group if `tests` is empty. A test is NAME=VALUE, NAME!=VALUE,
// NAME~REGEX, NAME!~REGEX, NAME (the attribute exists) or !NAME (the attribute is absent).
absl::StatusOr<v1::Constraints> ParseConstraints(const std::vector<std::string>& tests);

// Returns, for example, "model=A10 and rack!~r1.*, or gpu".
std::string FormatConstraintGroups(const v1::Constraints& constraints);

}  // namespace allot::cli
