#include "allot/server/access/principal.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/core/base/text.h"

namespace allot::server {

bool Principal::CanAccessAgent(absl::string_view id) const {
  return std::ranges::any_of(agent_ids, [&](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(id, pattern) : id == pattern;
  });
}

absl::Status Principal::CheckRoleAccess(const RolePath& role) const {
  const auto contains_role = [&](const RolePath& subtree_root) {
    return role.IsWithin(subtree_root);
  };
  if (std::ranges::any_of(roles, contains_role)) return absl::OkStatus();
  return MakePermissionDeniedError("has no permission for role " + QuoteText(role.str()) +
                                   "; add the role to its scheduler.roles in the access file");
}

absl::Status Principal::MakePermissionDeniedError(absl::string_view reason) const {
  return absl::PermissionDeniedError(absl::StrCat("principal ", QuoteText(name), " ", reason));
}

}  // namespace allot::server
