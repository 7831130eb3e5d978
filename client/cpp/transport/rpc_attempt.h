#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace allot::client {

// The key of the status payload that holds a serialized v1::ErrorInfo.
inline constexpr char kErrorInfoTypeUrl[] = "type.googleapis.com/google.rpc.ErrorInfo";
// The key of the status payload that holds a TlsFailure, as one byte.
inline constexpr char kTlsFailureTypeUrl[] = "allot.client/TlsFailure";

// The channel, token and probe settings for one attempt against one server.
struct Endpoint {
  std::shared_ptr<grpc::Channel> channel;
  std::string token;
  // The server is probed after `probe_interval` without a response, and must answer the probe
  // within `probe_timeout`.
  absl::Duration probe_interval;
  absl::Duration probe_timeout;
};

// One attempt of one RPC: either CallUnary(), or OpenStream() followed by ReadMessage() calls.
// While waiting, it probes the server's health, because a frozen or partitioned server does not
// close its socket. The class is abstract to keep gRPC's headers out of its users.
class RpcAttempt {
 public:
  enum class ReadResult : uint8_t { kMessage, kTimedOut, kEndOfStream };

  // `method` is a method name of AllocatorService. A stop request cancels the RPC.
  static std::unique_ptr<RpcAttempt> Create(Endpoint endpoint, absl::string_view method,
                                            const std::stop_token& stop);
  virtual ~RpcAttempt() = default;

  // Delays each health probe by `delay`, for calls such as long polls where no early response is
  // expected.
  virtual void SetProbeDelay(absl::Duration delay) = 0;
  // Disables probing: the server is considered stalled once no message has arrived for `timeout`.
  virtual void SetHeartbeatTimeout(absl::Duration timeout) = 0;

  virtual absl::Status CallUnary(const google::protobuf::MessageLite& request,
                                 google::protobuf::MessageLite& response, absl::Time deadline) = 0;

  virtual void OpenStream(const google::protobuf::MessageLite& request) = 0;
  // Must not be called again after kEndOfStream or an error.
  virtual absl::StatusOr<ReadResult> ReadMessage(google::protobuf::MessageLite& message,
                                                 absl::Time deadline) = 0;

  // True if the attempt failed because the server stopped responding.
  virtual bool stalled() const = 0;
};

}  // namespace allot::client
