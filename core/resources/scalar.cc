#include "allot/core/resources/scalar.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace allot {

absl::StatusOr<Scalar> Scalar::FromDouble(double amount) {
  const auto make_error = [&](const char* reason) {
    return absl::InvalidArgumentError(absl::StrCat("amount ", amount, reason));
  };
  if (!std::isfinite(amount)) return make_error(" is not a finite number");
  if (amount < 0) return make_error(" must not be negative");
  if (amount > kMaxScalar.ToDouble()) return make_error(" exceeds the maximum of 10^12");
  const Scalar rounded(std::llround(amount * 1000));
  if (rounded.is_zero() && amount != 0) return make_error(" is below the minimum of 0.001");
  return rounded;
}

std::string Scalar::ToString() const {
  const auto bits = static_cast<uint64_t>(thousandths_);
  const uint64_t magnitude = thousandths_ < 0 ? 0 - bits : bits;
  std::string text = absl::StrCat(thousandths_ < 0 ? "-" : "", magnitude / 1000);
  if (magnitude % 1000 != 0) {
    absl::StrAppend(&text, ".", absl::Dec(magnitude % 1000, absl::kZeroPad3));
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

}  // namespace allot
