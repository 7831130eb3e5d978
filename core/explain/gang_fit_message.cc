#include "allot/core/explain/gang_fit_message.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"

namespace allot::core {
namespace {

struct DomainFitCount {
  uint32_t unit_count = 0;
  bool uses_whole_agents = true;
};

// Places part `index` alone, and returns the result for the domain in which most of its units fit.
DomainFitCount FindBestDomainFit(const ClusterState& state, const GangRequest& request,
                                 uint32_t index, const CapacityView& view) {
  const UnitRequest& part = request.parts[index];
  CycleBudget budget(std::numeric_limits<size_t>::max());
  DomainFitCount best;
  const auto try_domain = [&](std::optional<Domain> domain) {
    PlacementBuilder builder(state, request, view, budget, domain);
    builder.BeginPart(index, part.count);
    PlaceFirstFit(builder);
    if (builder.assignments().size() <= best.unit_count) return true;
    best = {static_cast<uint32_t>(builder.assignments().size()),
            std::ranges::all_of(builder.assignments(), [&](const UnitAssignment& assignment) {
              return CountFittingUnits(state.kind_registry(), part,
                                       AvailableResources::FromTotal(*assignment.agent), 2) == 1;
            })};
    return !builder.IsPartComplete();
  };
  if (request.within) {
    view.index().Update(budget);
    view.index()
        .GetDomainIndex(*request.within)
        .Scan(part.unit.total, /*tightest_first=*/false, try_domain);
  } else {
    try_domain(std::nullopt);
  }
  return best;
}

}  // namespace

std::optional<uint32_t> FindNonFittingPart(const ClusterState& state, const GangRequest& request,
                                           const CapacityView& view) {
  const auto* found = std::ranges::find_if(request.order, [&](uint32_t part) {
    return FindBestDomainFit(state, request, part, view).unit_count < request.parts[part].count;
  });
  return found == request.order.end() ? std::nullopt : std::optional(*found);
}

std::string DescribeGangFitFailure(const ClusterState& state, const Demand& demand,
                                   const CapacityView& view) {
  const GangRequest& request = demand.request();
  const std::string level =
      FindTopologyLevel(state.options().topology, demand.spec().within)
          ? demand.spec().within
          : "agent (the topology has no level `" + demand.spec().within + "`)";
  const std::optional<uint32_t> part = FindNonFittingPart(state, request, view);
  if (!part) {
    return request.within ? absl::StrCat("no ", level, " has room for all of its parts together")
                          : "there is room for each of its parts, but not for all together";
  }
  const DomainFitCount fit = FindBestDomainFit(state, request, *part, view);
  const uint32_t count = request.parts[*part].count;
  const std::string part_suffix =
      request.HasMultipleParts()
          ? absl::StrCat(" of its part `", demand.spec().parts[*part].name, "`")
          : "";
  if (fit.unit_count == 0 && request.HasMultipleParts())
    return "no agent has room for a unit" + part_suffix;
  const bool one_per_agent = request.GetFirstPart().one_per_agent;
  if (request.within && (fit.uses_whole_agents || one_per_agent) && fit.unit_count > 0 &&
      level != kAgentLevel) {
    return absl::StrCat("the best ", level, " has room on only ", FormatWithCommas(fit.unit_count),
                        " of the ", FormatCount(count, "agent"),
                        request.HasMultipleParts() ? part_suffix : " that it needs");
  }
  if (one_per_agent && !request.within) {
    return absl::StrCat("there is room on only ", FormatWithCommas(fit.unit_count), " of the ",
                        FormatCount(count, "agent"), " that it needs");
  }
  return absl::StrCat(request.within ? "the best " + level + " has" : "there is", " room for only ",
                      FormatWithCommas(fit.unit_count), " of the ", FormatCount(count, "unit"),
                      request.HasMultipleParts() ? part_suffix : " in its gang");
}

}  // namespace allot::core
