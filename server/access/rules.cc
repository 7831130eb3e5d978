#include "allot/server/access/rules.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/server/access/reservations.h"
#include "allot/v1/agents.pb.h"
#include "allot/v1/allocations.pb.h"
#include "allot/v1/cluster.pb.h"
#include "allot/v1/demands.pb.h"
#include "allot/v1/forecast.pb.h"
#include "allot/v1/frameworks.pb.h"
#include "allot/v1/offers.pb.h"
#include "allot/v1/roles.pb.h"
#include "allot/v1/runs.pb.h"
#include "allot/v1/usage.pb.h"
#include "allot/v1/watch.pb.h"

namespace allot::server {
namespace {

using RuleResult = absl::StatusOr<DeferredAuthorization>;

RuleResult AllowIfPermitted(bool allowed, const Principal& principal,
                            absl::string_view denial_reason) {
  return allowed ? RuleResult(DeferredAuthorization{})
                 : principal.MakePermissionDeniedError(denial_reason);
}

absl::Status CheckRoleNames(const Principal& principal,
                            const google::protobuf::RepeatedPtrField<std::string>& names) {
  for (const std::string& name : names) {
    ALLOT_ASSIGN_OR_RETURN(const RolePath role, RolePath::Parse(name));
    ALLOT_RETURN_IF_ERROR(principal.CheckRoleAccess(role));
  }
  return absl::OkStatus();
}

// The rules below are evaluated only if the principal is not an operator, and is not a viewer
// making a read-only call.

constexpr auto kDenyNonOperators = [](const Principal& principal,
                                      const auto& /*request*/) -> RuleResult {
  return principal.MakePermissionDeniedError(
      "is not an operator; use an operator's credentials, or set 'operator: true' for it in the "
      "access file");
};

constexpr auto kRequireScheduler = [](const Principal& principal,
                                      const auto& /*request*/) -> RuleResult {
  return AllowIfPermitted(principal.IsScheduler(), principal,
                          "is not a viewer or a scheduler; add 'viewer: true' or 'scheduler' to "
                          "its entry in the access file");
};

constexpr auto kRequireSchedulerWithOwnerFilter = [](const Principal& principal,
                                                     const auto& request) -> RuleResult {
  ALLOT_RETURN_IF_ERROR(kRequireScheduler(principal, request).status());
  return DeferredAuthorization{.only_own_frameworks = true};
};

constexpr auto kRequireAgentAccess = [](const Principal& principal,
                                        const auto& request) -> RuleResult {
  if (principal.CanAccessAgent(request.agent_id())) return DeferredAuthorization{};
  return principal.MakePermissionDeniedError("has no permission for agent " +
                                             QuoteText(request.agent_id()) +
                                             "; add the id to its agent.ids in the access file");
};

constexpr auto kRequireOwner = [](const Principal& principal, const auto& request) -> RuleResult {
  if (!principal.IsScheduler()) {
    return principal.MakePermissionDeniedError(
        "is not a scheduler; add 'scheduler' to its entry in the access file");
  }
  return DeferredAuthorization{.framework = FrameworkId(request.framework_id())};
};

// For calls that can acquire resources. An owner that has lost access to a role can still release
// resources.
constexpr auto kRequireOwnerWithRoleAccess = [](const Principal& principal,
                                                const auto& request) -> RuleResult {
  RuleResult deferred = kRequireOwner(principal, request);
  if (deferred.ok()) deferred->requires_role_access = true;
  return deferred;
};

constexpr auto kRequireOwnedFrameworkFilter = [](const Principal& principal,
                                                 const auto& request) -> RuleResult {
  if (request.framework_id().empty()) {
    return principal.MakePermissionDeniedError(
        principal.IsScheduler()
            ? "is not a viewer, so `framework_id` must specify a framework that it owns"
            : "is not a viewer or a scheduler; add 'viewer: true' or 'scheduler' to its entry in "
              "the access file");
  }
  return kRequireOwner(principal, request);
};

constexpr auto kRequireAuditedAgentAccess = [](const Principal& principal,
                                               const auto& request) -> RuleResult {
  RuleResult deferred = kRequireAgentAccess(principal, request);
  if (deferred.ok()) deferred->is_audited = true;
  return deferred;
};

// `force` discards reservations and volumes, which an agent principal may not undo.
constexpr auto kRequireAgentAccessWithoutForce = [](const Principal& principal,
                                                    const auto& request) -> RuleResult {
  if (request.force()) {
    return principal.MakePermissionDeniedError(
        "cannot set `force`, which requires operator permission, for agent " +
        QuoteText(request.agent_id()));
  }
  return kRequireAuditedAgentAccess(principal, request);
};

// Updates of only the revocable resources are not audited, because they may arrive every few
// seconds.
RuleResult AuthorizeUpdateAgent(const Principal& principal, const v1::UpdateAgentRequest& request) {
  const bool updates_only_revocable = !request.has_active() && !request.has_declared() &&
                                      !request.has_attributes() && !request.has_hostname() &&
                                      !request.has_heartbeat_timeout() &&
                                      !request.has_health_problem() && !request.has_runs_jobs_for();
  return updates_only_revocable ? kRequireAgentAccess(principal, request)
                                : kRequireAuditedAgentAccess(principal, request);
}

RuleResult AuthorizeDrainAgent(const Principal& principal, const v1::DrainAgentRequest& request) {
  if (request.cancel()) {
    return principal.MakePermissionDeniedError(
        "cannot cancel a drain, which requires operator permission, for agent " +
        QuoteText(request.agent_id()));
  }
  return kRequireAuditedAgentAccess(principal, request);
}

RuleResult AuthorizeGetAgent(const Principal& principal, const v1::GetAgentRequest& request) {
  return principal.IsScheduler() ? DeferredAuthorization{}
                                 : kRequireAgentAccess(principal, request);
}

RuleResult AuthorizeAddFramework(const Principal& principal,
                                 const v1::AddFrameworkRequest& request) {
  if (principal.IsScheduler())
    ALLOT_RETURN_IF_ERROR(CheckRoleNames(principal, request.spec().roles()));
  if (const std::string_view id = request.framework_id();
      id.starts_with(kJobsFrameworkPrefix) &&
      id.substr(kJobsFrameworkPrefix.size()) != principal.name) {
    return principal.MakePermissionDeniedError(
        absl::StrCat("cannot add framework ", QuoteText(request.framework_id()),
                     ", because that id is reserved for another principal's jobs; use a different "
                     "`framework_id`"));
  }
  return kRequireOwner(principal, request);
}

RuleResult AuthorizeUpdateFramework(const Principal& principal,
                                    const v1::UpdateFrameworkRequest& request) {
  if (request.has_owner()) {
    return principal.MakePermissionDeniedError(
        "cannot change a framework's owner, which requires operator permission; omit `owner` for "
        "framework " +
        QuoteText(request.framework_id()));
  }
  if (principal.IsScheduler())
    ALLOT_RETURN_IF_ERROR(CheckRoleNames(principal, request.roles().values()));
  return kRequireOwner(principal, request);
}

RuleResult AuthorizeUpdateAllocation(const Principal& principal,
                                     const v1::UpdateAllocationRequest& request) {
  if (request.force()) {
    return principal.MakePermissionDeniedError(
        "cannot set `force`, which requires operator permission, for allocation " +
        QuoteText(request.allocation_id()));
  }
  if (!request.operations().empty() && !principal.can_reserve) {
    return principal.MakePermissionDeniedError(
        "has no permission for reservation or volume operations; set scheduler.reserve in the "
        "access file");
  }
  const bool changes_end_time = request.has_duration() || request.no_end();
  return changes_end_time ? kRequireOwnerWithRoleAccess(principal, request)
                          : kRequireOwner(principal, request);
}

RuleResult AuthorizeRelease(const Principal& principal, const v1::ReleaseRequest& request) {
  return request.agent_id().empty() ? kRequireOwner(principal, request)
                                    : kRequireAgentAccess(principal, request);
}

RuleResult AuthorizeListAllocations(const Principal& principal,
                                    const v1::ListAllocationsRequest& request) {
  if (!request.agent_id().empty() && principal.CanAccessAgent(request.agent_id()))
    return DeferredAuthorization{};
  if (principal.IsAgent() && !principal.IsScheduler()) {
    return principal.MakePermissionDeniedError(
        "is not a viewer, so `agent_id` must specify an agent for which it has permission, but "
        "is " +
        QuoteText(request.agent_id()));
  }
  return kRequireOwnedFrameworkFilter(principal, request);
}

RuleResult AuthorizeGetCluster(const Principal& principal,
                               const v1::GetClusterRequest& /*request*/) {
  return AllowIfPermitted(principal.IsScheduler() || principal.IsAgent(), principal,
                          "has no operator, viewer, scheduler or agent permission; add one to its "
                          "entry in the access file");
}

RuleResult AuthorizeExplain(const Principal& principal, const v1::ExplainRequest& request) {
  if (!request.framework_id().empty()) return kRequireOwner(principal, request);
  if (request.role().empty()) {
    return principal.MakePermissionDeniedError(
        "is not a viewer, so it must specify a `role` for which it has permission, or a "
        "`framework_id` that it owns");
  }
  ALLOT_ASSIGN_OR_RETURN(const RolePath role, RolePath::Parse(request.role()));
  ALLOT_RETURN_IF_ERROR(principal.CheckRoleAccess(role));
  return DeferredAuthorization{};
}

// AuthorizationContext::CheckPayloadAccess() performs the state-dependent part of this rule.
RuleResult AuthorizeGetPayload(const Principal& principal, const v1::GetPayloadRequest& request) {
  if (!request.agent_id().empty()) return kRequireAgentAccess(principal, request);
  return AllowIfPermitted(
      principal.IsScheduler(), principal,
      "is not a scheduler, so `agent_id` must specify an agent for which it has permission");
}

RuleResult AuthorizeWatch(const Principal& principal, v1::WatchRequest& request) {
  const bool is_own_agent =
      !request.agent_id().empty() && principal.CanAccessAgent(request.agent_id());
  if (principal.IsScheduler()) {
    DeferredAuthorization deferred{.only_own_frameworks = true, .has_agent_access = is_own_agent};
    if (!request.framework_id().empty() && !is_own_agent)
      deferred.framework = FrameworkId(request.framework_id());
    return deferred;
  }
  if (!is_own_agent) {
    return principal.MakePermissionDeniedError(
        "is not a viewer or a scheduler, so `agent_id` must specify an agent for which it has "
        "permission, but is " +
        QuoteText(request.agent_id()));
  }
  if (request.kinds().empty()) {
    request.add_kinds(v1::OBJECT_KIND_AGENT);
    request.add_kinds(v1::OBJECT_KIND_ALLOCATION);
  }
  const auto is_agent_scoped_kind = [](int kind) {
    return kind == v1::OBJECT_KIND_AGENT || kind == v1::OBJECT_KIND_ALLOCATION;
  };
  return AllowIfPermitted(
      std::all_of(request.kinds().begin(), request.kinds().end(), is_agent_scoped_kind), principal,
      "has only agent permission, so `kinds` can contain only agents and allocations");
}

enum class MethodCategory : uint8_t {
  kRead,    // Allowed for viewers.
  kFeed,    // Not allowed for viewers: these calls signal liveness, which triggers grants.
  kAction,  // Audited if the caller is an operator.
};

using RuleTable =
    absl::flat_hash_map<const google::protobuf::Descriptor*,
                        std::function<RuleResult(const Principal&, google::protobuf::Message&)>>;

template <typename Request, typename Rule>
RuleTable::value_type MakeRule(MethodCategory category, Rule authorize) {
  const auto apply_rule = [=](const Principal& principal,
                              google::protobuf::Message& message) -> RuleResult {
    auto& request = static_cast<Request&>(message);
    DeferredAuthorization deferred{.is_audited = principal.is_operator &&
                                                 category == MethodCategory::kAction};
    if (!principal.is_operator && !(principal.is_viewer && category == MethodCategory::kRead)) {
      ALLOT_ASSIGN_OR_RETURN(deferred, authorize(principal, request));
    }
    if constexpr (requires { request.operations(); }) {
      ALLOT_RETURN_IF_ERROR(SetReservationPrincipals(principal, *request.mutable_operations()));
    }
    return deferred;
  };
  return {Request::descriptor(), apply_rule};
}

RuleTable MakeRuleTable() {
  using enum MethodCategory;
  return {
      MakeRule<v1::AddAgentRequest>(kAction, kRequireAgentAccessWithoutForce),
      MakeRule<v1::UpdateAgentRequest>(kAction, AuthorizeUpdateAgent),
      MakeRule<v1::HeartbeatRequest>(kFeed, kRequireAgentAccess),
      MakeRule<v1::RemoveAgentRequest>(kAction, kRequireAgentAccessWithoutForce),
      MakeRule<v1::DrainAgentRequest>(kAction, AuthorizeDrainAgent),
      MakeRule<v1::ConvertResourcesRequest>(kAction, kDenyNonOperators),
      MakeRule<v1::GetAgentRequest>(kRead, AuthorizeGetAgent),
      MakeRule<v1::ListAgentsRequest>(kRead, kRequireScheduler),
      MakeRule<v1::ListVolumesRequest>(kRead, kRequireOwnedFrameworkFilter),

      MakeRule<v1::AddFrameworkRequest>(kAction, AuthorizeAddFramework),
      MakeRule<v1::UpdateFrameworkRequest>(kAction, AuthorizeUpdateFramework),
      MakeRule<v1::RemoveFrameworkRequest>(kAction, kRequireOwner),
      MakeRule<v1::SuppressRequest>(kAction, kRequireOwner),
      MakeRule<v1::ReviveRequest>(kAction, kRequireOwnerWithRoleAccess),
      MakeRule<v1::KeepAliveRequest>(kFeed, kRequireOwner),
      MakeRule<v1::GetFrameworkRequest>(kRead, kRequireOwner),
      MakeRule<v1::ListFrameworksRequest>(kRead, kRequireSchedulerWithOwnerFilter),

      MakeRule<v1::OfferRequest>(kFeed, kRequireOwnerWithRoleAccess),
      MakeRule<v1::SubscribeRequest>(kFeed, kRequireOwnerWithRoleAccess),
      MakeRule<v1::AcceptRequest>(kAction, kRequireOwnerWithRoleAccess),
      MakeRule<v1::DeclineRequest>(kAction, kRequireOwner),

      MakeRule<v1::UpdateAllocationRequest>(kAction, AuthorizeUpdateAllocation),
      MakeRule<v1::ReleaseRequest>(kAction, AuthorizeRelease),
      MakeRule<v1::ReclaimAllocationRequest>(kAction, kDenyNonOperators),
      MakeRule<v1::GetAllocationRequest>(kRead, kRequireOwner),
      MakeRule<v1::ListAllocationsRequest>(kRead, AuthorizeListAllocations),

      MakeRule<v1::SetDemandRequest>(kAction, kRequireOwnerWithRoleAccess),
      MakeRule<v1::SetDemandsRequest>(kAction, kRequireOwnerWithRoleAccess),
      MakeRule<v1::AdjustDemandRequest>(kAction, kRequireOwnerWithRoleAccess),
      MakeRule<v1::CancelDemandRequest>(kAction, kRequireOwner),
      MakeRule<v1::RemoveDemandRequest>(kAction, kRequireOwner),
      MakeRule<v1::ListDemandsRequest>(kRead, kRequireOwnedFrameworkFilter),
      MakeRule<v1::ListRunsRequest>(kRead, kRequireOwner),
      // Denied to viewers, and audited.
      MakeRule<v1::GetPayloadRequest>(kAction, AuthorizeGetPayload),

      MakeRule<v1::SetRolesRequest>(kAction, kDenyNonOperators),
      MakeRule<v1::ListRolesRequest>(kRead, kRequireScheduler),

      MakeRule<v1::GetClusterRequest>(kRead, AuthorizeGetCluster),
      MakeRule<v1::WatchRequest>(kRead, AuthorizeWatch),
      MakeRule<v1::ExplainRequest>(kRead, AuthorizeExplain),
      MakeRule<v1::ListUsageRequest>(kRead, kRequireSchedulerWithOwnerFilter),
      MakeRule<v1::ListHistoryRequest>(kRead, kRequireSchedulerWithOwnerFilter),
      MakeRule<v1::ForecastRequest>(kRead, kRequireSchedulerWithOwnerFilter),
      // See also AuthorizeProposedChange().
      MakeRule<v1::WhatIfRequest>(kRead, kRequireSchedulerWithOwnerFilter),
      MakeRule<v1::BackupRequest>(kAction, kDenyNonOperators),
  };
}

}  // namespace

absl::StatusOr<DeferredAuthorization> AuthorizeRequest(const Principal& principal,
                                                       google::protobuf::Message& request) {
  static const RuleTable rules = MakeRuleTable();
  const auto rule = rules.find(request.GetDescriptor());
  if (rule != rules.end()) return rule->second(principal, request);
  return absl::PermissionDeniedError("no access rule is defined for request type " +
                                     request.GetTypeName());
}

}  // namespace allot::server
