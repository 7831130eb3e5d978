#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/descriptor.h"

namespace allot::server {

// The trailer contents of a failed call. Together they fit the 8 KiB metadata limit of clients.
struct WireError {
  std::string message;
  // A serialized google.rpc.Status with one ErrorInfo.
  std::string details;
};

// `request` is the type of the failed call's request, which the error's field path is resolved
// against.
WireError ToWireError(const absl::Status& status, const google::protobuf::Descriptor& request);

// If `text` exceeds `max_bytes`, truncates it at a UTF-8 character boundary and appends "...".
std::string TruncateUtf8(absl::string_view text, size_t max_bytes);

}  // namespace allot::server
