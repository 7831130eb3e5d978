#include "allot/server/rpc/service.h"

#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/server/engine/engine.h"
#include "allot/server/engine/errors.h"
#include "allot/server/rpc/backup_call.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/feed_call.h"
#include "allot/server/rpc/forecast_service.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/rpc/methods.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"
#include "allot/server/rpc/watch_call.h"

namespace allot::server {
namespace {

// A request or result above this size takes hundreds of microseconds to convert.
constexpr size_t kBulkMessageBytes = 64 << 10;
// A request below this size after parsing refers to few objects, so it executes quickly.
constexpr size_t kShortTaskMaxBytes = 2 << 10;

class RpcOperationTask final : public WriterTask {
 public:
  RpcOperationTask(std::shared_ptr<Call> call, std::unique_ptr<RpcOperation> operation,
                   WorkerPool& bulk_workers)
      : WriterTask(call->client()),
        call_(std::move(call)),
        operation_(std::move(operation)),
        bulk_workers_(bulk_workers) {}

  void Run(WriterState& state) override { status_ = ExecuteOperation(state.allocator); }

  void Finish(const absl::StatusOr<Revision>& commit_result) override {
    if (!commit_result.ok() || !status_.ok()) {
      call_->Finish(commit_result.ok() ? status_ : commit_result.status());
    } else if (call_->admission_token().bytes() < 4 * kBulkMessageBytes) {
      RenderAndReply(*call_, *operation_, *commit_result);
    } else {
      bulk_workers_.PostTask(
          [call = call_, operation = std::shared_ptr(std::move(operation_)),
           revision = *commit_result] { RenderAndReply(*call, *operation, revision); });
    }
  }

  bool CanFinishInline() const override {
    return call_->request().GetDescriptor() == v1::HeartbeatRequest::descriptor() &&
           call_->admission_token().bytes() < kShortTaskMaxBytes;
  }

 private:
  static void RenderAndReply(Call& call, RpcOperation& operation, Revision revision) {
    google::protobuf::Arena arena;
    call.SendReply(operation.RenderResponse(revision, arena));
  }

  absl::Status ExecuteOperation(Allocator& allocator) {
    ALLOT_RETURN_IF_ERROR(call_->CheckNotAbandoned());
    AdmissionController::AdmissionToken& admission_token = call_->admission_token();
    ALLOT_RETURN_IF_ERROR(admission_token.CheckByteLimit());
    ALLOT_RETURN_IF_ERROR(call_->authorization().CheckFrameworkAccess(allocator));
    ALLOT_RETURN_IF_ERROR(operation_->Execute(allocator));
    if (const size_t bytes = operation_->EstimateResultSize())
      admission_token.SetBytes(admission_token.bytes() + bytes);
    return absl::OkStatus();
  }

  std::shared_ptr<Call> call_;
  std::unique_ptr<RpcOperation> operation_;
  WorkerPool& bulk_workers_;
  absl::Status status_;
};

template <typename Request>
const Request* DowncastRequest(const google::protobuf::Message& request) {
  return request.GetDescriptor() == Request::descriptor() ? static_cast<const Request*>(&request)
                                                          : nullptr;
}

}  // namespace

std::vector<std::string> GetMethodNames() {
  std::vector<std::string> names(GetServiceDescriptor().method_count());
  for (size_t i = 0; i < names.size(); ++i) names[i] = GetServiceDescriptor().method(i)->name();
  return names;
}

Service::Service(const ServiceDependencies& dependencies)
    : dependencies_(dependencies),
      router_(std::make_unique<Router>()),
      forecast_service_(std::make_unique<ForecastService>(dependencies.engine, dependencies.store,
                                                          *router_, dependencies.forecast_limits)),
      bulk_workers_(2),
      watch_workers_(2),
      backup_workers_(kMaxConcurrentBackups) {
  // Disable protobuf's logging of malformed requests; the caller receives an error instead.
  google::protobuf::SetLogHandler(nullptr);
  AddAgentRoutes(*router_);
  AddFrameworkRoutes(*router_);
  AddAllocationRoutes(*router_);
  AddDemandRoutes(*router_);
  AddClusterRoutes(*router_);
  AddUsageRoutes(*router_);
}

Service::~Service() = default;

void Service::HandleCall(std::shared_ptr<ServerCall> server_call) {
  const bool is_bulk = server_call->GetRequestSize() >= kBulkMessageBytes;
  auto call = std::make_shared<Call>(std::move(server_call), dependencies_.access,
                                     dependencies_.admission, dependencies_.observer);
  if (const absl::Status admission_status = call->AcquireAdmission(); !admission_status.ok()) {
    call->Finish(admission_status);
    return;
  }
  auto dispatch_call = [this, call = std::move(call)] {
    if (const absl::Status status = DispatchCall(call); !status.ok()) call->Finish(status);
  };
  if (is_bulk) {
    bulk_workers_.PostTask(std::move(dispatch_call));
  } else {
    dispatch_call();
  }
}

absl::Status Service::DispatchCall(const std::shared_ptr<Call>& call) {
  ALLOT_RETURN_IF_ERROR(call->ParseAndAuthorize());
  const google::protobuf::Message& request = call->request();
  if (const auto* poll = DowncastRequest<v1::OfferRequest>(request)) {
    return StartPoll(call, *poll, dependencies_.engine, bulk_workers_);
  }
  if (const auto* stream = DowncastRequest<v1::SubscribeRequest>(request)) {
    return StartStream(call, *stream, dependencies_.heartbeat_interval, dependencies_.engine,
                       bulk_workers_);
  }
  if (const auto* watch = DowncastRequest<v1::WatchRequest>(request)) {
    return StartWatch(call, *watch, dependencies_.heartbeat_interval, dependencies_.engine,
                      watch_workers_, change_encoder_);
  }
  if (DowncastRequest<v1::BackupRequest>(request) != nullptr) return StartBackup(call);
  if (const auto* forecast = DowncastRequest<v1::ForecastRequest>(request))
    return forecast_service_->StartCall(call, *forecast);
  if (const auto* what_if = DowncastRequest<v1::WhatIfRequest>(request))
    return forecast_service_->StartCall(call, *what_if);
  if (const auto* cluster = DowncastRequest<v1::GetClusterRequest>(request);
      cluster != nullptr && cluster->allow_standby() && !dependencies_.engine.CheckLeading().ok()) {
    v1::GetClusterResponse response;
    RenderServerStatus(dependencies_.engine, *response.mutable_server());
    call->SendReply(response);
    return absl::OkStatus();
  }
  ALLOT_ASSIGN_OR_RETURN(
      std::unique_ptr<RpcOperation> operation,
      router_->DispatchRequest(request, {call->authorization(), dependencies_.engine}));
  auto task = std::make_unique<RpcOperationTask>(call, std::move(operation), bulk_workers_);
  if (call->admission_token().bytes() < kShortTaskMaxBytes) {
    dependencies_.engine.SubmitShortTask(std::move(task));
  } else {
    dependencies_.engine.SubmitTask(std::move(task));
  }
  return absl::OkStatus();
}

absl::Status Service::StartBackup(const std::shared_ptr<Call>& call) {
  ALLOT_RETURN_IF_ERROR(dependencies_.engine.CheckLeading());
  if (++active_backup_count_ > kMaxConcurrentBackups) {
    --active_backup_count_;
    return MakeOverloadedError(absl::StrCat("the server is at its limit of ", kMaxConcurrentBackups,
                                            " concurrent backups"));
  }
  backup_workers_.PostTask([this, call] {
    const absl::Status status = SendBackup(*call, dependencies_.store, dependencies_.engine);
    --active_backup_count_;
    call->Finish(status);
  });
  return absl::OkStatus();
}

}  // namespace allot::server
