#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"
#include "allot/server/engine/engine.h"
#include "allot/server/rpc/list_operation.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

template <typename Request>
absl::StatusOr<AgentId> ParseAgentId(const Request& request) {
  return ParseId<AgentId>(request.agent_id(), "agent_id");
}

absl::StatusOr<AdoptedAllocation> ParseAdoptedAllocation(const v1::AdoptedAllocation& message) {
  AdoptedAllocation adoption;
  ALLOT_ASSIGN_OR_RETURN(adoption.framework,
                         ParseId<FrameworkId>(message.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(adoption.id, ParseId<AllocationId>(message.id(), "id"));
  ALLOT_ASSIGN_OR_RETURN(adoption.role, ParseOptionalRole(message.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(adoption.resources, FromMessage(message.resources(), "resources"));
  ALLOT_ASSIGN_OR_RETURN(adoption.labels, ParseLabels(message.labels(), "labels"));
  return adoption;
}

RpcOperationOr HandleAddAgent(const v1::AddAgentRequest& request, const HandlerContext& context) {
  NewAgent agent{.profile = {.hostname = request.hostname()},
                 .boot_id = request.boot_id(),
                 .force = request.force(),
                 .validate_only = request.validate_only(),
                 .machine = context.authorization.GetMachinePrincipal(),
                 .must_be_new = request.must_be_new(),
                 .health_problem = request.health_problem()};
  agent.profile.runs_jobs_for.assign(request.runs_jobs_for().begin(),
                                     request.runs_jobs_for().end());
  ALLOT_ASSIGN_OR_RETURN(agent.heartbeat_timeout,
                         FromMessage(request.heartbeat_timeout(), "heartbeat_timeout"));
  ALLOT_ASSIGN_OR_RETURN(agent.profile.id, ParseAgentId(request));
  ALLOT_ASSIGN_OR_RETURN(agent.profile.attributes, ParseLabels(request.attributes(), "attributes"));
  ALLOT_ASSIGN_OR_RETURN(agent.resources,
                         ParseAgentResourcesMessage(request.resources(), "resources"));
  // kMaxBatchItems does not apply: an agent must be able to list all of its allocations.
  ALLOT_ASSIGN_OR_RETURN(agent.allocations, ParseRepeatedField(request.allocations(), "allocations",
                                                               ParseAdoptedAllocation));
  return MakeIdempotentOperation<v1::AddAgentResponse>(
      request, context,
      [agent = std::move(agent)](Allocator& allocator) { return allocator.AddAgent(agent); });
}

RpcOperationOr HandleUpdateAgent(const v1::UpdateAgentRequest& request,
                                 const HandlerContext& context) {
  AgentUpdate update{
      .hostname = GetIfPresent(request.has_hostname(), request.hostname()),
      .active = GetIfPresent(request.has_active(), request.active()),
      .precondition = ParsePrecondition(request.precondition()),
      .validate_only = request.validate_only(),
      .machine = context.authorization.GetMachinePrincipal(),
      .health_problem = GetIfPresent(request.has_health_problem(), request.health_problem())};
  ALLOT_ASSIGN_OR_RETURN(update.id, ParseAgentId(request));
  if (request.has_declared()) {
    ALLOT_ASSIGN_OR_RETURN(update.declared,
                           ParseAgentResourcesMessage(request.declared(), "declared"));
  }
  if (request.has_revocable()) {
    ALLOT_ASSIGN_OR_RETURN(update.revocable,
                           ParseAgentResourcesMessage(request.revocable(), "revocable"));
  }
  if (request.has_attributes()) {
    ALLOT_ASSIGN_OR_RETURN(update.attributes,
                           ParseLabels(request.attributes().values(), "attributes"));
  }
  if (request.has_heartbeat_timeout()) {
    ALLOT_ASSIGN_OR_RETURN(update.heartbeat_timeout,
                           FromMessage(request.heartbeat_timeout(), "heartbeat_timeout"));
  }
  if (const auto& principals = request.runs_jobs_for().values(); request.has_runs_jobs_for())
    update.runs_jobs_for.emplace(principals.begin(), principals.end());
  return MakeIdempotentOperation<v1::UpdateAgentResponse>(
      request, context,
      [update = std::move(update)](Allocator& allocator) { return allocator.UpdateAgent(update); });
}

RpcOperationOr HandleHeartbeat(const v1::HeartbeatRequest& request, const HandlerContext& context) {
  constexpr int kMaxAllocationCount = 100'000;
  if (request.allocation_uids_size() > kMaxAllocationCount) {
    return MakeFieldError(
        "allocation_uids",
        absl::StrCat(FormatWithCommas(request.allocation_uids_size()), " uids exceed the limit of ",
                     FormatWithCommas(kMaxAllocationCount), " per heartbeat"));
  }
  AgentHeartbeat heartbeat{.boot_id = request.boot_id(), .received = context.engine.Now()};
  ALLOT_ASSIGN_OR_RETURN(heartbeat.id, ParseAgentId(request));
  for (const uint64_t uid : request.allocation_uids()) heartbeat.allocations.push_back(Uid{uid});
  return MakeRpcOperation<v1::HeartbeatResponse>(
      [heartbeat = std::move(heartbeat)](Allocator& allocator) {
        return allocator.Heartbeat(heartbeat);
      },
      [&authorization = context.authorization](const HeartbeatResult& result, auto& response) {
        for (const Uid uid : result.ended)
          response.add_ended_allocation_uids(static_cast<uint64_t>(uid));
        if (result.timeout != Duration{})
          ToMessage(result.timeout, response.mutable_heartbeat_timeout());
        if (result.lost_after != Duration{})
          ToMessage(result.lost_after, response.mutable_lost_after());
        response.set_principal(authorization.owner());
      });
}

RpcOperationOr HandleRemoveAgent(const v1::RemoveAgentRequest& request,
                                 const HandlerContext& context) {
  AgentRemoval removal{.force = request.force(),
                       .precondition = ParsePrecondition(request.precondition()),
                       .validate_only = request.validate_only(),
                       .machine = context.authorization.GetMachinePrincipal(),
                       .must_be_empty = request.must_be_empty()};
  ALLOT_ASSIGN_OR_RETURN(removal.id, ParseAgentId(request));
  return MakeIdempotentOperation<v1::RemoveAgentResponse>(
      request, context, [removal = std::move(removal)](Allocator& allocator) {
        return allocator.RemoveAgent(removal);
      });
}

RpcOperationOr HandleDrainAgent(const v1::DrainAgentRequest& request,
                                const HandlerContext& context) {
  AgentDrain drain{.cancel = request.cancel(),
                   .precondition = ParsePrecondition(request.precondition()),
                   .validate_only = request.validate_only(),
                   .machine = context.authorization.GetMachinePrincipal(),
                   .reason = request.reason()};
  ALLOT_ASSIGN_OR_RETURN(drain.id, ParseAgentId(request));
  if (request.has_start_time()) {
    ALLOT_ASSIGN_OR_RETURN(drain.start, FromMessage(request.start_time(), "start_time"));
  }
  if (request.has_grace()) {
    ALLOT_ASSIGN_OR_RETURN(drain.grace, FromMessage(request.grace(), "grace"));
  }
  return MakeIdempotentOperation<v1::DrainAgentResponse>(
      request, context,
      [drain = std::move(drain)](Allocator& allocator) { return allocator.DrainAgent(drain); });
}

RpcOperationOr HandleConvertResources(const v1::ConvertResourcesRequest& request,
                                      const HandlerContext& context) {
  AgentConversion conversion{.request_id = request.request_id(),
                             .precondition = ParsePrecondition(request.precondition()),
                             .validate_only = request.validate_only(),
                             .principal = context.authorization.owner()};
  ALLOT_ASSIGN_OR_RETURN(conversion.id, ParseAgentId(request));
  ALLOT_ASSIGN_OR_RETURN(conversion.operations, ParseOperations(request.operations()));
  return MakeRpcOperation<v1::ConvertResourcesResponse>(
      [conversion = std::move(conversion)](Allocator& allocator) {
        return allocator.ConvertResources(conversion);
      },
      RenderMutationResult<v1::ConvertResourcesResponse>);
}

RpcOperationOr HandleGetAgent(const v1::GetAgentRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(AgentId id, ParseAgentId(request));
  return MakeRpcOperation<v1::GetAgentResponse>(
      [id = std::move(id)](Allocator& allocator) { return allocator.GetAgent(id); },
      [](const AgentView& agent, auto& response) {
        RenderMessage(agent, *response.mutable_agent());
      });
}

RpcOperationOr HandleListAgents(const v1::ListAgentsRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  AgentFilter filter{.active = GetIfPresent(request.has_active(), request.active()),
                     .drained = GetIfPresent(request.has_drained(), request.drained())};
  ALLOT_ASSIGN_OR_RETURN(filter.attributes, ParseLabels(request.attributes(), "attributes"));
  return MakeListOperation(&Allocator::ListAgents, std::move(filter), page,
                           &v1::ListAgentsResponse::mutable_agents);
}

RpcOperationOr HandleListVolumes(const v1::ListVolumesRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  ALLOT_ASSIGN_OR_RETURN(auto framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  return MakeListOperation(&Allocator::ListVolumes, std::move(framework), page,
                           &v1::ListVolumesResponse::mutable_agents);
}

}  // namespace

void AddAgentRoutes(Router& router) {
  router.AddHandlers(HandleAddAgent, HandleUpdateAgent, HandleHeartbeat, HandleRemoveAgent,
                     HandleDrainAgent, HandleConvertResources, HandleGetAgent, HandleListAgents,
                     HandleListVolumes);
}

}  // namespace allot::server
