#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/role_path.h"

namespace allot::server {

// An identity that may call the server, and its permissions. Permissions are additive.
struct Principal {
  std::string name;
  bool is_operator = false;
  bool is_viewer = false;
  // If non-empty, grants agent permissions. Each entry is an agent id, or an id prefix followed by
  // `*`.
  std::vector<std::string> agent_ids;
  // If non-empty, grants scheduler permissions over the subtree of each role.
  std::vector<RolePath> roles;
  // Whether the scheduler may reserve resources and modify volumes.
  bool can_reserve = false;

  bool IsAgent() const { return !agent_ids.empty(); }
  bool IsScheduler() const { return !roles.empty(); }

  bool CanAccessAgent(absl::string_view id) const;
  // Returns PermissionDenied unless `role` is within the subtree of one of `roles`.
  absl::Status CheckRoleAccess(const RolePath& role) const;

  // The message is the principal's name followed by `reason`, such as "is not an operator".
  absl::Status MakePermissionDeniedError(absl::string_view reason) const;

  friend bool operator==(const Principal&, const Principal&) = default;
};

}  // namespace allot::server
