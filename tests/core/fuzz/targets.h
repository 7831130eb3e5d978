#pragma once

// Fuzz targets, which the unit tests also run on seeded input. Each throws if a property is
// violated.

#include "absl/strings/string_view.h"

namespace allot::testing {

// Checks that resources parsed from `text` round-trip through ToString() and satisfy the laws of
// the resource algebra, and that parse errors are printable.
void FuzzNotation(absl::string_view text);

// Derives options and a sequence of valid and invalid calls from `bytes`. After each call, checks
// that the allocator's invariants hold, that the standby has the same state, and that a rejected
// call changed nothing. Also checks that incremental cycles miss no grant that a full cycle makes.
void FuzzRequests(absl::string_view bytes);

}  // namespace allot::testing
