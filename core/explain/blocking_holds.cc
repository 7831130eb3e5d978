#include "allot/core/explain/blocking_holds.h"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/base/text.h"
#include "allot/core/explain/gates.h"
#include "allot/core/scheduler/placement/planner.h"

namespace allot::core {
namespace {

constexpr size_t kMaxNamedHolds = 3;

// The free resources within the roles' limits, ignoring holds, headroom and decline filters.
class HoldFreeCapacityView final : public FreeCapacityView {
 public:
  HoldFreeCapacityView(const ClusterState& state, AgentIndex& index, const Demand& demand)
      : FreeCapacityView(state, index, nullptr, demand), role_(*demand.framework_role()->role) {}

  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    const auto get_row = [&](const Role& role) {
      const QuotaEntry row = role.quota.Get(name);
      QuotaEntry without_headroom{name};
      without_headroom.limit = row.limit;
      without_headroom.consumed = without_headroom.used = without_headroom.committed = row.consumed;
      return without_headroom;
    };
    return ComputeHeadroom(role_, get_row, GetZeroHeldAmount);
  }
  bool IsRejectedByFilter(const Agent& /*agent*/, const ResourceSlices& /*slices*/) const override {
    return false;
  }

 private:
  const Role& role_;
};

bool HasHoldOnUsableAgent(const ClusterState& state, const Demand& holder,
                          const GangRequest& request) {
  return std::ranges::any_of(holder.hold->agent_assignments,
                             [&](const Hold::AgentAssignment& assignment) {
                               return assignment.agent->resources.HasFreeResources() &&
                                      CanFitOnEmptyAgent(state, request, *assignment.agent);
                             });
}

// Returns the limits whose headroom is less than the gang of `demand` requires. A model is reported
// as its resource name.
std::vector<QuotaLimit> ListQuotaShortages(const ClusterState& state, const HoldTable& holds,
                                           const Demand& demand) {
  const GangRequest& request = demand.request();
  std::vector<QuotaLimit> shortages;
  ForEachQuotaName(request, state.resource_names(), [&](NameId name) {
    const NameId resource = state.resource_names()[name].base_resource.value_or(name);
    const QuotaHeadroom headroom = holds.GetHeadroomForDemand(&demand, *request.role, name);
    if (headroom.amount < request.GetPoolableAmount(resource))
      shortages.push_back({headroom.limiting_role, resource});
  });
  return shortages;
}

}  // namespace

std::optional<Gate> DescribeBlockingHolds(const ClusterState& state,
                                          DemandScheduler& demand_scheduler, const Demand& demand) {
  const HoldTable& holds = demand_scheduler.holds();
  const GangRequest& request = demand.request();
  CycleBudget budget(std::numeric_limits<size_t>::max());
  if (holds.empty() || demand.waiting_unit_count() == 0 ||
      PlanGang(state, request, HoldFreeCapacityView(state, demand_scheduler.free_index(), demand),
               budget)
          .fit_error) {
    return std::nullopt;
  }
  const std::vector<QuotaLimit> shortages = ListQuotaShortages(state, holds, demand);
  std::vector<std::string> labels;
  size_t blocking_count = 0;
  const auto add_blocking_holder = [&](const Demand* holder) {
    if (holder == nullptr || holder == &demand) return;
    const auto holds_needed_quota = [&](const QuotaLimit& shortage) {
      return holder->request().GetPoolableAmount(shortage.name).is_positive() &&
             holder->framework_role()->role->IsWithin(*shortage.role);
    };
    if (std::ranges::none_of(shortages, holds_needed_quota) &&
        !HasHoldOnUsableAgent(state, *holder, request))
      return;
    if (++blocking_count <= kMaxNamedHolds) labels.push_back(holds.GetHolderLabel(*holder));
  };
  for (const auto& [sequence, holder] : holds.claims()) add_blocking_holder(holder);
  for (const auto& [sequence, holder] : holds.starvation_holds()) add_blocking_holder(holder);
  if (holds.WouldOverlapPlannedStart(&demand)) add_blocking_holder(holds.planned_demand());
  if (labels.empty()) return std::nullopt;
  if (blocking_count > labels.size())
    labels.push_back(FormatCount(blocking_count - labels.size(), "other demand"));
  return Gate{"held_for_others", /*blocks=*/false,
              "free resources are held for " + absl::StrJoin(labels, " and ")};
}

}  // namespace allot::core
