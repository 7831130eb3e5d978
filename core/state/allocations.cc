#include "allot/core/state/allocations.h"

#include <utility>

#include "allot/core/state/framework_role.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

// Once one member has been released under a notice, the rest of its gang (or of its growth step)
// cannot make progress, so their notices must not be withdrawn.
void MakeGangNoticesFinal(ClusterState& state, const Allocation& released) {
  if (released.notice_is_final) return;
  for (ResourceGrant* member : state.gangs().GetMembers(released.GetGangMember().gang)) {
    if (member->grant_state != GrantState::kAllocated ||
        (released.GetGrowthStep() > 0 && member->GetGrowthStep() != released.GetGrowthStep())) {
      continue;
    }
    auto& allocation = static_cast<Allocation&>(*member);
    allocation.notice_is_final = true;
    state.MarkDirty(&DirtyKeys::allocations, allocation.object_version.uid);
  }
}

}  // namespace

Allocation& InsertAllocation(ClusterState& state, Uid uid, FrameworkRole& framework_role,
                             Agent& agent, const ResourceSlices& slices,
                             AllocationDetails&& details) {
  Allocation& allocation = state.allocations().Insert(std::make_unique<Allocation>(
      ResourceGrant{GrantState::kAllocated, &framework_role, &agent, ToResources(slices),
                    std::move(details.demand), std::move(details.unit_metadata), details.end},
      ObjectVersion{uid, 1}, std::move(details.id), std::move(details.labels), state.now()));
  allocation.request_fingerprint = details.request_fingerprint;
  UpdateGrantUsage(state, allocation, slices, 1);
  state.gangs().AddMember(allocation);
  if (allocation.end != kNever) ScheduleEndNotice(state, allocation);
  state.MarkDirty(&DirtyKeys::allocations, uid);
  state.NotifyObservers(&ClusterStateObserver::OnAllocationCreated, allocation);
  return allocation;
}

void EndAllocation(ClusterState& state, Allocation& allocation, Lost::Cause cause,
                   const std::optional<RunOutcome>& outcome) {
  FrameworkRole& framework_role = *allocation.framework_role;
  Agent& agent = *allocation.agent;
  const Uid uid = allocation.object_version.uid;
  const bool had_deficit = agent.resources.HasDeficit();
  Lost lost{allocation.id, uid, cause, outcome};
  state.NotifyObservers(&ClusterStateObserver::OnAllocationEnding, allocation, lost);
  state.EmitEvent(framework_role.framework, std::move(lost));
  if (HasGuaranteeNotice(allocation)) MakeGangNoticesFinal(state, allocation);
  ClearNotice(state, allocation);
  state.notices().SetEndNoticeTime(allocation, kNever);
  ReleaseGrantResources(state, allocation, allocation.resources);
  state.allocations().Erase(allocation, [&] {
    state.gangs().RemoveMember(allocation);
    state.NotifyObservers(&ClusterStateObserver::OnAllocationEnded, allocation, cause);
  });
  state.MarkDirty(&DirtyKeys::allocations, uid);
  EraseFrameworkRoleIfUnused(state, framework_role);
  if (had_deficit) state.notices().MarkAgentStale(agent);
}

void ReplaceAllocationResources(ClusterState& state, Allocation& allocation,
                                const Resources& resources) {
  const Agent& agent = *allocation.agent;
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanging, allocation);
  ReleaseGrantResources(state, allocation, allocation.resources.Difference(resources));
  AcquireGrantResources(state, allocation,
                        ToResourceSlices(state, agent, resources.Difference(allocation.resources)));
  allocation.resources = ToResources(ToResourceSlices(state, agent, resources));
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, allocation);
}

void SetAllocationEndTime(ClusterState& state, Allocation& allocation, Time end) {
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanging, allocation);
  allocation.end = end;
  ScheduleEndNotice(state, allocation);
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, allocation);
}

void IncrementAllocationVersion(ClusterState& state, Allocation& allocation) {
  ++allocation.object_version.version;
  state.MarkDirty(&DirtyKeys::allocations, allocation.object_version.uid);
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, allocation);
  NotifyAllocationChanged(state, allocation);
}

void NotifyAllocationChanged(ClusterState& state, const Allocation& allocation) {
  const Framework& framework = allocation.framework_role->framework;
  if (framework.receives_all_events) state.EmitEvent(framework, AllocationSet{ToView(allocation)});
}

AllocationView ToView(const Allocation& allocation) {
  return {allocation.object_version,
          allocation.framework_role->framework.id,
          allocation.id,
          allocation.framework_role->role->path,
          allocation.agent->profile,
          allocation.resources,
          allocation.labels,
          allocation.demand,
          allocation.created,
          allocation.notice,
          allocation.GetGangMember(),
          ToOptionalTime(allocation.end),
          allocation.GetMemberDetails(),
          allocation.GetRunTry(),
          allocation.agent->unreachable};
}

AllocationRecord ToRecord(const Allocation& allocation) {
  return {.object_version = allocation.object_version,
          .framework = allocation.framework_role->framework.object_version.uid,
          .agent = allocation.agent->object_version.uid,
          .id = allocation.id,
          .role = allocation.framework_role->role->path,
          .resources = allocation.resources,
          .labels = allocation.labels,
          .demand = allocation.demand,
          .created = allocation.created,
          .notice = allocation.notice,
          .request_fingerprint = allocation.request_fingerprint,
          .member = allocation.GetGangMember(),
          .notice_is_final = allocation.notice_is_final,
          .claimed_resource_names = allocation.unit_metadata != nullptr
                                        ? allocation.unit_metadata->claimed_resource_names
                                        : std::vector<std::string>(),
          .end = ToOptionalTime(allocation.end),
          .member_details = allocation.GetMemberDetails(),
          .run = allocation.GetRunTry(),
          .requested_notice = allocation.requested_notice,
          .wait_time = allocation.wait_time};
}

}  // namespace allot::core
