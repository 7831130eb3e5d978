#include "allot/core/scheduler/queue/feasibility_checker.h"

#include <ranges>
#include <utility>
#include <vector>

namespace allot::core {

void FeasibilityChecker::OnCapacityChanged(bool grew, bool shrank) {
  if (grew || shrank) ++version_;
  if (shrank) last_shrink_version_ = version_;
}

bool FeasibilityChecker::CheckNewClasses(CycleBudget& budget) {
  if (!queue_.HasUncheckedClasses()) return true;
  if (!total_capacity_.index().UpdateWithinBudget(budget)) return false;
  do {
    CheckClass(queue_.PopUncheckedClass(), budget);
  } while (queue_.HasUncheckedClasses() && !budget.IsExhausted());
  return !queue_.HasUncheckedClasses();
}

void FeasibilityChecker::RecheckAllClasses(CycleBudget& budget) {
  const SchedulingQueue::ClassesBySerial& scheduling_classes = queue_.waiting_classes();
  while (checked_version_ != version_) {
    if (next_serial_ == 0) round_version_ = version_;
    if (!scheduling_classes.empty() && !total_capacity_.index().UpdateWithinBudget(budget)) return;
    for (const auto& [serial, scheduling_class] : std::ranges::subrange(
             scheduling_classes.lower_bound(next_serial_), scheduling_classes.end())) {
      CheckClass(*scheduling_class, budget);
      next_serial_ = serial + 1;
      if (budget.IsExhausted()) return;
    }
    checked_version_ = round_version_;
    next_serial_ = 0;
  }
}

void FeasibilityChecker::CheckClass(SchedulingClass& scheduling_class, CycleBudget& budget) {
  budget.Consume(1);
  if (scheduling_class.feasibility->checked_at_version >=
      (scheduling_class.IsFeasible() ? last_shrink_version_ : version_))
    return;
  const GangRequest& request = scheduling_class.request;
  const bool fits =
      !PlanGang(state_, request, TotalCapacityView(total_capacity_, request), budget).fit_error;
  const bool has_changed = fits != scheduling_class.IsFeasible();
  scheduling_class.feasibility.GetMutable() = {version_, fits};
  if (!has_changed) return;
  budget.Consume(CycleBudget::kOfferCheckCost *
                 scheduling_class.membership->waiting_demands.size());
  queue_.OnFeasibilityChanged(scheduling_class);
}

}  // namespace allot::core
