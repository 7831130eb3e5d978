#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>

namespace allot {

// Aborts if `condition` is false. Only for detecting bugs: no input may cause a check to fail.
inline void CheckInvariant(bool condition, const char* invariant,
                           std::source_location location = std::source_location::current()) {
  if (condition) [[likely]] {
    return;
  }
  (void)std::fprintf(stderr, "%s:%u: invariant violated: %s\n", location.file_name(),
                     location.line(), invariant);
  std::abort();
}

}  // namespace allot
