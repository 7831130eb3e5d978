#include "allot/server/access/authorization_context.h"

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server {

absl::Status AuthorizationContext::CheckFrameworkAccess(const Allocator& allocator) const {
  if (!deferred.framework) return absl::OkStatus();
  const std::optional<FrameworkIdentity> framework =
      allocator.FindFrameworkIdentity(*deferred.framework);
  if (!framework) return absl::OkStatus();
  if (framework->owner != principal->name) {
    return principal->MakePermissionDeniedError(
        "does not own framework " + QuoteText(deferred.framework->str()) +
        "; use the credentials of its owner or of an operator");
  }
  if (!deferred.requires_role_access) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(const FrameworkView view, allocator.GetFramework(*deferred.framework));
  for (const RolePath& role : view.spec.roles)
    ALLOT_RETURN_IF_ERROR(principal->CheckRoleAccess(role));
  return absl::OkStatus();
}

absl::StatusOr<AuthorizationContext> AuthorizationContext::AuthorizeProposedChange(
    google::protobuf::Message& change) const {
  AuthorizationContext authorization = *this;
  if (principal->is_viewer) {
    authorization.principal =
        std::make_shared<const Principal>(Principal{.name = principal->name, .is_operator = true});
  }
  ALLOT_ASSIGN_OR_RETURN(authorization.deferred,
                         AuthorizeRequest(*authorization.principal, change));
  return authorization;
}

absl::Status AuthorizationContext::CheckPayloadAccess(const Allocator& allocator,
                                                      const FrameworkId& framework,
                                                      const DemandId& demand,
                                                      const AgentId& agent) const {
  if (principal->is_operator || allocator.HasDemandUnitOnAgent(agent, framework, demand))
    return absl::OkStatus();
  const absl::StatusOr<DemandView> found = allocator.GetDemand(framework, demand);
  const std::optional<FrameworkIdentity> identity = allocator.FindFrameworkIdentity(framework);
  // Only the framework's owner may learn that the demand or its payload does not exist.
  const bool can_read = found.ok() && found->payload_bytes > 0
                            ? found->payload_principal == principal->name
                            : identity && identity->owner == principal->name;
  if (can_read) return absl::OkStatus();
  return principal->MakePermissionDeniedError(
      absl::StrCat("cannot read the payload of demand ", QuoteText(demand.str()),
                   "; this requires having set the payload, or specifying an agent that has an "
                   "allocation of the demand"));
}

}  // namespace allot::server
