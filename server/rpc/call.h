#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/message.h"

#include "allot/server/access/authorization_context.h"
#include "allot/server/engine/admission_controller.h"
#include "allot/server/rpc/call_observer.h"
#include "allot/server/rpc/server_call.h"

namespace allot::server {

class AccessControl;

// One RPC, from arrival to completion. The request is accessible only after ParseAndAuthorize().
// Every completed call is counted in the metrics and, for an audited action, logged.
class Call {
 public:
  Call(std::shared_ptr<ServerCall> server_call, AccessControl& access,
       AdmissionController& admission, CallObserver& observer);

  // Counts the call against its connection's admission limits. Must precede any expensive work.
  absl::Status AcquireAdmission();
  // Parses the request, authenticates and authorizes the caller, and transfers the admission token
  // from the connection to the principal. Requires AcquireAdmission().
  absl::Status ParseAndAuthorize();

  // These accessors require ParseAndAuthorize().
  const google::protobuf::Message& request() const { return *request_; }
  const AuthorizationContext& authorization() const { return *authorization_; }
  AdmissionController::AdmissionToken& admission_token() { return *admission_token_; }
  ClientId client() const { return admission_token_->client(); }
  // Checks that the authorization of a long-lived call is still valid.
  absl::Status RevalidateAuthorization() const;
  // Returns DeadlineExceeded if the call was cancelled or its deadline expired. Called before
  // running queued work.
  absl::Status CheckNotAbandoned() const;

  ServerCall& server_call() { return *server_call_; }

  // Like the ServerCall methods, but truncates oversized messages. If a message still exceeds the
  // limit, SendReply() finishes the call with an error, and SendStreamMessage() passes the error to
  // `on_sent`.
  void SendReply(google::protobuf::Message& reply);
  void SendStreamMessage(google::protobuf::Message& message,
                         std::function<void(absl::Status)> on_sent,
                         absl::string_view encoded_fields = {});
  void Finish(const absl::Status& status);

 private:
  absl::Status AcquireToken(ClientId client, size_t bytes);
  void RecordResult(const absl::Status& status);

  const std::shared_ptr<ServerCall> server_call_;
  AccessControl& access_;
  AdmissionController& admission_;
  CallObserver& observer_;
  const std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();

  google::protobuf::Arena arena_;
  google::protobuf::Message* request_ = nullptr;
  std::optional<AuthorizationContext> authorization_;
  std::shared_ptr<AdmissionController::AdmissionToken> admission_token_;
};

}  // namespace allot::server
