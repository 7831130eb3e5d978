// Amounts are parsed as decimal digits, so that binary floating point does not affect rounding.

#include <algorithm>
#include <optional>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot {
namespace {

constexpr size_t kMaxAmountBytes = 100;
constexpr int kMaxExponent = 1000;

// digits * 10^exponent.
struct Decimal {
  std::string digits;
  int exponent = 0;
};

// factor * 10^exponent.
struct AmountUnit {
  uint64_t factor = 1;
  int exponent = 0;
};

absl::string_view ConsumeDigits(absl::string_view& text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

int ConsumeExponent(absl::string_view& text) {
  absl::string_view remaining = text;
  if (!absl::ConsumePrefix(&remaining, "e") && !absl::ConsumePrefix(&remaining, "E")) return 0;
  const bool negative = absl::ConsumePrefix(&remaining, "-");
  if (!negative) absl::ConsumePrefix(&remaining, "+");
  const absl::string_view digits = ConsumeDigits(remaining);
  if (digits.empty()) return 0;
  text = remaining;
  int magnitude = 0;
  if (!absl::SimpleAtoi(digits, &magnitude) || magnitude > kMaxExponent) magnitude = kMaxExponent;
  return negative ? -magnitude : magnitude;
}

// Returns empty `digits` if `text` does not start with a number.
Decimal ConsumeDecimal(absl::string_view& text) {
  absl::ConsumePrefix(&text, "+");
  const absl::string_view integer_digits = ConsumeDigits(text);
  const absl::string_view fraction = absl::ConsumePrefix(&text, ".") ? ConsumeDigits(text) : "";
  return {absl::StrCat(integer_digits, fraction),
          ConsumeExponent(text) - static_cast<int>(fraction.size())};
}

bool IsCountedInMebibytes(absl::string_view name) { return name == "mem" || name == "disk"; }

std::optional<AmountUnit> ParseUnitSuffix(absl::string_view name, absl::string_view suffix) {
  if (suffix.empty()) return AmountUnit{};
  if (!IsCountedInMebibytes(name)) {
    return suffix == "m" ? std::optional(AmountUnit{.exponent = -3}) : std::nullopt;
  }
  const std::string lower = absl::AsciiStrToLower(suffix);
  const size_t power = absl::string_view("kmgtp").find(lower.front());
  const std::string tail = lower.substr(1);
  if (power == absl::string_view::npos) return std::nullopt;
  if (!tail.empty() && tail != "i" && tail != "b" && tail != "ib") return std::nullopt;
  if (power == 0) return AmountUnit{.factor = 9'765'625, .exponent = -10};  // 1/1024.
  return AmountUnit{.factor = uint64_t{1} << (10 * (power - 1))};
}

// Strips leading zeros, so zero has empty `digits`.
void ScaleByUnit(Decimal& number, AmountUnit unit) {
  uint64_t carry = 0;
  for (char& digit : std::views::reverse(number.digits)) {
    carry += static_cast<uint64_t>(digit - '0') * unit.factor;
    digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  number.digits.insert(0, absl::StrCat(carry));
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  number.exponent += unit.exponent;
}

// Rounds half up. Returns Scalar::Unbounded() if the result has more than 18 digits.
Scalar RoundToThousandths(const Decimal& number) {
  const int digit_count = static_cast<int>(number.digits.size()) + number.exponent + 3;
  if (digit_count > 18) return Scalar::Unbounded();
  const auto get_digit = [&](int position) {
    const auto index = static_cast<size_t>(position);
    return position >= 0 && index < number.digits.size() ? number.digits[index] - '0' : 0;
  };
  int64_t count = 0;
  for (int position = 0; position < digit_count; ++position)
    count = count * 10 + get_digit(position);
  return Scalar::FromThousandths(count + (get_digit(digit_count) >= 5 ? 1 : 0));
}

const char* DescribeSuffixError(absl::string_view name, absl::string_view suffix) {
  if (absl::StrContains(suffix, ':')) return "is missing a separator; put ';' between entries";
  if (suffix.front() == '-') return "is not a number; write ranges in brackets, such as [1-5]";
  if (suffix.front() == ',') return "contains a comma; write numbers such as 1.5 or 1500";
  return IsCountedInMebibytes(name)
             ? "has an unknown unit; use K, M, G, T or P"
             : "has an unknown unit; this resource accepts only 'm' (thousandths)";
}

}  // namespace

absl::StatusOr<Scalar> ParseAmount(absl::string_view name, absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const auto make_error = [&](absl::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat("amount ", QuoteText(text), " ", reason));
  };
  if (text.empty()) {
    return absl::InvalidArgumentError(
        "resource amount is missing; write NAME:AMOUNT, such as cpus:4");
  }
  if (text.front() == '-') return make_error("must not be negative");
  absl::string_view remaining = text.substr(0, kMaxAmountBytes);
  Decimal number = ConsumeDecimal(remaining);
  if (number.digits.empty()) return make_error("is not a number");
  while (const size_t space = GetLeadingSpaceLength(remaining)) remaining.remove_prefix(space);
  const std::optional<AmountUnit> unit = ParseUnitSuffix(name, remaining);
  if (!unit) return make_error(DescribeSuffixError(name, remaining));
  if (text.size() > kMaxAmountBytes)
    return make_error(absl::StrCat("is longer than ", kMaxAmountBytes, " bytes"));
  ScaleByUnit(number, *unit);
  if (number.digits.empty()) return Scalar();
  const Scalar amount = RoundToThousandths(number);
  if (amount > kMaxScalar) return make_error("exceeds the maximum of 10^12");
  if (amount.is_zero()) return make_error("is below the minimum of 0.001");
  return amount;
}

}  // namespace allot
