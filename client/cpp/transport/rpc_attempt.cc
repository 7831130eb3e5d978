#include "allot/client/cpp/transport/rpc_attempt.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/channel.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"

#include "allot/core/base/status_macros.h"
#include "allot/v1/errors.pb.h"

namespace allot::client {
namespace {

using google::protobuf::MessageLite;

constexpr char kServicePath[] = "/allot.v1.AllocatorService/";
constexpr char kHealthCheckPath[] = "/grpc.health.v1.Health/Check";

absl::Status FromGrpcStatus(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  v1::ErrorStatus trailer;
  if (!trailer.ParseFromString(status.error_details())) return result;
  for (const google::protobuf::Any& detail : trailer.details()) {
    if (detail.type_url() == kErrorInfoTypeUrl) {
      result.SetPayload(kErrorInfoTypeUrl, absl::Cord(detail.value()));
    }
  }
  return result;
}

grpc::ByteBuffer ToByteBuffer(const std::string& serialized) {
  const grpc::Slice slice(serialized);
  return {&slice, 1};
}

absl::Status ParseByteBuffer(grpc::ByteBuffer& bytes, MessageLite& message) {
  if (grpc::SerializationTraits<MessageLite>::Deserialize(&bytes, &message).ok()) {
    return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("the server's response is not a valid ",
                                          message.GetTypeName(),
                                          "; check that the address is that of an allotd server"));
}

class GrpcAttempt final : public RpcAttempt {
 public:
  GrpcAttempt(Endpoint endpoint, absl::string_view method, const std::stop_token& stop)
      : endpoint_(std::move(endpoint)),
        path_(absl::StrCat(kServicePath, method)),
        stub_(endpoint_.channel),
        on_stop_(stop, [this] { context_.TryCancel(); }) {
    if (!endpoint_.token.empty()) {
      context_.AddMetadata("authorization", absl::StrCat("Bearer ", endpoint_.token));
    }
  }

  // Drain the completion queue: gRPC writes to the members until every operation has completed.
  ~GrpcAttempt() override {
    if (phase_ != Phase::kDone) context_.TryCancel();
    if (probe_) probe_->context.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  void SetProbeDelay(absl::Duration delay) override { probe_delay_ = delay; }
  void SetHeartbeatTimeout(absl::Duration timeout) override { heartbeat_timeout_ = timeout; }
  bool stalled() const override { return stalled_; }

  absl::Status CallUnary(const MessageLite& request, MessageLite& response,
                         absl::Time deadline) override {
    context_.set_deadline(absl::ToChronoTime(deadline));
    call_ = stub_.PrepareUnaryCall(&context_, path_, ToByteBuffer(request.SerializeAsString()),
                                   &queue_);
    call_->StartCall();
    call_->Finish(&reply_, &status_, this);
    ALLOT_RETURN_IF_ERROR(AwaitCompletion(absl::InfiniteFuture()).status());
    phase_ = Phase::kDone;
    return status_.ok() ? ParseByteBuffer(reply_, response) : FromGrpcStatus(status_);
  }

  void OpenStream(const MessageLite& request) override {
    // Send the headers together with the request, so that StartCall() produces no completion to
    // wait for.
    context_.set_initial_metadata_corked(true);
    stream_ = stub_.PrepareCall(&context_, path_, &queue_);
    stream_->StartCall(nullptr);
    stream_->WriteLast(ToByteBuffer(request.SerializeAsString()), {}, nullptr);
  }

  absl::StatusOr<ReadResult> ReadMessage(MessageLite& message, absl::Time deadline) override {
    if (phase_ == Phase::kIdle) {
      stream_->Read(&reply_, this);
      phase_ = Phase::kReading;
    }
    while (true) {
      ALLOT_ASSIGN_OR_RETURN(const std::optional<bool> succeeded, AwaitCompletion(deadline));
      if (!succeeded) return ReadResult::kTimedOut;
      if (phase_ == Phase::kFinishing) break;
      if (*succeeded) {
        phase_ = Phase::kIdle;
        ALLOT_RETURN_IF_ERROR(ParseByteBuffer(reply_, message));
        return ReadResult::kMessage;
      }
      stream_->Finish(&status_, this);
      phase_ = Phase::kFinishing;
    }
    phase_ = Phase::kDone;
    ALLOT_RETURN_IF_ERROR(FromGrpcStatus(status_));
    return ReadResult::kEndOfStream;
  }

 private:
  enum class Phase : uint8_t { kIdle, kReading, kFinishing, kDone };

  struct Probe {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
  };

  // Returns whether the operation tagged with `this` succeeded, or nullopt if `deadline` passes
  // first.
  absl::StatusOr<std::optional<bool>> AwaitCompletion(absl::Time deadline) {
    while (true) {
      const absl::Time check_time = GetNextLivenessCheckTime();
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(std::min(deadline, check_time))) ==
          grpc::CompletionQueue::GOT_EVENT) {
        if (tag == nullptr) continue;
        if (tag != this) ALLOT_RETURN_IF_ERROR(FinishProbe());
        last_response_time_ = absl::Now();
        if (tag == this) return ok;
      } else if (deadline < check_time) {
        return std::nullopt;
      } else if (heartbeat_timeout_) {
        return MarkStalled("no stream heartbeat within " +
                           absl::FormatDuration(*heartbeat_timeout_));
      } else {
        StartProbe();
      }
    }
  }

  absl::Time GetNextLivenessCheckTime() const {
    if (heartbeat_timeout_) return last_response_time_ + *heartbeat_timeout_;
    return probe_ ? absl::InfiniteFuture()
                  : last_response_time_ + probe_delay_ + endpoint_.probe_interval;
  }

  void StartProbe() {
    probe_ = std::make_unique<Probe>();
    probe_->context.set_deadline(absl::ToChronoTime(absl::Now() + endpoint_.probe_timeout));
    probe_->call =
        stub_.PrepareUnaryCall(&probe_->context, kHealthCheckPath, ToByteBuffer(""), &queue_);
    probe_->call->StartCall();
    probe_->call->Finish(&probe_->reply, &probe_->status, probe_.get());
  }

  // Only a probe timeout is a stall. Any response shows that the server is alive, and a broken
  // connection fails the RPC itself.
  absl::Status FinishProbe() {
    const bool timed_out = probe_->status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
    probe_.reset();
    return timed_out ? MarkStalled("no response to a health check within " +
                                   absl::FormatDuration(endpoint_.probe_timeout))
                     : absl::OkStatus();
  }

  absl::Status MarkStalled(absl::string_view message) {
    stalled_ = true;
    return absl::UnavailableError(message);
  }

  const Endpoint endpoint_;
  const std::string path_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;

  std::unique_ptr<grpc::GenericClientAsyncResponseReader> call_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  Phase phase_ = Phase::kIdle;
  grpc::ByteBuffer reply_;
  grpc::Status status_;

  absl::Time last_response_time_ = absl::Now();
  absl::Duration probe_delay_;
  std::optional<absl::Duration> heartbeat_timeout_;
  std::unique_ptr<Probe> probe_;
  bool stalled_ = false;
};

}  // namespace

std::unique_ptr<RpcAttempt> RpcAttempt::Create(Endpoint endpoint, absl::string_view method,
                                               const std::stop_token& stop) {
  return std::make_unique<GrpcAttempt>(std::move(endpoint), method, stop);
}

}  // namespace allot::client
