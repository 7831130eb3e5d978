#include "allot/core/state/notices.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"

#include "allot/core/state/framework_role.h"

namespace allot::core {
namespace {

bool IsGuaranteeOrDeficit(const Notice& notice) {
  return notice.cause == Notice::Cause::kGuarantee || notice.cause == Notice::Cause::kDeficit;
}

bool HasBlockingNotice(const Allocation& allocation) {
  return IsOverdue(allocation) && IsGuaranteeOrDeficit(*allocation.notice);
}

Time ComputeEndNoticeTime(const ClusterState& state, const Allocation& allocation) {
  if (allocation.end == kNever) return kNever;
  return allocation.end -
         std::min(state.options().reclaim_grace, (allocation.end - allocation.created) / 2);
}

void UpdateBlockingNoticeCount(ClusterState& state, const Allocation& allocation, int sign) {
  Framework& framework = allocation.framework_role->framework;
  const bool was_blocked = framework.blocking_notice_count > 0;
  framework.blocking_notice_count += sign;
  if (was_blocked != (framework.blocking_notice_count > 0)) UpdateEligibility(state, framework);
}

// Greedily selects a minimal set of allocations that covers the deficit: first those that already
// have a notice, then the newest. An overdue allocation stays selected but does not count toward
// the deficit.
absl::flat_hash_set<const Allocation*> SelectDeficitVictims(const Agent& agent) {
  absl::flat_hash_set<const Allocation*> victims;
  const Resources deficit = agent.resources.GetDeficit();
  if (deficit.empty()) return victims;

  std::vector<const Allocation*> candidates;
  for (const Allocation* allocation = agent.allocations.back(); allocation != nullptr;
       allocation = allocation->agent_link.previous) {
    if (deficit.Difference(allocation->resources) == deficit) continue;
    if (HasBlockingNotice(*allocation) || HasOverdueOwnNotice(*allocation)) {
      victims.insert(allocation);
    } else {
      candidates.push_back(allocation);
    }
  }
  std::ranges::stable_partition(
      candidates, [](const Allocation* allocation) { return allocation->notice.has_value(); });

  std::vector<const Allocation*> selected;
  Resources freed;
  for (const Allocation* candidate : candidates) {
    const Resources remaining_deficit = deficit.Difference(freed);
    if (remaining_deficit.empty()) break;
    if (remaining_deficit.Difference(candidate->resources) == remaining_deficit) continue;
    selected.push_back(candidate);
    freed.Add(candidate->resources);
  }
  for (const Allocation* candidate : std::views::reverse(selected)) {
    Resources freed_by_others = freed.Difference(candidate->resources);
    if (freed_by_others.Contains(deficit)) {
      freed = std::move(freed_by_others);
    } else {
      victims.insert(candidate);
    }
  }
  return victims;
}

}  // namespace

void ClearNotice(ClusterState& state, Allocation& allocation) {
  if (!allocation.notice) return;
  if (HasBlockingNotice(allocation)) UpdateBlockingNoticeCount(state, allocation, -1);
  state.notices().Erase(allocation);
}

void SetNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice) {
  if (allocation.notice == notice) return;
  const Framework& framework = allocation.framework_role->framework;
  const Uid uid = allocation.object_version.uid;
  ClearNotice(state, allocation);
  state.MarkDirty(&DirtyKeys::allocations, uid);
  if (!notice) {
    ++state.counters().notices_withdrawn;
    state.EmitEvent(framework, Withdrawn{allocation.id, uid});
  } else {
    state.notices().Insert(allocation, *notice);
    ++state.counters().notices_sent;
    state.EmitEvent(framework, Reclaim{allocation.id, uid, *notice});
  }
  state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, allocation);
}

void MergeAndSetNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice) {
  const auto merge_own_notice = [&](Notice own_notice) {
    if (notice && notice->deadline <= own_notice.deadline) return;
    if (!notice || !IsGuaranteeOrDeficit(*notice)) {
      notice = own_notice;
    } else if (own_notice.deadline > state.now()) {
      notice->deadline = own_notice.deadline;
    }
  };
  if (allocation.requested_notice) merge_own_notice(*allocation.requested_notice);
  if (ComputeEndNoticeTime(state, allocation) <= state.now())
    merge_own_notice({Notice::Cause::kTimeLimit, allocation.end});
  SetNotice(state, allocation, notice);
}

void SetRequestedNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice) {
  allocation.requested_notice = notice;
  state.MarkDirty(&DirtyKeys::allocations, allocation.object_version.uid);
  state.notices().MarkAgentStale(*allocation.agent);
}

void ScheduleEndNotice(ClusterState& state, Allocation& allocation) {
  state.notices().SetEndNoticeTime(allocation, ComputeEndNoticeTime(state, allocation));
}

void ReconcileNotices(ClusterState& state, Agent& agent) {
  const auto victims = SelectDeficitVictims(agent);
  for (Allocation& allocation : agent.allocations) {
    std::optional<Notice> notice;
    if (agent.drain_deadline) {
      notice = {Notice::Cause::kDrain, *agent.drain_deadline};
    } else if (victims.contains(&allocation)) {
      const bool has_blocking_cause = allocation.notice && IsGuaranteeOrDeficit(*allocation.notice);
      notice = {Notice::Cause::kDeficit, has_blocking_cause
                                             ? allocation.notice->deadline
                                             : state.now() + state.options().reclaim_grace};
    } else if (HasGuaranteeNotice(allocation)) {
      notice = allocation.notice;
    } else if (allocation.notice_is_final) {
      notice = {Notice::Cause::kGuarantee, state.now() + state.options().reclaim_grace};
    }
    MergeAndSetNotice(state, allocation, notice);
  }
}

void ReconcileStaleNotices(ClusterState& state) {
  for (const Uid uid : state.notices().TakeStaleAgents()) {
    if (Agent* agent = state.agents().Find(uid)) ReconcileNotices(state, *agent);
  }
}

void RunNoticeTimers(ClusterState& state) {
  while (Allocation* allocation = state.notices().PopDueEndNotice(state.now())) {
    MergeAndSetNotice(state, *allocation, allocation->notice);
  }
  while (Allocation* allocation = state.notices().PopOverdueAllocation(state.now())) {
    state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, *allocation);
    if (HasBlockingNotice(*allocation)) UpdateBlockingNoticeCount(state, *allocation, 1);
    if (allocation->agent->resources.HasDeficit()) {
      state.notices().MarkAgentStale(*allocation->agent);
    }
  }
  ReconcileStaleNotices(state);
}

}  // namespace allot::core
