#pragma once

#include <string>

#include "absl/status/status.h"

#include "allot/client/cli/commands/mesos_import/import_accumulator.h"
#include "allot/client/cli/commands/mesos_import/json_fields.h"

namespace allot::cli::mesos {

// Reads one agent from /slaves, /state, /state-summary or the operator API's GET_AGENTS.
absl::Status ReadAgent(const Json& agent, const std::string& source,
                       ImportAccumulator& accumulator);

}  // namespace allot::cli::mesos
