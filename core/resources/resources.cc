#include "allot/core/resources/resources.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "absl/strings/str_cat.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot {
namespace {

// Returns true if `a` and `b` are equivalent in canonical order: they can be merged or, if
// indivisible, are identical.
bool HasSameSortKey(const Resource& a, const Resource& b) {
  return a.kind == b.kind && (!a.kind.indivisible() || a.value == b.value);
}

// Returns the first entry in [`from`, `end`) that is not less than `entry`.
template <typename Iterator>
Iterator FindLowerBound(Iterator from, Iterator end, const Resource& entry) {
  if (from == end || !IsLessInCanonicalOrder(*from, entry)) return from;
  return std::lower_bound(from + 1, end, entry, IsLessInCanonicalOrder);
}

bool IsEmptyEntry(const Resource& entry) { return entry.value.empty(); }

// Merges pairwise, because adding many ranges or sets one at a time is O(n^2).
Value SumValues(std::span<Resource> entries) {
  for (size_t step = 1; step < entries.size(); step *= 2) {
    for (size_t i = 0; i + step < entries.size(); i += 2 * step) {
      entries[i].value.Add(std::exchange(entries[i + step].value, Value()));
    }
  }
  return std::move(entries.front().value);
}

void SortCanonically(std::span<Resource> entries) {
  if (!std::ranges::is_sorted(entries, IsLessInCanonicalOrder)) {
    std::ranges::sort(entries, IsLessInCanonicalOrder);
  }
}

absl::Status MakeKindError(const Kind& kind, absl::string_view reason) {
  return absl::InvalidArgumentError(
      absl::StrCat("resource ", QuoteText(ToString(kind)), " ", reason));
}

absl::Status ValidateEntrySize(const Resource& entry) {
  const Value& value = entry.value;
  if (value.type() != entry.kind.type()) {
    return MakeKindError(entry.kind,
                         absl::StrCat("has type ", ToString(entry.kind.type()),
                                      ", but its value has type ", ToString(value.type())));
  }
  if (value.is_scalar()) {
    if (value.scalar() >= Scalar() && value.scalar() <= kMaxScalar) return absl::OkStatus();
    return MakeKindError(entry.kind, absl::StrCat("has an amount of ", value.scalar().ToString(),
                                                  "; the amount must be from 0 to 10^12"));
  }
  const bool is_ranges = value.type() == ValueType::kRanges;
  const size_t size = is_ranges ? value.ranges().ranges().size() : value.items().items().size();
  if (size <= kMaxItems) return absl::OkStatus();
  return MakeKindError(
      entry.kind, absl::StrCat("has ", FormatWithCommas(size), is_ranges ? " ranges" : " items",
                               "; the maximum is ", FormatWithCommas(kMaxItems)));
}

// `entries` are in canonical order.
absl::Status ValidateEachName(const std::vector<Resource>& entries) {
  const Kind* first = nullptr;
  Scalar total;
  for (const auto& [kind, value] : entries) {
    if (first == nullptr || first->name() != kind.name()) {
      first = &kind;
      total = Scalar();
    }
    if (kind.type() != first->type()) {
      return absl::InvalidArgumentError(
          absl::StrCat("resource ", QuoteText(kind.name()),
                       " has conflicting value types: ", ToString(first->type()), " and ",
                       ToString(kind.type()), "; use one type for all of its entries"));
    }
    if (value.is_scalar()) total += value.scalar();
    if (total > kMaxTotal) {
      return absl::InvalidArgumentError(absl::StrCat("the total amount of resource ",
                                                     QuoteText(kind.name()),
                                                     " exceeds the maximum of 10^15"));
    }
  }
  return absl::OkStatus();
}

void AddToFingerprint(const Value& value, Fingerprint& fingerprint_builder) {
  if (value.is_scalar()) {
    fingerprint_builder.Add(static_cast<uint64_t>(value.scalar().thousandths()));
  } else if (value.type() == ValueType::kRanges) {
    fingerprint_builder.Add(value.ranges().ranges().size());
    for (const Range& range : value.ranges().ranges())
      fingerprint_builder.Add(range.begin).Add(range.end);
  } else {
    fingerprint_builder.Add(value.items().CountItems());
    for (const std::string& item : value.items().items()) fingerprint_builder.Add(item);
  }
}

}  // namespace

absl::StatusOr<Resources> Resources::FromEntries(std::vector<Resource> entries) {
  if (entries.size() > kMaxEntries) {
    return absl::InvalidArgumentError(
        absl::StrCat("too many resource entries (", FormatWithCommas(entries.size()),
                     "); the maximum is ", FormatWithCommas(kMaxEntries)));
  }
  for (const Resource& entry : entries) ALLOT_RETURN_IF_ERROR(ValidateEntrySize(entry));
  std::erase_if(entries, IsEmptyEntry);
  SortCanonically(entries);
  ALLOT_RETURN_IF_ERROR(ValidateEachName(entries));
  Resources merged = FromValidEntries(std::move(entries));
  for (const Resource& entry : merged) ALLOT_RETURN_IF_ERROR(ValidateEntrySize(entry));
  return merged;
}

Resources Resources::FromValidEntries(std::vector<Resource> entries) {
  Builder builder;
  for (Resource& entry : entries) builder.Add(entry.kind, std::exchange(entry.value, Value()));
  return std::move(builder).Build();
}

void Resources::Builder::SortAndMerge() {
  SortCanonically(*entries_);
  for (Resource* first = entries_->begin(); first != entries_->end();) {
    Resource* last = first + 1;
    while (last != entries_->end() && !first->kind.indivisible() && last->kind == first->kind)
      ++last;
    if (last - first > 1) first->value = SumValues({first, last});
    first = last;
  }
  built_.DropEmptyEntries();
}

void Resources::DropEmptyEntries() {
  Entries& entries = entries_.GetMutable();
  entries.erase(std::remove_if(entries.begin(), entries.end(), IsEmptyEntry), entries.end());
  if (entries.empty()) entries_ = {};
}

void Resources::Remove(const Resources& subtrahend) {
  if (entries_ == subtrahend.entries_) entries_ = {};
  if (empty() || subtrahend.empty()) return;
  Entries& entries = entries_.GetMutable();
  Resource* it = entries.begin();
  for (const Resource& removed : subtrahend) {
    it = FindLowerBound(it, entries.end(), removed);
    if (it != entries.end() && HasSameSortKey(*it, removed)) (it++)->value.Remove(removed.value);
  }
  DropEmptyEntries();
}

bool operator==(const Resources& a, const Resources& b) {
  return a.entries_ == b.entries_ || std::ranges::equal(a, b);
}

bool Resources::Contains(const Resources& other) const {
  const Resource* it = begin();
  for (const Resource& entry : other) {
    it = FindLowerBound(it, end(), entry);
    if (it == end() || !HasSameSortKey(*it, entry) || !it->value.Contains(entry.value))
      return false;
    ++it;
  }
  return true;
}

bool Resources::Contains(const Resource& entry) const {
  if (entry.value.empty()) return true;
  const Resource* it = FindLowerBound(begin(), end(), entry);
  return it != end() && HasSameSortKey(*it, entry) && it->value.Contains(entry.value);
}

void Resources::Add(const Resource& entry) {
  if (entry.value.empty()) return;
  Entries& entries = entries_.GetMutable();
  Resource* it = FindLowerBound(entries.begin(), entries.end(), entry);
  if (it != entries.end() && !entry.kind.indivisible() && it->kind == entry.kind) {
    it->value.Add(entry.value);
  } else {
    entries.insert(it, entry);
  }
}

void Resources::Add(const Resources& other) {
  if (other.empty()) return;
  if (empty()) {
    entries_ = other.entries_;
    return;
  }
  Entries& entries = entries_.GetMutable();
  Entries unmatched;
  Resource* it = entries.begin();
  for (const Resource& entry : other) {
    it = FindLowerBound(it, entries.end(), entry);
    if (it != entries.end() && !entry.kind.indivisible() && it->kind == entry.kind) {
      (it++)->value.Add(entry.value);
    } else {
      unmatched.push_back(entry);
    }
  }
  if (unmatched.empty()) return;
  Entries merged;
  merged.reserve(entries.size() + unmatched.size());
  std::merge(std::move_iterator(entries.begin()), std::move_iterator(entries.end()),
             std::move_iterator(unmatched.begin()), std::move_iterator(unmatched.end()),
             std::back_inserter(merged), IsLessInCanonicalOrder);
  entries = std::move(merged);
}

Resources Resources::Difference(const Resources& other) const {
  Resources difference = *this;
  difference.Remove(other);
  return difference;
}

Resources Resources::FilterEntries(absl::FunctionRef<bool(const Resource&)> predicate) const {
  Resources filtered;
  for (const Resource& entry : *this) {
    if (predicate(entry)) filtered.entries_.GetMutable().push_back(entry);
  }
  return filtered;
}

Resources Resources::ToDeclared() const {
  Builder declared;
  for (const auto& [kind, value] : *this) {
    if (!kind.revocable()) declared.Add(kind.ToDeclared(), value);
  }
  return std::move(declared).Build();
}

Quantities Resources::ToQuantities() const {
  Quantities quantities;
  const Resource* previous = nullptr;
  for (const Resource& entry : *this) {
    const bool shared_copy = entry.kind.shared() && previous != nullptr && *previous == entry;
    if (entry.value.is_scalar() && !shared_copy) {
      quantities.Add(entry.kind.name(), entry.value.scalar());
    }
    previous = &entry;
  }
  return quantities;
}

uint64_t Resources::fingerprint() const {
  Fingerprint fingerprint_builder;
  for (const auto& [kind, value] : *this)
    AddToFingerprint(value, fingerprint_builder.Add(kind.fingerprint()));
  return fingerprint_builder.value();
}

}  // namespace allot
