#include "allot/server/access/audit_log.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "spdlog/spdlog.h"

#include "allot/core/base/text.h"
#include "allot/v1/demands.pb.h"

namespace allot::server {
namespace {

constexpr size_t kMaxAuditedRequestBytes = 2'000;
constexpr int kMaxRejectionLinesPerSecond = 10;

void RedactPayload(auto& update) {
  if (!update.payload().empty())
    update.set_payload(absl::StrCat("(", update.payload().size(), " bytes)"));
}

std::string FormatRedactedRequest(const google::protobuf::Message& request) {
  if (const auto* single_request =
          google::protobuf::DynamicCastToGenerated<v1::SetDemandRequest>(&request)) {
    v1::SetDemandRequest copy = *single_request;
    RedactPayload(copy);
    return copy.ShortDebugString();
  }
  if (const auto* batch_request =
          google::protobuf::DynamicCastToGenerated<v1::SetDemandsRequest>(&request)) {
    v1::SetDemandsRequest copy = *batch_request;
    for (v1::DemandUpdate& update : *copy.mutable_demands()) RedactPayload(update);
    return copy.ShortDebugString();
  }
  return request.ShortDebugString();
}

}  // namespace

std::string FormatCallDescription(const google::protobuf::Message& request, absl::string_view peer,
                                  bool include_request) {
  std::string call = absl::StrCat(
      "call=", absl::StripSuffix(request.GetDescriptor()->name(), "Request"), " peer=", peer);
  if (include_request) {
    const std::string text = FormatRedactedRequest(request);
    absl::StrAppend(&call, " request={", text.substr(0, kMaxAuditedRequestBytes),
                    text.size() > kMaxAuditedRequestBytes ? "...}" : "}");
  }
  return EscapeUnprintable(call);
}

void AuditLog::LogAction(absl::string_view principal, absl::string_view call,
                         const absl::Status& result) {
  spdlog::info(absl::StrCat("audit: principal='", principal,
                            "' result=", absl::StatusCodeToString(result.code()), " ", call));
}

void AuditLog::LogRejection(absl::string_view call, const absl::Status& cause) {
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (now >= window_end_) {
    window_end_ = now + std::chrono::seconds(1);
    window_line_count_ = 0;
  }
  if (window_line_count_ == kMaxRejectionLinesPerSecond) {
    ++suppressed_count_;
    return;
  }
  ++window_line_count_;
  const uint64_t suppressed_count = std::exchange(suppressed_count_, 0);
  lock.unlock();
  if (suppressed_count > 0) {
    spdlog::warn("audit: {} more refused calls were not logged because of the rate limit",
                 suppressed_count);
  }
  spdlog::warn(absl::StrCat("audit: refused ", call, ": ", EscapeUnprintable(cause.message())));
}

}  // namespace allot::server
