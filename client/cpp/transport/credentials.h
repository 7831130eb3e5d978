#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"

#include "allot/client/options.h"

namespace grpc {
class ChannelCredentials;
}  // namespace grpc

namespace allot::client {

// Reads and validates the files in `tls`. gRPC would report an invalid file only as an unreachable
// server.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> LoadCredentials(
    const std::optional<TlsOptions>& tls);

}  // namespace allot::client
