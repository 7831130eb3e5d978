// ConvertResources and UpdateAllocation: the six resource operations, for operators and for
// schedulers.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/idempotency.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/job_names.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/agents.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

Fingerprint ComputeOperationsFingerprint(const std::vector<Operation>& operations) {
  Fingerprint fingerprint;
  for (const Operation& operation : operations) {
    fingerprint.Add(ToString(operation.type)).Add(operation.resources.fingerprint());
    fingerprint.Add(static_cast<uint64_t>(operation.amount.thousandths()));
  }
  return fingerprint;
}

// `role` is the role of the allocation, or null for an operator's call.
absl::StatusOr<std::vector<Conversion>> ToConversions(const std::vector<Operation>& operations,
                                                      const RolePath* role) {
  std::vector<Conversion> conversions;
  for (const Operation& operation : operations) {
    absl::StatusOr<Conversion> conversion = ToConversion(operation);
    if (!conversion.ok())
      return NestUnderItem(conversion.status(), "operations", conversions.size());
    for (const Resource& entry : operation.resources) {
      if (role == nullptr || entry.kind.reserved_for() == *role) continue;
      return NestUnderItem(MakeError(Reason::kRoleMismatch,
                                     absl::StrCat("resource ", QuoteText(ToString(entry.kind)),
                                                  " must be reserved for the allocation's role, ",
                                                  QuoteText(role->str()))),
                           "operations", conversions.size());
    }
    conversions.push_back(*std::move(conversion));
  }
  return conversions;
}

// Returns the net effect of applying `conversions` in order to `available`. An error refers to
// `available` as `available_description`.
absl::StatusOr<Conversion> ComputeNetConversion(const std::vector<Conversion>& conversions,
                                                const Resources& available,
                                                absl::string_view available_description) {
  if (conversions.size() == 1 && available.Contains(conversions.front().consumed)) {
    return conversions.front();
  }
  Resources result = available;
  for (size_t index = 0; index < conversions.size(); ++index) {
    const auto& [consumed, produced] = conversions[index];
    if (!result.Subtract(consumed).ok()) {
      return NestUnderItem(
          MakeError(Reason::kInsufficientResources,
                    absl::StrCat("the operation exceeds ", available_description, " by ",
                                 FormatAbbreviated(consumed.Difference(result)))),
          "operations", index);
    }
    result.Add(produced);
  }
  return Conversion{available.Difference(result), result.Difference(available)};
}

// A produced volume id or converted mount disk must not already exist on the agent, unless
// `conversion` also consumes it.
absl::Status CheckNewDisks(const ClusterState& state, const Agent& agent,
                           const Conversion& conversion) {
  ALLOT_RETURN_IF_ERROR(CheckUniqueDisks(conversion.produced));
  for (const Resource& produced_entry : conversion.produced) {
    if (!produced_entry.kind.indivisible() || !produced_entry.kind.converted()) continue;
    const std::optional<Volume>& volume = produced_entry.kind.spec().volume;
    const auto is_same_disk = [&](const Resource& consumed_entry) {
      const std::optional<Volume>& other = consumed_entry.kind.spec().volume;
      return consumed_entry.kind == produced_entry.kind ||
             (volume && other && other->id == volume->id &&
              consumed_entry.kind.reserved_for() == produced_entry.kind.reserved_for());
    };
    const bool exists =
        volume ? agent.resources.HasVolume(produced_entry.kind.reserved_for(), volume->id)
               : agent.resources.Find(state.kind_registry(), produced_entry) != nullptr;
    if (exists && std::ranges::none_of(conversion.consumed, is_same_disk)) {
      return CheckUniqueDisks(Resources::FromValidEntries({produced_entry, produced_entry}));
    }
  }
  return absl::OkStatus();
}

// Unreserved resources are charged to `allocation_role`, which is null for an operator's call.
absl::Status CheckConversionQuota(const ClusterState& state, const Agent& agent,
                                  const Conversion& conversion, const Role* allocation_role) {
  std::map<std::pair<RolePath, std::string>, Scalar> growth;
  const auto add_growth = [&](const std::string& name, const Role* role, Scalar amount) {
    for (; role != nullptr; role = role->parent_role()) {
      if (role->has_quota && role->config.limit.Get(name) != Scalar::Unbounded())
        growth[{role->path, name}] += amount;
    }
  };
  const auto add_resources = [&](const Resources& resources, int sign) {
    for (const Resource& entry : resources) {
      const Role* role = entry.kind.reserved()
                             ? &state.role_tree().FindNearestRole(entry.kind.reserved_for())
                             : allocation_role;
      add_growth(entry.kind.name(), role, entry.value.GetAmount() * sign);
      if (agent.resources.models().empty()) continue;
      if (const auto model =
              agent.resources.FindModel(state.resource_names().ids().at(entry.kind.name())))
        add_growth(state.resource_names()[*model].text, role, entry.value.GetAmount() * sign);
    }
  };
  add_resources(conversion.produced, 1);
  add_resources(conversion.consumed, -1);
  for (const auto& [key, amount] : growth) {
    const NameId name = state.resource_names().ids().at(key.second);
    const QuotaEntry row = state.role_tree().Find(key.first)->quota.Get(name);
    if (amount.is_positive() && state.resource_names()[name].IsCounted() &&
        row.consumed + amount > row.limit) {
      return MakeError(Reason::kQuotaExceeded,
                       absl::StrCat("role ", QuoteText(key.first.str()), " would consume ",
                                    (row.consumed + amount).ToString(), " of resource ",
                                    QuoteText(key.second), ", which exceeds its limit of ",
                                    row.limit.ToString(), "; raise the limit, or reserve less"));
    }
  }
  return absl::OkStatus();
}

// Also counts volumes on static reservations, which have no principal.
size_t CountEntriesReservedBy(const std::string& principal, const Agent& agent) {
  size_t count = 0;
  agent.resources.ForEachEntry([&](const AgentResourceEntry& agent_entry) {
    const Kind& kind = agent_entry.kind_info->kind;
    if (!kind.converted()) return;
    const Reservation& last = kind.spec().reservations.back();
    if (!last.dynamic || last.principal == principal) ++count;
  });
  return count;
}

// `allocation` is the allocation being converted, or null for an operator's call.
absl::Status CheckConversion(const ClusterState& state, const Agent& agent,
                             const Conversion& conversion, const Allocation* allocation) {
  size_t entry_count = agent.resources.entry_count();
  NewNameLimitChecker name_checker(state);
  for (const Resource& entry : conversion.produced) {
    if (agent.resources.Find(state.kind_registry(), entry) != nullptr) continue;
    name_checker.AddKind(entry.kind);
    ++entry_count;
  }
  for (const Resource& entry : conversion.consumed) {
    const AgentResourceEntry& agent_entry = *agent.resources.Find(state.kind_registry(), entry);
    if (agent_entry.total == entry.value) --entry_count;
    if (entry.kind.shared() &&
        GetSharedVolumeRefCount(state, agent, *agent_entry.kind_info).allocation_count >
            (allocation != nullptr ? 1 : 0)) {
      return MakeError(
          Reason::kResourcesInUse,
          absl::StrCat("shared volume ", QuoteText(entry.kind.spec().volume->id),
                       " is in use by another allocation; release that allocation first"));
    }
  }
  if (entry_count > agent.resources.entry_count()) {
    const Framework* framework =
        allocation != nullptr ? &allocation->framework_role->framework : nullptr;
    ALLOT_RETURN_IF_ERROR(CheckPrincipalShare(
        "resource entries on an agent", "remove unused reservations or volumes", entry_count,
        kMaxEntries, framework != nullptr ? framework->principal_usage : nullptr, [&] {
          return CountEntriesReservedBy(framework->owner, agent) + entry_count -
                 agent.resources.entry_count();
        }));
  }
  ALLOT_RETURN_IF_ERROR(name_checker.CheckLimits());
  ALLOT_RETURN_IF_ERROR(CheckNewDisks(state, agent, conversion));
  return CheckConversionQuota(state, agent, conversion,
                              allocation != nullptr ? allocation->framework_role->role : nullptr);
}

void ConvertAllocation(ClusterState& state, Allocation& allocation, const Conversion& conversion) {
  if (conversion.consumed.empty()) return;
  Agent& agent = *allocation.agent;
  ReleaseGrantResources(state, allocation, conversion.consumed);
  if (!agent.shared_volumes.empty()) RescindUntilFree(state, agent, conversion.consumed);
  ConvertAgentTotal(state, agent, conversion);
  const ResourceSlices slices = ToResourceSlices(state, agent, conversion.produced);
  AcquireGrantResources(state, allocation, slices);
  allocation.resources = allocation.resources.Difference(conversion.consumed);
  allocation.resources.Add(ToResources(slices));
}

absl::Status CheckGiveBack(const Allocation& allocation, const Conversion& conversion,
                           const Resources& give_back) {
  if (give_back.empty()) return absl::OkStatus();
  if (allocation.GetRunTry() != RunTry() &&
      allocation.framework_role->framework.id.str().starts_with(kJobsFrameworkPrefix)) {
    return NestUnderField(
        absl::FailedPreconditionError(absl::StrCat("allocation ", QuoteText(allocation.id.str()),
                                                   " cannot be shrunk, because it belongs to a job "
                                                   "that would continue to use the resources")),
        "give_back");
  }
  Resources allocated = allocation.resources.Difference(conversion.consumed);
  allocated.Add(conversion.produced);
  if (!allocated.Contains(give_back)) {
    return MakeFieldError(
        Reason::kInsufficientResources, "give_back",
        absl::StrCat("allocation ", QuoteText(allocation.id.str()), " does not contain ",
                     FormatAbbreviated(give_back.Difference(allocated))));
  }
  if (allocated != give_back) return absl::OkStatus();
  return MakeFieldError("give_back",
                        absl::StrCat("allocation ", QuoteText(allocation.id.str()),
                                     " would have no resources left; release it instead"));
}

absl::Status CheckEndTimeExtension(AllocatorImpl& impl, const Allocation& allocation, Time end) {
  ALLOT_RETURN_IF_ERROR(
      CheckMaxDuration(*allocation.framework_role->role,
                       end == kNever ? Duration::max() : end - allocation.created));
  const Agent& agent = *allocation.agent;
  const auto make_error = [&](Time latest_end, absl::string_view delayed_event) {
    const Duration max_duration = std::max(latest_end, allocation.end) - allocation.created;
    return MakeFieldError(
        Reason::kEndTimeNeeded, "duration",
        absl::StrCat("extending allocation ", QuoteText(allocation.id.str()), " beyond ",
                     FormatDuration(std::chrono::floor<std::chrono::seconds>(max_duration)),
                     " would delay ", delayed_event, "; use `force` to extend it anyway"));
  };
  const Time drain =
      agent.scheduled_drain ? agent.scheduled_drain->start : agent.drain_deadline.value_or(kNever);
  if (end > drain) return make_error(drain, "the drain of agent " + QuoteText(agent.id.str()));
  if (!impl.demand_scheduler.WouldDelayPlannedStart(allocation, end)) return absl::OkStatus();
  return make_error(impl.demand_scheduler.holds().planned_start(),
                    "the planned start of a waiting demand");
}

absl::Status CheckNewEndTime(AllocatorImpl& impl, const Allocation& allocation, Time end,
                             bool force) {
  if (end > allocation.end)
    return force ? absl::OkStatus() : CheckEndTimeExtension(impl, allocation, end);
  if (end == allocation.end || end >= impl.state.now()) return absl::OkStatus();
  return MakeFieldError(
      "duration",
      absl::StrCat("allocation ", QuoteText(allocation.id.str()),
                   " has already run for longer than ", FormatDuration(end - allocation.created),
                   "; the duration is measured from the allocation's start"));
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<MutationResult> Allocator::ConvertResources(const AgentConversion& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Agent * agent, core::RequireAgent(state, request.id));
  if (request.operations.empty())
    return MakeFieldError("operations", "at least one operation is required");
  const uint64_t content_hash = core::ComputeOperationsFingerprint(request.operations).value();
  ALLOT_ASSIGN_OR_RETURN(
      const bool is_duplicate,
      core::IsDuplicateRequest(state, agent->object_version.uid, request.request_id, content_hash));
  if (is_duplicate)
    return core::MakeUnchangedResult("agent", request.precondition, agent->object_version);
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("agent", request.precondition, agent->object_version));

  ALLOT_ASSIGN_OR_RETURN(const auto steps, core::ToConversions(request.operations, nullptr));
  std::vector<Resource> consumed_entries;
  for (const Conversion& step : steps) {
    consumed_entries.insert(consumed_entries.end(), step.consumed.begin(), step.consumed.end());
  }
  ALLOT_ASSIGN_OR_RETURN(const Conversion conversion,
                         core::ComputeNetConversion(
                             steps, core::GetUnallocatedResources(state, *agent, consumed_entries),
                             "the agent's unallocated resources"));
  ALLOT_RETURN_IF_ERROR(core::CheckConversion(state, *agent, conversion, nullptr));
  if (request.validate_only) return MutationResult{true, agent->object_version};

  core::RescindUntilFree(state, *agent, conversion.consumed);
  core::ConvertAgentTotal(state, *agent, conversion);
  core::RecordRequest(state, agent->object_version.uid, request.request_id, content_hash,
                      request.principal);
  ++agent->object_version.version;
  state.MarkDirty(&core::DirtyKeys::agents, agent->object_version.uid);
  return MutationResult{true, agent->object_version};
}

absl::StatusOr<MutationResult> Allocator::UpdateAllocation(const Caller& caller,
                                                           const AllocationUpdate& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(state, caller));
  ALLOT_ASSIGN_OR_RETURN(core::Allocation * allocation,
                         core::RequireAllocation(*framework, request.id));
  Fingerprint content_hash =
      core::ComputeOperationsFingerprint(request.operations).Add(request.give_back.fingerprint());
  if (request.labels) {
    ALLOT_RETURN_IF_ERROR(NestUnderField(ValidateLabels("label", *request.labels), "labels"));
    core::AddLabelsToFingerprint(content_hash, *request.labels);
  }
  ALLOT_RETURN_IF_ERROR(core::CheckDuration("duration", request.duration));
  if (request.duration) content_hash.Add("duration").Add(request.duration->count());
  const Time end = request.duration ? core::ComputeEndTime(allocation->created, *request.duration)
                                    : allocation->end;
  ALLOT_ASSIGN_OR_RETURN(const bool is_duplicate,
                         core::IsDuplicateRequest(state, allocation->object_version.uid,
                                                  request.request_id, content_hash.value()));
  if (is_duplicate ||
      (request.operations.empty() && request.give_back.empty() && end == allocation->end &&
       (!request.labels || *request.labels == allocation->labels))) {
    return core::MakeUnchangedResult("allocation", request.precondition,
                                     allocation->object_version);
  }
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("allocation", request.precondition, allocation->object_version));

  core::Agent& agent = *allocation->agent;
  ALLOT_ASSIGN_OR_RETURN(
      const auto steps,
      core::ToConversions(request.operations, &allocation->framework_role->role->path));
  ALLOT_ASSIGN_OR_RETURN(
      const Conversion conversion,
      core::ComputeNetConversion(steps, allocation->resources, "the allocation's resources"));
  ALLOT_RETURN_IF_ERROR(core::CheckConversion(state, agent, conversion, allocation));
  ALLOT_RETURN_IF_ERROR(core::CheckGiveBack(*allocation, conversion, request.give_back));
  ALLOT_RETURN_IF_ERROR(core::CheckNewEndTime(*impl_, *allocation, end, request.force));

  if (end != allocation->end) {
    core::SetAllocationEndTime(state, *allocation, end);
    core::ReconcileNotices(state, agent);
  }
  if (!steps.empty()) {
    state.NotifyObservers(&core::ClusterStateObserver::OnAllocationChanging, *allocation);
    core::ConvertAllocation(state, *allocation, conversion);
  }
  if (!request.give_back.empty()) {
    const bool had_deficit = agent.resources.HasDeficit();
    core::ReplaceAllocationResources(state, *allocation,
                                     allocation->resources.Difference(request.give_back));
    if (had_deficit) core::ReconcileNotices(state, agent);
  }
  if (request.labels) allocation->labels = *request.labels;
  core::RecordRequest(state, allocation->object_version.uid, request.request_id,
                      content_hash.value(), caller.principal);
  core::IncrementAllocationVersion(state, *allocation);
  return MutationResult{true, allocation->object_version};
}

}  // namespace allot
