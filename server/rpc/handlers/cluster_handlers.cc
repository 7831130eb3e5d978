#include <utility>

#include "allot/server/base/paging.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

absl::StatusOr<RoleUpdate> ParseRoleUpdate(const v1::RoleUpdate& message) {
  RoleUpdate update{.weight = GetIfPresent(message.has_weight(), message.weight()),
                    .lend = GetIfPresent(message.has_lend(), message.lend()),
                    .precondition = ParsePrecondition(message.precondition()),
                    .must_be_new = message.must_be_new()};
  ALLOT_ASSIGN_OR_RETURN(update.role, ParseRole(message.name(), "name"));
  if (message.has_guarantee()) {
    ALLOT_ASSIGN_OR_RETURN(update.guarantee, FromMessage(message.guarantee(), "guarantee"));
  }
  if (message.has_limit()) {
    ALLOT_ASSIGN_OR_RETURN(update.limit, FromMessage(message.limit(), "limit"));
  }
  if (message.has_default_duration()) {
    ALLOT_ASSIGN_OR_RETURN(update.default_duration,
                           FromMessage(message.default_duration(), "default_duration"));
  }
  if (message.has_max_duration()) {
    ALLOT_ASSIGN_OR_RETURN(update.max_duration,
                           FromMessage(message.max_duration(), "max_duration"));
  }
  return update;
}

RpcOperationOr HandleSetRoles(const v1::SetRolesRequest& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(auto updates, ParseBatch(request.roles(), "roles", ParseRoleUpdate));
  ALLOT_ASSIGN_OR_RETURN(const IdempotencyGuard idempotency_guard,
                         IdempotencyGuard::FromRequest(request, context.authorization));
  return MakeRpcOperation<v1::SetRolesResponse>(
      [idempotency_guard, updates = std::move(updates),
       validate_only = request.validate_only()](Allocator& allocator) {
        return idempotency_guard.RunMutation(allocator, SetRolesResult(), [&] {
          return allocator.SetRoles(updates, validate_only);
        });
      },
      [](const SetRolesResult& result, auto& response) {
        for (const RolePath& role : result.changed) response.add_changed_roles(role.str());
        RenderMessages(result.warnings, *response.mutable_warning_details());
        response.set_rescinded_offers(result.rescinded_offers);
      });
}

// The page token is the last role of the previous page.
RpcOperationOr HandleListRoles(const v1::ListRolesRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(auto within, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(auto after, ParseOptionalRole(request.page_token(), "page_token"));
  return MakeRpcOperation<v1::ListRolesResponse>(
      [within = std::move(within), after = std::move(after),
       page_size = ParsePageSize(request.page_size())](Allocator& allocator)
          -> absl::StatusOr<RolePage> { return FillRolePage(allocator, within, after, page_size); },
      [](const RolePage& roles, auto& response) {
        RenderMessages(roles.items, *response.mutable_roles());
        if (roles.next) response.set_next_page_token(roles.next->str());
      });
}

RpcOperationOr HandleGetCluster(const v1::GetClusterRequest& /*request*/,
                                const HandlerContext& context) {
  return MakeRpcOperation<v1::GetClusterResponse>(
      [](Allocator& allocator) -> absl::StatusOr<ClusterView> { return allocator.GetCluster(); },
      [&engine = context.engine, &principal = *context.authorization.principal](
          const ClusterView& cluster, auto& response) {
        RenderMessage(cluster, *response.mutable_cluster());
        RenderServerStatus(engine, *response.mutable_server());
        if (principal.name.empty()) return;
        v1::Principal& caller = *response.mutable_caller();
        caller.set_name(principal.name);
        for (const RolePath& role : principal.roles) caller.add_roles(role.str());
        caller.set_is_operator(principal.is_operator);
        caller.set_is_viewer(principal.is_viewer || principal.is_operator);
      });
}

RpcOperationOr HandleExplain(const v1::ExplainRequest& request) {
  ExplainRequest explain_request;
  ALLOT_ASSIGN_OR_RETURN(explain_request.role, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(explain_request.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(explain_request.demand,
                         ParseOptionalId<DemandId>(request.demand_id(), "demand_id"));
  ALLOT_ASSIGN_OR_RETURN(explain_request.agent,
                         ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  return MakeRpcOperation<v1::ExplainResponse>(
      [explain_request = std::move(explain_request)](Allocator& allocator) {
        return allocator.Explain(explain_request);
      },
      [](const Explanation& explanation, auto& response) {
        response.set_would_be_offered(explanation.would_be_offered);
        response.set_summary(explanation.summary);
        RenderMessages(explanation.findings, *response.mutable_findings());
        response.set_omitted(explanation.omitted);
      });
}

}  // namespace

void AddClusterRoutes(Router& router) {
  router.AddHandlers(HandleSetRoles, HandleListRoles, HandleGetCluster, HandleExplain);
}

}  // namespace allot::server
