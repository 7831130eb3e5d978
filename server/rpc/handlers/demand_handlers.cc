#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"
#include "allot/server/base/paging.h"
#include "allot/server/rpc/list_operation.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

uint32_t GetPartUnitCount(const v1::GangPart& part) { return part.has_count() ? part.count() : 1; }

absl::StatusOr<PartSpec> ParsePart(const v1::GangPart& message) {
  PartSpec part{.name = message.name(), .count = GetPartUnitCount(message)};
  ALLOT_ASSIGN_OR_RETURN(part.unit, FromMessage(message.unit(), "unit"));
  ALLOT_ASSIGN_OR_RETURN(part.constraints, ParseConstraints(message.constraints(), "constraints"));
  return part;
}

uint32_t ComputeGangSize(const v1::DemandSpec& message) {
  if (message.gang_size() > 0) return message.gang_size();
  uint64_t unit_count = 0;
  for (const v1::GangPart& part : message.parts()) unit_count += GetPartUnitCount(part);
  return static_cast<uint32_t>(std::clamp<uint64_t>(unit_count, 1, UINT32_MAX));
}

absl::StatusOr<Dependency> ParseDependency(const v1::Dependency& message) {
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(message.demand_id(), "demand_id"));
  return Dependency{std::move(id), message.any_end()};
}

absl::StatusOr<RunOnce> ParseRunOnce(const v1::RunOnce& message) {
  RunOnce run_once{.max_running = message.max_running()};
  if (message.max_tries() > 0) run_once.max_tries = message.max_tries();
  run_once.exempts_preempted_tries = message.max_tries() == 0 || message.exempt_preempted_tries();
  ALLOT_ASSIGN_OR_RETURN(run_once.after,
                         ParseBatch(message.after(), "spec.once.after", ParseDependency));
  return run_once;
}

// Parses every field except the role, whose default depends on the framework.
absl::StatusOr<DemandSpec> ParseDemandSpec(const v1::DemandSpec& message) {
  if (!v1::Placement_IsValid(message.placement())) {
    return MakeFieldError("spec.placement",
                          absl::StrCat("unknown placement ", message.placement(),
                                       "; use PLACEMENT_PACK or PLACEMENT_SPREAD"));
  }
  const uint32_t gang_size = ComputeGangSize(message);
  DemandSpec spec{.count = message.has_count() ? message.count() : gang_size,
                  .gang = gang_size,
                  .priority = message.priority(),
                  .placement = message.placement() == v1::PLACEMENT_SPREAD ? Placement::kSpread
                                                                           : Placement::kPack,
                  .spread_over = message.spread_over(),
                  .revocable = message.revocable(),
                  .auto_accept = message.auto_accept(),
                  .grow_step = message.grow_step(),
                  .within = message.within(),
                  .prefer_within = message.prefer_within(),
                  .one_per_agent = message.one_per_agent()};
  ALLOT_ASSIGN_OR_RETURN(spec.parts, ParseRepeatedField(message.parts(), "spec.parts", ParsePart));
  ALLOT_ASSIGN_OR_RETURN(spec.unit, FromMessage(message.unit(), "spec.unit"));
  ALLOT_ASSIGN_OR_RETURN(spec.constraints,
                         ParseConstraints(message.constraints(), "spec.constraints"));
  ALLOT_ASSIGN_OR_RETURN(spec.agent, ParseOptionalId<AgentId>(message.agent_id(), "spec.agent_id"));
  ALLOT_ASSIGN_OR_RETURN(spec.labels, ParseLabels(message.labels(), "spec.labels"));
  ALLOT_ASSIGN_OR_RETURN(spec.duration, FromMessage(message.duration(), "spec.duration"));
  if (message.has_once()) {
    ALLOT_ASSIGN_OR_RETURN(spec.once, ParseRunOnce(message.once()));
  }
  return spec;
}

absl::StatusOr<RolePath> GetSingleRole(const Allocator& allocator, const FrameworkId& id) {
  ALLOT_ASSIGN_OR_RETURN(const FrameworkView framework, allocator.GetFramework(id));
  if (framework.spec.roles.size() == 1) return *framework.spec.roles.begin();
  return MakeFieldError("spec.role", absl::StrCat("a role is required, because framework ",
                                                  QuoteText(id.str()), " has more than one role"));
}

// A parsed DemandUpdate. If `has_role` is false, the role defaults to the framework's only role.
struct ParsedDemandUpdate {
  DemandUpdate update;
  bool has_role = false;
};

bool IsNumbered(const v1::SetDemandRequest& request) { return request.numbered(); }
bool IsNumbered(const google::protobuf::Message& /*other*/) { return false; }

// `message` is a SetDemandRequest or a DemandUpdate.
template <typename Message>
absl::StatusOr<ParsedDemandUpdate> ParseDemandUpdate(const Message& message) {
  DemandUpdate update{.precondition = ParsePrecondition(message.precondition()),
                      .must_be_new = message.must_be_new(),
                      .must_be_feasible = message.must_be_feasible()};
  if (!IsNumbered(message)) {
    ALLOT_ASSIGN_OR_RETURN(update.id, ParseId<DemandId>(message.demand_id(), "demand_id"));
  }
  ALLOT_ASSIGN_OR_RETURN(update.spec, ParseDemandSpec(message.spec()));
  ALLOT_ASSIGN_OR_RETURN(const auto role, ParseOptionalRole(message.spec().role(), "spec.role"));
  if (role) update.spec.role = *role;
  if (message.has_payload()) update.payload = message.payload();
  return ParsedDemandUpdate{std::move(update), role.has_value()};
}

absl::StatusOr<DemandUpdate> ResolveDemandRole(const Allocator& allocator, const Caller& caller,
                                               ParsedDemandUpdate parsed) {
  if (!parsed.has_role) {
    ALLOT_ASSIGN_OR_RETURN(parsed.update.spec.role, GetSingleRole(allocator, caller.framework));
  }
  return std::move(parsed.update);
}

// Builds the operation for a mutation of one demand whose reply includes that demand. `mutate`
// takes the Allocator and the Caller.
template <typename Response, typename Request, typename Mutation>
RpcOperationOr MakeDemandMutationOperation(const Request& request, const HandlerContext& context,
                                           Mutation mutate) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(const IdempotencyGuard idempotency_guard,
                         IdempotencyGuard::FromRequest(request, context.authorization));
  return MakeRpcOperation<Response>(
      [idempotency_guard, caller = std::move(caller), requested_id = DemandId(request.demand_id()),
       mutate = std::move(mutate)](
          Allocator& allocator) mutable -> absl::StatusOr<MutationReply<DemandView>> {
        ALLOT_ASSIGN_OR_RETURN(
            const MutationResult mutation_result,
            idempotency_guard.RunMutation(allocator, [&] { return mutate(allocator, caller); }));
        const DemandId id = requested_id.empty()
                                ? MakeNumberedDemandId(mutation_result.object_version.uid)
                                : requested_id;
        // On a late retry, the demand may already have been removed.
        return MutationReply<DemandView>{
            mutation_result.changed,
            allocator.GetDemand(caller.framework, id).value_or(DemandView())};
      },
      [](const MutationReply<DemandView>& result, auto& response) {
        response.set_changed(result.changed);
        if (!result.view.id.empty()) RenderMessage(result.view, *response.mutable_demand());
      });
}

RpcOperationOr HandleSetDemand(const v1::SetDemandRequest& request, const HandlerContext& context) {
  ALLOT_RETURN_IF_ERROR(ValidateNameField("framework_id", request.framework_id()));
  if (request.numbered() && (!request.demand_id().empty() || request.request_id().empty())) {
    return MakeFieldError("numbered",
                          "requires `request_id`, and cannot be combined with `demand_id`");
  }
  ALLOT_ASSIGN_OR_RETURN(ParsedDemandUpdate parsed, ParseDemandUpdate(request));
  return MakeDemandMutationOperation<v1::SetDemandResponse>(
      request, context,
      [parsed = std::move(parsed)](Allocator& allocator,
                                   const Caller& caller) mutable -> absl::StatusOr<MutationResult> {
        ALLOT_ASSIGN_OR_RETURN(const DemandUpdate update,
                               ResolveDemandRole(allocator, caller, std::move(parsed)));
        return update.id.empty() ? allocator.AddNumberedDemand(caller, update)
                                 : allocator.SetDemand(caller, update);
      });
}

RpcOperationOr HandleAdjustDemand(const v1::AdjustDemandRequest& request,
                                  const HandlerContext& context) {
  ALLOT_RETURN_IF_ERROR(ValidateNameField("request_id", request.request_id()));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(request.demand_id(), "demand_id"));
  return MakeDemandMutationOperation<v1::AdjustDemandResponse>(
      request, context,
      [id = std::move(id), count_change = request.count_change(),
       precondition = ParsePrecondition(request.precondition())](Allocator& allocator,
                                                                 const Caller& caller) {
        return allocator.AdjustDemand(caller, id, count_change, precondition);
      });
}

RpcOperationOr HandleCancelDemand(const v1::CancelDemandRequest& request,
                                  const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(request.demand_id(), "demand_id"));
  std::optional<Duration> grace;
  if (request.has_grace()) {
    ALLOT_ASSIGN_OR_RETURN(grace, FromMessage(request.grace(), "grace"));
  }
  return MakeDemandMutationOperation<v1::CancelDemandResponse>(
      request, context,
      [id = std::move(id), grace, precondition = ParsePrecondition(request.precondition())](
          Allocator& allocator, const Caller& caller) {
        return allocator.CancelDemand(caller, id, grace, precondition);
      });
}

absl::StatusOr<std::vector<MutationResult>> SetDemandsIdempotently(
    Allocator& allocator, const IdempotencyGuard& idempotency_guard, const Caller& caller,
    std::vector<ParsedDemandUpdate>& items) {
  std::optional<std::vector<MutationResult>> first_attempt_results;
  const auto set_demands = [&]() -> absl::StatusOr<MutationResult> {
    std::vector<DemandUpdate> updates;
    for (ParsedDemandUpdate& item : items) {
      ALLOT_ASSIGN_OR_RETURN(updates.emplace_back(),
                             ResolveDemandRole(allocator, caller, std::move(item)));
    }
    ALLOT_ASSIGN_OR_RETURN(first_attempt_results, allocator.SetDemands(caller, updates));
    return MutationResult{};
  };
  ALLOT_RETURN_IF_ERROR(idempotency_guard.RunMutation(allocator, set_demands).status());
  if (first_attempt_results) return *std::move(first_attempt_results);
  std::vector<MutationResult> retry_results;
  retry_results.reserve(items.size());
  for (const ParsedDemandUpdate& item : items) {
    retry_results.push_back({.object_version = allocator.GetDemand(caller.framework, item.update.id)
                                                   .value_or(DemandView())
                                                   .object_version});
  }
  return retry_results;
}

RpcOperationOr HandleSetDemands(const v1::SetDemandsRequest& request,
                                const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(
      auto items, ParseBatch(request.demands(), "demands", ParseDemandUpdate<v1::DemandUpdate>));
  ALLOT_ASSIGN_OR_RETURN(const IdempotencyGuard idempotency_guard,
                         IdempotencyGuard::FromRequest(request, context.authorization));
  return MakeRpcOperation<v1::SetDemandsResponse>(
      [idempotency_guard, caller = std::move(caller),
       items = std::move(items)](Allocator& allocator) mutable {
        return SetDemandsIdempotently(allocator, idempotency_guard, caller, items);
      },
      [&request](const std::vector<MutationResult>& mutation_results, auto& response) {
        for (const MutationResult& mutation_result : mutation_results) {
          const int index = response.results_size();
          v1::SetDemandResult& result = *response.add_results();
          result.set_demand_id(request.demands(index).demand_id());
          RenderMutationResult(mutation_result, result);
        }
      });
}

RpcOperationOr HandleRemoveDemand(const v1::RemoveDemandRequest& request,
                                  const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(request.demand_id(), "demand_id"));
  return MakeIdempotentOperation<v1::RemoveDemandResponse>(
      request, context,
      [caller = std::move(caller), id = std::move(id),
       precondition = ParsePrecondition(request.precondition())](Allocator& allocator) {
        return allocator.RemoveDemand(caller, id, precondition);
      });
}

Page<DemandView> ListSingleDemand(const Allocator& allocator, const DemandFilter& filter,
                                  const DemandId& id, Uid uid) {
  std::optional<DemandView> demand = allocator.FindDemand(
      uid != Uid{}
          ? uid
          : allocator.GetDemand(filter.framework, id).value_or(DemandView()).object_version.uid);
  if (!demand || (!id.empty() && demand->id != id) ||
      (!filter.framework.empty() && demand->framework != filter.framework) ||
      (filter.role && !demand->spec.role.IsWithin(*filter.role)) ||
      (filter.waiting_only && demand->waiting == 0)) {
    return {};
  }
  return {.items = {*std::move(demand)}};
}

RpcOperationOr HandleListDemands(const v1::ListDemandsRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  DemandFilter filter{.waiting_only = request.waiting_only()};
  ALLOT_ASSIGN_OR_RETURN(filter.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.role, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseOptionalId<DemandId>(request.demand_id(), "demand_id"));
  if (!id.empty() && filter.framework.empty()) {
    return MakeFieldError("demand_id", absl::StrCat("filtering by demand ", QuoteText(id.str()),
                                                    " requires `framework_id`"));
  }
  return MakeRpcOperation<v1::ListDemandsResponse>(
      [page, filter = std::move(filter), id = std::move(id),
       uid = Uid{request.uid()}](Allocator& allocator) -> absl::StatusOr<Page<DemandView>> {
        if (!id.empty() || uid != Uid{}) return ListSingleDemand(allocator, filter, id, uid);
        return FillPage(page, [&](PageRequest page_request) {
          return allocator.ListDemands(filter, page_request);
        });
      },
      MakePageRenderer(&v1::ListDemandsResponse::mutable_demands));
}

RpcOperationOr HandleListRuns(const v1::ListRunsRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  ALLOT_ASSIGN_OR_RETURN(auto framework,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(request.demand_id(), "demand_id"));
  return MakeRpcOperation<v1::ListRunsResponse>(
      [page, framework = std::move(framework),
       id = std::move(id)](Allocator& allocator) -> absl::StatusOr<Page<Run>> {
        ALLOT_RETURN_IF_ERROR(allocator.ListRuns(framework, id, {.size = 0}).status());
        return FillPage(page, [&](PageRequest page_request) {
          return *allocator.ListRuns(framework, id, page_request);
        });
      },
      MakePageRenderer(&v1::ListRunsResponse::mutable_runs));
}

struct PayloadReply {
  PayloadRecord record;
  std::string first_hostname;

  friend size_t EstimateSize(const PayloadReply& reply) {
    return server::EstimateSize(reply.record);
  }
};

RpcOperationOr HandleGetPayload(const v1::GetPayloadRequest& request,
                                const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(auto framework,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<DemandId>(request.demand_id(), "demand_id"));
  ALLOT_ASSIGN_OR_RETURN(auto agent, ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  const auto run_index = GetIfPresent(request.has_run_index(), request.run_index());
  return MakeRpcOperation<v1::GetPayloadResponse>(
      [&authorization = context.authorization, framework = std::move(framework), id = std::move(id),
       agent = std::move(agent), run_index](Allocator& allocator) -> absl::StatusOr<PayloadReply> {
        ALLOT_RETURN_IF_ERROR(authorization.CheckPayloadAccess(allocator, framework, id, agent));
        ALLOT_ASSIGN_OR_RETURN(PayloadRecord record, allocator.GetPayload(framework, id));
        return PayloadReply{std::move(record),
                            run_index ? allocator.GetFirstHostname(framework, id, *run_index) : ""};
      },
      [](const PayloadReply& reply, auto& response) {
        const PayloadRecord& record = reply.record;
        response.set_first_hostname(reply.first_hostname);
        response.set_payload(record.payload.data);
        response.set_principal(record.payload.principal);
        response.set_demand_uid(static_cast<uint64_t>(record.demand));
      });
}

}  // namespace

void AddDemandRoutes(Router& router) {
  router.AddHandlers(HandleSetDemand, HandleSetDemands, HandleAdjustDemand, HandleCancelDemand,
                     HandleRemoveDemand, HandleListDemands, HandleListRuns, HandleGetPayload);
}

}  // namespace allot::server
