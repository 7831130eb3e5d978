#include "allot/core/resources/quantities.h"

#include <algorithm>

namespace allot {

Quantities& Quantities::operator+=(const Quantities& other) {
  for (const auto& [name, amount] : other) Add(name, amount);
  return *this;
}

bool Quantities::Covers(const Quantities& other) const {
  return std::ranges::all_of(
      other, [&](const auto& required) { return Get(required.first) >= required.second; });
}

}  // namespace allot
