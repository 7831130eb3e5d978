// AddAgent: handles a new agent, a retry of that request, and an agent restart.

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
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
#include "allot/core/resources/devices.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/agents.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

uint64_t ComputeRequestFingerprint(const NewAgent& request, const AgentProfile& profile) {
  Fingerprint request_hash;
  request_hash.Add(profile.hostname).Add(request.resources.fingerprint());
  AddLabelsToFingerprint(request_hash, profile.attributes);
  for (const std::string& principal : profile.runs_jobs_for) request_hash.Add(principal);
  if (request.heartbeat_timeout > Duration::zero())
    request_hash.Add(static_cast<uint64_t>(request.heartbeat_timeout.count()));
  for (const AdoptedAllocation& adoption : request.allocations) {
    request_hash.Add(adoption.framework.str())
        .Add(adoption.id.str())
        .Add(adoption.resources.fingerprint());
    request_hash.Add(adoption.role ? adoption.role->str() : "");
    AddLabelsToFingerprint(request_hash, adoption.labels);
  }
  return request_hash.value();
}

uint64_t ComputeBootFingerprint(const std::string& boot_id, uint64_t request_hash) {
  return Fingerprint().Add(boot_id).Add(request_hash).value();
}

// Returns the entries that a grant of `resources` uses exclusively.
Resources ExcludeSharedVolumes(const Resources& resources) {
  return resources.FilterEntries([](const Resource& entry) { return !entry.kind.shared(); });
}

// A pre-existing allocation listed in the request, after validation.
struct ValidatedAdoption {
  const AdoptedAllocation* adoption = nullptr;
  FrameworkRole* framework_role = nullptr;
  Allocation* existing = nullptr;  // Set if the allocation was on this agent before the restart.
};

absl::StatusOr<ValidatedAdoption> ValidateAdoption(const ClusterState& state,
                                                   const AdoptedAllocation& adoption,
                                                   const Agent* agent) {
  ALLOT_RETURN_IF_ERROR(ValidateName("allocation id", adoption.id.str()));
  ALLOT_RETURN_IF_ERROR(ValidateLabels("label", adoption.labels));
  ALLOT_ASSIGN_OR_RETURN(const Framework* framework, RequireFramework(state, adoption.framework));
  if (adoption.resources.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("allocation ", QuoteText(adoption.id.str()),
                     " must have at least one resource in `resources`"));
  }

  ValidatedAdoption validated{&adoption, nullptr,
                              FindOrNull(framework->allocations_by_id, adoption.id.str())};
  if (const Allocation* existing = validated.existing) {
    if (existing->agent != agent ||
        (adoption.role && *adoption.role != existing->framework_role->role->path)) {
      return MakeError(
          Reason::kAlreadyExists,
          absl::StrCat("allocation ", QuoteText(adoption.id.str()), " already exists on agent ",
                       QuoteText(existing->agent->id.str()), " in role ",
                       QuoteText(existing->framework_role->role->path.str()),
                       "; release it first, or use another allocation id"));
    }
    validated.framework_role = existing->framework_role;
  } else if (adoption.role || framework->spec.roles.size() == 1) {
    ALLOT_ASSIGN_OR_RETURN(
        validated.framework_role,
        RequireRole(*framework, adoption.role ? *adoption.role : *framework->spec.roles.begin()));
  } else {
    return absl::InvalidArgumentError(absl::StrCat(
        "allocation ", QuoteText(adoption.id.str()), " must specify `role`, because framework ",
        QuoteText(adoption.framework.str()), " has more than one role"));
  }
  ALLOT_RETURN_IF_ERROR(
      CheckUsableByRole(validated.framework_role->role->path, adoption.resources));
  return validated;
}

absl::StatusOr<std::vector<ValidatedAdoption>> ValidateAdoptions(const ClusterState& state,
                                                                 const NewAgent& request,
                                                                 const Agent* agent,
                                                                 const Resources& total) {
  std::vector<ValidatedAdoption> validated_adoptions;
  absl::flat_hash_set<std::pair<const Framework*, absl::string_view>> ids;
  std::optional<Resources> remaining;  // Unset while equal to `total`.
  for (const AdoptedAllocation& adoption : request.allocations) {
    const auto annotate_error = [&](const absl::Status& status) {
      return NestUnderItem(status, "allocations", validated_adoptions.size());
    };
    const absl::StatusOr<ValidatedAdoption> validated = ValidateAdoption(state, adoption, agent);
    if (!validated.ok()) return annotate_error(validated.status());
    const Resources& available = remaining ? *remaining : total;
    if (!available.Contains(adoption.resources)) {
      return annotate_error(MakeError(
          Reason::kInsufficientResources,
          absl::StrCat("allocation ", QuoteText(adoption.id.str()),
                       " exceeds the free resources of agent ", QuoteText(request.profile.id.str()),
                       " by ", FormatAbbreviated(adoption.resources.Difference(available)))));
    }
    if (request.allocations.size() > 1) {
      if (!ids.emplace(&validated->framework_role->framework, adoption.id.str()).second) {
        return annotate_error(absl::InvalidArgumentError(
            absl::StrCat("allocation id ", QuoteText(adoption.id.str()),
                         " appears more than once in the request; list each allocation once")));
      }
      remaining = available.Difference(ExcludeSharedVolumes(adoption.resources));
    }
    validated_adoptions.push_back(*validated);
  }
  const size_t previous_count = agent == nullptr ? 0 : agent->allocations.size();
  if (validated_adoptions.size() > previous_count) {
    const PrincipalUsage* principal_usage = state.principal_usage().Find(request.machine);
    const auto count_owned = [&] {
      size_t count = validated_adoptions.size() - previous_count;
      for (const Agent* owned_agent : principal_usage->agents)
        count += owned_agent->allocations.size();
      return count;
    };
    ALLOT_RETURN_IF_ERROR(CheckPrincipalShare(
        "allocations", kAllocationLimitRemedy,
        state.allocations().size() + validated_adoptions.size() - previous_count,
        state.options().object_limits.max_allocations, principal_usage, count_owned));
  }
  return validated_adoptions;
}

void AdoptAllocation(ClusterState& state, Agent& agent, const ValidatedAdoption& validated) {
  const AdoptedAllocation& adoption = *validated.adoption;
  const ResourceSlices slices = ToResourceSlices(state, agent, adoption.resources);
  SubtractFromFree(state, agent, slices);
  const Time end =
      ComputeEndTime(state.now(), ComputeEffectiveDuration(*validated.framework_role->role, {}));
  const Allocation& allocation =
      InsertAllocation(state, state.GenerateUid(), *validated.framework_role, agent, slices,
                       {.id = adoption.id, .labels = adoption.labels, .end = end});
  // A framework that has not read its events yet will find the allocation in its first snapshot.
  const Framework& framework = validated.framework_role->framework;
  if (framework.listening) state.EmitEvent(framework, Allocated{ToView(allocation)});
}

absl::StatusOr<MutationResult> AddNewAgent(ClusterState& state, const NewAgent& request,
                                           AgentRecord&& record) {
  const PrincipalUsage* principal_usage = state.principal_usage().Find(request.machine);
  ALLOT_RETURN_IF_ERROR(
      CheckPrincipalShare("agents", "raise the server's --max-agents, or remove unused agents",
                          state.agents().size() + 1, state.options().object_limits.max_agents,
                          principal_usage, [&] { return principal_usage->agents.size() + 1; }));
  ALLOT_RETURN_IF_ERROR(CheckEntryCount(request.resources));
  ALLOT_RETURN_IF_ERROR(
      CheckTotalChange(state, request.resources, {}, record.profile, request.machine));
  ALLOT_ASSIGN_OR_RETURN(const auto validated_adoptions,
                         ValidateAdoptions(state, request, nullptr, request.resources));
  if (request.validate_only) return MutationResult{.changed = true};

  record.object_version = {state.GenerateUid(), 1};
  record.history.charged_principal = request.machine;
  Agent& agent = InsertAgent(state, std::move(record));
  UpdateAgentTotal(state, agent, request.resources, {});
  for (const ValidatedAdoption& validated : validated_adoptions)
    AdoptAllocation(state, agent, validated);
  return MutationResult{true, agent.object_version};
}

// Returns the resources of `request`, with the dynamic reservations and volumes of `old_total`
// reapplied. Fails if any no longer fits, unless `request.force` is set.
absl::StatusOr<Resources> ComputeTotalAfterRestart(const NewAgent& request,
                                                   const Resources& old_total) {
  const auto is_converted = [](const Resource& entry) { return entry.kind.converted(); };
  Resources total = request.resources;
  Resources non_fitting;
  for (const Resource& entry :
       old_total.FilterEntries(is_converted).Difference(request.resources)) {
    const Resources declared =
        Resources::FromValidEntries({{entry.kind.ToDeclared(), entry.value}});
    (total.Subtract(declared).ok() ? total : non_fitting).Add(entry);
  }
  if (!non_fitting.empty() && !request.force) {
    return MakeError(
        Reason::kResourcesInUse,
        absl::StrCat("the new resources of agent ", QuoteText(request.profile.id.str()),
                     " do not cover its dynamic reservations and volumes ",
                     FormatAbbreviated(non_fitting), "; use `force` to drop them"));
  }
  ALLOT_RETURN_IF_ERROR(CheckUniqueDisks(total));
  return total;
}

absl::StatusOr<MutationResult> RestartAgent(ClusterState& state, Agent& agent,
                                            const NewAgent& request, AgentRecord&& record) {
  const Resources old_total = agent.resources.GetTotal();
  ALLOT_ASSIGN_OR_RETURN(const Resources total, ComputeTotalAfterRestart(request, old_total));
  const Resources added = total.Difference(old_total);
  const Resources removed = old_total.Difference(total);
  ALLOT_RETURN_IF_ERROR(CheckEntryCount(total));
  ALLOT_RETURN_IF_ERROR(CheckTotalChange(state, added, removed, record.profile, request.machine));
  ALLOT_ASSIGN_OR_RETURN(const auto validated_adoptions,
                         ValidateAdoptions(state, request, &agent, total));
  if (request.validate_only) return MutationResult{true, agent.object_version};

  RescindOffers(state, agent, Rescinded::Cause::kAgentChanged);
  absl::flat_hash_map<Allocation*, Resources> retained_resources;
  for (const ValidatedAdoption& validated : validated_adoptions) {
    if (validated.existing == nullptr) continue;
    retained_resources[validated.existing] = validated.existing->resources;
    ReplaceAllocationResources(state, *validated.existing, {});
  }
  for (Allocation* next = agent.allocations.front(); next != nullptr;) {
    Allocation& allocation = *std::exchange(next, next->agent_link.next);
    if (!retained_resources.contains(&allocation))
      EndAllocation(state, allocation, Lost::Cause::kAgentRestarted);
  }
  UpdateAgentTotal(state, agent, added, removed);
  for (const ValidatedAdoption& validated : validated_adoptions) {
    if (validated.existing == nullptr) {
      AdoptAllocation(state, agent, validated);
      continue;
    }
    ReplaceAllocationResources(state, *validated.existing, validated.adoption->resources);
    if (validated.existing->resources != retained_resources[validated.existing])
      IncrementAllocationVersion(state, *validated.existing);
  }

  record.object_version = {agent.object_version.uid, agent.object_version.version + 1};
  record.active = agent.active;
  record.drain_deadline = agent.drain_deadline;
  record.scheduled_drain = agent.scheduled_drain;
  record.drain_reason = agent.drain_reason;
  record.history = agent.history;
  std::vector<uint64_t>& boots = record.history.previous_boot_fingerprints;
  if (boots.size() == kMaxRetainedBoots) boots.erase(boots.begin());
  boots.push_back(ComputeBootFingerprint(agent.boot_id, agent.request_fingerprint));
  if (!request.machine.empty()) record.history.charged_principal = request.machine;
  ApplyAgentRecord(state, agent, std::move(record));
  RecordHeartbeat(state, agent);
  ReconcileNotices(state, agent);
  ReconcileStaleNotices(state);
  return MutationResult{true, agent.object_version};
}

// Returns true if `agent` is already in the state that `request` would produce.
bool MatchesAddRequest(const ClusterState& state, const Agent& agent, const NewAgent& request,
                       const AgentProfile& profile) {
  const Resources total = agent.resources.GetTotal();
  const auto is_undeclared = [](const Resource& entry) {
    return entry.kind.converted() || entry.kind.revocable();
  };
  return *agent.profile == profile && agent.heartbeat_timeout == request.heartbeat_timeout &&
         total.ToDeclared() == request.resources.ToDeclared() &&
         total.Contains(request.resources.FilterEntries(is_undeclared)) &&
         std::ranges::all_of(request.allocations, [&](const AdoptedAllocation& adoption) {
           const absl::StatusOr<ValidatedAdoption> validated =
               ValidateAdoption(state, adoption, &agent);
           return validated.ok() && validated->existing != nullptr &&
                  validated->existing->resources == adoption.resources;
         });
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<MutationResult> Allocator::AddAgent(const NewAgent& request) {
  AgentRecord record{.profile = request.profile, .boot_id = request.boot_id};
  record.heartbeat_timeout = request.heartbeat_timeout;
  record.health_problem = request.health_problem;
  ALLOT_RETURN_IF_ERROR(core::ValidateAndNormalizeAgent(record));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("boot_id", request.boot_id));
  ALLOT_RETURN_IF_ERROR(core::CheckUniqueDisks(request.resources));
  ALLOT_RETURN_IF_ERROR(core::CheckUniqueItems(request.resources));
  ALLOT_RETURN_IF_ERROR(CheckDevices(request.resources));
  ALLOT_RETURN_IF_ERROR(core::CheckNoRevocableReservation(request.resources));
  record.request_fingerprint = core::ComputeRequestFingerprint(request, record.profile);

  core::Agent* agent = impl_->state.agents().Find(record.profile.id);
  if (agent == nullptr) return core::AddNewAgent(impl_->state, request, std::move(record));
  if (request.must_be_new) return core::MakeAlreadyExistsError("agent", agent->id.str());
  if (std::ranges::count(
          agent->history.previous_boot_fingerprints,
          core::ComputeBootFingerprint(request.boot_id, record.request_fingerprint)) > 0) {
    return MutationResult{false, agent->object_version};
  }
  if (!request.boot_id.empty() && request.boot_id != agent->boot_id) {
    return core::RestartAgent(impl_->state, *agent, request, std::move(record));
  }
  if (record.request_fingerprint == agent->request_fingerprint ||
      core::MatchesAddRequest(impl_->state, *agent, request, record.profile)) {
    return MutationResult{false, agent->object_version};
  }
  return MakeError(Reason::kAlreadyExists,
                   absl::StrCat("agent ", QuoteText(agent->id.str()),
                                " already exists with different settings; update the agent, or "
                                "specify a new `boot_id` if it has restarted"));
}

}  // namespace allot
