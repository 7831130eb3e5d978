#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "allot/core/containers/owned_by.h"
#include "allot/core/scheduler/demand/demand.h"
#include "allot/core/scheduler/demand/equivalence_class.h"
#include "allot/core/scheduler/placement/gang_request.h"

namespace allot::core {

class FeasibilityChecker;
class QuotaLendingTracker;

// An interned GangRequest, shared by all demands that request the same gang.
struct SchedulingClass {
  struct Membership {
    size_t reference_count = 0;
    Demand::SchedulingClassList waiting_demands;
    uint64_t gang_count = 0;          // Excludes suppressed and inactive framework roles.
    uint64_t claimed_gang_count = 0;  // The part of `gang_count` that has a claim.
  };

  struct Feasibility {
    uint64_t checked_at_version = 0;  // Zero until the first check.
    bool fits_empty_cluster = false;
  };

  // The numbers of waiting gangs under a lending role that do, and do not, recall lent quota.
  struct Recalls {
    uint64_t recalling_gang_count = 0;
    uint64_t suspended_gang_count = 0;
  };

  // Both are false until the first check.
  bool IsFeasible() const { return feasibility->fits_empty_cluster; }
  bool IsInfeasible() const { return feasibility->checked_at_version > 0 && !IsFeasible(); }

  const GangRequest request;
  const std::string key;
  // Equal for classes that differ only in role, `auto_accept` or duration.
  const uint64_t gang_hash = 0;
  const uint64_t serial = 0;
  EquivalenceClass shared_class{this};  // The waiting demands that have no hold.

  OwnedBy<SchedulingQueue, Membership> membership;
  OwnedBy<FeasibilityChecker, Feasibility> feasibility;
  OwnedBy<QuotaLendingTracker, Recalls> recalls;
};

}  // namespace allot::core
