#include "allot/tests/client/scripted_server.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <utility>

#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

#include "allot/tests/support/network.h"
#include "allot/v1/errors.pb.h"

namespace allot::testing {
namespace {

grpc::Status MakeScriptedStatus(const ScriptedServer::ScriptedResponse& response) {
  v1::ErrorStatus trailer;
  if (!response.reason.empty()) {
    v1::ErrorInfo info;
    info.set_reason(response.reason);
    if (!response.leader.empty()) (*info.mutable_metadata())["leader"] = response.leader;
    trailer.add_details()->set_type_url("type.googleapis.com/google.rpc.ErrorInfo");
    trailer.mutable_details(0)->set_value(info.SerializeAsString());
  }
  return {static_cast<grpc::StatusCode>(response.code), "scripted", trailer.SerializeAsString()};
}

class ScriptedCall : public grpc::ServerGenericBidiReactor {
 public:
  explicit ScriptedCall(std::function<ScriptedServer::ScriptedResponse(std::string)> get_response)
      : get_response_(std::move(get_response)) {
    StartRead(&buffer_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::CANCELLED);
    grpc::Slice request;
    (void)buffer_.DumpToSingleSlice(&request);
    response_ = get_response_({request.begin(), request.end()});
    OnWriteDone(true);
  }

  void OnWriteDone(bool ok) override {
    if (ok && sent_count_ < response_.replies.size()) {
      const grpc::Slice reply(response_.replies[sent_count_++]);
      buffer_ = grpc::ByteBuffer(&reply, 1);
      StartWrite(&buffer_);
    } else if (!response_.hang) {
      Finish(MakeScriptedStatus(response_));
    } else {
      OnCancel();
    }
  }

  // A hanging call finishes once two conditions hold: it is cancelled, and all its replies are
  // written.
  void OnCancel() override {
    if (++conditions_met_ == 2) Finish(grpc::Status::CANCELLED);
  }

  void OnDone() override { delete this; }

 private:
  const std::function<ScriptedServer::ScriptedResponse(std::string)> get_response_;
  ScriptedServer::ScriptedResponse response_;
  grpc::ByteBuffer buffer_;
  size_t sent_count_ = 0;
  std::atomic<int> conditions_met_ = 0;
};

}  // namespace

class ScriptedServer::Service : public grpc::CallbackGenericService {
 public:
  explicit Service(std::vector<ScriptedResponse> script) : script_(std::move(script)) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(MakeLoopbackAddress(0), grpc::InsecureServerCredentials(), &port_);
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
  }

  ~Service() override { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const bool is_health_check = context->method().starts_with("/grpc.health.");
    return new ScriptedCall([this, is_health_check](std::string request) {
      if (is_health_check) {
        ++health_check_count_;
        return ScriptedResponse{.replies = {""}};
      }
      const std::lock_guard lock(mutex_);
      requests_.push_back(std::move(request));
      return script_[std::min(requests_.size(), script_.size()) - 1];
    });
  }

  int port() const { return port_; }
  int health_check_count() const { return health_check_count_; }

  std::vector<std::string> GetRequests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  const std::vector<ScriptedResponse> script_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::atomic<int> health_check_count_ = 0;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

ScriptedServer::ScriptedServer(std::vector<ScriptedResponse> script)
    : service_(std::make_unique<Service>(std::move(script))) {}

ScriptedServer::~ScriptedServer() = default;

int ScriptedServer::port() const { return service_->port(); }

std::string ScriptedServer::address() const { return MakeLoopbackAddress(port()); }

std::vector<std::string> ScriptedServer::GetRequests() const { return service_->GetRequests(); }

int ScriptedServer::health_check_count() const { return service_->health_check_count(); }

}  // namespace allot::testing
