#include "allot/core/explain/filter_diagnosis.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/explain/gang_fit_message.h"
#include "allot/core/offers/explain_messages.h"
#include "allot/core/offers/offer_predicates.h"
#include "allot/core/resources/devices.h"
#include "allot/core/resources/notation.h"
#include "allot/core/scheduler/demand/eligibility.h"

namespace allot::core {
namespace {

constexpr size_t kMaxExampleAgents = 3;
constexpr size_t kMaxFailureGroups = 64;  // Further failures are grouped by check only.

// Free amount of the insufficient resource, over all agents in one failure group.
struct FreeAmounts {
  Scalar sum;
  Scalar largest;
};

// The reason that one agent fails. Agents with the same `check` and `cause` are grouped.
struct AgentFilterFailure {
  const char* check = nullptr;
  OfferFilterContext::Cause cause;
  std::function<std::string(const FreeAmounts&)> describe;
  Scalar free;
  std::optional<QuotaLimit> limit;
};

AgentFilterFailure MakeFilterFailure(const char* check, OfferFilterContext::Cause cause,
                                     std::function<std::string()> describe,
                                     std::optional<QuotaLimit> limit = std::nullopt) {
  return {check,
          cause,
          [describe = std::move(describe)](const FreeAmounts&) { return describe(); },
          {},
          limit};
}

FilterDiagnosis DiagnoseAgents(
    const ClusterState& state, const Agent* only_agent,
    absl::FunctionRef<std::optional<AgentFilterFailure>(const Agent&)> find_failure) {
  struct FilterFailureGroup {
    AgentFilterFailure first_failure;
    FailedCheck failed;
    FreeAmounts free;
  };
  FilterDiagnosis diagnosis;
  std::vector<FilterFailureGroup> groups;
  const auto check_agent = [&](const Agent& agent) {
    ++diagnosis.agent_count;
    const std::optional<AgentFilterFailure> failure = find_failure(agent);
    if (!failure) return (void)++diagnosis.passing_count;
    auto group = std::ranges::find_if(groups, [&](const FilterFailureGroup& existing_group) {
      return existing_group.failed.check == failure->check &&
             (existing_group.first_failure.cause == failure->cause ||
              groups.size() >= kMaxFailureGroups);
    });
    if (group == groups.end()) group = groups.insert(group, {*failure, {failure->check}});
    group->free = {std::min(group->free.sum + failure->free, kMaxTotal),
                   std::max(group->free.largest, failure->free)};
    if (++group->failed.agent_count <= kMaxExampleAgents)
      group->failed.example_agent_ids.push_back(agent.id);
  };
  if (only_agent != nullptr) {
    check_agent(*only_agent);
  } else {
    for (const auto& [uid, agent] : state.agents()) check_agent(*agent);
  }

  std::ranges::stable_sort(groups, std::greater(), [](const FilterFailureGroup& group) {
    return group.failed.agent_count;
  });
  for (FilterFailureGroup& group : groups) {
    const std::string& check = group.failed.check;
    if (check == "fit" || check == "quota" || check == "usable" || check == "min_offer") {
      if (!diagnosis.insufficient_names) diagnosis.insufficient_names.emplace();
      if (group.first_failure.cause.name)
        diagnosis.insufficient_names->push_back(*group.first_failure.cause.name);
    }
    group.failed.detail = group.first_failure.describe(group.free);
    diagnosis.failures.push_back(std::move(group.failed));
    diagnosis.failure_limits.push_back(group.first_failure.limit);
  }
  return diagnosis;
}

std::optional<AgentFilterFailure> FindEligibilityFailure(const Demand& demand,
                                                         const UnitRequest& request,
                                                         const Agent& agent, Time now) {
  if (!agent.IsOfferable() || !agent.CanRunUntil(demand.request().GetEndTimeIfGranted(now))) {
    return MakeFilterFailure("active", {DescribeUnofferableAgent(agent)},
                             [&] { return DescribeUnofferableAgent(agent); });
  }
  if (request.domain && !agent.topology_path.IsInDomain(*request.domain)) {
    return MakeFilterFailure("constraints", {&request}, [&] {
      return "are not in the " + demand.spec().within + " of its gang";
    });
  }
  if (!request.only_agent.empty() && request.only_agent != agent.id) {
    return MakeFilterFailure("constraints", {}, [&] {
      return absl::StrCat("are not `", request.only_agent.str(), "`, the demand's agent");
    });
  }
  for (const AgentSelector& selector : request.selectors) {
    if (const AttributeTest* failed = selector.FindFirstFailedTest(*agent.profile)) {
      return MakeFilterFailure("constraints", {failed},
                               [&] { return DescribeConstraintFailure(selector, agent); });
    }
  }
  return std::nullopt;
}

bool HasDeviceResource(const Agent& agent, NameId name) {
  bool found = false;
  agent.resources.ForEachEntry([&](const AgentResourceEntry& agent_entry) {
    found |= agent_entry.kind_info->name() == name && agent_entry.kind_info->device;
  });
  return found;
}

AgentFilterFailure MakeFitFailure(const ClusterState& state, const UnitRequest& request,
                                  const Agent& agent, const SelectionResult& selection) {
  if (const Resource* entry = selection.missing_resource) {
    return MakeFilterFailure("fit", {entry}, [entry] {
      return absl::StrCat("do not have `", FormatAbbreviated(Resources::FromValidEntries({*entry})),
                          "` free");
    });
  }
  const NameId name = *selection.missing_name;
  const Scalar amount = request.unit.plain.Get(name).amount;
  if (!IsValidDeviceAmount(amount) && HasDeviceResource(agent, name)) {
    return MakeFilterFailure("fit", {&request, name}, [&state, name, amount] {
      return absl::StrCat(
          "have `", state.resource_names()[name].text,
          "` as devices, so the amount must be a fraction of one device or a whole number, not ",
          amount.ToString());
    });
  }
  const auto describe_shortage = [&state, amount, name](const FreeAmounts& free) {
    return absl::StrCat("have too little free `", state.resource_names()[name].text,
                        "` (the unit needs ", amount.ToString(), "; ", free.sum.ToString(),
                        " is free in total, and one unit can get at most ", free.largest.ToString(),
                        ")");
  };
  return {"fit", {.name = name}, describe_shortage, selection.available_amount};
}

// Repeats the steps of PlacementBuilder one at a time, and returns the first that fails on `agent`.
std::optional<AgentFilterFailure> FindUnitFailure(const ClusterState& state, const HoldTable& holds,
                                                  const Demand& demand,
                                                  const PlacementBuilder& builder,
                                                  const Agent& agent) {
  const UnitRequest& request = builder.part();
  if (auto eligibility_failure = FindEligibilityFailure(demand, request, agent, state.now()))
    return eligibility_failure;
  const SelectionResult free_selection =
      SelectUnitResources(state.kind_registry(), request, AvailableResources::FromFree(agent));
  if (!free_selection.IsComplete()) return MakeFitFailure(state, request, agent, free_selection);

  const AvailableResources unheld_resources = builder.GetAvailableResources(agent);
  if (!SelectUnitResources(state.kind_registry(), request, unheld_resources).IsComplete()) {
    const std::string* holder = holds.FindAgentHolder(agent);
    if (holder != nullptr)
      return MakeFilterFailure("hold", {holder}, [holder] { return "are held for " + *holder; });
    return MakeFilterFailure("hold", {}, [&holds] {
      return DescribePlannedStartConflict(holds.GetHolderLabel(*holds.planned_demand()));
    });
  }
  const SelectionResult selection = SelectUnitResources(
      state.kind_registry(), request, unheld_resources, {.headroom = &builder.headroom()});
  if (!selection.IsComplete()) {
    NameId name = selection.missing_name
                      ? *selection.missing_name
                      : state.resource_names().ids().at(selection.missing_resource->kind.name());
    const NamedAmount* model_headroom =
        builder.headroom().Find(agent.resources.FindModel(name).value_or(name));
    if (model_headroom != nullptr && model_headroom->amount < builder.headroom().Get(name).amount)
      name = model_headroom->name;
    const QuotaHeadroom headroom = holds.GetHeadroomForDemand(&demand, *request.role, name);
    const bool is_held =
        headroom.amount < ComputeHeadroom(*request.role, name, state.resource_names()).amount;
    return MakeFilterFailure(
        "quota", {.name = name},
        [&state, headroom, name, is_held] {
          return absl::StrCat("are blocked by ", is_held ? "a hold under " : "",
                              DescribeQuotaLimit(state, *headroom.limiting_role, name));
        },
        QuotaLimit{headroom.limiting_role, name});
  }
  if (!IsFiltered(*demand.framework_role(), agent, selection.slices)) return std::nullopt;
  return MakeFilterFailure("filter", {}, [] { return kFilteredDescription; });
}

std::string DescribeInfeasibility(const ClusterState& state, const Demand& demand,
                                  const CapacityView& total_view, const FitError& fit_error) {
  const GangRequest& request = demand.request();
  std::string message = "it could not run even on the empty cluster, ";
  if (fit_error.kind == FitError::Kind::kCapacity) {
    if (!request.IsSimple())
      return message + "where " + DescribeGangFitFailure(state, demand, total_view);
    if (fit_error.max_fitting_units == 0) return message + "where no agent fits its unit";
    return absl::StrCat(message, "which has room for at most ",
                        FormatWithCommas(fit_error.max_fitting_units), " of the ",
                        FormatCount(request.size, "unit"), " in its gang");
  }
  if (!fit_error.name) return message + "because its role has too little quota";
  const std::string& name = state.resource_names()[*fit_error.name].text;
  absl::StrAppend(&message, "because it needs ", fit_error.min_headroom.ToString(), " `", name,
                  "`, and ");
  if (fit_error.limiting_role->IsRoot())
    return message + "other roles' guarantees leave less than that";
  return absl::StrCat(message, "the limit of ",
                      fit_error.limiting_role->config.limit.Get(name).ToString(), " on `",
                      fit_error.limiting_role->path.str(), "` leaves less than that");
}

}  // namespace

FilterDiagnosis DiagnoseOffers(const AllocatorImpl& impl, const FrameworkRole& framework_role,
                               const Agent* only_agent) {
  return DiagnoseAgents(
      impl.state, only_agent, [&](const Agent& agent) -> std::optional<AgentFilterFailure> {
        OfferFilterContext context{impl.state,
                                   framework_role,
                                   agent,
                                   AllocationPass::kEveryone,
                                   impl.open_offers.cycle(),
                                   &impl.demand_scheduler.holds()};
        const std::optional<PredicateFailure> failure = OfferPredicates::FindFirstFailure(context);
        if (!failure) return std::nullopt;
        context.grant.clear();
        std::optional<QuotaLimit> limit;
        if (absl::string_view(failure->name) == QuotaPredicate::kName) {
          const NameId name = *context.cause.name;
          limit = {
              context.held_capacity->GetRemainingHeadroom(*framework_role.role, name).limiting_role,
              name};
        }
        return MakeFilterFailure(
            failure->name, context.cause,
            [describe = failure->describe, context] { return describe(context); }, limit);
      });
}

FilterDiagnosis DiagnoseDemand(AllocatorImpl& impl, const Demand& demand, const Agent* only_agent) {
  const ClusterState& state = impl.state;
  DemandScheduler& demand_scheduler = impl.demand_scheduler;
  const GangRequest& request = demand.request();
  CycleBudget budget(std::numeric_limits<size_t>::max());
  const FreeCapacityView view(state, demand_scheduler.free_index(), &demand_scheduler.holds(),
                              demand, only_agent);
  PlacementBuilder builder(state, request, view, budget);
  const TotalCapacityView total_view(demand_scheduler.total_capacity(), request);
  if (request.HasMultipleParts()) {
    std::optional<uint32_t> part = FindNonFittingPart(state, request, total_view);
    if (!part) part = FindNonFittingPart(state, request, view);
    builder.BeginPart(part.value_or(request.order.front()), 1);
  }
  FilterDiagnosis diagnosis = DiagnoseAgents(state, only_agent, [&](const Agent& agent) {
    return FindUnitFailure(state, demand_scheduler.holds(), demand, builder, agent);
  });

  const std::optional<FitError> fit_error = PlanGang(state, request, view, budget).fit_error;
  // A gang can be infeasible and still fit now, if other roles' guaranteed work is running on
  // drained agents.
  if (!fit_error && (CanDeliverGang(state, demand) || !demand.scheduling_class()->IsInfeasible()))
    return diagnosis;
  if (const auto total_fit_error = PlanGang(state, request, total_view, budget).fit_error;
      total_fit_error && diagnosis.agent_count > 0) {
    diagnosis.gate = {"infeasible", /*blocks=*/true,
                      DescribeInfeasibility(state, demand, total_view, *total_fit_error)};
  } else if (fit_error && diagnosis.passing_count > 0) {
    diagnosis.gate = {"gang", /*blocks=*/true, DescribeGangFitFailure(state, demand, view)};
  } else if (fit_error && request.HasMultipleParts() && diagnosis.agent_count > 0) {
    diagnosis.gate = {"part", /*blocks=*/true,
                      absl::StrCat("no agent has room for its part `",
                                   demand.spec().parts[builder.part_index()].name, "`")};
  }
  return diagnosis;
}

}  // namespace allot::core
