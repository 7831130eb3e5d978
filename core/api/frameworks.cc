// Adding, updating and removing frameworks; suppress and revive; event subscriptions.

#include "allot/core/state/frameworks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/resources/notation.h"

namespace allot::core {
namespace {

uint64_t ComputeRequestFingerprint(const FrameworkSpec& spec) {
  Fingerprint request_hash;
  for (const RolePath& role : spec.roles) request_hash.Add(role.str());
  for (const bool flag : {spec.on_demand, spec.revocable, spec.shared})
    request_hash.Add(flag ? 1 : 0);
  for (const std::string& name : spec.scarce) request_hash.Add(name);
  request_hash.Add(spec.max_offers).Add(static_cast<uint64_t>(spec.release_after.count()));
  for (const Quantities& min_offer : spec.min_offer) request_hash.Add(ToString(min_offer));
  for (const auto& group : spec.constraints) {
    request_hash.Add(group.size());
    for (const AttributeTest& test : group) request_hash.Add(ToString(test));
  }
  AddLabelsToFingerprint(request_hash, spec.labels);
  if (spec.only_calls_count) request_hash.Add(1);
  if (spec.devices) request_hash.Add("devices");
  return request_hash.value();
}

absl::StatusOr<AgentSelector> ValidateFrameworkSpec(NewNameLimitChecker name_checker,
                                                    const ObjectLimits& limits,
                                                    const FrameworkSpec& spec) {
  if (spec.roles.empty()) return MakeFieldError("roles", "a framework must have at least one role");
  ALLOT_RETURN_IF_ERROR(
      CheckCountLimit("roles of a framework", spec.roles.size(), limits.max_roles_per_framework));
  ALLOT_RETURN_IF_ERROR(CheckCountLimit("alternatives in `min_offer`", spec.min_offer.size(),
                                        limits.max_min_offer_alternatives));
  ALLOT_RETURN_IF_ERROR(
      CheckCountLimit("resource names in `scarce`", spec.scarce.size(), limits.max_resource_names));
  ALLOT_RETURN_IF_ERROR(CheckDuration("release_after", spec.release_after));
  ALLOT_RETURN_IF_ERROR(NestUnderField(ValidateLabels("label", spec.labels), "labels"));
  for (const std::string& name : spec.scarce) {
    ALLOT_RETURN_IF_ERROR(ValidateNameField("scarce", name));
  }
  for (const RolePath& role : spec.roles) name_checker.AddRole(role);
  for (const Quantities& min_offer : spec.min_offer) {
    ALLOT_RETURN_IF_ERROR(CheckCountLimit("resource names in one alternative of `min_offer`",
                                          min_offer.size(), limits.max_unit_entries));
    for (const auto& [name, amount] : min_offer) name_checker.AddName(name);
  }
  ALLOT_RETURN_IF_ERROR(name_checker.CheckLimits());
  return AgentSelector::Compile(spec.constraints, limits);
}

FrameworkRecord ApplyFrameworkUpdate(FrameworkRecord record, const FrameworkUpdate& update) {
  FrameworkSpec& spec = record.spec;
  // Lists every field of FrameworkSpec; an omitted one would be reset to its default.
  spec = {.roles = update.roles.value_or(spec.roles),
          .on_demand = spec.on_demand,
          .revocable = update.revocable.value_or(spec.revocable),
          .shared = update.shared.value_or(spec.shared),
          .scarce = update.scarce.value_or(spec.scarce),
          .min_offer = update.min_offer.value_or(spec.min_offer),
          .constraints = update.constraints.value_or(spec.constraints),
          .max_offers = update.max_offers.value_or(spec.max_offers),
          .release_after = update.release_after.value_or(spec.release_after),
          .labels = update.labels.value_or(spec.labels),
          .only_calls_count = update.only_calls_count.value_or(spec.only_calls_count),
          .devices = update.devices.value_or(spec.devices)};
  if (update.owner) record.owner = *update.owner;
  std::erase_if(record.suppressed,
                [&](const RolePath& role) { return !spec.roles.contains(role); });
  return record;
}

MutationResult RecordFrameworkChange(ClusterState& state, Framework& framework, bool changed) {
  if (changed) {
    ++framework.object_version.version;
    state.MarkDirty(&DirtyKeys::frameworks, framework.object_version.uid);
  }
  return {changed, framework.object_version};
}

absl::StatusOr<MutationResult> SetRolesSuppressed(AllocatorImpl& impl, const Caller& caller,
                                                  const std::vector<RolePath>& roles,
                                                  bool suppressed) {
  ClusterState& state = impl.state;
  ALLOT_ASSIGN_OR_RETURN(Framework * framework, AdmitCaller(state, caller));
  const std::set<RolePath> requested_roles(roles.begin(), roles.end());
  std::vector<FrameworkRole*> framework_roles;
  for (const RolePath& role : requested_roles.empty() ? framework->spec.roles : requested_roles) {
    ALLOT_ASSIGN_OR_RETURN(framework_roles.emplace_back(), RequireRole(*framework, role));
  }
  bool changed = false;
  for (FrameworkRole* framework_role : framework_roles) {
    changed = SetSuppressed(state, *framework_role, suppressed) || changed;
    if (!suppressed) impl.open_offers.filters().ScheduleRevive(*framework_role);
  }
  return RecordFrameworkChange(state, *framework, changed);
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<MutationResult> Allocator::AddFramework(const NewFramework& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_RETURN_IF_ERROR(ValidateName("framework id", request.id.str()));
  const uint64_t request_hash = core::ComputeRequestFingerprint(request.spec);
  if (core::Framework* framework = state.frameworks().Find(request.id)) {
    if (request.must_be_new) return core::MakeAlreadyExistsError("framework", request.id.str());
    ALLOT_RETURN_IF_ERROR(core::CheckEpoch(*framework, request.epoch));
    if (request_hash != framework->request_fingerprint && request.spec != framework->spec) {
      return MakeError(
          Reason::kAlreadyExists,
          absl::StrCat("framework ", QuoteText(request.id.str()),
                       " already exists with a different spec; update the framework instead"));
    }
    if (core::IsCallFromOwner(*framework, request.owner))
      core::RecordFrameworkActivity(state, *framework);
    const bool has_newer_epoch = request.epoch > framework->epoch;
    if (has_newer_epoch) framework->epoch = request.epoch;
    return core::RecordFrameworkChange(state, *framework, has_newer_epoch);
  }
  ALLOT_RETURN_IF_ERROR(ValidateText("owner", request.owner));
  const IdempotencyRecord* predecessor =
      state.idempotency_cache().Find(core::MakeEpochKey(request.id), state.now());
  const uint64_t previous_epoch = predecessor != nullptr ? predecessor->value : 0;
  ALLOT_RETURN_IF_ERROR(core::CheckEpoch(request.id, previous_epoch, request.epoch));
  const core::PrincipalUsage* principal_usage = state.principal_usage().Find(request.owner);
  ALLOT_RETURN_IF_ERROR(core::CheckPrincipalShare(
      "frameworks", "raise the server's --max-frameworks, or remove unused frameworks",
      state.frameworks().size() + 1, state.options().object_limits.max_frameworks, principal_usage,
      [&] { return principal_usage->frameworks.size() + 1; }));
  ALLOT_ASSIGN_OR_RETURN(
      core::AgentSelector selector,
      core::ValidateFrameworkSpec(core::NewNameLimitChecker(*impl_, principal_usage, nullptr),
                                  state.options().object_limits, request.spec));
  state.idempotency_cache().Erase(core::MakeEpochKey(request.id));
  const ObjectVersion object_version{state.GenerateUid(), 1};
  core::InsertFramework(state,
                        {object_version,
                         request.id,
                         request.spec,
                         {},
                         request.owner,
                         std::max(request.epoch, previous_epoch),
                         request_hash},
                        std::move(selector));
  return MutationResult{true, object_version};
}

absl::StatusOr<MutationResult> Allocator::UpdateFramework(const Caller& caller,
                                                          const FrameworkUpdate& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework, core::AdmitCaller(state, caller));
  const FrameworkRecord previous_record = core::ToRecord(*framework);
  FrameworkRecord record = core::ApplyFrameworkUpdate(previous_record, request);
  record.epoch = std::max(record.epoch, caller.epoch);
  if (record == previous_record)
    return core::MakeUnchangedResult("framework", request.precondition, framework->object_version);
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("framework", request.precondition, framework->object_version));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("owner", record.owner));
  ALLOT_ASSIGN_OR_RETURN(
      core::AgentSelector selector,
      core::ValidateFrameworkSpec(
          core::NewNameLimitChecker(*impl_, framework->principal_usage, framework),
          state.options().object_limits, record.spec));
  if (request.roles) {
    for (const core::Demand& demand :
         impl_->demand_scheduler.registry().GetFrameworkDemands(*framework)) {
      if (record.spec.roles.contains(demand.spec().role)) continue;
      return MakeFieldError(
          Reason::kResourcesInUse, "roles",
          absl::StrCat("role ", QuoteText(demand.spec().role.str()), " is still used by demand ",
                       QuoteText(demand.id.str()), "; remove the demand before dropping the role"));
    }
  }
  ++record.object_version.version;
  core::ApplyFrameworkRecord(state, *framework, std::move(record), std::move(selector));
  return MutationResult{true, framework->object_version};
}

absl::StatusOr<MutationResult> Allocator::RemoveFramework(const Caller& caller,
                                                          ObjectVersion precondition) {
  core::Framework* framework = impl_->state.frameworks().Find(caller.framework);
  if (framework == nullptr || core::HasUidMismatch(precondition, framework->object_version))
    return MutationResult{};
  ALLOT_RETURN_IF_ERROR(core::CheckEpoch(*framework, caller.epoch));
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("framework", precondition, framework->object_version));
  core::EraseFramework(impl_->state, *framework);
  return MutationResult{.changed = true};
}

absl::StatusOr<MutationResult> Allocator::Suppress(const Caller& caller,
                                                   const std::vector<RolePath>& roles) {
  return core::SetRolesSuppressed(*impl_, caller, roles, true);
}

absl::StatusOr<MutationResult> Allocator::Revive(const Caller& caller,
                                                 const std::vector<RolePath>& roles) {
  return core::SetRolesSuppressed(*impl_, caller, roles, false);
}

absl::StatusOr<SubscriptionHandle> Allocator::AttachReader(const Caller& caller) {
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework, core::AdmitCaller(impl_->state, caller));
  const bool is_owner = core::IsCallFromOwner(*framework, caller.principal);
  if (is_owner) ++framework->reader_count;
  core::MarkFrameworkListening(impl_->state, *framework);
  return SubscriptionHandle{framework->object_version.uid, is_owner};
}

void Allocator::DetachReader(SubscriptionHandle reader) {
  core::Framework* found = impl_->state.frameworks().Find(reader.framework);
  if (found == nullptr || !reader.is_own || found->reader_count == 0) return;
  --found->reader_count;
  if (!found->spec.only_calls_count) core::RecordFrameworkActivity(impl_->state, *found);
}

void Allocator::EnableAllEvents(Uid framework) {
  if (core::Framework* found = impl_->state.frameworks().Find(framework))
    impl_->change_tracker.EnableAllEvents(*found);
}

absl::StatusOr<MutationResult> Allocator::KeepAlive(const Caller& caller) {
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(impl_->state, caller));
  return MutationResult{.object_version = framework->object_version};
}

}  // namespace allot
