#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
class MethodDescriptor;
}  // namespace google::protobuf

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace allot::server {

// Transport-level interface to one call, which hides the gRPC API. It may be used from any thread,
// but not concurrently, and must be completed exactly once, by SendReply() or Finish().
class ServerCall {
 public:
  virtual ~ServerCall() = default;

  virtual const google::protobuf::MethodDescriptor& method() const = 0;
  virtual const grpc::ServerContextBase& context() const = 0;
  // Returns the caller's address, which is the same for all calls on one connection.
  virtual std::string GetPeerAddress() const = 0;
  virtual size_t GetRequestSize() const = 0;
  // Parses the received bytes into `request` and frees them. Returns false if they are malformed.
  virtual bool ParseRequest(google::protobuf::Message& request) = 0;

  // Completes a unary call successfully. The sizes in `reply` must be cached; see
  // TruncateMessageToFit().
  virtual void SendReply(const google::protobuf::Message& reply) = 0;
  // Sends one stream message, whose sizes must be cached. The caller must not send again or finish
  // the call until `on_sent` has run. `on_sent` receives false if the client has disconnected, and
  // must not block. `encoded_fields` holds additional, already serialized fields of the message.
  virtual void SendStreamMessage(const google::protobuf::Message& message,
                                 absl::string_view encoded_fields,
                                 std::function<void(bool)> on_sent) = 0;
  // Finishes a stream, or fails a unary call with `status`.
  virtual void Finish(const absl::Status& status) = 0;

  // Returns whether the client is known to have cancelled the call or its deadline has passed.
  // Thread-safe.
  virtual bool IsAbandoned() const = 0;
  // Makes a blocked SendStreamMessage() fail. Thread-safe.
  virtual void Cancel() = 0;
  // For long-lived calls. `on_done` is called once the call has ended for any reason, possibly
  // immediately.
  virtual void SetDoneCallback(std::function<void()> on_done) = 0;
  // Keeps `resource` alive until the reply is fully sent or the call fails.
  virtual void RetainUntilFinished(std::shared_ptr<void> resource) = 0;
};

}  // namespace allot::server
