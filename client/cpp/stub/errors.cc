#include "allot/client/errors.h"

#include "absl/strings/cord.h"

#include "allot/client/cpp/transport/rpc_attempt.h"

namespace allot::client {

v1::ErrorInfo ErrorInfoOf(const absl::Status& status) {
  v1::ErrorInfo info;
  const auto payload = status.GetPayload(kErrorInfoTypeUrl);
  if (payload && !info.ParseFromString(std::string(*payload))) info.Clear();
  return info;
}

std::string ReasonOf(const absl::Status& status) { return ErrorInfoOf(status).reason(); }

TlsFailure GetTlsFailure(const absl::Status& status) {
  const auto payload = status.GetPayload(kTlsFailureTypeUrl);
  return payload ? static_cast<TlsFailure>((*payload)[0]) : TlsFailure::kNone;
}

}  // namespace allot::client
