#include "allot/core/api/demand_validation.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/scheduler/demand/gang_members.h"
#include "allot/core/scheduler/placement/planner.h"

namespace allot::core {
namespace {

absl::Status CheckUnit(const ClusterState& state, const RolePath& role, const Resources& unit,
                       NewNameLimitChecker& name_checker) {
  if (unit.empty()) return MakeFieldError("unit", "must contain at least one resource");
  ALLOT_RETURN_IF_ERROR(CheckCountLimit("resource entries in a unit", unit.size(),
                                        state.options().object_limits.max_unit_entries));
  for (const Resource& entry : unit) {
    name_checker.AddName(entry.kind.name());
    const std::optional<ModelName> model = ParseModelName(state.options(), entry.kind.name());
    if (!model) continue;
    const auto is_same_resource = [&](const Resource& other) {
      const std::optional<ModelName> other_model =
          ParseModelName(state.options(), other.kind.name());
      return (other_model ? other_model->resource : other.kind.name()) == model->resource;
    };
    if (!entry.value.is_scalar() || !entry.kind.marks().empty() ||
        std::ranges::count_if(unit, is_same_resource) > 1) {
      return MakeFieldError(
          "unit",
          absl::StrCat(
              "model ", QuoteText(entry.kind.name()),
              " must be a scalar without qualifiers, and the unit's only entry for resource ",
              QuoteText(model->resource)));
    }
  }
  return CheckUsableByRole(role, unit);
}

absl::Status CheckTopologyLevel(const Options& options, absl::string_view field,
                                const std::string& level) {
  if (level.empty() || FindTopologyLevel(options.topology, level)) return absl::OkStatus();
  return MakeFieldError(
      field, absl::StrCat(QuoteText(level), " is not a topology level",
                          options.topology.empty()
                              ? "; the server was started without --topology"
                              : absl::StrCat("; the levels are ",
                                             absl::StrJoin(options.topology, ", "), " and agent")));
}

absl::Status CheckTopologyLevels(const Options& options, const DemandSpec& spec,
                                 const Demand* previous) {
  // Unchanged levels are not revalidated, so a demand that names a level removed from the topology
  // can still be updated.
  if (previous != nullptr && previous->spec().within == spec.within &&
      previous->spec().prefer_within == spec.prefer_within) {
    return absl::OkStatus();
  }
  ALLOT_RETURN_IF_ERROR(CheckTopologyLevel(options, "within", spec.within));
  ALLOT_RETURN_IF_ERROR(CheckTopologyLevel(options, "prefer_within", spec.prefer_within));
  if (spec.prefer_within.empty() || ResolveTopologyLevel(options.topology, spec.prefer_within) >
                                        ResolveTopologyLevel(options.topology, spec.within)) {
    return absl::OkStatus();
  }
  return MakeFieldError("prefer_within", absl::StrCat("level ", QuoteText(spec.prefer_within),
                                                      " must be narrower than `within`, which is ",
                                                      QuoteText(spec.within)));
}

absl::Status CheckUnitCounts(const ObjectLimits& limits, const DemandSpec& spec,
                             const Demand* previous) {
  ALLOT_RETURN_IF_ERROR(
      CheckCountLimit("units in a demand", spec.count, limits.max_units_per_demand));
  ALLOT_RETURN_IF_ERROR(CheckCountLimit(
      "units in a gang", spec.IsElastic() ? std::max(spec.gang, spec.count) : spec.gang,
      limits.max_gang_size));
  ALLOT_RETURN_IF_ERROR(
      CheckCountLimit("units in a growth step", spec.grow_step, limits.max_gang_size));
  if (spec.gang == 0) return MakeFieldError("gang_size", "must be at least 1, but is 0");
  // Releases of finished units may have lowered the count below the gang size.
  const bool is_leftover_count =
      previous != nullptr && spec.gang == previous->spec().gang &&
      (spec.count == previous->spec().count || spec.count <= previous->CountAllocatedUnits());
  if (spec.count == 0 || spec.count >= spec.gang || is_leftover_count) return absl::OkStatus();
  return MakeFieldError(
      "count", absl::StrCat("unit count ", spec.count, " is less than the gang size of ", spec.gang,
                            "; use 0, or at least ", spec.gang));
}

absl::Status CheckRunOnce(const ObjectLimits& limits, const DemandSpec& spec) {
  if (spec.IsElastic()) {
    return MakeFieldError("once",
                          "a run-once demand cannot be an elastic gang; set `grow_step` to 0");
  }
  // With zero runs the demand would succeed immediately, and its dependents would start.
  if (spec.count == 0) {
    return MakeFieldError(
        "count",
        "must be at least 1 for a run-once demand, but is 0; to stop the demand, cancel it");
  }
  if (spec.count % spec.gang != 0) {
    return MakeFieldError(
        "count",
        absl::StrCat("unit count ", spec.count,
                     " of a run-once demand must be a multiple of its gang size of ", spec.gang));
  }
  if (spec.once->max_tries == 0)
    return MakeFieldError("once.max_tries", "must be at least 1, but is 0");
  ALLOT_RETURN_IF_ERROR(
      CheckCountLimit("runs in a demand", spec.GetRunCount(), limits.max_runs_per_demand));
  ALLOT_RETURN_IF_ERROR(CheckCountLimit("dependencies of a demand", spec.once->after.size(),
                                        limits.max_dependencies));
  std::set<DemandId> seen;
  for (const Dependency& dependency : spec.once->after) {
    if (seen.insert(dependency.demand).second) continue;
    return MakeFieldError("once.after", absl::StrCat("demand ", QuoteText(dependency.demand.str()),
                                                     " is listed more than once"));
  }
  return absl::OkStatus();
}

absl::Status CheckRunOnceUpdate(const DemandSpec& spec, const Demand& previous) {
  const auto make_error = [&](absl::string_view field, const auto&... message_parts) {
    return NestUnderField(absl::FailedPreconditionError(absl::StrCat(
                              "demand ", QuoteText(previous.id.str()), " ", message_parts...)),
                          field);
  };
  constexpr absl::string_view kRemedy = "; remove the demand first, or use another id";
  if (spec.once.has_value() != previous.spec().once.has_value())
    return make_error("once", "cannot be changed to or from run-once", kRemedy);
  if (!spec.once) return absl::OkStatus();
  if (spec.once->after != previous.spec().once->after)
    return make_error("once.after", "cannot change its dependencies after creation", kRemedy);
  if (previous.job()->status().cancelled)
    return make_error("", "was cancelled and cannot be updated", kRemedy);
  if (!previous.job()->status().failed_dependency.empty()) {
    return make_error("", "cannot be updated, because its dependency ",
                      QuoteText(previous.job()->status().failed_dependency.str()),
                      " did not succeed", kRemedy);
  }
  const uint32_t started_run_limit = previous.job()->runs().GetStartedIndexEnd();
  if (started_run_limit > 0 &&
      (spec.gang != previous.spec().gang || spec.role != previous.spec().role)) {
    return make_error("", "has started a run, so its role and gang size cannot be changed",
                      kRemedy);
  }
  if (spec.GetRunCount() >= started_run_limit) return absl::OkStatus();
  return make_error("count", "has started run ", started_run_limit - 1,
                    ", so its count must be at least ", started_run_limit * spec.gang, ", not ",
                    spec.count);
}

}  // namespace

absl::Status CheckParts(const DemandSpec& spec) {
  if (spec.parts.empty()) return absl::OkStatus();
  if (!spec.unit.empty())
    return MakeFieldError("unit", "cannot be combined with `parts`; set only one of them");
  uint64_t unit_count = 0;
  for (const PartSpec& part : spec.parts) {
    ALLOT_RETURN_IF_ERROR(NestUnderField(ValidateName("part name", part.name), "parts"));
    if (std::ranges::count(spec.parts, part.name, &PartSpec::name) > 1) {
      return MakeFieldError("parts",
                            "part " + QuoteText(part.name) +
                                " is listed more than once; give each part a distinct name");
    }
    if (part.count == 0) {
      return MakeFieldError(
          "parts", "the count of part " + QuoteText(part.name) + " must be at least 1, but is 0");
    }
    unit_count += part.count;
  }
  if (unit_count == spec.gang) return absl::OkStatus();
  return MakeFieldError(
      "gang_size", absl::StrCat("gang size ", spec.gang,
                                " must equal the sum of the parts' counts, which is ", unit_count));
}

absl::Status CheckUnits(const ClusterState& state, const DemandSpec& spec,
                        NewNameLimitChecker& name_checker) {
  ALLOT_RETURN_IF_ERROR(CheckCountLimit("parts in a gang", spec.parts.size(),
                                        state.options().object_limits.max_gang_parts));
  ALLOT_RETURN_IF_ERROR(CheckParts(spec));
  if (spec.parts.empty())
    ALLOT_RETURN_IF_ERROR(CheckUnit(state, spec.role, spec.unit, name_checker));
  for (const PartSpec& part : spec.parts) {
    const absl::Status status = CheckUnit(state, spec.role, part.unit, name_checker);
    if (!status.ok()) return AddErrorContext(status, "part " + QuoteText(part.name));
  }
  return name_checker.CheckLimits();
}

absl::StatusOr<DemandSelectors> CheckDemand(const ClusterState& state, const DemandSpec& spec,
                                            const Demand* previous) {
  ALLOT_RETURN_IF_ERROR(CheckUnitCounts(state.options().object_limits, spec, previous));
  if (spec.once) ALLOT_RETURN_IF_ERROR(CheckRunOnce(state.options().object_limits, spec));
  if (spec.one_per_agent && (!spec.once || !spec.parts.empty()))
    return MakeFieldError("one_per_agent", "requires `once`, and cannot be combined with `parts`");
  if (previous != nullptr) ALLOT_RETURN_IF_ERROR(CheckRunOnceUpdate(spec, *previous));
  ALLOT_RETURN_IF_ERROR(CheckTopologyLevels(state.options(), spec, previous));
  if (spec.placement != Placement::kSpread && !spec.spread_over.empty()) {
    return MakeFieldError("spread_over",
                          absl::StrCat("spreading over ", QuoteText(spec.spread_over),
                                       " requires `placement` to be spread"));
  }
  ALLOT_RETURN_IF_ERROR(ValidateTextField("spread_over", spec.spread_over));
  ALLOT_RETURN_IF_ERROR(ValidateText("agent id", spec.agent.str()));
  ALLOT_RETURN_IF_ERROR(ValidateLabels("label", spec.labels));
  return CompileSelectors(spec, state.options().object_limits);
}

absl::Status CheckFeasibility(const ClusterState& state, TotalCapacityCache& total_capacity,
                              const GangRequest& request) {
  CycleBudget budget(std::numeric_limits<size_t>::max());
  const std::optional<FitError> fit_error =
      PlanGang(state, request, TotalCapacityView(total_capacity, request), budget).fit_error;
  if (!fit_error) return absl::OkStatus();
  const auto make_infeasible_error = [](Reason reason, const auto&... message_parts) {
    return MakeError(reason, absl::StrCat("the demand could not run even on an empty cluster: ",
                                          message_parts...));
  };
  if (fit_error->kind == FitError::Kind::kCapacity) {
    return make_infeasible_error(
        Reason::kInfeasible, "the eligible agents have insufficient capacity for ",
        request.size > 1 ? absl::StrCat("a gang of ", request.size, " units") : "one unit");
  }
  if (!fit_error->name) {
    return make_infeasible_error(Reason::kQuotaExceeded, "it exceeds the quota available to role ",
                                 QuoteText(request.role->path.str()));
  }
  const std::string available_text = absl::StrCat(
      state.resource_names()[*fit_error->name].text, ":",
      total_capacity.ComputeRequestHeadroom(request, *fit_error->name).amount.ToString());
  if (fit_error->limiting_role->IsRoot()) {
    return make_infeasible_error(Reason::kInfeasible,
                                 "the cluster's capacity minus other roles' guarantees is only ",
                                 available_text);
  }
  return make_infeasible_error(Reason::kQuotaExceeded, "the limit of role ",
                               QuoteText(fit_error->limiting_role->path.str()), " allows only ",
                               available_text);
}

absl::Status CheckExistingUnitRole(const DemandRegistry& registry, const DemandId& id,
                                   const FrameworkRole& requested_role) {
  const Demand::Allocations& units = registry.GetAllocations(requested_role.framework, id);
  if (units.empty() || units.front()->framework_role == &requested_role) return absl::OkStatus();
  return MakeFieldError(
      Reason::kRoleMismatch, "role",
      absl::StrCat("demand ", QuoteText(id.str()), " still has allocations in role ",
                   QuoteText(units.front()->framework_role->role->path.str()),
                   "; release them before changing the role"));
}

absl::Status CheckExistingGangShape(const DemandRegistry& registry, const Framework& framework,
                                    const DemandId& id, const DemandSpec& spec) {
  if (spec.parts.empty() && !spec.IsElastic()) return absl::OkStatus();
  const Demand* previous = registry.Find(framework, id);
  if (previous != nullptr && previous->spec().parts == spec.parts &&
      previous->spec().gang == spec.gang && previous->spec().grow_step == spec.grow_step) {
    return absl::OkStatus();
  }
  const Demand::Allocations& units = registry.GetAllocations(framework, id);
  for (const Allocation& unit : units) {
    const auto [gang, index] = unit.GetGangMember();
    const bool is_valid_member =
        spec.IsElastic() ? gang == units.front()->GetGangMember().gang : index < spec.gang;
    if (gang == Uid{} || !is_valid_member ||
        unit.GetMemberDetails() != GetMemberDetails(spec, index)) {
      return MakeError(
          Reason::kResourcesInUse,
          absl::StrCat("allocation ", QuoteText(unit.id.str()), " of demand ", QuoteText(id.str()),
                       " does not match the new parts, gang size or growth step; release the "
                       "allocation, or use another demand id"));
    }
  }
  return absl::OkStatus();
}

}  // namespace allot::core
