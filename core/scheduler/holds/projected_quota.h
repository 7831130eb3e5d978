#pragma once

#include "allot/core/scheduler/placement/quota_overlay.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// Quota usage as it will be once certain grants have ended. Invalid after any role is configured.
class ProjectedQuota {
 public:
  explicit ProjectedQuota(const ClusterState& state)
      : state_(&state), overlay_(state, QuotaOverlay::LendingMode::kTracksConsumption) {}

  // A `sign` of 1 records that `grant` will have ended; -1 reverts that.
  void RecordGrantEnd(const ResourceGrant& grant, int sign);
  // Likewise for a grant of `pooled` that will have started.
  void RecordGrantStart(const Role& role, const ResourceQuantities& pooled, int sign) {
    overlay_.Add(FindNearestRoleWithQuota(role), pooled, sign);
  }
  // Call when quota usage in the cluster state has changed.
  void Invalidate() { needs_rebase_ = true; }

  QuotaEntry GetRow(const Role& role, NameId name) const;

 private:
  static const Role& FindNearestRoleWithQuota(const Role& role);

  const ClusterState* state_;
  mutable QuotaOverlay overlay_;
  mutable bool needs_rebase_ = false;
};

}  // namespace allot::core
