#pragma once

// Maps the principal that the server recorded on a job's payload to the Unix user that runs the
// job.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/client/agent/log.h"

namespace allot::agent {

// Paths that would let a job impersonate the daemon.
struct ProtectedPaths {
  std::vector<std::string> unreadable;  // Jobs must not be able to read these.
  std::vector<std::string> unwritable;  // Jobs must not be able to write these.
};

class UserMapping {
 public:
  // Creates a mapping that runs every job as the daemon's own user. Fails if that user is root.
  static absl::StatusOr<UserMapping> CreateForAnyPrincipal();
  // Parses YAML with one `PRINCIPAL: ACCOUNT` line per principal. Fails if an account is unsafe.
  // Skips, with a warning, an account that this process cannot switch to. Forks, so it must
  // be called before any thread starts.
  static absl::StatusOr<UserMapping> FromYaml(absl::string_view text,
                                              ProtectedPaths protected_paths, const Logger& log);

  // Returns the principals in the form of the agent's `runs_jobs_for` field.
  std::vector<std::string> ListPrincipals() const;
  bool HasPrincipal(const std::string& principal) const;

  // If this process is root, drops its groups and privileges for those of the principal's account.
  // The account is looked up and validated again on each call.
  absl::Status SwitchUser(const std::string& principal) const;

 private:
  absl::Status CheckSwitchUserInChild(const std::string& principal) const;

  bool allows_any_principal_ = false;
  std::map<std::string, std::string> user_by_principal_;
  ProtectedPaths protected_paths_;
};

}  // namespace allot::agent
