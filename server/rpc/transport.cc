#include "allot/server/rpc/transport.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"

#include "allot/core/base/text.h"
#include "allot/server/rpc/error_details.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/rpc/methods.h"
#include "allot/v1/allocator.grpc.pb.h"

namespace allot::server {
namespace {

// Number of outstanding accept requests for each method on each polling thread.
constexpr int kPendingAcceptsPerMethod = 8;
// gRPC's memory quota for inbound and outbound messages.
constexpr size_t kTransportMemoryBytes = 512 << 20;
constexpr int kMaxStreamsPerConnection = 16'384;

// Marks every method as raw bytes, so that a single call class serves all of them.
class RawService final : public v1::AllocatorService::Service {
 public:
  RawService() {
    for (int i = 0; i < GetServiceDescriptor().method_count(); ++i) MarkMethodRaw(i);
  }

  using grpc::Service::RequestAsyncServerStreaming;
  using grpc::Service::RequestAsyncUnary;
};

// State shared by all calls of one server.
struct SharedServerState {
  RawService service;
  Transport::Handler handler;
  std::atomic<size_t> call_count = 0;  // Includes outstanding accept requests.
  std::atomic<size_t> active_call_count = 0;
};

grpc::ByteBuffer ToByteBuffer(const google::protobuf::Message& message,
                              absl::string_view encoded_fields = {}) {
  const grpc_slice raw = grpc_slice_malloc(message.GetCachedSize() + encoded_fields.size());
  grpc::Slice slice(raw, grpc::Slice::STEAL_REF);
  uint8_t* tail = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  encoded_fields.copy(reinterpret_cast<char*>(tail), encoded_fields.size());
  return {&slice, 1};
}

grpc::Status ToGrpcStatus(const absl::Status& status,
                          const google::protobuf::MethodDescriptor& method) {
  if (status.ok()) return grpc::Status::OK;
  const WireError error = ToWireError(status, *method.input_type());
  return {static_cast<grpc::StatusCode>(status.code()), error.message, error.details};
}

// A done notification costs as much as a small mutation, so mutations rely only on their deadline
// to detect abandonment.
bool NeedsDoneNotification(const google::protobuf::MethodDescriptor& method) {
  const std::string& name = method.name();
  return IsLongLivedMethod(method) || name == "Explain" || name == "Forecast" || name == "WhatIf" ||
         name.starts_with("List") || name.starts_with("Get");
}

class GrpcCall final : public ServerCall, public std::enable_shared_from_this<GrpcCall> {
 public:
  // An operation in progress, which keeps its call alive. Its address is the completion queue tag.
  struct PendingOperation {
    void (GrpcCall::*on_complete)(bool ok);
    std::shared_ptr<GrpcCall> call;
  };

  GrpcCall(SharedServerState& shared_state, grpc::ServerCompletionQueue& queue,
           const google::protobuf::MethodDescriptor& method)
      : scoped_call_count_(shared_state.call_count),
        shared_state_(shared_state),
        queue_(queue),
        method_(method) {}

  static void AcceptNextCall(SharedServerState& shared_state, grpc::ServerCompletionQueue& queue,
                             const google::protobuf::MethodDescriptor& method) {
    std::make_shared<GrpcCall>(shared_state, queue, method)->RequestCall();
  }

  const google::protobuf::MethodDescriptor& method() const override { return method_; }
  const grpc::ServerContextBase& context() const override { return context_; }
  std::string GetPeerAddress() const override { return context_.peer(); }
  size_t GetRequestSize() const override { return request_.Length(); }

  bool ParseRequest(google::protobuf::Message& request) override {
    grpc::Slice slice;
    const bool has_bytes =
        request_.TrySingleSlice(&slice).ok() || request_.DumpToSingleSlice(&slice).ok();
    request_.Clear();
    return has_bytes && request.ParseFromArray(slice.begin(), static_cast<int>(slice.size()));
  }

  void SendReply(const google::protobuf::Message& reply) override {
    unary_->Finish(ToByteBuffer(reply), grpc::Status::OK,
                   MakeOperationTag(&GrpcCall::OnFinishSent));
  }

  void SendStreamMessage(const google::protobuf::Message& message, absl::string_view encoded_fields,
                         std::function<void(bool)> on_sent) override {
    on_sent_ = std::move(on_sent);
    stream_->Write(ToByteBuffer(message, encoded_fields),
                   MakeOperationTag(&GrpcCall::OnMessageSent));
  }

  void Finish(const absl::Status& status) override {
    if (stream_) {
      stream_->Finish(ToGrpcStatus(status, method_), MakeOperationTag(&GrpcCall::OnFinishSent));
    } else {
      unary_->FinishWithError(ToGrpcStatus(status, method_),
                              MakeOperationTag(&GrpcCall::OnFinishSent));
    }
  }

  void Cancel() override { context_.TryCancel(); }

  bool IsAbandoned() const override {
    return is_done_ || context_.deadline() <= std::chrono::system_clock::now();
  }

  void SetDoneCallback(std::function<void()> on_done) override {
    std::unique_lock lock(done_mutex_);
    if (!is_done_) {
      on_done_ = std::move(on_done);
      return;
    }
    lock.unlock();
    on_done();
  }

  void RetainUntilFinished(std::shared_ptr<void> resource) override {
    retained_resource_ = std::move(resource);
  }

 private:
  class ScopedCount {
   public:
    explicit ScopedCount(std::atomic<size_t>& count) : count_(count) { ++count_; }
    ScopedCount(const ScopedCount&) = delete;
    ~ScopedCount() { --count_; }

   private:
    std::atomic<size_t>& count_;
  };

  void* MakeOperationTag(void (GrpcCall::*on_complete)(bool)) {
    current_operation_ = {on_complete, shared_from_this()};
    return &current_operation_;
  }

  void RequestCall() {
    if (NeedsDoneNotification(method_)) context_.AsyncNotifyWhenDone(&done_operation_);
    if (method_.server_streaming()) {
      shared_state_.service.RequestAsyncServerStreaming(
          method_.index(), &context_, &request_, &stream_.emplace(&context_), &queue_, &queue_,
          MakeOperationTag(&GrpcCall::OnCallArrived));
    } else {
      shared_state_.service.RequestAsyncUnary(method_.index(), &context_, &request_,
                                              &unary_.emplace(&context_), &queue_, &queue_,
                                              MakeOperationTag(&GrpcCall::OnCallArrived));
    }
  }

  void OnCallArrived(bool ok) {
    if (!ok) return;  // Shutting down: `done_operation_` will never complete.
    scoped_active_count_.emplace(shared_state_.active_call_count);
    if (NeedsDoneNotification(method_)) done_operation_.call = shared_from_this();
    shared_state_.handler(shared_from_this());
    AcceptNextCall(shared_state_, queue_, method_);
  }

  void OnMessageSent(bool ok) { std::exchange(on_sent_, nullptr)(ok); }
  void OnFinishSent(bool /*ok*/) { retained_resource_.reset(); }

  void OnCallDone(bool /*ok*/) {
    std::unique_lock lock(done_mutex_);
    is_done_ = true;
    const std::function<void()> on_done = std::exchange(on_done_, nullptr);
    lock.unlock();
    if (on_done) on_done();
  }

  // Declared first, so that the counts are decremented only after the gRPC objects are destroyed.
  ScopedCount scoped_call_count_;
  std::optional<ScopedCount> scoped_active_count_;
  SharedServerState& shared_state_;
  grpc::ServerCompletionQueue& queue_;
  const google::protobuf::MethodDescriptor& method_;

  grpc::ServerContext context_;
  grpc::ByteBuffer request_;
  std::optional<grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>> unary_;
  std::optional<grpc::ServerAsyncWriter<grpc::ByteBuffer>> stream_;
  PendingOperation current_operation_{};
  PendingOperation done_operation_{.on_complete = &GrpcCall::OnCallDone};
  std::function<void(bool)> on_sent_;
  std::shared_ptr<void> retained_resource_;

  std::mutex done_mutex_;
  std::atomic<bool> is_done_ = false;
  std::function<void()> on_done_;
};

void PollQueue(grpc::ServerCompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
    auto& pending = *static_cast<GrpcCall::PendingOperation*>(tag);
    const std::shared_ptr<GrpcCall> call = std::move(pending.call);
    std::invoke(pending.on_complete, *call, ok);
  }
}

void ConfigureServerBuilder(grpc::ServerBuilder& builder) {
  // With SO_REUSEPORT, a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreamsPerConnection);
  // Keepalive pings detect streams to unreachable hosts. Clients may also send pings.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1'000);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota("allotd").Resize(kTransportMemoryBytes).SetMaxThreads(64));
}

class GrpcTransport final : public Transport {
 public:
  ~GrpcTransport() override { GrpcTransport::Shutdown(); }

  absl::Status BindAddress(const std::string& address,
                           const std::shared_ptr<grpc::ServerCredentials>& credentials,
                           int thread_count) {
    // Debian's Abseil build enables deadlock detection, which tracks the order of all gRPC locks
    // under one global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    ConfigureServerBuilder(builder);
    int port = 0;
    builder.AddListeningPort(address, credentials, &port);
    builder.RegisterService(&shared_state_.service);
    for (int i = 0; i < thread_count; ++i) queues_.push_back(builder.AddCompletionQueue());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat(
          "cannot listen on ", QuoteText(address),
          ": the address is in use, or is not a valid HOST:PORT of this machine; change --listen"));
    }
    SetServing(false);
    address_ = absl::EndsWith(address, ":0") && !absl::StartsWith(address, "unix:")
                   ? absl::StrCat(address.substr(0, address.size() - 1), port)
                   : address;
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  void Serve(Handler handler) override {
    shared_state_.handler = std::move(handler);
    for (const auto& queue : queues_) {
      for (int i = 0; i < GetServiceDescriptor().method_count() * kPendingAcceptsPerMethod; ++i) {
        GrpcCall::AcceptNextCall(shared_state_, *queue,
                                 *GetServiceDescriptor().method(i / kPendingAcceptsPerMethod));
      }
      threads_.emplace_back(PollQueue, std::ref(*queue));
    }
  }

  void SetServing(bool serving) override {
    grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
    health.SetServingStatus("", serving);
    health.SetServingStatus(GetServiceDescriptor().full_name(), serving);
  }

  void Shutdown() override {
    using std::chrono::steady_clock;
    const auto sleep_briefly = [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    if (server_ != nullptr) {
      // gRPC's own grace period would also wait for idle clients to acknowledge a ping.
      const auto grace_deadline = steady_clock::now() + std::chrono::seconds(1);
      while (shared_state_.active_call_count > 0 && steady_clock::now() < grace_deadline)
        sleep_briefly();
      server_->Shutdown(std::chrono::system_clock::now());
    }
    // No operation may start on a queue that is shut down.
    while (shared_state_.call_count > 0) sleep_briefly();
    for (const auto& queue : queues_) queue->Shutdown();
    for (std::thread& thread : threads_) thread.join();
    for (const auto& queue : queues_) PollQueue(*queue);
    threads_.clear();
    server_.reset();
    queues_.clear();
  }

 private:
  SharedServerState shared_state_;
  std::string address_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Listen(
    const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials,
    int thread_count) {
  auto transport = std::make_unique<GrpcTransport>();
  if (absl::Status status = transport->BindAddress(address, credentials, thread_count);
      !status.ok())
    return status;
  return transport;
}

}  // namespace allot::server
