#include "allot/core/base/field_error.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/status_annotate.h"

namespace allot {

absl::Status MakeFieldError(absl::string_view field, absl::string_view description) {
  return NestUnderField(absl::InvalidArgumentError(description), field);
}

absl::Status NestUnderField(absl::Status status, absl::string_view field) {
  if (status.ok() || field.empty()) return status;
  const std::string subfield = GetErrorField(status);
  const std::string path = absl::StrCat(field, subfield.empty() ? "" : ".", subfield);
  status = ReplaceErrorMessage(
      status, absl::StrCat(path, kFieldPathSeparator, GetErrorDescription(status)));
  status.SetPayload(kFieldPayload, absl::Cord(path));
  return status;
}

absl::Status NestUnderItem(const absl::Status& status, absl::string_view field, size_t index) {
  return NestUnderField(status, absl::StrCat(field, "[", index, "]"));
}

std::string GetErrorField(const absl::Status& status) {
  return std::string(status.GetPayload(kFieldPayload).value_or(absl::Cord()));
}

absl::string_view GetErrorDescription(const absl::Status& status) {
  const auto path = status.GetPayload(kFieldPayload);
  return absl::ClippedSubstr(status.message(),
                             path ? path->size() + kFieldPathSeparator.size() : 0);
}

}  // namespace allot
