#pragma once

// Looks up the objects that a request names, and checks epochs and preconditions.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/requests.h"
#include "allot/core/scheduler/registry/demand_registry.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

absl::StatusOr<Agent*> RequireAgent(const ClusterState& state, const AgentId& id);
absl::StatusOr<Framework*> RequireFramework(const ClusterState& state, const FrameworkId& id);
absl::StatusOr<Allocation*> RequireAllocation(const Framework& framework, const AllocationId& id);
absl::StatusOr<Demand*> RequireDemand(const DemandRegistry& registry, const Framework& framework,
                                      const DemandId& id);
absl::StatusOr<FrameworkRole*> RequireRole(const Framework& framework, const RolePath& role);

absl::Status CheckEpoch(const FrameworkId& framework, uint64_t current_epoch, uint64_t epoch);
inline absl::Status CheckEpoch(const Framework& framework, uint64_t epoch) {
  return CheckEpoch(framework.id, framework.epoch, epoch);
}
inline bool IsCallFromOwner(const Framework& framework, const std::string& principal) {
  return principal.empty() || framework.owner.empty() || principal == framework.owner;
}
// Returns the caller's framework, or an error if it does not exist or the caller's epoch is stale.
// A call from the owner counts as framework activity.
absl::StatusOr<Framework*> AdmitCaller(ClusterState& state, const Caller& caller);

// Returns true if `expected` has the uid of a different object, such as an earlier one with the
// same id.
inline bool HasUidMismatch(ObjectVersion expected, ObjectVersion actual) {
  return expected.uid != Uid{} && expected.uid != actual.uid;
}
// `object_type`, such as "agent", goes in the error message.
absl::Status CheckPrecondition(absl::string_view object_type, ObjectVersion expected,
                               ObjectVersion actual);
// Returns the error for a request with `must_be_new` whose object exists.
absl::Status MakeAlreadyExistsError(absl::string_view object_type, absl::string_view id);

// Returns the result of a no-op update. Only the uid of `expected` is checked, because a retry
// finds a newer version.
absl::StatusOr<MutationResult> MakeUnchangedResult(absl::string_view object_type,
                                                   ObjectVersion expected, ObjectVersion actual);

}  // namespace allot::core
