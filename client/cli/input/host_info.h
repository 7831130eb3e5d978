#pragma once

#include <string>

#include "allot/core/resources/resources.h"

namespace allot::cli {

// Returns this machine's hostname, which is the default agent id for `agent add --detect`.
std::string GetHostname();

// Adds to `resources` the CPUs in this process's affinity mask and the machine's physical memory,
// each unless `resources` already declares it.
absl::StatusOr<Resources> AddHostCapacity(Resources resources);

}  // namespace allot::cli
