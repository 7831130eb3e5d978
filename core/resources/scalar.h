#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string>

#include "absl/status/statusor.h"

namespace allot {

// An exact amount, counted in thousandths.
class Scalar {
 public:
  constexpr Scalar() = default;

  static constexpr Scalar FromThousandths(int64_t count) { return Scalar(count); }
  static constexpr Scalar FromUnits(int64_t count) { return Scalar(count * 1000); }
  // Greater than any amount that can exist.
  static constexpr Scalar Unbounded() { return Scalar(std::numeric_limits<int64_t>::max()); }

  // Rounds to the nearest thousandth. Rejects an `amount` that is negative, not finite, above
  // kMaxScalar, or nonzero but rounds to zero.
  static absl::StatusOr<Scalar> FromDouble(double amount);

  constexpr int64_t thousandths() const { return thousandths_; }
  constexpr int64_t whole_units() const { return thousandths_ / 1000; }
  constexpr bool is_zero() const { return thousandths_ == 0; }
  constexpr bool is_positive() const { return thousandths_ > 0; }
  constexpr double ToDouble() const { return static_cast<double>(thousandths_) / 1000; }

  // Exact, with no trailing zeros.
  std::string ToString() const;

  constexpr Scalar& operator+=(Scalar other) { return *this = *this + other; }
  constexpr Scalar& operator-=(Scalar other) { return *this = *this - other; }
  constexpr Scalar operator-() const { return Scalar(-thousandths_); }
  friend constexpr Scalar operator+(Scalar a, Scalar b) {
    return Scalar(a.thousandths_ + b.thousandths_);
  }
  friend constexpr Scalar operator-(Scalar a, Scalar b) {
    return Scalar(a.thousandths_ - b.thousandths_);
  }
  friend constexpr Scalar operator*(Scalar a, int64_t factor) {
    return Scalar(a.thousandths_ * factor);
  }
  friend constexpr auto operator<=>(Scalar, Scalar) = default;

 private:
  constexpr explicit Scalar(int64_t thousandths) : thousandths_(thousandths) {}

  int64_t thousandths_ = 0;
};

// The largest amount in one entry.
inline constexpr Scalar kMaxScalar = Scalar::FromUnits(1'000'000'000'000);
// The largest sum of one name. Nine such sums still fit a Scalar, so adding a few cannot overflow.
inline constexpr Scalar kMaxTotal = Scalar::FromUnits(1'000'000'000'000'000);

}  // namespace allot
