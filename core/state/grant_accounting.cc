#include "allot/core/state/grant_accounting.h"

#include <algorithm>
#include <optional>

#include "allot/core/base/check.h"

namespace allot::core {
namespace {

// A shared volume counts once per subtree: as allocated if any allocation in the subtree references
// it, otherwise as offered.
std::optional<GrantState> GetEffectiveGrantState(const SharedVolumeRefCount& ref_count) {
  if (ref_count.allocation_count > 0) return GrantState::kAllocated;
  return ref_count.offer_count > 0 ? std::optional(GrantState::kOffered) : std::nullopt;
}

void UpdateSharedVolumeUsage(const ResourceGrant& grant, const ResourceSlice& slice, int sign) {
  const InternedResourceKind& kind_info = *slice.entry->kind_info;
  SharedVolume& volume = grant.agent->shared_volumes[&kind_info];
  for (Node* node = grant.framework_role; node != nullptr; node = node->parent) {
    SharedVolumeRefCount& ref_count = volume.ref_counts[node];
    const std::optional<GrantState> previous_state = GetEffectiveGrantState(ref_count);
    (grant.grant_state == GrantState::kOffered ? ref_count.offer_count
                                               : ref_count.allocation_count) += sign;
    const std::optional<GrantState> new_state = GetEffectiveGrantState(ref_count);
    const auto add_usage = [&](GrantState grant_state, Scalar amount) {
      slice.entry->ForEachName([&](NameId name) {
        const RoleTree::UsageChange change{name, SubtreeUsage::GetAmountIndex(grant_state, false),
                                           amount};
        RoleTree::AddUsage(*node, {&change, 1});
      });
    };
    if (new_state) add_usage(*new_state, slice.value.scalar());
    if (previous_state) add_usage(*previous_state, -slice.value.scalar());
    if (!new_state) volume.ref_counts.erase(node);
  }
  if (volume.ref_counts.empty()) grant.agent->shared_volumes.erase(&kind_info);
}

void UpdateDrainedTotals(ClusterState& state, const ResourceSlices& slices, int sign) {
  for (const auto& [name, amount] : SumPooledQuantities(slices))
    state.role_tree().AddDrainedAmount(name, amount * sign);
}

}  // namespace

ResourceSlices ToResourceSlices(const ClusterState& state, const Agent& agent,
                                const Resources& resources) {
  ResourceSlices slices;
  slices.reserve(resources.size());
  for (const Resource& resource : resources) {
    const AgentResourceEntry* entry = agent.resources.Find(state.kind_registry(), resource);
    CheckInvariant(entry != nullptr, "granted resources exist on their agent");
    slices.emplace_back(entry, resource.value);
  }
  return slices;
}

ResourceQuantities SumPooledQuantities(const ResourceSlices& slices) {
  ResourceQuantities pooled;
  for (const ResourceSlice& slice : slices) {
    if (slice.entry->kind_info->pooled) slice.entry->AddTo(pooled, slice.value.GetAmount());
  }
  return pooled;
}

ResourceQuantities SumCountedQuantities(const ResourceSlices& slices) {
  ResourceQuantities counted;
  for (const ResourceSlice& slice : slices) {
    if (slice.entry->kind_info->counted) slice.entry->AddTo(counted, slice.value.GetAmount());
  }
  return counted;
}

Resources ToResources(const ResourceSlices& slices) {
  Resources::Builder builder;
  for (const ResourceSlice& slice : slices) slice.entry->AppendTo(builder, slice.value);
  return std::move(builder).Build();
}

void SubtractFromFree(ClusterState& state, Agent& agent, const ResourceSlices& slices) {
  for (const ResourceSlice& slice : slices)
    agent.resources.AcquireFreeValue(*slice.entry, slice.value);
  if (agent.drain_deadline) UpdateDrainedTotals(state, slices, -1);
  state.NotifyObservers(&ClusterStateObserver::OnAgentResourcesGranted, agent);
}

void UpdateGrantUsage(ClusterState& state, const ResourceGrant& grant, const ResourceSlices& slices,
                      int sign) {
  FrameworkRole& framework_role = *grant.framework_role;
  if (grant.grant_state == GrantState::kAllocated) {
    state.role_tree().decayed_usage().OnUsageChanging(framework_role, state.now());
    state.NotifyObservers(&ClusterStateObserver::OnAllocatedUsageChanging, framework_role,
                          SumCountedQuantities(slices), sign);
  }
  MarkNodeDirty(framework_role);
  absl::InlinedVector<RoleTree::UsageChange, 6> changes;
  for (const ResourceSlice& slice : slices) {
    const InternedResourceKind& kind_info = *slice.entry->kind_info;
    if (!kind_info.counted) continue;
    if (kind_info.shared) {
      UpdateSharedVolumeUsage(grant, slice, sign);
      continue;
    }
    const Scalar amount = slice.value.GetAmount() * sign;
    slice.entry->ForEachName([&](NameId name) {
      changes.emplace_back(
          name, SubtreeUsage::GetAmountIndex(grant.grant_state, kind_info.revocable), amount);
      if (kind_info.pooled)
        state.role_tree().quota().AddPooledAmount(*framework_role.role, name, amount);
    });
  }
  for (Node* node = &framework_role; node != nullptr; node = node->parent)
    RoleTree::AddUsage(*node, changes);
}

void AcquireGrantResources(ClusterState& state, const ResourceGrant& grant,
                           const ResourceSlices& slices) {
  SubtractFromFree(state, *grant.agent, slices);
  UpdateGrantUsage(state, grant, slices, 1);
}

void ReleaseGrantResources(ClusterState& state, const ResourceGrant& grant,
                           const Resources& resources) {
  Agent& agent = *grant.agent;
  const bool had_deficit = agent.resources.HasDeficit();
  const ResourceSlices slices = ToResourceSlices(state, agent, resources);
  UpdateGrantUsage(state, grant, slices, -1);
  for (const ResourceSlice& slice : slices) agent.resources.ReleaseValue(*slice.entry, slice.value);
  if (agent.drain_deadline) UpdateDrainedTotals(state, slices, 1);
  if (had_deficit) agent.resources.EraseEmptyEntries(state.kind_registry());
  if (grant.grant_state == GrantState::kAllocated) ++agent.supply_version;
  state.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, agent);
}

SharedVolumeRefCount GetSharedVolumeRefCount(const ClusterState& state, const Agent& agent,
                                             const InternedResourceKind& volume) {
  const auto it = agent.shared_volumes.find(&volume);
  return it == agent.shared_volumes.end() ? SharedVolumeRefCount()
                                          : it->second.ref_counts.at(&state.role_tree().root());
}

}  // namespace allot::core
