#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace allot {

// Returns the length of the longest prefix of `text` with no whitespace or notation punctuation.
size_t GetBareTokenLength(absl::string_view text);

// Appends `token` to `out`, quoted if it would not parse back otherwise.
void AppendToken(absl::string_view token, std::string& out);

}  // namespace allot
