#include "allot/core/scheduler/placement/planner.h"

#include <algorithm>
#include <utility>

#include "allot/core/scheduler/placement/backtracking_search.h"

namespace allot::core {
namespace {

// Returns an upper bound on the gang's units that fit, given that `units` of its first part fit.
uint64_t GetMaxFittingUnits(const GangRequest& request, uint64_t units) {
  return request.IsSimple() ? units : request.size - 1;
}

}  // namespace

void PlaceFirstFit(PlacementBuilder& builder) {
  builder.ForEachCandidate([&](Agent& agent) { return builder.FillAgent(agent); });
}

// Reports a role limit in preference to cluster capacity, because adding agents cannot resolve a
// limit.
std::optional<FitError> CheckAggregateFit(const ClusterState& state, const GangRequest& request,
                                          const CapacityView& view) {
  const bool under_quota = IsSubjectToQuota(*request.role);
  if (!under_quota && request.size == 1) return std::nullopt;
  std::optional<FitError> fit_error;
  for (const auto& [name, required] : request.poolable) {
    const Scalar min_amount = GetMinPoolAmount(request, name, state.resource_names());
    if (min_amount.is_zero()) continue;
    const QuotaHeadroom headroom = under_quota ? view.GetAvailableQuota(name) : QuotaHeadroom();
    const FitError quota_error{.kind = FitError::Kind::kQuota,
                               .name = name,
                               .limiting_role = headroom.limiting_role,
                               .min_headroom = min_amount};
    if (min_amount > headroom.amount && !headroom.limiting_role->IsRoot()) return quota_error;
    if (const Scalar pool = view.GetPoolAmount(name); min_amount > pool) {
      const Scalar total_available =
          pool + GetMaxNonPoolAmount(request, name, state.resource_names());
      const Scalar amount_per_unit = request.HasMultipleParts()
                                         ? required
                                         : request.GetFirstPart().unit.poolable.Get(name).amount;
      fit_error = {.max_fitting_units = GetMaxFittingUnits(
                       request, total_available.thousandths() / amount_per_unit.thousandths()),
                   .name = name};
    } else if (min_amount > headroom.amount && !fit_error) {
      fit_error = quota_error;
    }
  }
  return fit_error;
}

PartOrderResult TryPartOrders(const GangRequest& request,
                              absl::FunctionRef<uint32_t*(PartOrder&)> fill_parts) {
  PartOrder order = request.order;
  for (size_t attempt = 0; attempt < order.size(); ++attempt) {
    uint32_t* failed = fill_parts(order);
    if (failed == order.end()) return PartOrderResult::kPlaced;
    if (failed == order.begin()) return PartOrderResult::kCannotFit;
    std::rotate(order.begin(), failed, failed + 1);
  }
  return PartOrderResult::kMayFit;
}

PlacementPlan PlanWithinDomain(const ClusterState& state, const GangRequest& request,
                               const CapacityView& view, CycleBudget& budget,
                               std::optional<Domain> domain, PlacementStrategy strategy,
                               SearchBudget& search_budget) {
  PlacementPlan plan;
  bool hit_quota = false;
  bool hit_filter = false;
  const auto fill_parts = [&](PartOrder& order) {
    PlacementBuilder builder(state, request, view, budget, domain);
    uint32_t* failed = std::ranges::find_if_not(order, [&](uint32_t part) {
      if (request.HasMultipleParts()) builder.BeginPart(part, request.parts[part].count);
      builder.part().only_agent.empty() ? strategy(builder) : PlaceFirstFit(builder);
      return builder.IsPartComplete();
    });
    hit_quota = hit_quota || builder.hit_quota();
    hit_filter = hit_filter || builder.hit_filter();
    plan.assignments = builder.TakeAssignments();
    return failed;
  };
  const PartOrderResult result = TryPartOrders(request, fill_parts);
  if (result == PartOrderResult::kPlaced) return plan;

  if (search_budget.remaining_steps > 0 &&
      (result == PartOrderResult::kMayFit || (hit_quota && request.size > 1))) {
    const size_t initial_step_count = budget.consumed();
    PlacementBuilder search_builder(state, request, view, budget, domain);
    const auto search_placement =
        request.HasMultipleParts() ? SearchMultiPartPlacement : SearchPlacementWithinQuota;
    if (auto assignments = search_placement(search_builder, view, budget))
      return {*std::move(assignments)};
    search_budget.remaining_steps -=
        std::min(search_budget.remaining_steps, budget.consumed() - initial_step_count);
  }
  return {.fit_error =
              FitError{.kind = hit_quota ? FitError::Kind::kQuota : FitError::Kind::kCapacity,
                       .max_fitting_units = GetMaxFittingUnits(request, plan.assignments.size()),
                       .is_filtered = hit_filter}};
}

PlacementPlan PlanInBestFitDomain(const ClusterState& state, const GangRequest& request,
                                  const CapacityView& view, CycleBudget& budget,
                                  TopologyLevel level, const ResourceQuantities* full_size,
                                  PlacementStrategy strategy) {
  view.index().Update(budget);
  PlacementPlan plan{.fit_error = FitError{.max_fitting_units = request.size - 1}};
  SearchBudget search_budget;
  const auto try_domain = [&](Domain domain) {
    budget.Consume(CycleBudget::kOfferCheckCost);
    PlacementPlan domain_plan =
        PlanWithinDomain(state, request, view, budget, domain, strategy, search_budget);
    if (!domain_plan.fit_error) {
      plan = std::move(domain_plan);
      return false;
    }
    if (domain_plan.fit_error->kind == FitError::Kind::kQuota)
      plan.fit_error->kind = FitError::Kind::kQuota;
    plan.fit_error->is_filtered |= domain_plan.fit_error->is_filtered;
    return true;
  };
  const DomainIndex& domains = view.index().GetDomainIndex(level);
  if (full_size == nullptr || domains.Scan(*full_size, /*tightest_first=*/true, try_domain))
    domains.Scan(request.total, /*tightest_first=*/full_size == nullptr, try_domain);
  return plan;
}

PlacementPlan PlanGang(const ClusterState& state, const GangRequest& request,
                       const CapacityView& view, CycleBudget& budget, PlacementStrategy strategy) {
  budget.Consume(CycleBudget::kOfferCheckCost);
  if (auto fit_error = CheckAggregateFit(state, request, view)) return {.fit_error = fit_error};
  return request.within ? PlanInBestFitDomain(state, request, view, budget, *request.within,
                                              /*full_size=*/nullptr, strategy)
                        : PlanWithinDomain(state, request, view, budget, std::nullopt, strategy);
}

}  // namespace allot::core
