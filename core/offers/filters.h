#pragma once

// The effects of a decline: filters and per-role backoff.

#include <algorithm>
#include <optional>
#include <string>

#include "allot/core/state/cluster_state.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// Returns the filters of `framework_role` on `agent`, or null.
inline const FilterChain* FindFilters(const FrameworkRole& framework_role, const Agent& agent) {
  if ((agent.filter_bits & framework_role.filter_bit) == 0) return nullptr;
  const auto chain = agent.filters.find(&framework_role);
  return chain == agent.filters.end() ? nullptr : &chain->second;
}

// Returns whether an active filter contains `grant`.
bool IsFiltered(const FrameworkRole& framework_role, const Agent& agent,
                const ResourceSlices& grant);

// Returns whether every possible grant on `agent` would be filtered. Fast check; may return false
// negatives.
inline bool IsAgentFullyFiltered(const FrameworkRole& framework_role, const Agent& agent) {
  const FilterChain* chain = FindFilters(framework_role, agent);
  return chain != nullptr && chain->covers_all_version == agent.supply_version;
}

bool HasActiveFilter(const FrameworkRole& framework_role, const Agent& agent);

// Creates and expires decline filters and backoff periods.
class DeclineFilterTable {
 public:
  explicit DeclineFilterTable(ClusterState& state) : state_(state) {}

  // Filters the declined `resources` for `refuse_for`, which defaults to twice the previous
  // duration. A zero duration creates no filter.
  void AddFilter(FrameworkRole& framework_role, Agent& agent, Resources resources,
                 std::optional<Duration> refuse_for);
  void RemoveAgentFilters(Agent& agent);

  // Records a decline, and starts a backoff period if `framework_role` has declined consecutively
  // for at least Options::default_refusal.
  void RecordDecline(FrameworkRole& framework_role, const Agent& agent, const std::string& reason);
  // Ends any backoff period, and resets the doubling of filter durations.
  void ResetBackoff(FrameworkRole& framework_role);
  // Calls ResetBackoff(), and removes the filters and decline reasons of `framework_role`.
  void ClearDeclineState(FrameworkRole& framework_role);
  // Calls ClearDeclineState() now, or once Options::revive_interval has elapsed since the last
  // revive.
  void ScheduleRevive(FrameworkRole& framework_role);

  // Expires filters, ends backoff periods and runs deferred revives.
  void RunTimers();
  Time GetNextTimerDeadline() const {
    return std::min({filter_timers_.GetNextDeadline(), backoff_timers_.GetNextDeadline(),
                     revive_timers_.GetNextDeadline()});
  }

  // `framework_role` must be backed off.
  Time GetBackoffEndTime(const FrameworkRole& framework_role) const {
    return backoff_timers_.GetDeadline(framework_role);
  }
  size_t active_count() const { return active_count_; }
  size_t size() const { return filter_timers_.size(); }  // Includes expired filters.
  size_t CountTimers() const { return size() + backoff_timers_.size() + revive_timers_.size(); }

 private:
  void UpdateActiveCount(const DeclineFilter& filter, int sign);
  void DeactivateFilter(DeclineFilter& filter, FilterChain& chain);
  void UnlinkFilter(std::unique_ptr<DeclineFilter>& link);
  void RemoveFilter(DeclineFilter& filter);

  ClusterState& state_;
  TimerHeap<DeclineFilter, &DeclineFilter::timer> filter_timers_;
  TimerHeap<FrameworkRole, &FrameworkRole::backoff_timer> backoff_timers_;
  TimerHeap<FrameworkRole, &FrameworkRole::revive_timer> revive_timers_;
  size_t active_count_ = 0;
};

}  // namespace allot::core
