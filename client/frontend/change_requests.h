#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

#include "allot/v1/agents.pb.h"
#include "allot/v1/roles.pb.h"

// Converts user input to the requests that both the CLI and the what-if page build. Every error is
// InvalidArgument, and names the command-line option.
namespace allot::frontend {

// The settings of a role, as the user entered them. An absent setting is left unchanged.
struct RoleSettings {
  bool operator==(const RoleSettings&) const = default;

  std::optional<std::string> weight;
  std::optional<std::string> guarantee;
  std::optional<std::string> limit;
  std::optional<bool> lend;
  std::optional<std::string> default_duration;
  std::optional<std::string> max_duration;
};

absl::StatusOr<v1::RoleUpdate> BuildRoleUpdate(const std::string& role,
                                               const RoleSettings& settings);

// `start_time` has the format of ParseFutureTime(), in the local time zone. If it is absent, the
// drain starts immediately.
absl::StatusOr<v1::DrainAgentRequest> BuildDrainRequest(
    const std::string& agent_id, const std::optional<std::string>& start_time);

}  // namespace allot::frontend
