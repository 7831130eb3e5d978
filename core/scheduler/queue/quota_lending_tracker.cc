#include "allot/core/scheduler/queue/quota_lending_tracker.h"

#include <algorithm>
#include <utility>

#include "allot/core/fairness/self_and_ancestors.h"

namespace allot::core {
namespace {

bool IsUnderLender(const Role& role) {
  for (const Role* ancestor : SelfAndAncestors(role)) {
    if (ancestor->config.lend) return true;
  }
  return false;
}

void AddRecallingGangs(ClusterState& state, const SchedulingClass& scheduling_class, Role& lender,
                       int64_t gang_count) {
  for (const auto& [name, amount] : scheduling_class.request.poolable) {
    if (amount <= lender.quota.Get(name).guarantee)
      state.role_tree().quota().AddWaitingGangs(lender, name, amount, gang_count);
  }
}

}  // namespace

void QuotaLendingTracker::UpdateRecalls(SchedulingClass& scheduling_class) {
  const uint64_t waiting = scheduling_class.membership->gang_count > 0 &&
                                   scheduling_class.IsFeasible() &&
                                   IsUnderLender(*scheduling_class.request.role)
                               ? scheduling_class.membership->gang_count
                               : 0;
  SchedulingClass::Recalls& recalls = scheduling_class.recalls.GetMutable();
  const uint64_t previously_waiting = recalls.recalling_gang_count + recalls.suspended_gang_count;
  if (waiting + previously_waiting == 0) return;
  if (waiting > previously_waiting)
    unreviewed_classes_.emplace(scheduling_class.serial, &scheduling_class);
  if (waiting == 0) unreviewed_classes_.erase(scheduling_class.serial);

  const uint64_t recalling =
      unreviewed_classes_.contains(scheduling_class.serial)
          ? waiting
          : std::min(waiting, scheduling_class.membership->claimed_gang_count);
  suspended_gang_count_ -= std::exchange(recalls.suspended_gang_count, waiting - recalling);
  suspended_gang_count_ += recalls.suspended_gang_count;
  const auto change =
      static_cast<int64_t>(recalling - std::exchange(recalls.recalling_gang_count, recalling));
  if (change == 0) return;
  for (Role* role : SelfAndAncestors(*scheduling_class.request.role)) {
    if (role->config.lend) AddRecallingGangs(state_, scheduling_class, *role, change);
  }
}

void QuotaLendingTracker::OnRoleConfigured(
    Role& role, const absl::btree_map<uint64_t, SchedulingClass*>& scheduling_classes) {
  for (const auto& [serial, scheduling_class] : scheduling_classes) {
    if (!scheduling_class->request.role->IsWithin(role)) continue;
    if (role.config.lend && scheduling_class->recalls->recalling_gang_count > 0) {
      AddRecallingGangs(state_, *scheduling_class, role,
                        static_cast<int64_t>(scheduling_class->recalls->recalling_gang_count));
    }
    UpdateRecalls(*scheduling_class);
  }
}

void QuotaLendingTracker::EndUnclaimedRecalls() {
  for (const auto& [serial, scheduling_class] : std::exchange(unreviewed_classes_, {}))
    UpdateRecalls(*scheduling_class);
}

}  // namespace allot::core
