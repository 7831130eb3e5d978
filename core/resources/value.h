#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <memory>
#include <utility>

#include "allot/core/resources/item_set.h"
#include "allot/core/resources/ranges.h"
#include "allot/core/resources/scalar.h"

namespace allot {

enum class ValueType : uint8_t { kScalar, kRanges, kSet };

// "scalar", "ranges" or "set".
const char* ToString(ValueType type);

// The amount of a resource: a scalar, ranges or a set. Both operands of an operation must have the
// same type.
class Value {
 public:
  Value() : scalar_() {}
  // NOLINTBEGIN(google-explicit-constructor): each of these is a value.
  Value(Scalar scalar) : scalar_(scalar) {}
  Value(Ranges ranges) : type_(ValueType::kRanges), ranges_(std::move(ranges)) {}
  Value(ItemSet items) : type_(ValueType::kSet), items_(std::move(items)) {}
  // NOLINTEND(google-explicit-constructor)

  Value(const Value& other) { ConstructFrom(other); }
  Value(Value&& other) noexcept { ConstructFrom(std::move(other)); }
  Value& operator=(Value other) noexcept {
    DestroyItems();
    ConstructFrom(std::move(other));
    return *this;
  }
  ~Value() { DestroyItems(); }

  static Value MakeEmpty(ValueType type) {
    if (type == ValueType::kScalar) return Scalar();
    return type == ValueType::kRanges ? Value(Ranges()) : Value(ItemSet());
  }

  ValueType type() const { return type_; }
  bool is_scalar() const { return type_ == ValueType::kScalar; }
  // Each accessor requires that type() matches.
  Scalar scalar() const {
    assert(is_scalar());
    return scalar_;
  }
  const Ranges& ranges() const {
    assert(type_ == ValueType::kRanges);
    return ranges_;
  }
  const ItemSet& items() const {
    assert(type_ == ValueType::kSet);
    return items_;
  }

  bool empty() const {
    if (is_scalar()) return scalar().is_zero();
    return type() == ValueType::kRanges ? ranges().empty() : items().empty();
  }

  // Prefetches the memory that a copy accesses.
  void Prefetch() const {
    if (type_ == ValueType::kRanges) ranges_.Prefetch();
  }

  // Returns the scalar, or the number of items capped at kMaxScalar.
  Scalar GetAmount() const { return is_scalar() ? scalar() : CountItems(); }

  bool Contains(const Value& other) const {
    return is_scalar() ? scalar() >= other.scalar() : ContainsItems(other);
  }

  // Adds scalars, or computes the union of ranges or sets.
  void Add(const Value& other) {
    if (is_scalar()) {
      scalar_ += other.scalar();
    } else {
      AddItems(other);
    }
  }

  // Subtracts `other`, ignoring any part that this does not contain.
  void Remove(const Value& other) {
    if (is_scalar()) {
      scalar_ -= std::min(scalar(), other.scalar());
    } else {
      RemoveItems(other);
    }
  }

  // Returns at most `amount` of this value. For ranges and sets, returns the first items, with
  // `amount` rounded down.
  Value TruncateTo(Scalar amount) const {
    return is_scalar() ? Value(std::min(scalar(), amount)) : GetFirstItems(amount);
  }

  friend bool operator==(const Value& a, const Value& b) {
    if (a.type_ != b.type_) return false;
    if (a.is_scalar()) return a.scalar_ == b.scalar_;
    return a.type_ == ValueType::kRanges ? a.ranges_ == b.ranges_ : a.items_ == b.items_;
  }

 private:
  template <typename Other>
  void ConstructFrom(Other&& other) {
    type_ = other.type_;
    if (is_scalar()) {
      std::construct_at(&scalar_, other.scalar_);
    } else if (type_ == ValueType::kRanges) {
      std::construct_at(&ranges_, std::forward<Other>(other).ranges_);
    } else {
      std::construct_at(&items_, std::forward<Other>(other).items_);
    }
  }
  void DestroyItems() {
    if (is_scalar()) return;
    if (type_ == ValueType::kRanges) {
      std::destroy_at(&ranges_);
    } else {
      std::destroy_at(&items_);
    }
  }

  Scalar CountItems() const;
  bool ContainsItems(const Value& other) const;
  void AddItems(const Value& other);
  void RemoveItems(const Value& other);
  Value GetFirstItems(Scalar amount) const;

  // A tagged union, because copying a std::variant costs a function call and each offer copies
  // about a dozen values.
  ValueType type_ = ValueType::kScalar;
  union {
    Scalar scalar_;
    Ranges ranges_;
    ItemSet items_;
  };
};

}  // namespace allot
