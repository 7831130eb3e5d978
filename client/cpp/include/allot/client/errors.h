#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

#include "allot/v1/errors.pb.h"

namespace allot::client {

// Returns the ErrorInfo that the server attached to `status`. Empty if there is none, for example
// after a timeout.
v1::ErrorInfo ErrorInfoOf(const absl::Status& status);

// Returns the `reason` field of that ErrorInfo, such as "OFFER_EXPIRED".
std::string ReasonOf(const absl::Status& status);

// The cause of a failed TLS handshake. Later releases may add values.
enum class TlsFailure : uint8_t {
  kNone,
  kPlaintextServer,     // The server does not use TLS.
  kServerNameMismatch,  // The server's certificate does not contain the expected name.
  kOther,               // For example, the server's certificate is untrusted or has expired.
};

// Returns kNone unless `status` is an error of this library that a TLS handshake caused.
TlsFailure GetTlsFailure(const absl::Status& status);

}  // namespace allot::client
