#pragma once

// Notices for guarantees, drains, deficits, time limits and operator requests.

#include <optional>

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Clears the allocation's notice without emitting an event.
void ClearNotice(ClusterState& state, Allocation& allocation);
// Sends, updates or withdraws the allocation's notice. No-op if it already equals `notice`.
void SetNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice);
// Like SetNotice(), but the allocation's own notice takes precedence if its deadline is earlier.
// Own notices are `requested_notice` and, once due, the time-limit notice. A guarantee or deficit
// remains the cause, because otherwise a short duration would avoid blocking the framework.
void MergeAndSetNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice);
// Sets or clears `requested_notice`. The effective notice is updated by the next
// ReconcileStaleNotices().
void SetRequestedNotice(ClusterState& state, Allocation& allocation, std::optional<Notice> notice);
// Schedules the time-limit notice for Options::reclaim_grace before the end time, or half the
// duration before it if that is shorter.
void ScheduleEndNotice(ClusterState& state, Allocation& allocation);
// Sends the notices that the agent's drain or deficit requires, and withdraws those that are no
// longer required.
void ReconcileNotices(ClusterState& state, Agent& agent);
// Calls ReconcileNotices() for the agents on which an allocation ended during a deficit, or a
// `requested_notice` changed.
void ReconcileStaleNotices(ClusterState& state);
void RunNoticeTimers(ClusterState& state);

}  // namespace allot::core
