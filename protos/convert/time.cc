#include "allot/protos/convert/time.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"

namespace allot {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;

constexpr int32_t kNanosPerSecond = 1'000'000'000;
constexpr std::chrono::sys_seconds kTimestampUpperBound =
    std::chrono::sys_days(std::chrono::year(2200) / 1 / 1);

absl::Status CheckNanos(int32_t nanos, absl::string_view field) {
  if (nanos >= 0 && nanos < kNanosPerSecond) return absl::OkStatus();
  return NestUnderField(
      MakeFieldError("nanos", absl::StrCat("value ", nanos, " must be between 0 and 999,999,999")),
      field);
}

}  // namespace

absl::StatusOr<nanoseconds> FromMessage(const google::protobuf::Duration& message,
                                        absl::string_view field, nanoseconds max) {
  if (message.seconds() < 0 || message.nanos() < 0) {
    return MakeFieldError(field, absl::StrCat("duration must not be negative, but has seconds ",
                                              message.seconds(), " and nanos ", message.nanos()));
  }
  ALLOT_RETURN_IF_ERROR(CheckNanos(message.nanos(), field));
  // This saturates where nanoseconds would overflow.
  const absl::Duration duration =
      absl::Seconds(message.seconds()) + absl::Nanoseconds(message.nanos());
  if (duration > absl::FromChrono(max)) {
    return MakeFieldError(
        field, absl::StrCat("duration ", absl::FormatDuration(duration), " exceeds the limit of ",
                            absl::FormatDuration(absl::FromChrono(max))));
  }
  return seconds(message.seconds()) + nanoseconds(message.nanos());
}

absl::StatusOr<std::chrono::sys_time<nanoseconds>> FromMessage(
    const google::protobuf::Timestamp& message, absl::string_view field) {
  const std::chrono::sys_seconds time(seconds(message.seconds()));
  if (message.seconds() < 0 || time >= kTimestampUpperBound) {
    return MakeFieldError(
        field, absl::StrCat("Unix time ", message.seconds(), " is outside the years 1970 to 2199"));
  }
  ALLOT_RETURN_IF_ERROR(CheckNanos(message.nanos(), field));
  return time + nanoseconds(message.nanos());
}

void ToMessage(nanoseconds duration, google::protobuf::Duration* message) {
  message->set_seconds(duration.count() / kNanosPerSecond);
  message->set_nanos(static_cast<int32_t>(duration.count() % kNanosPerSecond));
}

void ToMessage(std::chrono::sys_time<nanoseconds> time, google::protobuf::Timestamp* message) {
  const auto whole_seconds = std::chrono::floor<seconds>(time);
  message->set_seconds(whole_seconds.time_since_epoch().count());
  message->set_nanos(static_cast<int32_t>((time - whole_seconds).count()));
}

}  // namespace allot
