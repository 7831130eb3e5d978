#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/btree_map.h"

#include "allot/core/scheduler/demand/scheduling_class.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Reports to quota accounting which waiting gangs recall the guarantees that their roles lend.
//
// A gang recalls a loan from its arrival until the next EndUnclaimedRecalls(), which each review of
// claims calls, so that the gang is placed first if it fits. After that it recalls the loan only
// while it has a claim. Otherwise a gang that cannot start would withhold free resources from the
// borrowers.
class QuotaLendingTracker {
 public:
  explicit QuotaLendingTracker(ClusterState& state) : state_(state) {}

  // Call after a change in the waiting gangs, the claims or the feasibility of `scheduling_class`.
  void UpdateRecalls(SchedulingClass& scheduling_class);
  // Call after `role` is configured, which resets its recalls. `scheduling_classes` are all waiting
  // classes.
  void OnRoleConfigured(Role& role,
                        const absl::btree_map<uint64_t, SchedulingClass*>& scheduling_classes);
  // Ends the recalls of all gangs that have no claim.
  void EndUnclaimedRecalls();

  // Whether some gang waits under a lending role without recalling its loan.
  bool HasSuspendedRecall() const { return suspended_gang_count_ > 0; }

 private:
  ClusterState& state_;
  absl::btree_map<uint64_t, SchedulingClass*> unreviewed_classes_;  // Keyed by serial.
  uint64_t suspended_gang_count_ = 0;
};

}  // namespace allot::core
