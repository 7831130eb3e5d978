#include "allot/core/scheduler/starvation/bypass_detector.h"

#include <algorithm>
#include <utility>

#include "allot/core/scheduler/demand/eligibility.h"

namespace allot::core {
namespace {

// Maximum number of demands, and of granted units, that one grant examines. If the limit is
// reached, checks are suspended for the demands that could not use the grant, so that the next
// grant examines others.
constexpr size_t kMaxBypassChecks = 8;

bool CanUseAssignment(const ClusterState& state, const Demand& demand, const Role& grantee,
                      const UnitAssignment& assignment) {
  const GangRequest& request = demand.request();
  if (std::ranges::none_of(assignment.slices, [&](const ResourceSlice& slice) {
        return request.total.Find(slice.entry->kind_info->name()) != nullptr;
      })) {
    return false;
  }
  const std::optional<FitError>& fit_error =
      demand.queue_entry->equivalence_class->retry->fit_error;
  if (fit_error && fit_error->limiting_role != nullptr)
    return grantee.IsWithin(*fit_error->limiting_role);
  return CanFitOnEmptyAgent(state, request, *assignment.agent);
}

}  // namespace

void BypassDetector::RecordGrant(FrameworkRole& grantee, std::optional<DemandOrder> order,
                                 std::span<const UnitAssignment> assignments, CycleBudget& budget) {
  if ((state_.sorter().RefreshFlags() & subtree_flag::kNotBypassed) == 0) return;
  absl::InlinedVector<Demand*, kMaxBypassChecks> demands_ahead;
  queue_.ForEachDemandAheadOf({&grantee, order}, {.any_of = subtree_flag::kNotBypassed},
                              &FrameworkQueue::not_bypassed, [&](Demand& demand) {
                                demands_ahead.push_back(&demand);
                                return demands_ahead.size() < kMaxBypassChecks;
                              });
  budget.Consume(CycleBudget::kAgentVisitCost * (1 + demands_ahead.size()));

  assignments = assignments.first(std::min(assignments.size(), kMaxBypassChecks));
  for (Demand* demand : demands_ahead) {
    const auto can_use_assignment = [&](const UnitAssignment& assignment) {
      return CanUseAssignment(state_, *demand, *grantee.role, assignment);
    };
    if (IsSchedulable(state_, *demand) && std::ranges::any_of(assignments, can_use_assignment)) {
      PendingState pending_state = demand->pending_state();
      pending_state.is_bypassed = true;
      registry_.SetPendingState(*demand, pending_state);
    } else if (demands_ahead.size() == kMaxBypassChecks) {
      if (suspended_demands_.empty()) suspended_since_ = state_.now();
      suspended_demands_.push_back(demand->uid());
      queue_.SetBypassCheckSuspended(*demand, true);
    }
  }
}

void BypassDetector::ResumeSuspendedChecks() {
  if (suspended_demands_.empty() || state_.now() - suspended_since_ < state_.options().hold_after)
    return;
  for (const Uid uid : std::exchange(suspended_demands_, {})) {
    if (Demand* demand = registry_.Find(uid)) queue_.SetBypassCheckSuspended(*demand, false);
  }
}

}  // namespace allot::core
