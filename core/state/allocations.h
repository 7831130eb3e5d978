#pragma once

// The allocation lifecycle. These functions require validated input and update the DirtyKeys.

#include <memory>

#include "allot/core/state/cluster_state.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// The fields of a new allocation other than its resources.
struct AllocationDetails {
  AllocationId id;
  DemandId demand;
  Labels labels;
  uint64_t request_fingerprint = 0;
  std::unique_ptr<TaskMetadata> unit_metadata;
  Time end = kNever;
};

// Creates an allocation from `slices`, which must already be subtracted from the agent's free
// resources. Emits no event. `uid` must be greater than those of the agent's and the framework's
// other allocations.
Allocation& InsertAllocation(ClusterState& state, Uid uid, FrameworkRole& framework_role,
                             Agent& agent, const ResourceSlices& slices,
                             AllocationDetails&& details);
// Frees the allocation's resources and notifies its framework.
void EndAllocation(ClusterState& state, Allocation& allocation, Lost::Cause cause,
                   const std::optional<RunOutcome>& outcome = {});
// Replaces the allocation's resources with `resources`, which must be free or already in the
// allocation.
void ReplaceAllocationResources(ClusterState& state, Allocation& allocation,
                                const Resources& resources);
// The caller must then call ReconcileNotices(), unless the notice is loaded from a record.
void SetAllocationEndTime(ClusterState& state, Allocation& allocation, Time end);
// Records a caller's modification of `allocation`, and notifies the observers and the framework.
void IncrementAllocationVersion(ClusterState& state, Allocation& allocation);
// Emits an AllocationSet event if the framework has subscribed to all events.
void NotifyAllocationChanged(ClusterState& state, const Allocation& allocation);

AllocationView ToView(const Allocation& allocation);
AllocationRecord ToRecord(const Allocation& allocation);

}  // namespace allot::core
