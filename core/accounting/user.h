#pragma once

#include <string>

#include "allot/core/job_names.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Returns the user that `framework` is charged to: the principal in a jobs framework's id,
// otherwise the owner. If there is no owner, as without an access file, the `user` label is
// trusted.
inline std::string GetAccountingUser(const Framework& framework) {
  const std::string& id = framework.id.str();
  if (id.starts_with(kJobsFrameworkPrefix)) return id.substr(kJobsFrameworkPrefix.size());
  if (!framework.owner.empty()) return framework.owner;
  const auto label = framework.spec.labels.find("user");
  return label != framework.spec.labels.end() ? label->second : "";
}

}  // namespace allot::core
