#pragma once

#include <cstddef>

#include "absl/status/statusor.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace allot::server {

// Returns the size of `reply` and caches it for serialization. Pages are limited well below
// `max_bytes`, so only a single very large item can exceed it. In that case, clears the text form
// of every v1::Resources and, if necessary, drops trailing entries from the largest ones. Returns
// ResourceExhausted if `reply` still does not fit.
absl::StatusOr<size_t> TruncateMessageToFit(google::protobuf::Message& reply, size_t max_bytes);

}  // namespace allot::server
