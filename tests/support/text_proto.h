#pragma once

#include <concepts>
#include <stdexcept>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"

namespace allot::testing {

// A message in protobuf text format that converts implicitly to any message type. $0, $1... in
// `format` are replaced by `arguments`.
class TextProto {
 public:
  template <typename... Arguments>
  explicit TextProto(absl::string_view format, const Arguments&... arguments)
      : text_(absl::Substitute(format, arguments...)) {}

  template <std::derived_from<google::protobuf::Message> Message>
  operator Message() const {  // NOLINT(google-explicit-constructor): implicit by design.
    Message message;
    if (!google::protobuf::TextFormat::ParseFromString(text_, &message)) {
      throw std::invalid_argument("not a valid " + message.GetTypeName() + ": " + text_);
    }
    return message;
  }

 private:
  std::string text_;
};

}  // namespace allot::testing
