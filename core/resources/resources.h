#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/base/ref_ptr.h"
#include "allot/core/resources/kind.h"
#include "allot/core/resources/quantities.h"
#include "allot/core/resources/value.h"

namespace allot {

inline constexpr size_t kMaxEntries = 20'000;
// Maximum number of ranges or items in one entry.
inline constexpr size_t kMaxItems = 65'536;

// One resource entry. The type of `value` equals `kind.type()`.
struct Resource {
  Kind kind;
  Value value;

  friend bool operator==(const Resource&, const Resource&) = default;
};

// Canonical order: by kind, and indivisible entries of the same kind by size.
inline bool IsLessInCanonicalOrder(const Resource& a, const Resource& b) {
  const auto order = a.kind <=> b.kind;
  return order != 0 ? order < 0 : a.kind.indivisible() && a.value.scalar() < b.value.scalar();
}

// Resources of ONE agent, in canonical order, with no empty entry. Entries of the same kind are
// merged, except indivisible ones, which remain separate copies. To sum over agents, convert to
// Quantities first: port 80 on two agents is two ports, and a union would lose one.
//
// Copy-on-write: an offer, its event and its filter share one list of entries.
class Resources {
 public:
  // Builds from already validated entries in any order. O(n) if they are added in canonical order.
  class Builder;

  // Validates untrusted input. Rejects a name with two value types, a value whose type differs from
  // its kind's, and anything above kMaxEntries, kMaxItems, kMaxScalar (after merging) or kMaxTotal
  // (per name).
  static absl::StatusOr<Resources> FromEntries(std::vector<Resource> entries);
  // Skips validation, like Builder.
  static Resources FromValidEntries(std::vector<Resource> entries);

  bool empty() const { return !entries_; }
  size_t size() const { return entries_ ? entries_->size() : 0; }
  const Resource* begin() const { return entries_ ? entries_->data() : nullptr; }
  const Resource* end() const { return begin() + size(); }

  // An indivisible entry is contained only by an equal entry, and each copy must match a separate
  // copy.
  bool Contains(const Resources& other) const;
  bool Contains(const Resource& entry) const;

  // The argument must come from the same agent as this.
  void Add(const Resource& entry);
  void Add(const Resources& other);
  // Returns FailedPrecondition, naming the missing resources, and changes nothing unless this
  // contains `other`.
  absl::Status Subtract(const Resources& other);
  // Returns the resources in this that are not in `other`.
  Resources Difference(const Resources& other) const;

  Resources FilterEntries(absl::FunctionRef<bool(const Resource&)> predicate) const;
  // Returns the declared resources of an agent with this total: the non-revocable entries, with
  // dynamic reservations and volumes undone.
  Resources ToDeclared() const;

  // Scalar totals over all kinds, revocable ones included. Copies of a shared volume count once.
  Quantities ToQuantities() const;
  // A Fingerprint of every entry.
  uint64_t fingerprint() const;

  friend bool operator==(const Resources& a, const Resources& b);

 private:
  using Entries = absl::InlinedVector<Resource, 4>;

  // Subtracts `subtrahend`, ignoring any part that this does not contain.
  void Remove(const Resources& subtrahend);
  void DropEmptyEntries();

  RefPtr<Entries> entries_;  // Null when empty.
};

class Resources::Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  void Add(const Kind& kind, const Value& value) {
    if (value.empty()) return;
    if (entries_ == nullptr) entries_ = &built_.entries_.GetMutable();
    if (!entries_->empty() && !(entries_->back().kind < kind)) is_canonical_ = false;
    entries_->emplace_back(kind, value);
  }

  Resources Build() && {
    if (!is_canonical_) SortAndMerge();
    return std::move(built_);
  }

 private:
  void SortAndMerge();

  Resources built_;
  Entries* entries_ = nullptr;
  bool is_canonical_ = true;
};

}  // namespace allot
