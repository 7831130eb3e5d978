#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace allot::testing {

// One `$ command` of a block that opens with "```console test", and its expected output lines.
struct Example {
  std::string command;
  std::vector<std::string> output;
};

// Extracts the examples from `markdown`. A command continues after a trailing backslash, and
// through a here-document that ends with EOF.
std::vector<Example> ParseExamples(absl::string_view markdown);

// Returns the first of `expected_lines` that is missing from `output`, matching in order. Extra
// whitespace is ignored, and "..." matches anything.
std::optional<std::string> FindFirstMissingLine(const std::vector<std::string>& expected_lines,
                                                absl::string_view output);

}  // namespace allot::testing
