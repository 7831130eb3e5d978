#include "allot/server/rpc/call.h"

#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/server/access/access_control.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/rpc/message_truncation.h"
#include "allot/server/rpc/methods.h"

namespace allot::server {

Call::Call(std::shared_ptr<ServerCall> server_call, AccessControl& access,
           AdmissionController& admission, CallObserver& observer)
    : server_call_(std::move(server_call)),
      access_(access),
      admission_(admission),
      observer_(observer) {}

absl::Status Call::AcquireAdmission() {
  return AcquireToken(ClientId{absl::HashOf(server_call_->GetPeerAddress())},
                      server_call_->GetRequestSize());
}

absl::Status Call::ParseAndAuthorize() {
  const google::protobuf::Descriptor* type = server_call_->method().input_type();
  request_ =
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New(&arena_);
  if (!server_call_->ParseRequest(*request_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request is not a well-formed ", type->full_name(),
                     " message, or contains a string that is not valid UTF-8"));
  }
  ALLOT_ASSIGN_OR_RETURN(authorization_, access_.AuthorizeCall(server_call_->context(), *request_));
  const std::string& principal = authorization_->principal->name;
  const size_t bytes = admission_token_->bytes() + arena_.SpaceAllocated();
  if (!principal.empty()) return AcquireToken(ClientId{absl::HashOf(true, principal)}, bytes);
  admission_token_->SetBytes(bytes);
  return absl::OkStatus();
}

absl::Status Call::RevalidateAuthorization() const {
  return access_.RevalidateAuthorization(*authorization_);
}

absl::Status Call::CheckNotAbandoned() const {
  return server_call_->IsAbandoned() ? absl::DeadlineExceededError(
                                           "the call was cancelled or its deadline expired while "
                                           "it was queued; retry with a longer deadline")
                                     : absl::OkStatus();
}

void Call::SendReply(google::protobuf::Message& reply) {
  const absl::StatusOr<size_t> bytes = TruncateMessageToFit(reply, kMaxMessageBytes);
  if (!bytes.ok()) {
    Finish(bytes.status());
    return;
  }
  admission_token_->SetBytes(*bytes);
  RecordResult(absl::OkStatus());
  server_call_->RetainUntilFinished(admission_token_);
  server_call_->SendReply(reply);
}

void Call::SendStreamMessage(google::protobuf::Message& message,
                             std::function<void(absl::Status)> on_sent,
                             absl::string_view encoded_fields) {
  const absl::StatusOr<size_t> bytes =
      TruncateMessageToFit(message, kMaxMessageBytes - encoded_fields.size());
  if (!bytes.ok()) {
    on_sent(bytes.status());
    return;
  }
  admission_token_->SetBytes(*bytes + encoded_fields.size());
  server_call_->SendStreamMessage(
      message, encoded_fields,
      [admission_token = admission_token_, on_sent = std::move(on_sent)](bool ok) {
        admission_token->SetBytes(0);
        on_sent(ok ? absl::OkStatus() : absl::CancelledError("the client closed the stream"));
      });
}

void Call::Finish(const absl::Status& status) {
  RecordResult(status);
  server_call_->Finish(status);
}

absl::Status Call::AcquireToken(ClientId client, size_t bytes) {
  admission_token_.reset();
  const bool is_long_lived = IsLongLivedMethod(server_call_->method());
  ALLOT_ASSIGN_OR_RETURN(AdmissionController::AdmissionToken admission_token,
                         admission_.AdmitCall(client, {.call_count = is_long_lived ? 0U : 1U,
                                                       .stream_count = is_long_lived ? 1U : 0U,
                                                       .bytes = bytes}));
  admission_token_ =
      std::make_shared<AdmissionController::AdmissionToken>(std::move(admission_token));
  return absl::OkStatus();
}

void Call::RecordResult(const absl::Status& status) {
  if (authorization_) access_.AuditResult(*authorization_, status);
  observer_.OnCallFinished(server_call_->method().index(), status.code(),
                           std::chrono::steady_clock::now() - start_time_);
}

}  // namespace allot::server
