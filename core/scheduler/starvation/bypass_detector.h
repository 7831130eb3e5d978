#pragma once

#include <optional>
#include <span>
#include <vector>

#include "allot/core/scheduler/registry/demand_registry.h"

namespace allot::core {

// Detects the demands that a grant bypasses: those that rank ahead of the grantee and could have
// used the granted resources.
class BypassDetector {
 public:
  BypassDetector(ClusterState& state, SchedulingQueue& queue, DemandRegistry& registry)
      : state_(state), queue_(queue), registry_(registry) {}

  // Call immediately before the grant, and not during a sorter traversal. `order` is absent for an
  // open framework.
  void RecordGrant(FrameworkRole& grantee, std::optional<DemandOrder> order,
                   std::span<const UnitAssignment> assignments, CycleBudget& budget);
  // Resumes bypass checks that have been suspended for at least `hold_after`.
  void ResumeSuspendedChecks();

 private:
  ClusterState& state_;
  SchedulingQueue& queue_;
  DemandRegistry& registry_;
  std::vector<Uid> suspended_demands_;
  Time suspended_since_;
};

}  // namespace allot::core
