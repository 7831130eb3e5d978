#include <set>
#include <utility>

#include "allot/server/base/paging.h"
#include "allot/server/rpc/list_operation.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

absl::StatusOr<std::set<RolePath>> ParseRoleSet(const Strings& roles, absl::string_view field) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<RolePath> parsed, ParseRoles(roles, field));
  return std::set<RolePath>(parsed.begin(), parsed.end());
}

absl::StatusOr<std::set<std::string>> ParseNames(const Strings& names, absl::string_view field) {
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(names.size(), field));
  return std::set<std::string>(names.begin(), names.end());
}

absl::StatusOr<std::vector<Quantities>> ParseMinOffer(const v1::MinOffer& minimum,
                                                      absl::string_view field) {
  return ParseBatch(minimum.alternatives(), absl::StrCat(field, ".alternatives"),
                    [](const v1::Quantities& alternative) { return FromMessage(alternative, ""); });
}

absl::StatusOr<FrameworkSpec> ParseFrameworkSpec(const v1::FrameworkSpec& message) {
  FrameworkSpec spec{.on_demand = message.on_demand(),
                     .revocable = message.revocable(),
                     .shared = message.shared(),
                     .max_offers = message.max_offers(),
                     .only_calls_count = message.only_calls_count(),
                     .devices = message.devices()};
  ALLOT_ASSIGN_OR_RETURN(spec.roles, ParseRoleSet(message.roles(), "spec.roles"));
  ALLOT_ASSIGN_OR_RETURN(spec.scarce, ParseNames(message.scarce(), "spec.scarce"));
  ALLOT_ASSIGN_OR_RETURN(spec.min_offer, ParseMinOffer(message.min_offer(), "spec.min_offer"));
  ALLOT_ASSIGN_OR_RETURN(spec.constraints,
                         ParseConstraints(message.constraints(), "spec.constraints"));
  ALLOT_ASSIGN_OR_RETURN(spec.release_after,
                         FromMessage(message.release_after(), "spec.release_after"));
  ALLOT_ASSIGN_OR_RETURN(spec.labels, ParseLabels(message.labels(), "spec.labels"));
  return spec;
}

absl::StatusOr<FrameworkUpdate> ParseFrameworkUpdate(const v1::UpdateFrameworkRequest& request) {
  FrameworkUpdate update{
      .revocable = GetIfPresent(request.has_revocable(), request.revocable()),
      .shared = GetIfPresent(request.has_shared(), request.shared()),
      .max_offers = GetIfPresent(request.has_max_offers(), request.max_offers()),
      .owner = GetIfPresent(request.has_owner(), request.owner()),
      .precondition = ParsePrecondition(request.precondition()),
      .only_calls_count = GetIfPresent(request.has_only_calls_count(), request.only_calls_count()),
      .devices = GetIfPresent(request.has_devices(), request.devices())};
  if (request.has_roles()) {
    ALLOT_ASSIGN_OR_RETURN(update.roles, ParseRoleSet(request.roles().values(), "roles"));
  }
  if (request.has_scarce()) {
    ALLOT_ASSIGN_OR_RETURN(update.scarce, ParseNames(request.scarce().values(), "scarce"));
  }
  if (request.has_min_offer()) {
    ALLOT_ASSIGN_OR_RETURN(update.min_offer, ParseMinOffer(request.min_offer(), "min_offer"));
  }
  if (request.has_constraints()) {
    ALLOT_ASSIGN_OR_RETURN(update.constraints,
                           ParseConstraints(request.constraints(), "constraints"));
  }
  if (request.has_release_after()) {
    ALLOT_ASSIGN_OR_RETURN(update.release_after,
                           FromMessage(request.release_after(), "release_after"));
  }
  if (request.has_labels()) {
    ALLOT_ASSIGN_OR_RETURN(update.labels, ParseLabels(request.labels().values(), "labels"));
  }
  return update;
}

RpcOperationOr HandleAddFramework(const v1::AddFrameworkRequest& request,
                                  const HandlerContext& context) {
  NewFramework framework{.owner = context.authorization.owner(),
                         .epoch = request.epoch(),
                         .must_be_new = request.must_be_new()};
  ALLOT_ASSIGN_OR_RETURN(framework.id,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(framework.spec, ParseFrameworkSpec(request.spec()));
  return MakeIdempotentOperation<v1::AddFrameworkResponse>(
      request, context, [framework = std::move(framework)](Allocator& allocator) {
        return allocator.AddFramework(framework);
      });
}

RpcOperationOr HandleUpdateFramework(const v1::UpdateFrameworkRequest& request,
                                     const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(FrameworkUpdate update, ParseFrameworkUpdate(request));
  return MakeIdempotentOperation<v1::UpdateFrameworkResponse>(
      request, context,
      [caller = std::move(caller), update = std::move(update)](Allocator& allocator) {
        return allocator.UpdateFramework(caller, update);
      });
}

RpcOperationOr HandleRemoveFramework(const v1::RemoveFrameworkRequest& request,
                                     const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  return MakeIdempotentOperation<v1::RemoveFrameworkResponse>(
      request, context,
      [caller = std::move(caller), precondition = ParsePrecondition(request.precondition())](
          Allocator& allocator) { return allocator.RemoveFramework(caller, precondition); });
}

template <typename Request, typename Response, auto kMethod>
RpcOperationOr HandleSuppressOrRevive(const Request& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(std::vector<RolePath> roles, ParseRoles(request.roles(), "roles"));
  return MakeIdempotentOperation<Response>(
      request, context,
      [caller = std::move(caller), roles = std::move(roles)](Allocator& allocator) {
        return (allocator.*kMethod)(caller, roles);
      });
}

RpcOperationOr HandleKeepAlive(const v1::KeepAliveRequest& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  return MakeRpcOperation<v1::KeepAliveResponse>(
      [caller = std::move(caller)](Allocator& allocator) { return allocator.KeepAlive(caller); },
      [](const MutationResult& /*mutation_result*/, auto& /*response*/) {});
}

struct FrameworkWithGrants {
  FrameworkView framework;
  Page<HoldingView> grants;

  friend size_t EstimateSize(const FrameworkWithGrants& result) {
    return server::EstimateSize(result.framework) + server::EstimateSize(result.grants);
  }
};

RpcOperationOr HandleGetFramework(const v1::GetFrameworkRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  return MakeRpcOperation<v1::GetFrameworkResponse>(
      [id = std::move(id), page](Allocator& allocator) -> absl::StatusOr<FrameworkWithGrants> {
        ALLOT_ASSIGN_OR_RETURN(FrameworkView framework, allocator.GetFramework(id));
        const auto list_page = [&](PageRequest page_request) {
          return allocator.ListHoldings(id, page_request);
        };
        // Fetch the page in one chunk, because each call iterates over all of the framework's
        // grants.
        return FrameworkWithGrants{std::move(framework), FillPage(page, list_page, page.size)};
      },
      [](const FrameworkWithGrants& result, auto& response) {
        RenderMessage(result.framework, *response.mutable_framework());
        RenderMessages(result.grants.items, *response.mutable_holdings());
        response.set_next_page_token(FormatPageToken(result.grants.next));
      });
}

RpcOperationOr HandleListFrameworks(const v1::ListFrameworksRequest& request,
                                    const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  FrameworkFilter filter{.owner = context.authorization.GetOwnerFilter()};
  ALLOT_ASSIGN_OR_RETURN(filter.role, ParseOptionalRole(request.role(), "role"));
  return MakeListOperation(&Allocator::ListFrameworks, std::move(filter), page,
                           &v1::ListFrameworksResponse::mutable_frameworks);
}

}  // namespace

void AddFrameworkRoutes(Router& router) {
  router.AddHandlers(
      HandleAddFramework, HandleUpdateFramework, HandleRemoveFramework,
      HandleSuppressOrRevive<v1::SuppressRequest, v1::SuppressResponse, &Allocator::Suppress>,
      HandleSuppressOrRevive<v1::ReviveRequest, v1::ReviveResponse, &Allocator::Revive>,
      HandleKeepAlive, HandleGetFramework, HandleListFrameworks);
}

}  // namespace allot::server
