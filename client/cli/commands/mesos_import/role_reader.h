#pragma once

#include "absl/status/status.h"

#include "allot/client/cli/commands/mesos_import/import_accumulator.h"
#include "allot/client/cli/commands/mesos_import/json_fields.h"

namespace allot::cli::mesos {

// Reads a weight, a quota in either format, or an entry of /roles, which may contain both.
absl::Status ReadRole(const Json& role, ImportAccumulator& accumulator);

}  // namespace allot::cli::mesos
