#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"

#include "allot/core/state/object_table.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Owns the frameworks, their index by id, their `release_after` timers, and totals over them.
class FrameworkTable : public ObjectTable<Framework> {
 public:
  using ObjectTable::Find;
  Framework* Find(const FrameworkId& id) const { return FindOrNull(by_id_, id.str()); }

  size_t inactive_count() const { return inactive_count_; }
  const DemandCounts& demand_counts() const { return demand_counts_; }
  const auto& timeout_timers() const { return timeout_timers_; }

  Framework& Insert(Uid uid, const FrameworkId& id) {
    Framework& framework = InsertObject(uid, std::make_unique<Framework>());
    framework.id = id;
    by_id_.emplace(framework.id.str(), &framework);
    return framework;
  }

  void Erase(Framework& framework) {
    SetActive(framework, true);
    timeout_timers_.Cancel(framework);
    by_id_.erase(framework.id.str());
    EraseObject(framework.object_version.uid);
  }

  // Returns whether the value changed.
  bool SetActive(Framework& framework, bool active) {
    if (std::exchange(framework.active, active) == active) return false;
    inactive_count_ += active ? -1 : 1;
    return true;
  }

  // Adds `sign` times `counts` to the totals of the framework, its owner and the cluster.
  void AddDemandCounts(Framework& framework, const DemandCounts& counts, int sign) {
    demand_counts_.Add(counts, sign);
    framework.demand_counts.Add(counts, sign);
    if (framework.principal_usage != nullptr)
      framework.principal_usage->demand_counts.Add(counts, sign);
  }

  // Sets the framework's timer to `release_after` past its last activity, or cancels it.
  void ResetTimeout(Framework& framework) {
    framework.spec.release_after == Duration::zero()
        ? timeout_timers_.Cancel(framework)
        : timeout_timers_.Set(framework,
                              framework.last_activity_time + framework.spec.release_after);
  }

  // Returns a framework whose timer has expired at `now`, or null.
  Framework* PopTimedOut(Time now) { return timeout_timers_.PopExpired(now); }

 private:
  absl::flat_hash_map<absl::string_view, Framework*> by_id_;
  TimerHeap<Framework, &Framework::inactivity_timer> timeout_timers_;
  size_t inactive_count_ = 0;
  DemandCounts demand_counts_;
};

}  // namespace allot::core
