#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"

namespace allot::frontend {

using Json = nlohmann::ordered_json;

// Serializes `message` on one line with the protobuf JSON mapping. Zero values and empty lists are
// included, so that scripts find every field.
std::string SerializeJson(const google::protobuf::Message& message);
// Serializes `json` on one line, in ASCII only, so that it contains no terminal control sequences.
std::string SerializeJson(const Json& json);

// Converts `message` for embedding in a larger JSON document.
Json ToJsonValue(const google::protobuf::Message& message);
// An integral `number` is serialized without a fraction, as in the protobuf JSON mapping.
Json ToJsonValue(double number);

template <typename Messages>
Json ToJsonArray(const Messages& messages) {
  Json array = Json::array();
  for (const auto& message : messages) array.push_back(ToJsonValue(message));
  return array;
}

// Returns InvalidArgument for malformed `json` or an unknown field.
absl::Status ParseJson(absl::string_view json, google::protobuf::Message& message);

}  // namespace allot::frontend
