#include "allot/core/scheduler/queue/equivalent_demands.h"

#include <cstddef>

#include "allot/core/scheduler/demand/scheduling_class.h"

namespace allot::core {
namespace {

// Whether assignments planned for `a` are an equally good placement for `b`.
bool HaveEquivalentPlacement(const Demand& a, const Demand& b) {
  return a.spec().placement == b.spec().placement && a.spec().spread_over == b.spec().spread_over &&
         a.spec().prefer_within == b.spec().prefer_within &&
         a.next_request().gang_location == b.next_request().gang_location &&
         (a.spec().placement == Placement::kPack ||
          a.CountGrantedUnits() + b.CountGrantedUnits() == 0);
}

}  // namespace

Demand& FindEarliestEquivalentDemand(const ClusterState& state, Demand& demand,
                                     absl::FunctionRef<bool(const Demand&)> is_eligible) {
  constexpr size_t kMaxExamined = 16;
  const DecayedUsageTracker& decayed_usage = state.role_tree().decayed_usage();
  Demand* earliest = &demand;
  size_t examined_count = 0;
  for (Demand& other : demand.scheduling_class()->membership->waiting_demands) {
    if (++examined_count > kMaxExamined) break;
    if (other.pending_state().arrival_sequence < earliest->pending_state().arrival_sequence &&
        other.framework_role() != demand.framework_role() && other.queue_entry->is_head &&
        other.framework_role()->framework.active_filter_count == 0 &&
        HaveEquivalentPlacement(other, demand) && is_eligible(other) &&
        decayed_usage.ComputeBlendedShare(*other.framework_role()) <=
            decayed_usage.ComputeBlendedShare(*demand.framework_role())) {
      earliest = &other;
    }
  }
  return *earliest;
}

}  // namespace allot::core
