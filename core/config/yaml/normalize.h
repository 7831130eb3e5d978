#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace allot {

// Rewrites common input that libyaml rejects: tabs that are not indentation, comments that are not
// UTF-8, and JSON surrogate pairs. Preserves line numbers.
std::string NormalizeYaml(absl::string_view text);

}  // namespace allot
