#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"

#include "allot/server/access/access_file.h"
#include "allot/server/access/principal.h"
#include "allot/server/access/rules.h"

namespace allot {
class Allocator;
}  // namespace allot

namespace allot::server {

// The authorization for one call, returned by AccessControl::AuthorizeCall().
struct AuthorizationContext {
  // Performs the checks that depend on allocator state. Call it on the writer thread immediately
  // before the call runs and, for a feed, again before each message.
  absl::Status CheckFrameworkAccess(const Allocator& allocator) const;
  // Performs the state-dependent check for GetPayload. `agent` is empty, or an agent that the
  // principal is authorized for.
  absl::Status CheckPayloadAccess(const Allocator& allocator, const FrameworkId& framework,
                                  const DemandId& demand, const AgentId& agent) const;

  // Authorizes one `change` of a WhatIf request as if it were a separate call. A viewer may propose
  // any change that an operator may make.
  absl::StatusOr<AuthorizationContext> AuthorizeProposedChange(
      google::protobuf::Message& change) const;

  // Returns the owner to record for a framework that this call creates.
  const std::string& owner() const { return principal->name; }
  // Returns the principal to record on agent changes, or empty for an operator.
  std::string GetMachinePrincipal() const { return principal->is_operator ? "" : principal->name; }
  // Returns the owner that listings are restricted to, if any.
  std::optional<std::string> GetOwnerFilter() const {
    return deferred.only_own_frameworks ? std::optional(owner()) : std::nullopt;
  }

  // Without an access file, an operator with an empty name.
  std::shared_ptr<const Principal> principal;
  Credential credential;
  DeferredAuthorization deferred;
  // Used in the audit log. Empty without an access file.
  std::string call_description;
};

}  // namespace allot::server
