#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/strings/string_view.h"

#include "allot/core/resources/scalar.h"

namespace allot {

using AmountsByName = std::map<std::string, Scalar, std::less<>>;

// Maps resource names to amounts. An absent name has the amount `kDefaultThousandths`, and that
// amount is never stored.
template <int64_t kDefaultThousandths>
class SparseAmounts {
 public:
  Scalar Get(absl::string_view name) const {
    const auto found = amounts_.find(name);
    return found == amounts_.end() ? kDefault : found->second;
  }

  void Set(absl::string_view name, Scalar amount) {
    const auto found = amounts_.find(name);
    if (found == amounts_.end()) {
      if (amount != kDefault) amounts_.emplace(name, amount);
    } else if (amount == kDefault) {
      amounts_.erase(found);
    } else {
      found->second = amount;
    }
  }

  bool empty() const { return amounts_.empty(); }
  size_t size() const { return amounts_.size(); }
  auto begin() const { return amounts_.begin(); }
  auto end() const { return amounts_.end(); }

  friend bool operator==(const SparseAmounts&, const SparseAmounts&) = default;

 private:
  static constexpr Scalar kDefault = Scalar::FromThousandths(kDefaultThousandths);

  AmountsByName amounts_;
};

// Scalar totals by name: the only form in which resources of different agents may be added.
// An absent name is zero, and zeros are dropped.
class Quantities : public SparseAmounts<0> {
 public:
  Quantities() = default;

  void Add(absl::string_view name, Scalar amount) { Set(name, Get(name) + amount); }
  Quantities& operator+=(const Quantities& other);

  // Returns true if, for every name, this has at least the amount that `other` has.
  bool Covers(const Quantities& other) const;
};

// Upper bounds by name. An absent name is unbounded; a bound of zero is stored, and allows nothing.
using Limits = SparseAmounts<Scalar::Unbounded().thousandths()>;

}  // namespace allot
