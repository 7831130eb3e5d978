#pragma once

#include <vector>

#include "allot/core/api/allocator_impl.h"
#include "allot/core/explanation.h"

namespace allot::core {

// The quota of `name` in `role`: the role's limit or, for the root, the headroom for guarantees.
struct QuotaLimit {
  const Role* role = nullptr;
  NameId name{};

  friend bool operator==(const QuotaLimit&, const QuotaLimit&) = default;
};

// Returns the limits under which the headroom of `framework_role` is zero or, if `demand` is not
// null, less than its gang requires. The result is sorted by resource name.
std::vector<QuotaLimit> ListBlockingLimits(const ClusterState& state,
                                           const FrameworkRole& framework_role,
                                           const Demand* demand);
Gate MakeQuotaGate(const ClusterState& state, const QuotaLimit& limit);

// Returns the agent-independent conditions that block or restrict grants to `framework_role`, or to
// `demand` if it is not null. `blocking_limits` is the result of ListBlockingLimits().
std::vector<Gate> CollectGates(const AllocatorImpl& impl, const FrameworkRole& framework_role,
                               const Demand* demand,
                               const std::vector<QuotaLimit>& blocking_limits);

}  // namespace allot::core
