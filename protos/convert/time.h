#pragma once

#include <chrono>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace allot {

// Rejects a duration that is malformed, negative or above `max`. The default of ten years ensures
// that adding it to the current time cannot overflow. An error's field path starts with `field`.
absl::StatusOr<std::chrono::nanoseconds> FromMessage(
    const google::protobuf::Duration& message, absl::string_view field,
    std::chrono::nanoseconds max = std::chrono::days(3650));

// Rejects a timestamp that is malformed or outside the years 1970 to 2199.
absl::StatusOr<std::chrono::sys_time<std::chrono::nanoseconds>> FromMessage(
    const google::protobuf::Timestamp& message, absl::string_view field);

void ToMessage(std::chrono::nanoseconds duration, google::protobuf::Duration* message);
void ToMessage(std::chrono::sys_time<std::chrono::nanoseconds> time,
               google::protobuf::Timestamp* message);

}  // namespace allot
