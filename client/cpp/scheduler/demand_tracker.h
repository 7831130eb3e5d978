#pragma once

#include <set>
#include <string>

#include "allot/client/scheduler.h"

namespace allot::client {

// Converts demand events into scheduler callbacks. A demand that is missing from a snapshot is
// reported as removed.
class DemandTracker {
 public:
  void ApplyEvent(const v1::Event& event, const SchedulerCalls& callbacks) {
    if (event.has_snapshot_begin()) {
      unconfirmed_ids_ = demand_ids_;
    } else if (event.has_snapshot_end()) {
      while (!unconfirmed_ids_.empty())
        RemoveDemand(std::string(*unconfirmed_ids_.begin()), callbacks);
    } else if (event.has_demand_removed()) {
      RemoveDemand(event.demand_removed().demand_id(), callbacks);
    } else if (event.has_demand_changed()) {
      demand_ids_.insert(event.demand_changed().id());
      unconfirmed_ids_.erase(event.demand_changed().id());
      if (callbacks.demand_changed) callbacks.demand_changed(event.demand_changed());
    }
  }

 private:
  void RemoveDemand(const std::string& id, const SchedulerCalls& callbacks) {
    unconfirmed_ids_.erase(id);
    if (demand_ids_.erase(id) > 0 && callbacks.demand_removed) callbacks.demand_removed(id);
  }

  std::set<std::string> demand_ids_;
  std::set<std::string> unconfirmed_ids_;
};

}  // namespace allot::client
