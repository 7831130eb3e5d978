// UpdateAgent, RemoveAgent, DrainAgent and Heartbeat.

#include "allot/core/state/agents.h"

#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/resources/devices.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

struct TotalChange {
  Resources added;
  Resources removed;
};

absl::Status RejectIfNotEmpty(const Resources& invalid_resources, absl::string_view field,
                              absl::string_view rule) {
  if (invalid_resources.empty()) return absl::OkStatus();
  return MakeFieldError(
      field, absl::StrCat(FormatAbbreviated(invalid_resources), " is not allowed; ", rule));
}

absl::StatusOr<TotalChange> PlanTotalChange(const ClusterState& state, const Agent& agent,
                                            const AgentProfile& profile,
                                            const AgentUpdate& request) {
  TotalChange change;
  if (!request.declared && !request.revocable) {
    ALLOT_RETURN_IF_ERROR(CheckTotalChange(state, {}, {}, profile, request.machine));
    return change;
  }
  const Resources total = agent.resources.GetTotal();
  if (request.declared) {
    ALLOT_RETURN_IF_ERROR(CheckUniqueItems(*request.declared));
    ALLOT_RETURN_IF_ERROR(RejectIfNotEmpty(
        request.declared->FilterEntries(
            [](const Resource& entry) { return entry.kind.revocable() || entry.kind.converted(); }),
        "declared", "revocable resources, dynamic reservations and volumes cannot be declared"));
    const Resources declared = total.ToDeclared();
    change = {request.declared->Difference(declared), declared.Difference(*request.declared)};
    const Resources in_use =
        change.removed.Difference(GetUnallocatedResources(state, agent, change.removed));
    if (!in_use.empty()) {
      return MakeFieldError(Reason::kResourcesInUse, "declared",
                            absl::StrCat("cannot remove ", FormatAbbreviated(in_use),
                                         " from agent ", QuoteText(agent.id.str()),
                                         " while it is allocated, dynamically reserved or part of "
                                         "a volume; release, unreserve or destroy it first"));
    }
  }
  if (request.revocable) {
    const auto is_revocable = [](const Resource& entry) { return entry.kind.revocable(); };
    ALLOT_RETURN_IF_ERROR(
        RejectIfNotEmpty(request.revocable->FilterEntries(std::not_fn(is_revocable)), "revocable",
                         "each entry must be marked {REV}"));
    ALLOT_RETURN_IF_ERROR(CheckNoRevocableReservation(*request.revocable));
    ALLOT_RETURN_IF_ERROR(CheckUniqueItems(*request.revocable));
    const Resources revocable = total.FilterEntries(is_revocable);
    change.added.Add(request.revocable->Difference(revocable));
    change.removed.Add(revocable.Difference(*request.revocable));
  }
  // `declared` and `revocable` are each valid, but together they could still give a resource name
  // two value types.
  ALLOT_RETURN_IF_ERROR(
      Resources::FromEntries({change.added.begin(), change.added.end()}).status());
  Resources new_total = total.Difference(change.removed);
  ALLOT_RETURN_IF_ERROR(
      CheckTotalChange(state, change.added, change.removed, profile, request.machine));
  new_total.Add(change.added);
  ALLOT_RETURN_IF_ERROR(CheckEntryCount(new_total));
  ALLOT_RETURN_IF_ERROR(CheckDevices(new_total));
  return change;
}

absl::Status MakeOperatorRequiredError(const Agent& agent, absl::string_view condition,
                                       absl::string_view action) {
  return absl::PermissionDeniedError(absl::StrCat("agent ", QuoteText(agent.id.str()), " ",
                                                  condition, ", so only an operator may ", action));
}

bool WasDeactivatedByOperator(const Agent& agent) {
  return !agent.active && !agent.history.is_self_deactivated;
}
bool WasDrainedByOperator(const Agent& agent) {
  return (agent.drain_deadline || agent.scheduled_drain) && !agent.history.is_self_drained;
}

// Rejects removal by the machine itself if re-adding the agent would undo an operator's drain or
// deactivation, a dynamic reservation or a volume.
absl::Status CheckSelfRemoval(const Agent& agent) {
  if (WasDrainedByOperator(agent))
    return MakeOperatorRequiredError(agent, "was drained by an operator", "remove it");
  if (WasDeactivatedByOperator(agent))
    return MakeOperatorRequiredError(agent, "was deactivated by an operator", "remove it");
  bool is_converted = false;
  agent.resources.ForEachEntry([&](const AgentResourceEntry& agent_entry) {
    is_converted |= agent_entry.kind_info->kind.converted();
  });
  return is_converted
             ? MakeOperatorRequiredError(agent, "has dynamic reservations or volumes", "remove it")
             : absl::OkStatus();
}

MutationResult CommitAgentRecord(ClusterState& state, Agent& agent, AgentRecord record) {
  ++record.object_version.version;
  ApplyAgentRecord(state, agent, std::move(record));
  ReconcileAgent(state, agent);
  return {true, agent.object_version};
}

absl::Status ApplyDrainRequest(const ClusterState& state, const AgentDrain& request,
                               AgentRecord& record) {
  ALLOT_RETURN_IF_ERROR(CheckDuration("grace", request.grace));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("reason", request.reason));
  if (request.cancel && (request.start || !request.reason.empty())) {
    return MakeFieldError(
        "cancel",
        "cannot be combined with `start_time` or `reason`; omit them to cancel the drain");
  }
  if (request.cancel || !request.reason.empty()) record.drain_reason = request.reason;
  const std::optional<ScheduledDrain> previous_drain =
      std::exchange(record.scheduled_drain, std::nullopt);
  if (request.cancel) {
    record.drain_deadline.reset();
  } else if (request.start > state.now()) {
    if (*request.start - state.now() > kMaxDuration) {
      return MakeFieldError("start_time",
                            absl::StrCat("must be at most 10 years in the future, but is ",
                                         FormatDuration(std::chrono::floor<std::chrono::seconds>(
                                             *request.start - state.now())),
                                         " from now"));
    }
    if (record.drain_deadline) {
      return MakeError(
          Reason::kAlreadyDraining,
          absl::StrCat("agent ", QuoteText(request.id.str()),
                       " is already draining; to postpone the drain, use `cancel` first"));
    }
    record.scheduled_drain = {
        *request.start, request.grace || !previous_drain ? request.grace : previous_drain->grace};
  } else if (request.grace || !record.drain_deadline) {
    record.drain_deadline =
        std::min(record.drain_deadline.value_or(kNever),
                 state.now() + request.grace.value_or(state.options().reclaim_grace));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<MutationResult> Allocator::UpdateAgent(const AgentUpdate& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Agent * agent, core::RequireAgent(state, request.id));
  AgentRecord record = core::ToRecord(*agent);
  if (request.hostname) record.profile.hostname = *request.hostname;
  if (request.attributes) record.profile.attributes = *request.attributes;
  if (request.runs_jobs_for) record.profile.runs_jobs_for = *request.runs_jobs_for;
  if (request.heartbeat_timeout) record.heartbeat_timeout = *request.heartbeat_timeout;
  if (request.health_problem) record.health_problem = *request.health_problem;
  if (request.active) {
    const bool is_machine = !request.machine.empty();
    const bool is_set_by_operator = core::WasDeactivatedByOperator(*agent);
    if (is_machine && is_set_by_operator && *request.active) {
      return core::MakeOperatorRequiredError(*agent, "was deactivated by an operator",
                                             "activate it");
    }
    record.active = *request.active;
    record.history.is_self_deactivated = is_machine && !is_set_by_operator && !record.active;
  }
  ALLOT_RETURN_IF_ERROR(core::ValidateAndNormalizeAgent(record));
  ALLOT_ASSIGN_OR_RETURN(const auto change,
                         core::PlanTotalChange(state, *agent, record.profile, request));
  if (change.added.empty() && change.removed.empty() && record == core::ToRecord(*agent)) {
    return core::MakeUnchangedResult("agent", request.precondition, agent->object_version);
  }
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("agent", request.precondition, agent->object_version));
  if (request.validate_only) return MutationResult{true, agent->object_version};

  if (!change.added.empty() && !request.machine.empty())
    record.history.charged_principal = request.machine;
  core::RescindUntilFree(state, *agent, change.removed);
  core::UpdateAgentTotal(state, *agent, change.added, change.removed);
  return core::CommitAgentRecord(state, *agent, std::move(record));
}

absl::StatusOr<MutationResult> Allocator::RemoveAgent(const AgentRemoval& request) {
  core::Agent* agent = impl_->state.agents().Find(request.id);
  if (agent == nullptr || core::HasUidMismatch(request.precondition, agent->object_version))
    return MutationResult{};
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("agent", request.precondition, agent->object_version));
  if (request.must_be_empty && !agent->allocations.empty()) {
    return MakeError(Reason::kResourcesInUse,
                     absl::StrCat("agent ", QuoteText(agent->id.str()), " still has ",
                                  FormatCount(agent->allocations.size(), "allocation"),
                                  "; drain the agent before removing it"));
  }
  if (agent->resources.HasVolumes() && !request.force) {
    const Resources volumes = agent->resources.GetTotal().FilterEntries(
        [](const Resource& entry) { return entry.kind.spec().volume.has_value(); });
    return MakeError(
        Reason::kResourcesInUse,
        absl::StrCat("agent ", QuoteText(agent->id.str()), " has the volumes ",
                     FormatAbbreviated(volumes),
                     "; destroy them first, or use `force` to remove the agent anyway"));
  }
  if (!request.machine.empty()) ALLOT_RETURN_IF_ERROR(core::CheckSelfRemoval(*agent));
  if (request.validate_only) return MutationResult{.changed = true};
  core::EraseAgent(impl_->state, *agent);
  core::ReconcileStaleNotices(impl_->state);
  return MutationResult{.changed = true};
}

absl::StatusOr<MutationResult> Allocator::DrainAgent(const AgentDrain& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Agent * agent, core::RequireAgent(state, request.id));
  AgentRecord record = core::ToRecord(*agent);
  ALLOT_RETURN_IF_ERROR(core::ApplyDrainRequest(state, request, record));
  const bool is_machine = !request.machine.empty();
  const bool is_set_by_operator = core::WasDrainedByOperator(*agent);
  // A machine that is shutting down may start an operator's scheduled drain early. The drain still
  // belongs to the operator.
  const bool starts_early = agent->scheduled_drain && record.drain_deadline;
  if (is_machine && is_set_by_operator && starts_early) {
    record.drain_reason = agent->drain_reason;
  } else if (is_machine && is_set_by_operator && record != core::ToRecord(*agent)) {
    return core::MakeOperatorRequiredError(*agent, "was drained by an operator",
                                           "change that drain");
  }
  record.history.is_self_drained = is_machine && !is_set_by_operator && !request.cancel;
  if (record == core::ToRecord(*agent))
    return core::MakeUnchangedResult("agent", request.precondition, agent->object_version);
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("agent", request.precondition, agent->object_version));
  if (request.validate_only) return MutationResult{true, agent->object_version};
  return core::CommitAgentRecord(state, *agent, std::move(record));
}

absl::StatusOr<HeartbeatResult> Allocator::Heartbeat(const AgentHeartbeat& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Agent * agent, core::RequireAgent(state, request.id));
  if (!request.boot_id.empty() && request.boot_id != agent->boot_id) {
    return MakeFieldError(
        Reason::kStaleBoot, "boot_id",
        absl::StrCat(QuoteText(request.boot_id), " is stale; agent ", QuoteText(request.id.str()),
                     " has since been added with a different boot id; stop this process, or call "
                     "AddAgent with the current boot id"));
  }
  core::RecordHeartbeat(state, *agent, request.received);
  HeartbeatResult result{.timeout = agent->heartbeat_timeout,
                         .lost_after = core::GetLossTimeout(state, *agent)};
  for (const Uid uid : request.allocations) {
    const core::Allocation* allocation = state.allocations().Find(uid);
    if (allocation == nullptr || allocation->agent != agent) result.ended.push_back(uid);
  }
  return result;
}

}  // namespace allot
