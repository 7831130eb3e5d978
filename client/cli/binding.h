#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"

#include "allot/core/base/status_macros.h"
#include "allot/v1/resources.pb.h"

namespace allot::cli {

// Returns InvalidArgument with the message "expected EXPECTED, but got 'TEXT'".
absl::Status MakeValueError(absl::string_view expected, absl::string_view text);

// One overload for each type that an option can have. Every error is InvalidArgument.
absl::Status ParseValue(const std::string& text, std::string* value);
absl::Status ParseValue(const std::string& text, bool* value);
// Accepts a finite, non-negative duration, such as "5s" or "1h30m".
absl::Status ParseValue(const std::string& text, absl::Duration* value);
absl::Status ParseValue(const std::string& text, google::protobuf::Duration* value);
// Accepts the text notation or Mesos JSON, inline or as "file://PATH".
absl::Status ParseValue(const std::string& text, v1::Resources* value);

template <std::integral Integer>
absl::Status ParseValue(const std::string& text, Integer* value) {
  if (absl::SimpleAtoi(text, value)) return absl::OkStatus();
  return MakeValueError(absl::StrCat("an integer from ", std::numeric_limits<Integer>::min(),
                                     " to ", std::numeric_limits<Integer>::max()),
                        text);
}

template <typename T>
absl::Status ParseValue(const std::string& text, std::optional<T>* value) {
  return ParseValue(text, &value->emplace());
}

template <typename T>
absl::Status ParseValue(const std::string& text, std::vector<T>* values) {
  return ParseValue(text, &values->emplace_back());
}

// The typed destination of an option's values. If the option is absent, the destination is not
// modified. The destination must outlive the binding.
class Binding {
 public:
  // Binds a variable: `&options.count`.
  template <typename T>
  Binding(T* variable)  // NOLINT(google-explicit-constructor)
      : store_([variable](const std::string& text) { return ParseValue(text, variable); }) {}

  // Binds a scalar field of a message: `{&request, &Request::set_count}`.
  template <typename Message, typename T>
  Binding(Message* message, void (Message::*set_field)(T))
      : store_([message, set_field](const std::string& text) {
          T value{};
          ALLOT_RETURN_IF_ERROR(ParseValue(text, &value));
          (message->*set_field)(value);
          return absl::OkStatus();
        }) {}

  // Binds a message or string field that has presence: `{&request, &Request::mutable_grace}`.
  template <typename Message, typename T>
  Binding(Message* message, T* (Message::*get_mutable_field)())
      : store_([message, get_mutable_field](const std::string& text) {
          return ParseValue(text, (message->*get_mutable_field)());
        }) {}

  // Binds a callback that returns absl::Status. The callbacks of all options run in command-line
  // order, before those of positional arguments.
  template <std::invocable<const std::string&> Callback>
  Binding(Callback callback)  // NOLINT(google-explicit-constructor)
      : store_(std::move(callback)) {}

  absl::Status StoreValue(const std::string& text) const { return store_(text); }

 private:
  std::function<absl::Status(const std::string&)> store_;
};

// Records the values of options that set one field each, so that they can be stored again after a
// read-modify-write has overwritten the message.
class FieldEdits {
 public:
  // Returns a binding that forwards each value to `field`, and records the value.
  Binding MakeRecordingBinding(const Binding& field) {
    return [this, field](const std::string& text) {
      edits_.emplace_back(field, text);
      return field.StoreValue(text);
    };
  }

  absl::Status ReplayEdits() const {
    for (const auto& [field, text] : edits_) ALLOT_RETURN_IF_ERROR(field.StoreValue(text));
    return absl::OkStatus();
  }

 private:
  std::vector<std::pair<Binding, std::string>> edits_;
};

}  // namespace allot::cli
