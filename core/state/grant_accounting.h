#pragma once

// Moves resources between an agent's free resources and a framework role, and updates the role
// tree's aggregates.

#include <vector>

#include "absl/container/inlined_vector.h"

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// An amount taken from one AgentResourceEntry.
struct ResourceSlice {
  const AgentResourceEntry* entry = nullptr;
  Value value;
};

using ResourceSlices = absl::InlinedVector<ResourceSlice, 6>;

// Every element of `resources` must have an entry on `agent`.
ResourceSlices ToResourceSlices(const ClusterState& state, const Agent& agent,
                                const Resources& resources);
// The result uses the registry's interned kinds, so that all grants share them.
Resources ToResources(const ResourceSlices& slices);
// Sums the pooled resources in `slices`, by resource name and by model name.
ResourceQuantities SumPooledQuantities(const ResourceSlices& slices);
// Like SumPooledQuantities(), for all resources that count in shares or quota.
ResourceQuantities SumCountedQuantities(const ResourceSlices& slices);

// Subtracts `slices` from the agent's free resources, without updating role usage.
void SubtractFromFree(ClusterState& state, Agent& agent, const ResourceSlices& slices);

// Adds `sign` (1 or -1) times `slices` to the usage of the grant's framework role and its
// ancestors. The agent's free resources are unchanged.
void UpdateGrantUsage(ClusterState& state, const ResourceGrant& grant, const ResourceSlices& slices,
                      int sign);

// Update both the agent's free resources and the role usage. Neither modifies `grant.resources`.
void AcquireGrantResources(ClusterState& state, const ResourceGrant& grant,
                           const ResourceSlices& slices);
void ReleaseGrantResources(ClusterState& state, const ResourceGrant& grant,
                           const Resources& resources);

// Returns the numbers of offers and allocations that reference the shared `volume`.
SharedVolumeRefCount GetSharedVolumeRefCount(const ClusterState& state, const Agent& agent,
                                             const InternedResourceKind& volume);

}  // namespace allot::core
