// Setting, adjusting, canceling and removing demands.

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/demand_validation.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/state/notices.h"

namespace allot::core {
namespace {

// A batch of updates to one framework's demands. Each is validated as if the preceding ones had
// been applied.
class DemandUpdatePlan {
 public:
  DemandUpdatePlan(AllocatorImpl& impl, Framework& framework, const Caller& caller)
      : impl_(impl),
        state_(impl.state),
        registry_(impl.demand_scheduler.registry()),
        framework_(framework),
        caller_(caller),
        name_checker_(impl, framework.principal_usage, &framework) {}

  // `update` must outlive the plan.
  absl::Status AddUpdate(const DemandUpdate& update) {
    ALLOT_RETURN_IF_ERROR(ValidateName("demand id", update.id.str()));
    if (planned_specs_.contains(update.id.str())) {
      return absl::InvalidArgumentError(
          "demand " + QuoteText(update.id.str()) +
          " appears more than once in the request; list each demand once");
    }
    const Demand* demand = registry_.Find(framework_, update.id);
    if (demand != nullptr && update.must_be_new)
      return MakeAlreadyExistsError("demand", update.id.str());
    Step step{.update = &update,
              .object_version = demand != nullptr ? demand->object_version() : ObjectVersion{}};
    if (demand != nullptr && demand->spec() == update.spec && !HasPayloadChange(update, *demand)) {
      ALLOT_RETURN_IF_ERROR(
          MakeUnchangedResult("demand", update.precondition, step.object_version).status());
    } else {
      ALLOT_RETURN_IF_ERROR(CheckPrecondition("demand", update.precondition, step.object_version));
      ALLOT_ASSIGN_OR_RETURN(step.selectors, ValidateUpdate(update, demand));
    }
    planned_specs_.emplace(update.id.str(), &update.spec);
    steps_.push_back(std::move(step));
    return absl::OkStatus();
  }

  std::vector<MutationResult> Apply() {
    std::vector<MutationResult> results;
    results.reserve(steps_.size());
    for (auto& [update, object_version, selectors] : steps_) {
      const bool is_changed = selectors.has_value();
      if (is_changed) {
        object_version = {object_version.uid != Uid{} ? object_version.uid : state_.GenerateUid(),
                          object_version.version + 1};
        Demand& demand = impl_.demand_scheduler.SetDemand(framework_, object_version, update->id,
                                                          update->spec, *std::move(selectors));
        if (HasPayloadChange(*update, demand))
          impl_.demand_scheduler.SetPayload(demand, {*update->payload, caller_.principal});
      }
      results.push_back({is_changed, object_version});
    }
    return results;
  }

 private:
  struct Step {
    const DemandUpdate* update = nullptr;
    ObjectVersion object_version;
    std::optional<DemandSelectors> selectors;  // Unset for a no-op update.
  };

  bool HasPayloadChange(const DemandUpdate& update, const Demand& demand) const {
    if (!update.payload) return false;
    if (demand.payload() == nullptr) return !update.payload->empty();
    return demand.payload()->data != *update.payload ||
           demand.payload()->principal != caller_.principal;
  }

  absl::StatusOr<DemandSelectors> ValidateUpdate(const DemandUpdate& update,
                                                 const Demand* previous) {
    const DemandSpec& spec = update.spec;
    ALLOT_RETURN_IF_ERROR(CheckPayload(update, previous));
    ALLOT_ASSIGN_OR_RETURN(const FrameworkRole* framework_role, RequireRole(framework_, spec.role));
    ALLOT_RETURN_IF_ERROR(CheckExistingUnitRole(registry_, update.id, *framework_role));
    ALLOT_RETURN_IF_ERROR(CheckDuration("duration", spec.duration));
    // An unchanged duration is not revalidated, so a demand can still be updated after its role's
    // maximum is lowered.
    if (previous == nullptr || previous->spec().duration != spec.duration)
      ALLOT_RETURN_IF_ERROR(CheckMaxDuration(*framework_role->role, spec.duration));
    ALLOT_RETURN_IF_ERROR(CheckUnits(state_, spec, name_checker_));
    ALLOT_ASSIGN_OR_RETURN(DemandSelectors selectors, CheckDemand(state_, spec, previous));
    ALLOT_RETURN_IF_ERROR(CheckExistingGangShape(registry_, framework_, update.id, spec));
    if (previous == nullptr) ALLOT_RETURN_IF_ERROR(CheckIdAvailable(update));
    if (previous == nullptr && spec.once) ALLOT_RETURN_IF_ERROR(CheckDependencies(update));
    ALLOT_RETURN_IF_ERROR(CheckDemandLimits(update, previous));
    if (update.must_be_feasible) {
      ALLOT_RETURN_IF_ERROR(CheckFeasibility(
          state_, impl_.demand_scheduler.total_capacity(),
          MakeGangRequest(state_, *framework_role, spec, selectors, {.size = spec.gang})));
    }
    return selectors;
  }

  // A payload runs with its principal's identity, so only that principal or an operator may change
  // the demand without replacing the payload. The payload is immutable once a run has started.
  absl::Status CheckPayload(const DemandUpdate& update, const Demand* previous) const {
    if (previous != nullptr && previous->job() != nullptr &&
        previous->job()->runs().GetStartedIndexEnd() > 0 && HasPayloadChange(update, *previous)) {
      return NestUnderField(
          absl::FailedPreconditionError(absl::StrCat(
              "demand ", QuoteText(update.id.str()),
              " has started a run, so its payload cannot be changed; use another demand id")),
          "payload");
    }
    if (update.payload) {
      return CheckCountLimit("bytes in a payload", update.payload->size(),
                             state_.options().object_limits.max_bytes_per_payload);
    }
    if (previous == nullptr || previous->payload() == nullptr || caller_.is_operator ||
        previous->payload()->principal == caller_.principal) {
      return absl::OkStatus();
    }
    return NestUnderField(
        absl::PermissionDeniedError(absl::StrCat(
            "the payload of demand ", QuoteText(update.id.str()),
            " was set by another principal; to change the demand, also replace its payload")),
        "payload");
  }

  // A new demand may inherit the allocations of a removed demand with the same id only if neither
  // is run-once.
  absl::Status CheckIdAvailable(const DemandUpdate& update) const {
    const Demand::Allocations& units = registry_.GetAllocations(framework_, update.id);
    if (units.empty() || (!update.spec.once && units.front()->GetRunTry() == RunTry()))
      return absl::OkStatus();
    return MakeError(Reason::kResourcesInUse,
                     absl::StrCat("a removed demand with id ", QuoteText(update.id.str()),
                                  " still has allocations; release them, or use another id"));
  }

  // Each dependency must be created before its dependent, so cycles are impossible.
  absl::Status CheckDependencies(const DemandUpdate& update) const {
    for (const Dependency& dependency : update.spec.once->after) {
      const DemandSpec* dependency_spec = FindOrNull(planned_specs_, dependency.demand.str());
      if (dependency_spec == nullptr) {
        const absl::StatusOr<Demand*> found =
            RequireDemand(registry_, framework_, dependency.demand);
        if (!found.ok()) return NestUnderField(found.status(), "once.after");
        dependency_spec = &(*found)->spec();
      }
      if (dependency_spec->once) continue;
      return MakeFieldError(
          "once.after",
          absl::StrCat("demand ", QuoteText(dependency.demand.str()),
                       " cannot be a dependency, because it is not run-once and never finishes"));
    }
    return absl::OkStatus();
  }

  absl::Status CheckDemandLimits(const DemandUpdate& update, const Demand* previous) {
    const DemandCounts previous_counts =
        previous != nullptr ? previous->GetCounts() : DemandCounts();
    const DemandCounts new_counts{
        1, update.spec.GetRunCount(),
        update.payload ? update.payload->size() : previous_counts.payload_bytes};
    const ObjectLimits& limits = state_.options().object_limits;
    const PrincipalUsage* principal_usage = framework_.principal_usage;
    for (const auto& [object_name, remedy, counter, max_count] :
         {std::tuple("demands", "raise the server's --max-demands, or remove unused demands",
                     &DemandCounts::demand_count, limits.max_demands),
          {"runs in all demands", "raise the server's --max-runs, or remove finished demands",
           &DemandCounts::run_count, limits.max_runs},
          {"bytes in all payloads",
           "raise the server's --max-payload-bytes, or wait for jobs to finish",
           &DemandCounts::payload_bytes, limits.max_payload_bytes}}) {
      if (new_counts.*counter <= previous_counts.*counter) continue;
      const size_t added_count = added_counts_.*counter +=
          new_counts.*counter - previous_counts.*counter;
      ALLOT_RETURN_IF_ERROR(CheckPrincipalShare(
          object_name, remedy, state_.frameworks().demand_counts().*counter + added_count,
          max_count, principal_usage, [&, counter = counter] {
            return principal_usage->demand_counts.*counter + added_count;
          }));
    }
    return absl::OkStatus();
  }

  AllocatorImpl& impl_;
  ClusterState& state_;
  const DemandRegistry& registry_;
  Framework& framework_;
  const Caller& caller_;
  NewNameLimitChecker name_checker_;
  DemandCounts added_counts_;
  absl::flat_hash_map<absl::string_view, const DemandSpec*> planned_specs_;
  std::vector<Step> steps_;
};

absl::StatusOr<Framework*> AdmitOnDemandCaller(ClusterState& state, const Caller& caller) {
  ALLOT_ASSIGN_OR_RETURN(Framework * framework, AdmitCaller(state, caller));
  if (framework->spec.on_demand) return framework;
  return MakeError(Reason::kWrongFrameworkMode,
                   absl::StrCat("framework ", QuoteText(framework->id.str()),
                                " is an open framework and cannot have demands; use a framework "
                                "that was added as on-demand"));
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<MutationResult> Allocator::SetDemand(const Caller& caller, const DemandId& id,
                                                    const DemandSpec& spec,
                                                    ObjectVersion precondition) {
  return SetDemand(caller, {id, spec, precondition});
}

absl::StatusOr<MutationResult> Allocator::SetDemand(const Caller& caller,
                                                    const DemandUpdate& update) {
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework,
                         core::AdmitOnDemandCaller(impl_->state, caller));
  core::DemandUpdatePlan plan(*impl_, *framework, caller);
  ALLOT_RETURN_IF_ERROR(plan.AddUpdate(update));
  return plan.Apply().front();
}

absl::StatusOr<MutationResult> Allocator::AddNumberedDemand(const Caller& caller,
                                                            DemandUpdate update) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework, core::AdmitOnDemandCaller(state, caller));
  const core::DemandRegistry& registry = impl_->demand_scheduler.registry();
  // Skips numbers that a caller has already used as demand ids.
  auto number = static_cast<uint64_t>(state.last_uid());
  do {
    update.id = MakeNumberedDemandId(Uid{++number});
  } while (registry.Find(*framework, update.id) != nullptr ||
           !registry.GetAllocations(*framework, update.id).empty());
  core::DemandUpdatePlan plan(*impl_, *framework, caller);
  ALLOT_RETURN_IF_ERROR(plan.AddUpdate(update));
  state.ReserveUidsUpTo(Uid{number - 1});
  return plan.Apply().front();
}

absl::StatusOr<std::vector<MutationResult>> Allocator::SetDemands(
    const Caller& caller, const std::vector<DemandUpdate>& updates) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework, core::AdmitOnDemandCaller(state, caller));
  ALLOT_RETURN_IF_ERROR(core::CheckCountLimit("demands in one call", updates.size(),
                                              state.options().object_limits.max_demands_per_call));
  core::DemandUpdatePlan plan(*impl_, *framework, caller);
  for (size_t index = 0; index < updates.size(); ++index) {
    const absl::Status status = plan.AddUpdate(updates[index]);
    if (!status.ok()) return NestUnderItem(status, "demands", index);
  }
  return plan.Apply();
}

absl::StatusOr<MutationResult> Allocator::AdjustDemand(const Caller& caller, const DemandId& id,
                                                       int32_t count_change,
                                                       ObjectVersion precondition) {
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(impl_->state, caller));
  ALLOT_ASSIGN_OR_RETURN(const core::Demand* demand,
                         core::RequireDemand(impl_->demand_scheduler.registry(), *framework, id));
  DemandUpdate update{id, demand->spec(), precondition};
  const int64_t count = int64_t{update.spec.count} + count_change;
  if (count < 0) {
    return NestUnderField(absl::FailedPreconditionError(absl::StrCat(
                              "demand ", QuoteText(id.str()), " has a count of ", update.spec.count,
                              ", which a change of ", count_change, " would make negative")),
                          "count_change");
  }
  update.spec.count = static_cast<uint32_t>(count);
  return SetDemand(caller, update);
}

absl::StatusOr<MutationResult> Allocator::CancelDemand(const Caller& caller, const DemandId& id,
                                                       std::optional<Duration> grace,
                                                       ObjectVersion precondition) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(state, caller));
  ALLOT_ASSIGN_OR_RETURN(core::Demand * demand,
                         core::RequireDemand(impl_->demand_scheduler.registry(), *framework, id));
  ALLOT_RETURN_IF_ERROR(core::CheckDuration("grace", grace));
  if (!demand->spec().once) {
    return absl::FailedPreconditionError(absl::StrCat(
        "demand ", QuoteText(id.str()),
        " cannot be cancelled, because it is not run-once; lower its count, or remove it"));
  }
  const Time deadline = state.now() + grace.value_or(state.options().reclaim_grace);
  const bool shortens_deadline =
      grace && std::any_of(demand->allocations().begin(), demand->allocations().end(),
                           [&](const core::Allocation& unit) {
                             return unit.requested_notice &&
                                    unit.requested_notice->deadline > deadline;
                           });
  if (demand->job()->status().finished || (demand->job()->status().cancelled && !shortens_deadline))
    return core::MakeUnchangedResult("demand", precondition, demand->object_version());
  ALLOT_RETURN_IF_ERROR(core::CheckPrecondition("demand", precondition, demand->object_version()));
  impl_->demand_scheduler.CancelJob(*demand, deadline);
  core::ReconcileStaleNotices(state);
  return MutationResult{true, demand->object_version()};
}

absl::StatusOr<MutationResult> Allocator::RemoveDemand(const Caller& caller, const DemandId& id,
                                                       ObjectVersion precondition) {
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(impl_->state, caller));
  core::Demand* demand = impl_->demand_scheduler.registry().Find(*framework, id);
  if (demand == nullptr || core::HasUidMismatch(precondition, demand->object_version()))
    return MutationResult{};
  ALLOT_RETURN_IF_ERROR(core::CheckPrecondition("demand", precondition, demand->object_version()));
  impl_->demand_scheduler.EraseDemand(*demand);
  return MutationResult{.changed = true};
}

}  // namespace allot
