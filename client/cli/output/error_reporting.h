#pragma once

#include <string>

#include "absl/status/status.h"

#include "allot/client/cli/command.h"
#include "allot/v1/common.pb.h"

namespace allot::cli {

// Returns the process exit code for `status`. docs/cli.md lists the codes.
int ToExitCode(const absl::Status& status);

// Returns the message of `error`. If the error came from the server, API field names are replaced
// by the options of `command` that set them.
std::string FormatCommandError(const absl::Status& error, const Command& command);
// Converts the error of a batch item to a status that FormatCommandError() treats as a server
// error, even after its message is embedded in another message.
absl::Status ConvertItemError(const v1::ItemError& error);

// Returns a suggested remedy for `error`, or "" if there is none.
std::string GetErrorHint(const absl::Status& error);

}  // namespace allot::cli
