#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "allot/core/base/check.h"
#include "allot/core/containers/bucket_sort.h"

namespace allot::core {

// An ordered set whose scans can skip subtrees. Each entry has a unique `key` and a `summary`; `|=`
// merges two summaries into one that satisfies every predicate that either operand satisfies.
// Implemented as a B-tree in which a scan prunes a block by its merged summary.
template <typename Key, typename Summary>
class SummarizedSet {
 public:
  struct Entry {
    Key key;
    Summary summary;
  };

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // The merged summary of all entries.
  const Summary& summary() const { return root_.summary; }

  // The set must not be empty.
  const Entry& front() const {
    const Block* block = &root_;
    while (block->entries.empty()) block = &block->blocks.front();
    return block->entries.front();
  }

  void Insert(const Entry& entry) {
    if (size_++ == 0) root_.key = entry.key;
    InsertIntoBlock(root_, entry);
    if (root_.CountChildren() <= kMaxChildren) return;
    std::vector<Block> halves(2);
    halves[1] = SplitBlock(root_);
    halves[0] = std::move(root_);
    root_ = MakeSummarizedBlock({.blocks = std::move(halves)});
  }

  void Erase(const Key& key) {
    EraseFromBlock(root_, key);
    --size_;
    while (root_.blocks.size() == 1) root_ = Block(std::move(root_.blocks.front()));
  }

  // Calls `update` on every entry and restores the order; O(n) if the order is unchanged. Keys must
  // be ordered primarily by `get_sort_value`.
  void UpdateAll(auto get_sort_value, auto update) {
    bool is_sorted = true;
    const Key* previous = nullptr;
    UpdateEntries(root_, [&](Entry& entry) {
      update(entry);
      is_sorted = is_sorted && (previous == nullptr || *previous < entry.key);
      previous = &entry.key;
    });
    if (is_sorted) return;
    std::vector<Entry> all_entries;
    all_entries.reserve(size_);
    AppendEntries(root_, all_entries);
    all_entries = BucketSort(
        std::move(all_entries),
        [&](const Entry& entry) -> double { return get_sort_value(entry.key); },
        [](const Entry& a, const Entry& b) { return a.key < b.key; });
    auto next = all_entries.begin();
    UpdateEntries(root_, [&](Entry& entry) { entry = *next++; });
  }

  // Each scan calls `visit` in key order on the entries whose summary satisfies `matches`, until
  // `visit` returns false. Returns true if the scan completed. The set must not be modified during
  // a scan.

  bool Scan(const auto& matches, const auto& visit) const {
    return ScanBlock(
        root_, [](const auto& children) { return std::span(children); }, matches, visit);
  }

  // Scans the keys in [from, to) in ascending order.
  bool ScanAscending(const Key& from, const Key& to, const auto& matches, const auto& visit) const {
    return ScanBlock(
        root_, [&](const auto& children) { return SelectRange(children, from, to); }, matches,
        visit);
  }

  // Scans the keys in [from, to) in descending order.
  bool ScanDescending(const Key& from, const Key& to, const auto& matches,
                      const auto& visit) const {
    const auto select_children = [&](const auto& children) {
      return std::views::reverse(SelectRange(children, from, to));
    };
    return ScanBlock(root_, select_children, matches, visit);
  }

 private:
  static constexpr size_t kMaxChildren = 16;

  // A B-tree node, whose children are either all entries or all blocks. Only the root can be empty.
  struct Block {
    size_t CountChildren() const { return entries.size() + blocks.size(); }

    std::vector<Entry> entries;
    std::vector<Block> blocks;
    Summary summary{};
    Key key{};  // The largest key in the block.
  };

  static auto FindLowerBound(auto& children, const Key& key) {
    // Fast path: keys are most often erased from the front.
    if (children.empty() || !(children.front().key < key)) return children.begin();
    return std::partition_point(children.begin() + 1, children.end(),
                                [&](const auto& child) { return child.key < key; });
  }

  static std::span<const Entry> SelectRange(const std::vector<Entry>& entries, const Key& from,
                                            const Key& to) {
    const auto first = FindLowerBound(entries, from);
    return {first, std::max(first, FindLowerBound(entries, to))};
  }

  static std::span<const Block> SelectRange(const std::vector<Block>& blocks, const Key& from,
                                            const Key& to) {
    const auto first = FindLowerBound(blocks, from);
    const auto last = std::max(first, FindLowerBound(blocks, to));
    return {first, last == blocks.end() ? last : last + 1};
  }

  static bool ScanBlock(const Block& block, const auto& select_children, const auto& matches,
                        const auto& visit) {
    // NOLINTBEGIN(readability-use-anyofallof): the algorithms keep `visit` from being inlined.
    for (const Entry& entry : select_children(block.entries)) {
      if (matches(entry.summary) && !visit(entry)) return false;
    }
    for (const Block& child : select_children(block.blocks)) {
      if (matches(child.summary) && !ScanBlock(child, select_children, matches, visit))
        return false;
    }
    // NOLINTEND(readability-use-anyofallof)
    return true;
  }

  // May leave `block` with kMaxChildren + 1 children; the caller splits it.
  static void InsertIntoBlock(Block& block, const Entry& entry) {
    block.summary |= entry.summary;
    const bool is_last = block.key < entry.key;
    if (is_last) block.key = entry.key;
    if (block.blocks.empty()) {
      auto& entries = block.entries;
      entries.insert(is_last ? entries.end() : FindLowerBound(entries, entry.key), entry);
      return;
    }
    const auto child = is_last ? block.blocks.end() - 1 : FindLowerBound(block.blocks, entry.key);
    InsertIntoBlock(*child, entry);
    if (child->CountChildren() > kMaxChildren) block.blocks.insert(child + 1, SplitBlock(*child));
  }

  static void EraseFromBlock(Block& block, const Key& key) {
    if (block.blocks.empty()) {
      const auto entry = std::ranges::find(block.entries, key, &Entry::key);
      CheckInvariant(entry != block.entries.end(), "the key to erase is in the set");
      block.entries.erase(entry);
      UpdateBlockAfterErase(block, block.entries);
      return;
    }
    const auto child = FindLowerBound(block.blocks, key);
    CheckInvariant(child != block.blocks.end(), "the key to erase is in the set");
    EraseFromBlock(*child, key);
    if (child->CountChildren() == 0) block.blocks.erase(child);
    UpdateBlockAfterErase(block, block.blocks);
  }

  // Updates the key and summary of `block` after an erase. Most erases do not change the summary,
  // so the loop usually exits after a few children.
  static void UpdateBlockAfterErase(Block& block, const auto& children) {
    if (!children.empty()) block.key = children.back().key;
    Summary merged{};
    for (const auto& child : std::views::reverse(children)) {
      merged |= child.summary;
      if (merged == block.summary) return;
    }
    block.summary = merged;
  }

  static void RecomputeSummary(Block& block) {
    block.summary = {};
    for (const Entry& entry : block.entries) block.summary |= entry.summary;
    for (const Block& child : block.blocks) block.summary |= child.summary;
    if (!block.entries.empty()) block.key = block.entries.back().key;
    if (!block.blocks.empty()) block.key = block.blocks.back().key;
  }

  static Block MakeSummarizedBlock(Block block) {
    RecomputeSummary(block);
    return block;
  }

  template <typename Child>
  static std::vector<Child> TakeUpperHalf(std::vector<Child>& children) {
    std::vector<Child> upper;
    if (children.empty()) return upper;
    upper.reserve(kMaxChildren + 1);
    std::move(children.begin() + (kMaxChildren / 2), children.end(), std::back_inserter(upper));
    children.resize(kMaxChildren / 2);
    return upper;
  }

  static Block SplitBlock(Block& block) {
    Block upper = MakeSummarizedBlock({TakeUpperHalf(block.entries), TakeUpperHalf(block.blocks)});
    RecomputeSummary(block);
    return upper;
  }

  static void AppendEntries(const Block& block, std::vector<Entry>& all_entries) {
    all_entries.insert(all_entries.end(), block.entries.begin(), block.entries.end());
    for (const Block& child : block.blocks) AppendEntries(child, all_entries);
  }

  static void UpdateEntries(Block& block, const auto& update) {
    for (Entry& entry : block.entries) update(entry);
    for (Block& child : block.blocks) UpdateEntries(child, update);
    RecomputeSummary(block);
  }

  size_t size_ = 0;
  Block root_;
};

}  // namespace allot::core
