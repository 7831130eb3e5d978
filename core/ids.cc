#include "allot/core/ids.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"

namespace allot {

std::string OfferId::ToString() const { return absl::StrCat(term, "-", serial); }

absl::StatusOr<OfferId> OfferId::Parse(absl::string_view text) {
  const size_t dash_index = text.find('-');
  OfferId id;
  if (dash_index != absl::string_view::npos &&
      absl::SimpleAtoi(text.substr(0, dash_index), &id.term) &&
      absl::SimpleAtoi(text.substr(dash_index + 1), &id.serial)) {
    return id;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("offer id ", QuoteText(text),
                   " is invalid; expected two integers separated by '-', such as 1-42"));
}

}  // namespace allot
