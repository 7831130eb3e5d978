#pragma once

#include <algorithm>
#include <cstdint>

#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// A bit mask of the properties of the leaves in a subtree, which lets a traversal prune subtrees
// without a matching leaf. A bit may be a false positive, but never a false negative.
using SubtreeFlags = uint64_t;

namespace subtree_flag {

// The low bits describe quota. Each of the first kDedicatedNameBitCount resource names has a bit
// that means "a leaf in this subtree has headroom for the name". All other names share one bit,
// which quota never clears.
inline constexpr uint32_t kDedicatedNameBitCount = 22;
inline constexpr SubtreeFlags kOtherNames = SubtreeFlags{1} << kDedicatedNameBitCount;
inline constexpr SubtreeFlags kAllNames = (kOtherNames << 1U) - 1;
constexpr SubtreeFlags FromNameId(NameId name) {
  return SubtreeFlags{1} << std::min(static_cast<uint32_t>(name), kDedicatedNameBitCount);
}
// These three bits behave like a resource name whose guarantee is unmet whenever any guarantee of
// the role is unmet.
inline constexpr SubtreeFlags kUntriedUnits = kOtherNames
                                              << 1U;  // Not yet tried in the first pass.
inline constexpr SubtreeFlags kWaitingUnits = kOtherNames << 2U;  // Includes tried units.
// In a queue that Placer::TryNarrowSearch() selected.
inline constexpr SubtreeFlags kCandidateUnits = kOtherNames << 3U;
inline constexpr SubtreeFlags kPseudoNames = kUntriedUnits | kWaitingUnits | kCandidateUnits;
inline constexpr uint32_t kQuotaBitCount = kDedicatedNameBitCount + 4;
inline constexpr SubtreeFlags kHeadroomMask = (SubtreeFlags{1} << kQuotaBitCount) - 1;

// The next kQuotaBitCount bits mirror the low bits, and mean "a leaf in this subtree has headroom
// for the name because of an unmet guarantee".
constexpr SubtreeFlags ToGuaranteeBits(SubtreeFlags headroom) { return headroom << kQuotaBitCount; }
constexpr SubtreeFlags ExtractGuaranteeBits(SubtreeFlags flags) {
  return (flags >> kQuotaBitCount) & kHeadroomMask;
}

inline constexpr SubtreeFlags kRanked = SubtreeFlags{1}
                                        << (2 * kQuotaBitCount);  // Not suppressed or inactive.
inline constexpr SubtreeFlags kOpen = kRanked << 1U;  // Can currently receive open offers.
inline constexpr SubtreeFlags kAcceptsRevocable = kRanked << 2U;
inline constexpr SubtreeFlags kHasOwnMinOffer = kRanked << 3U;
// Has units that have not yet failed placement.
inline constexpr SubtreeFlags kSchedulableUnits = kRanked << 4U;
// Some node has children to sort.
inline constexpr SubtreeFlags kHasMultipleChildren = kRanked << 5U;

// These flags can be set on a role, and then apply to every leaf in its subtree.
// Must be evaluated on all agents, including those that are not dirty.
inline constexpr SubtreeFlags kNeedsSweep = kRanked << 6U;
inline constexpr SubtreeFlags kSelected = kRanked << 7U;  // Selected for one traversal.
inline constexpr SubtreeFlags kInheritedMask = kNeedsSweep | kSelected;

// The leaf has a demand that is not bypassed (kNotBypassed), or that is bypassed (kBypassed).
inline constexpr SubtreeFlags kNotBypassed = kRanked << 8U;
inline constexpr SubtreeFlags kBypassed = kRanked << 9U;

// The flags that the SchedulingQueue sets.
inline constexpr SubtreeFlags kDemandMask =
    kPseudoNames | kSchedulableUnits | kNotBypassed | kBypassed;

}  // namespace subtree_flag

// A hash of an attribute and its value.
enum class AttributeHash : uint64_t {};

// A Bloom filter of attribute values, in which each value sets one bit in each 32-bit half. A leaf
// has the bits of the values that its constraints require, or all bits if it requires none.
struct AttributeBits {
  static constexpr AttributeBits MakeFull() { return {~uint64_t{0}}; }
  // A bit pair that no value maps to; see ConstraintIndex.
  static constexpr AttributeBits MakeMarker() { return FromBitIndexes(31, 31); }
  static constexpr AttributeBits FromHash(AttributeHash value) {
    const auto hash = static_cast<uint64_t>(value);
    return FromBitIndexes(hash % 31, hash / 31 % 31);
  }
  static constexpr AttributeBits FromBitIndexes(uint64_t low, uint64_t high) {
    return {uint64_t{1} << low | uint64_t{1} << (32 + high)};
  }

  // Returns false only if the two sets are disjoint.
  constexpr bool CanIntersect(AttributeBits other) const {
    const uint64_t common = bits & other.bits;
    return static_cast<uint32_t>(common) != 0 && (common >> 32U) != 0;
  }
  constexpr AttributeBits& operator|=(AttributeBits other) {
    bits |= other.bits;
    return *this;
  }
  friend bool operator==(AttributeBits, AttributeBits) = default;

  uint64_t bits = 0;
};

// Greater than any real arrival sequence, and low enough to add a grant count to; see RankKey.
inline constexpr ArrivalSequence kNoWait{uint64_t{1} << 63U};

// The aggregate of a subtree that a traversal tests before entering it.
struct SubtreeSummary {
  constexpr SubtreeSummary& operator|=(const SubtreeSummary& other) {
    flags |= other.flags;
    attribute_bits |= other.attribute_bits;
    longest_wait = std::min(longest_wait, other.longest_wait);
    return *this;
  }
  friend bool operator==(const SubtreeSummary&, const SubtreeSummary&) = default;

  SubtreeFlags flags = 0;
  AttributeBits attribute_bits;
  ArrivalSequence longest_wait = kNoWait;
};

// The resource names for which one role's quota determines the headroom in its subtree.
struct QuotaState {
  SubtreeFlags unmet_guarantee = 0;
  SubtreeFlags limit_committed = 0;  // Only unmet guarantees have headroom.
  SubtreeFlags limit_consumed = 0;   // There is no headroom.

  // Returns a role's flags, given the merged `child_flags` of its children.
  constexpr SubtreeFlags ApplyToFlags(SubtreeFlags child_flags) const {
    const SubtreeFlags guarantee_bits =
        (subtree_flag::ExtractGuaranteeBits(child_flags) | (child_flags & unmet_guarantee)) &
        ~limit_consumed;
    const SubtreeFlags headroom =
        ((child_flags & ~limit_committed) | (guarantee_bits & limit_committed)) &
        subtree_flag::kHeadroomMask & ~limit_consumed;
    return (child_flags & ~(subtree_flag::kHeadroomMask |
                            subtree_flag::ToGuaranteeBits(subtree_flag::kHeadroomMask))) |
           headroom | subtree_flag::ToGuaranteeBits(guarantee_bits);
  }
};

// The masks that a traversal accumulates from the ancestors of the current node.
struct TraversalContext {
  SubtreeFlags requires_guarantee = 0;
  SubtreeFlags limit_consumed = 0;
  SubtreeFlags inherited_flags = 0;

  constexpr TraversalContext EnterRole(const QuotaState& quota, SubtreeFlags own_flags) const {
    return {(requires_guarantee | quota.limit_committed) & ~quota.unmet_guarantee,
            limit_consumed | quota.limit_consumed,
            inherited_flags | (own_flags & subtree_flag::kInheritedMask)};
  }

  // Returns the `flags` of a subtree after applying the ancestors' masks.
  constexpr SubtreeFlags ComputeEffectiveFlags(SubtreeFlags flags) const {
    return ((flags & ~requires_guarantee) |
            (subtree_flag::ExtractGuaranteeBits(flags) & requires_guarantee) | inherited_flags) &
           ~limit_consumed;
  }
};

// Matches the leaves that have a flag in `any_of` and every flag in `all_of`, or a flag in
// `alternative_any_of`.
struct LeafPredicate {
  SubtreeFlags any_of = 0;
  SubtreeFlags all_of = 0;
  SubtreeFlags alternative_any_of = 0;
  // Set to an agent's bits to match only the leaves whose constraints the agent may satisfy.
  AttributeBits attribute_bits = AttributeBits::MakeFull();
  // If true, only headroom from an unmet guarantee counts.
  bool guarantee_only = false;

  constexpr bool Matches(const SubtreeSummary& summary, const TraversalContext& context) const {
    const SubtreeFlags effective_flags = context.ComputeEffectiveFlags(summary.flags);
    return ((effective_flags & any_of) != 0 && (effective_flags & all_of) == all_of &&
            attribute_bits.CanIntersect(summary.attribute_bits)) ||
           (effective_flags & alternative_any_of) != 0;
  }
};

}  // namespace allot::core
