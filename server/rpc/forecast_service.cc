#include "allot/server/rpc/forecast_service.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/errors.h"
#include "allot/server/base/paging.h"
#include "allot/server/engine/engine.h"
#include "allot/server/engine/errors.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render_forecast.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

void LowerThreadPriority() {
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, gettid(), kNiceness);
}

// Runs `fill_response` on `worker`, then finishes `call` with the response or the error.
template <typename Response, typename FillFunction>
void ReplyOnWorker(WorkerPool& worker, const std::shared_ptr<Call>& call,
                   FillFunction fill_response) {
  worker.PostTask([call, fill_response = std::move(fill_response)] {
    Response response;
    const absl::Status status = fill_response(response);
    status.ok() ? call->SendReply(response) : call->Finish(status);
  });
}

struct ForecastQuery {
  PageRequest page;
  DemandFilter filter;
  DemandId demand;

  bool Matches(const simulation::ExpectedStart& start) const {
    return (filter.framework.empty() || start.framework == filter.framework) &&
           (demand.empty() || start.demand == demand) &&
           (!filter.role || start.role.IsWithin(*filter.role)) &&
           (!filter.owner || start.owner == *filter.owner);
  }
};

// The page position is the uid of the last demand on the previous page.
void FillExpectedStarts(const std::vector<simulation::ExpectedStart>& starts,
                        const ForecastQuery& query, v1::ForecastResponse& response) {
  auto it = std::ranges::upper_bound(starts, Uid{query.page.after.item}, {},
                                     &simulation::ExpectedStart::uid);
  for (size_t bytes = 0; it != starts.end(); ++it) {
    if (!query.Matches(*it)) continue;
    if (std::cmp_equal(response.starts_size(), query.page.size) || bytes > kMaxPageBytes) {
      return response.set_next_page_token(
          FormatPageToken(PagePosition{response.starts().rbegin()->demand_uid()}));
    }
    RenderExpectedStart(*it, query.filter.owner, *response.add_starts());
    bytes += response.starts().rbegin()->ByteSizeLong();
  }
}

// Applies `request` to `copy` through the access rule and handler of the corresponding RPC.
absl::Status ApplyRequest(google::protobuf::Message& request,
                          const AuthorizationContext& caller_authorization, const Router& router,
                          const Engine& engine, Allocator& copy) {
  ALLOT_ASSIGN_OR_RETURN(const AuthorizationContext authorization,
                         caller_authorization.AuthorizeProposedChange(request));
  ALLOT_ASSIGN_OR_RETURN(const std::unique_ptr<RpcOperation> operation,
                         router.DispatchRequest(request, {authorization, engine}));
  ALLOT_RETURN_IF_ERROR(authorization.CheckFrameworkAccess(copy));
  return operation->Execute(copy);
}

absl::Status ApplyProposedChange(v1::ProposedChange change,
                                 const AuthorizationContext& caller_authorization,
                                 const Router& router, const Engine& engine, Allocator& copy) {
  const google::protobuf::FieldDescriptor* call_field =
      v1::ProposedChange::descriptor()->FindFieldByNumber(change.call_case());
  if (call_field == nullptr) {
    return absl::InvalidArgumentError(
        "the change is empty, or its type is unknown to this server; set one field of the 'call' "
        "oneof");
  }
  const absl::Status status =
      ApplyRequest(*v1::ProposedChange::GetReflection()->MutableMessage(&change, call_field),
                   caller_authorization, router, engine, copy);
  return GetErrorField(status).empty() ? status : NestUnderField(status, call_field->name());
}

}  // namespace

ForecastService::ForecastService(Engine& engine, Store& store, const Router& router,
                                 ForecastLimits limits)
    : engine_(engine), router_(router), forecaster_(engine, store, limits) {
  forecast_worker_.PostTask(LowerThreadPriority);
  what_if_worker_.PostTask(LowerThreadPriority);
}

absl::Status ForecastService::StartCall(const std::shared_ptr<Call>& call,
                                        const v1::ForecastRequest& request) {
  ForecastQuery query{.filter = {.owner = call->authorization().GetOwnerFilter()}};
  ALLOT_ASSIGN_OR_RETURN(query.page, ParsePage(request.page_size(), request.page_token()));
  ALLOT_ASSIGN_OR_RETURN(query.filter.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(query.demand, ParseOptionalId<DemandId>(request.demand_id(), "demand_id"));
  ALLOT_ASSIGN_OR_RETURN(query.filter.role, ParseOptionalRole(request.role(), "role"));

  // Pages after the first may use any cached forecast.
  const Time request_time = request.page_token().empty() ? engine_.Now() : Time::min();
  ReplyOnWorker<v1::ForecastResponse>(
      forecast_worker_, call,
      [this, call, query = std::move(query), request_time](auto& response) -> absl::Status {
        ALLOT_RETURN_IF_ERROR(call->CheckNotAbandoned());
        ALLOT_ASSIGN_OR_RETURN(const Forecaster::SharedForecast forecast,
                               forecaster_.GetLatestForecast(request_time));
        response.set_revision(forecast->revision);
        ToMessage(forecast->start_time, response.mutable_forecast_time());
        response.set_truncated(!forecast->result.complete);
        FillExpectedStarts(forecast->result.starts, query, response);
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

absl::Status ForecastService::StartCall(const std::shared_ptr<Call>& call,
                                        const v1::WhatIfRequest& request) {
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(request.changes_size(), "changes"));
  if (++queued_what_if_count_ > kMaxQueuedWhatIfs) {
    --queued_what_if_count_;
    return MakeOverloadedError(absl::StrCat("the server is at its limit of ", kMaxQueuedWhatIfs,
                                            " queued what-if requests"));
  }
  const auto apply_changes = [this, call, &request](Allocator& copy) {
    for (int index = 0; index < request.changes_size(); ++index) {
      const absl::Status status = ApplyProposedChange(request.changes(index), call->authorization(),
                                                      router_, engine_, copy);
      if (!status.ok()) return NestUnderItem(status, "changes", index);
    }
    return absl::OkStatus();
  };
  ReplyOnWorker<v1::WhatIfResponse>(
      what_if_worker_, call, [this, call, apply_changes, &request](auto& response) -> absl::Status {
        --queued_what_if_count_;
        ALLOT_RETURN_IF_ERROR(call->CheckNotAbandoned());
        ALLOT_ASSIGN_OR_RETURN(const auto forecast,
                               forecaster_.EvaluateWhatIf(apply_changes, request.notices_only()));
        response.set_revision(forecast.revision);
        ToMessage(forecast.start_time, response.mutable_forecast_time());
        RenderWhatIfResult(forecast.result, call->authorization().GetOwnerFilter(), response);
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

}  // namespace allot::server
