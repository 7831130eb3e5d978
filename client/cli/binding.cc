#include "allot/client/cli/binding.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/value_parsers.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::cli {

absl::Status MakeValueError(absl::string_view expected, absl::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", expected, ", but got ", QuoteText(text)));
}

absl::Status ParseValue(const std::string& text, std::string* value) {
  *value = text;
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, bool* value) {
  return absl::SimpleAtob(text, value) ? absl::OkStatus() : MakeValueError("true or false", text);
}

absl::Status ParseValue(const std::string& text, absl::Duration* value) {
  const absl::StatusOr<Duration> duration = ParseDuration(text);
  if (!duration.ok())
    return MakeValueError("a duration such as 500ms, 5s, 1h30m or 7d, up to ten years", text);
  *value = absl::FromChrono(*duration);
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, google::protobuf::Duration* value) {
  absl::Duration duration;
  ALLOT_RETURN_IF_ERROR(ParseValue(text, &duration));
  ToMessage(absl::ToChronoNanoseconds(duration), value);
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, v1::Resources* value) {
  ALLOT_ASSIGN_OR_RETURN(const Resources resources, ReadResources(text));
  ToMessageWithoutText(resources, value);
  return absl::OkStatus();
}

}  // namespace allot::cli
