#include "allot/core/base/status_annotate.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace allot {

absl::Status ReplaceErrorMessage(const absl::Status& status, absl::string_view message) {
  absl::Status result(status.code(), message);
  status.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& payload) { result.SetPayload(type, payload); });
  result.ErasePayload(kFieldPayload);
  return result;
}

absl::Status AddErrorContext(const absl::Status& status, absl::string_view context) {
  return status.ok() ? status
                     : ReplaceErrorMessage(status, absl::StrCat(context, ": ", status.message()));
}

}  // namespace allot
