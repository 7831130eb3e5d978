#pragma once

#include <optional>

#include "absl/status/statusor.h"

#include "allot/core/ids.h"
#include "allot/server/access/principal.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace allot::server {

// The checks and restrictions that remain after the request itself is authorized, because they
// depend on allocator state.
struct DeferredAuthorization {
  // If this framework exists, the principal must own it.
  std::optional<FrameworkId> framework;
  // The principal must also have access to all of that framework's roles.
  bool requires_role_access = false;
  // Listings include only the principal's frameworks.
  bool only_own_frameworks = false;
  // Exception to `only_own_frameworks`: a watch includes all allocations on the agent that it
  // specifies.
  bool has_agent_access = false;
  // Set for an operator's action, and for an agent principal's change to its agent.
  bool is_audited = false;
};

// Applies the access rule for the type of `request`. May modify `request`: sets the principal's
// name on new reservations, and fills an empty watch `kinds` list with the permitted kinds. Returns
// PermissionDenied, even for an operator, if the RPC has no rule.
absl::StatusOr<DeferredAuthorization> AuthorizeRequest(const Principal& principal,
                                                       google::protobuf::Message& request);

}  // namespace allot::server
