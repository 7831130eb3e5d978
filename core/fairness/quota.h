#pragma once

#include <cstdint>

#include "allot/core/fairness/node.h"
#include "allot/core/fairness/quota_headroom.h"
#include "allot/core/fairness/resource_name_table.h"
#include "allot/core/fairness/sorter.h"

namespace allot::core {

// Returns the part of a lent guarantee that is in effect: the consumed amount, plus the requests of
// waiting gangs that fit in the remainder.
Scalar ComputeEffectiveLentGuarantee(const Role& role, const QuotaEntry& entry);

// Maintains the quota sums of every role, in O(role depth) per change. When headroom that could
// trim a grant increases, requests a sweep for the affected roles.
class QuotaTracker {
 public:
  QuotaTracker(const ResourceNameTable& names, Sorter& sorter) : names_(names), sorter_(sorter) {}

  // `amount` is a delta and may be negative.
  void AddPooledAmount(Role& role, NameId name, Scalar amount);
  void AddReservedAmount(Role& role, NameId name, Scalar amount);
  // Adds `gang_count` gangs that each wait for `amount_per_gang` of a resource that `lender`
  // guarantees.
  void AddWaitingGangs(Role& lender, NameId name, Scalar amount_per_gang, int64_t gang_count);

  // Also call this for each resource name after the role's `lend` setting changes.
  void SetQuota(Role& role, NameId name, Scalar guarantee, Scalar limit);

  // Call before the cluster total of `name` increases.
  void OnTotalIncreasing(Role& root, NameId name);

  // Incremented whenever the headroom of any role may have increased.
  uint64_t headroom_version() const { return headroom_version_; }
  // Also increases when a lender's waiting gangs change, which affects the headroom after running
  // work ends.
  uint64_t GetProjectedHeadroomVersion() const {
    return headroom_version_ + waiting_gangs_version_;
  }

 private:
  struct Change {
    Scalar consumed;
    Scalar reserved;
  };

  inline void PropagateChange(Role& role, NameId name, const Change& change);
  bool CanTrimGrant(const Role& role, const QuotaEntry& entry) const;

  const ResourceNameTable& names_;
  Sorter& sorter_;
  uint64_t headroom_version_ = 0;
  uint64_t waiting_gangs_version_ = 0;
};

}  // namespace allot::core
