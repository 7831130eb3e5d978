#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/accounting/usage_table.h"
#include "allot/core/state/cluster_state.h"
#include "allot/core/usage.h"

namespace allot::core {

// Accumulates resource usage per account. Each account with allocations has an open interval, which
// is flushed to the UsageTable whenever those allocations change. The flush and the change are
// committed together, so after a crash the records identify the unflushed usage exactly, and
// constant allocations cause no writes.
class UsageAccumulator final : public ClusterStateObserver {
 public:
  explicit UsageAccumulator(ClusterState& state);

  UsagePage ListUsage(const UsageQuery& query, const std::optional<Account>& from,
                      size_t size) const;

  void TakeChanges(Changes& changes);
  // Suspends accounting until Resume() is called.
  void ApplyChanges(const Changes& changes);
  void Resume();

 private:
  struct OpenUsageInterval {
    ResourceQuantities allocated;
    Time since = kNever;  // kNever while the interval has no stored record.
    size_t framework_role_count = 0;
    bool is_dirty = false;
  };
  using IntervalMap = std::map<Account, OpenUsageInterval>;

  IntervalMap::iterator GetOrCreateInterval(const FrameworkRole& framework_role);
  void DetachFrameworkRole(const FrameworkRole& framework_role);
  // Calls `visit(day, used, is_since_resume)` for the unflushed usage of `interval` on each day
  // within the retention period.
  void ForEachUnflushedDay(const OpenUsageInterval& interval, auto visit) const;
  void FlushInterval(IntervalMap::iterator interval);
  void MarkRecordDirty(IntervalMap::iterator interval);
  // Returns the number of amounts scanned.
  size_t AppendUsageRows(const Account& account, const UsageQuery& query, UsagePage& page) const;

  void OnAllocatedUsageChanging(const FrameworkRole& framework_role,
                                const ResourceQuantities& amounts, int sign) override;
  void OnAllocationEnded(Allocation& allocation, Lost::Cause cause) override;
  void OnFrameworkChanged(Framework& framework) override;

  ClusterState& state_;
  UsageTable table_;
  IntervalMap intervals_;
  // Only roles with allocations.
  absl::flat_hash_map<const FrameworkRole*, IntervalMap::iterator> by_framework_role_;
  std::vector<Account> dirty_keys_;
  Time resume_time_;
  bool is_loading_ = false;
};

}  // namespace allot::core
