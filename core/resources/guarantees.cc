#include "allot/core/resources/guarantees.h"

#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_payload.h"
#include "allot/core/base/text.h"

namespace allot {

absl::StatusOr<Quantities> ComputeEffectiveGuarantee(absl::string_view role,
                                                     const Quantities& guarantee,
                                                     const Limits& limit,
                                                     Quantities child_guarantees) {
  Quantities effective = std::move(child_guarantees);
  const auto make_error = [&](absl::string_view field_name, const std::string& name,
                              Scalar configured_amount) {
    return AddErrorDetail(
        absl::FailedPreconditionError(absl::StrCat(
            "role ", QuoteText(role), " has a ", field_name, " of ", configured_amount.ToString(),
            " ", QuoteText(name), ", which is less than the ", effective.Get(name).ToString(),
            " guaranteed in its subtree; raise the ", field_name, ", or lower those guarantees")),
        "role", role);
  };
  for (const auto& [name, amount] : guarantee) {
    if (amount < effective.Get(name)) return make_error("guarantee", name, amount);
    effective.Set(name, amount);
  }
  for (const auto& [name, bound] : limit) {
    if (bound < effective.Get(name)) return make_error("limit", name, bound);
  }
  return effective;
}

absl::Status AddGuarantees(const Quantities& guarantees, Quantities& sum) {
  for (const auto& [name, amount] : guarantees) {
    sum.Add(name, amount);
    if (sum.Get(name) <= kMaxTotal) continue;
    return absl::OutOfRangeError(absl::StrCat("the sum of the guarantees for resource ",
                                              QuoteText(name),
                                              " would exceed the maximum of 10^15"));
  }
  return absl::OkStatus();
}

}  // namespace allot
