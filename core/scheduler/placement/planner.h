#pragma once

// Decides whether and where a gang fits. Placement, Explain, feasibility checks and holds all use
// this planner, each with its own CapacityView. Reclaim drives a PlacementBuilder directly, because
// its view grows as victims are selected.

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/placement/placement_builder.h"

namespace allot::core {

// The reason that a gang does not fit.
struct FitError {
  enum class Kind : uint8_t { kCapacity, kQuota };

  Kind kind = Kind::kCapacity;
  // For kCapacity: an upper bound on the units that fit, regardless of quota.
  uint64_t max_fitting_units = 0;
  // For kQuota, if a single resource is the cause: its name, the role whose limit applies, and the
  // minimum headroom required.
  std::optional<NameId> name;
  const Role* limiting_role = nullptr;
  Scalar min_headroom;
  // A decline filter rejected a grant, so an equal gang of another framework role may still fit.
  bool is_filtered = false;
};

struct PlacementPlan {
  GangAssignment assignments;  // One for each unit, unless `fit_error` is set.
  std::optional<FitError> fit_error;
};

// Assigns the units of the builder's current part, trying agents in a strategy-specific order.
using PlacementStrategy = absl::FunctionRef<void(PlacementBuilder&)>;

void PlaceFirstFit(PlacementBuilder& builder);

// Fast check against cluster and quota totals, without examining any agent. Returns nullopt if the
// totals suffice.
std::optional<FitError> CheckAggregateFit(const ClusterState& state, const GangRequest& request,
                                          const CapacityView& view);

// Plans one gang. Its only side effect is to update the view's index.
PlacementPlan PlanGang(const ClusterState& state, const GangRequest& request,
                       const CapacityView& view, CycleBudget& budget,
                       PlacementStrategy strategy = PlaceFirstFit);

// The steps that failed backtracking searches may still use: about ten searches that each reach
// their step limit.
struct SearchBudget {
  size_t remaining_steps = 200'000 * CycleBudget::kOfferCheckCost;
};

// The stages of PlanGang(), for callers that select the domain. They do not call
// CheckAggregateFit().

// Plans in `domain`, or in the whole cluster if `domain` is nullopt. Falls back to a backtracking
// search if the greedy strategy fails. A failed search is charged to `search_budget`, which a scan
// of many domains shares.
PlacementPlan PlanWithinDomain(const ClusterState& state, const GangRequest& request,
                               const CapacityView& view, CycleBudget& budget,
                               std::optional<Domain> domain, PlacementStrategy strategy,
                               SearchBudget& search_budget);
inline PlacementPlan PlanWithinDomain(const ClusterState& state, const GangRequest& request,
                                      const CapacityView& view, CycleBudget& budget,
                                      std::optional<Domain> domain, PlacementStrategy strategy) {
  SearchBudget search_budget;
  return PlanWithinDomain(state, request, view, budget, domain, strategy, search_budget);
}

// Plans in the domain with the least free resources among those where the gang fits.
// `full_size`, if not null, is the total resources of an elastic gang at its full count. If no
// domain has `full_size` free, the domain with the most free resources is selected.
PlacementPlan PlanInBestFitDomain(const ClusterState& state, const GangRequest& request,
                                  const CapacityView& view, CycleBudget& budget,
                                  TopologyLevel level, const ResourceQuantities* full_size,
                                  PlacementStrategy strategy);

enum class PartOrderResult : uint8_t {
  kPlaced,
  kMayFit,     // No order succeeded, but each part that failed was preceded by another.
  kCannotFit,  // A part failed as the first in its order.
};

// Tries several orders of the gang's parts, each time moving the failed part to the front.
// `fill_parts` returns the failed part, or the end of the order on success.
PartOrderResult TryPartOrders(const GangRequest& request,
                              absl::FunctionRef<uint32_t*(PartOrder&)> fill_parts);

}  // namespace allot::core
