#pragma once

// Checks the objects that a call would create against the cluster-wide limits and the per-principal
// share of each limit.

#include <cstddef>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "allot/core/api/allocator_impl.h"

namespace allot::core {

inline constexpr absl::string_view kAllocationLimitRemedy =
    "raise the server's --max-allocations, or release allocations";

// Returns kLimitExceeded if `count` exceeds `max_count`. The message includes `object_name`, such
// as "agents", and `remedy`, if any.
absl::Status CheckCountLimit(absl::string_view object_name, size_t count, size_t max_count,
                             absl::string_view remedy = "");
absl::Status CheckEntryCount(const Resources& agent_total);
// Like CheckCountLimit(), but also requires that the principal stays within its share of
// `max_count`, unless `principal_usage` is null.
absl::Status CheckPrincipalShare(absl::string_view object_name, absl::string_view remedy,
                                 size_t count, size_t max_count,
                                 const PrincipalUsage* principal_usage,
                                 absl::FunctionRef<size_t()> count_owned);

// Collects the resource names and roles that a call would create, and checks their counts against
// the limits.
class NewNameLimitChecker {
 public:
  // `machine_usage` is the usage of the calling machine principal, or null for an operator.
  explicit NewNameLimitChecker(const ClusterState& state,
                               const PrincipalUsage* machine_usage = nullptr)
      : state_(state), principal_usage_(machine_usage) {}
  // For a framework's call. A framework without an owner is counted as its own principal.
  // `framework` is null if it is being added.
  NewNameLimitChecker(const AllocatorImpl& impl, const PrincipalUsage* principal_usage,
                      const Framework* framework)
      : state_(impl.state),
        principal_usage_(principal_usage),
        registry_(&impl.demand_scheduler.registry()),
        framework_(framework) {}

  void AddName(const std::string& name);
  void AddRole(const RolePath& role);
  void AddKind(const Kind& kind);
  absl::Status CheckLimits() const;

 private:
  // The counts include the new names or roles. Counting may stop early once `stop_count` is
  // exceeded.
  size_t CountOwnedNames(const PrincipalUsage& principal_usage, size_t stop_count) const;
  size_t CountOwnedRoles(const PrincipalUsage& principal_usage, size_t stop_count) const;

  const ClusterState& state_;
  const PrincipalUsage* principal_usage_;
  const DemandRegistry* registry_ = nullptr;  // Non-null only for a framework's call.
  const Framework* framework_ = nullptr;
  std::set<std::string> names_;
  std::set<RolePath> roles_;
};

// Validates adding `added` to, and removing `removed` from, an agent's total: checks value types,
// object limits and cluster totals. `machine` is as in NewAgent.
absl::Status CheckTotalChange(const ClusterState& state, const Resources& added,
                              const Resources& removed, const AgentProfile& profile,
                              const std::string& machine);

}  // namespace allot::core
