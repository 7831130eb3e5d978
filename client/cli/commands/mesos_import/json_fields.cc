#include "allot/client/cli/commands/mesos_import/json_fields.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::cli::mesos {
namespace {

constexpr int kMaxJsonDepth = 64;

// The depth is limited because copying and printing JSON are recursive, although parsing is not.
bool IsWithinMaxDepth(const Json& value, int max_depth) {
  if (!value.is_structured()) return true;
  return max_depth > 0 && std::all_of(value.begin(), value.end(), [&](const Json& child) {
           return IsWithinMaxDepth(child, max_depth - 1);
         });
}

}  // namespace

absl::Status MakeJsonTypeError(absl::string_view expected, const Json& actual) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", expected, ", found ",
                                                 actual.is_null() ? "no value"
                                                 : actual.is_structured()
                                                     ? absl::StrCat("an ", actual.type_name())
                                                     : QuoteText(actual.dump())));
}

absl::StatusOr<Json> ParseJson(absl::string_view text) {
  try {
    Json document = Json::parse(text.begin(), text.end());
    if (!IsWithinMaxDepth(document, kMaxJsonDepth)) {
      return absl::InvalidArgumentError(absl::StrCat("JSON nesting exceeds the maximum depth of ",
                                                     kMaxJsonDepth,
                                                     "; import an unmodified Mesos response"));
    }
    return document;
  } catch (const Json::exception& error) {
    const absl::string_view cause = error.what();  // The first word is the exception id.
    return absl::InvalidArgumentError("invalid JSON: " +
                                      EscapeUnprintable(cause.substr(cause.find(' ') + 1, 200)));
  }
}

const Json& GetField(const Json& object, absl::string_view path) {
  static const Json null_value;
  const Json* value = &object;
  for (const absl::string_view key : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    const auto found = value->find(std::string(key));
    if (found == value->end()) return null_value;
    value = &*found;
  }
  return *value;
}

absl::StatusOr<std::string> GetStringField(const Json& object, absl::string_view path) {
  const Json& value = GetField(object, path);
  if (!value.is_string()) return PrefixError(path, MakeJsonTypeError("a string", value));
  return value.get<std::string>();
}

absl::StatusOr<std::span<const Json>> GetArrayField(const Json& object, absl::string_view path) {
  const Json& value = GetField(object, path);
  if (value.is_array()) return std::span<const Json>(value.get_ref<const Json::array_t&>());
  if (value.empty()) return std::span<const Json>();
  return path.empty() ? MakeJsonTypeError("an array", value)
                      : PrefixError(path, MakeJsonTypeError("an array", value));
}

absl::StatusOr<Scalar> ParseJsonAmount(const Json& value) {
  const Json& number = value.is_object() ? GetField(value, "value") : value;
  if (number.is_string()) return ParseAmount("", number.get<std::string>());
  if (!number.is_number()) return MakeJsonTypeError("a number", number);
  // Older Mesos masters use floating-point sums, which leave rounding errors such as -4e-16 instead
  // of zero.
  const double amount = number.get<double>();
  return std::abs(amount) < 0.0005 ? Scalar() : Scalar::FromDouble(amount);
}

}  // namespace allot::cli::mesos
