#include "allot/core/state/time_limits.h"

#include <algorithm>

namespace allot::core {

const Role* FindDurationLimitingRole(const Role& role) {
  const Role* strictest = nullptr;
  for (const Role* ancestor = &role; ancestor != nullptr; ancestor = ancestor->parent_role()) {
    const Duration max_duration = ancestor->config.max_duration;
    if (max_duration > Duration::zero() &&
        (strictest == nullptr || max_duration < strictest->config.max_duration)) {
      strictest = ancestor;
    }
  }
  return strictest;
}

Duration ComputeEffectiveDuration(const Role& role, Duration requested) {
  for (const Role* ancestor = &role; ancestor != nullptr && requested == Duration::zero();
       ancestor = ancestor->parent_role()) {
    requested = ancestor->config.default_duration;
  }
  const Role* strictest = FindDurationLimitingRole(role);
  if (strictest == nullptr) return requested;
  const Duration max_duration = strictest->config.max_duration;
  return requested == Duration::zero() ? max_duration : std::min(requested, max_duration);
}

}  // namespace allot::core
