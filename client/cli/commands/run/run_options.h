#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

#include "allot/client/cli/command.h"
#include "allot/v1/cluster.pb.h"

// The options that `allot run` and `allot submit` share.
namespace allot::cli {

// Adds --role.
void AddCallerRoleOption(Command& command, std::optional<std::string>* role);
// Returns the default for --role: the only role of `caller`. InvalidArgument if it has none or
// several.
absl::StatusOr<std::string> GetDefaultRole(const v1::Principal& caller);

// Adds --signal, which accepts a signal's name or number.
void AddNoticeSignalOption(Command& command, std::optional<int>* notice_signal);

}  // namespace allot::cli
