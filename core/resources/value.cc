#include "allot/core/resources/value.h"

namespace allot {

const char* ToString(ValueType type) {
  if (type == ValueType::kScalar) return "scalar";
  return type == ValueType::kRanges ? "ranges" : "set";
}

Scalar Value::CountItems() const {
  const uint64_t count =
      type() == ValueType::kRanges ? ranges().CountItems() : items().CountItems();
  return Scalar::FromUnits(
      static_cast<int64_t>(std::min<uint64_t>(count, kMaxScalar.whole_units())));
}

bool Value::ContainsItems(const Value& other) const {
  return type() == ValueType::kRanges ? ranges().Contains(other.ranges())
                                      : items().Contains(other.items());
}

void Value::AddItems(const Value& other) {
  if (type() == ValueType::kRanges) {
    ranges_ = ranges_.Union(other.ranges());
  } else {
    items_ = items().Union(other.items());
  }
}

void Value::RemoveItems(const Value& other) {
  if (type() == ValueType::kRanges) {
    ranges_ = ranges_.Difference(other.ranges());
  } else {
    items_ = items().Difference(other.items());
  }
}

Value Value::GetFirstItems(Scalar amount) const {
  // GetAmount() is capped at kMaxScalar, so that amount means all items.
  if (amount >= kMaxScalar) return *this;
  const auto count = static_cast<uint64_t>(std::max<int64_t>(amount.whole_units(), 0));
  return type() == ValueType::kRanges ? Value(ranges().GetFirstItems(count))
                                      : Value(items().GetFirstItems(count));
}

}  // namespace allot
