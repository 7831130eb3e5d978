#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// Errors that originate in the server. The allocator's errors are in core/errors.h.
namespace allot::server {

// Returns Unavailable with reason NOT_LEADER. `leader` is the leader's address, or empty if
// unknown.
absl::Status MakeNotLeaderError(absl::string_view leader);

// Returns ResourceExhausted with reason OVERLOADED. Unlike with LIMIT_EXCEEDED, a retry may
// succeed.
absl::Status MakeOverloadedError(absl::string_view message);

// Returns the reason code of a server error or an allocator error.
std::string GetServerErrorReason(const absl::Status& status);

// Returns the leader address in a NOT_LEADER error, if it has one.
std::optional<std::string> GetLeaderAddress(const absl::Status& status);

}  // namespace allot::server
