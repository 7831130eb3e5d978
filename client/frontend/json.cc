#include "allot/client/frontend/json.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "google/protobuf/util/json_util.h"

namespace allot::frontend {

std::string SerializeJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  return status.ok() ? json : SerializeJson(Json{{"error", status.ToString()}});
}

std::string SerializeJson(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json ToJsonValue(const google::protobuf::Message& message) {
  return Json::parse(SerializeJson(message));
}

Json ToJsonValue(double number) {
  const bool is_integral = std::trunc(number) == number && std::abs(number) < 0x1p53;
  return is_integral ? Json(static_cast<int64_t>(number)) : Json(number);
}

absl::Status ParseJson(absl::string_view json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(json), &message);
  if (status.ok()) return absl::OkStatus();
  const std::string cause(status.message());
  return absl::InvalidArgumentError(
      absl::StrCat("invalid JSON for ", message.GetDescriptor()->name(),
                   " (must be UTF-8): ", cause.substr(0, cause.find('\n'))));
}

}  // namespace allot::frontend
