#include "allot/core/fairness/sorter.h"

#include <algorithm>
#include <utility>

#include "allot/core/base/text.h"
#include "allot/core/fairness/quota_headroom.h"

namespace allot::core {
namespace {

constexpr auto kByShare = [](const RankKey& key) { return key.share; };

// `node` must have a child.
Node& GetFirstChild(const Node& node) {
  return node.only_child != nullptr ? *node.only_child : *node.children.front().key.node;
}

// Prefetches the best-ranked node `depth` levels below `top`. Returns the leaf that ends the path
// earlier, if any.
const Node* PrefetchDescendant(const Node& top, int depth) {
  const Node* node = &top;
  for (; depth > 0; --depth) {
    if (node->kind == Node::Kind::kLeaf) return node;
    if (node->only_child == nullptr && node->children.empty()) return nullptr;
    if (depth == 1 && node->kind == Node::Kind::kRole) {
      const auto& role = static_cast<const Role&>(*node);
      PrefetchFields(role.has_quota, role.quota);
    }
    node = &GetFirstChild(*node);
  }
  PrefetchFields(node->own_flags, node->key);
  return nullptr;
}

uint64_t ComputeLabelPrefix(const Node& child) {
  return ComputeSortPrefix(
      absl::string_view(child.label).substr(child.parent->common_prefix_length));
}

// Siblings often share a prefix, as in "worker-17". Their sort keys omit the common prefix.
void UpdateCommonPrefix(Node& parent, const std::string& new_label) {
  if (parent.children.empty()) {
    parent.common_prefix_length = static_cast<uint16_t>(new_label.size());
    return;
  }
  const auto common_length =
      std::ranges::mismatch(new_label, GetFirstChild(parent).label).in1 - new_label.begin();
  if (common_length >= parent.common_prefix_length) return;
  parent.common_prefix_length = static_cast<uint16_t>(common_length);
  parent.children.UpdateAll(kByShare, [](auto& entry) {
    Node& child = *entry.key.node;
    entry.key.label_prefix = child.key.label_prefix = ComputeLabelPrefix(child);
  });
}

uint64_t ComputeTieBreaker(const Node& node) {
  const ArrivalSequence longest_wait = node.summary.longest_wait;
  return static_cast<uint64_t>(longest_wait) + (longest_wait == kNoWait ? node.grant_count : 0);
}

}  // namespace

Sorter::Sorter(const Options& options, const ResourceNameTable& names,
               const DecayedUsageTracker& decayed_usage, Role& root)
    : names_(names),
      root_(root),
      policy_(MakeRankingPolicy(options.policy,
                                {names, decayed_usage, has_unit_without_, options.seed})) {}

void Sorter::AttachNode(Node& node, Node& parent) {
  node.parent = &parent;
  UpdateCommonPrefix(parent, node.label);
  node.key = {.label_prefix = ComputeLabelPrefix(node), .node = &node};
  parent.children.Insert({node.key, node.summary});
  if (parent.only_child != nullptr) MarkNodeDirty(*parent.only_child);
  parent.only_child = parent.children.size() == 1 ? &node : nullptr;
  MarkNodeDirty(node);
}

void Sorter::DetachNode(Node& node) {
  Node& parent = *node.parent;
  if (node.is_dirty) {
    Node* moved = parent.dirty_children.back();
    moved->dirty_index = node.dirty_index;
    parent.dirty_children[node.dirty_index] = moved;
    parent.dirty_children.pop_back();
  }
  parent.children.Erase(node.key);
  parent.only_child = parent.children.size() == 1 ? parent.children.front().key.node : nullptr;
  MarkNodeDirty(parent);
  if ((node.own_flags & subtree_flag::kNeedsSweep) != 0) sweep_requests_.Erase(node);
}

void Sorter::UpdateDirtyNodes() {
  policy_->OnBeforeUpdate(root_, totals_version_);
  UpdateDirtySubtree(root_);
}

// A node's address is known only after its parent is loaded, so prefetching is pipelined: the
// sibling of rank r is prefetched at a depth of 5 - r. The sibling of rank 1 is already being
// visited.
const Node* Sorter::PrefetchTopRankedNodes() const {
  constexpr int kPrefetchedSiblingCount = 5;
  const Node* branch = &root_;
  while (branch->only_child != nullptr) branch = branch->only_child;
  const Node* next_leaf = nullptr;
  int rank = 0;
  const auto prefetch_sibling = [&](const auto& entry) {
    ++rank;
    const Node* leaf =
        rank > 1 ? PrefetchDescendant(*entry.key.node, kPrefetchedSiblingCount - rank) : nullptr;
    if (next_leaf == nullptr) next_leaf = leaf;
    return rank < kPrefetchedSiblingCount;
  };
  branch->children.Scan([](const SubtreeSummary&) { return true; }, prefetch_sibling);
  return next_leaf;
}

size_t Sorter::SortAll() {
  RefreshFlags();
  return SortSubtree(root_);
}

size_t Sorter::SortSubtree(Node& node) {
  if (node.only_child != nullptr) return SortSubtree(*node.only_child);
  size_t ranked_count = node.sorted_version == shares_version_ ? 0 : node.children.size();
  SortChildrenIfStale(node);
  node.children.Scan(
      [](const SubtreeSummary& summary) {
        return (summary.flags & subtree_flag::kHasMultipleChildren) != 0;
      },
      [&](const auto& entry) {
        ranked_count += SortSubtree(*entry.key.node);
        return true;
      });
  return ranked_count;
}

void Sorter::SortChildren(Node& node) {
  node.sorted_version = shares_version_;
  node.children.UpdateAll(kByShare, [&](auto& entry) {
    Node& child = *entry.key.node;
    entry.key.share = child.key.share = policy_->ComputeShare(child);
  });
}

// Updates a dirty subtree in post-order.
void Sorter::UpdateDirtySubtree(Node& node) {
  if (!node.dirty_children.empty()) {
    if (node.only_child != nullptr) {
      UpdateDirtySubtree(*node.only_child);
    } else {
      ReinsertDirtyChildren(node);
    }
    node.dirty_children.erase(node.dirty_children.begin(), node.dirty_children.end());
  }
  node.is_dirty = false;
  UpdateSummary(node);
}

void Sorter::ReinsertDirtyChildren(Node& node) {
  const auto update_key = [&](Node& child) {
    child.key.share = policy_->ComputeShare(child);
    child.key.tie_breaker = ComputeTieBreaker(child);
  };
  for (Node* child : node.dirty_children) UpdateDirtySubtree(*child);
  if (node.dirty_children.size() > 8 + (node.children.size() / 4)) {
    node.children.UpdateAll(kByShare, [&](auto& entry) {
      Node& child = *entry.key.node;
      update_key(child);
      entry = {child.key, child.summary};
    });
    node.sorted_version = shares_version_;
    return;
  }
  for (Node* child : node.dirty_children) {
    node.children.Erase(child->key);
    update_key(*child);
    node.children.Insert({child->key, child->summary});
  }
}

void Sorter::UpdateSummary(Node& node) {
  SubtreeFlags& flags = node.summary.flags;
  if (node.kind == Node::Kind::kLeaf) {
    flags = 0;
  } else if (node.only_child != nullptr) {
    node.summary = node.only_child->summary;
  } else {
    node.summary = node.children.summary();
    if (!node.children.empty()) flags |= subtree_flag::kHasMultipleChildren;
  }
  flags |= node.own_flags;
  if ((flags & subtree_flag::kOpen) == 0) flags &= ~subtree_flag::kNeedsSweep;
  if (node.kind == Node::Kind::kRole) {
    Role& role = static_cast<Role&>(node);
    role.quota_state = role.IsBounded() ? ComputeQuotaState(role, names_) : QuotaState();
    flags = role.quota_state.ApplyToFlags(flags);
  }
  policy_->UpdateNode(node);
}

void Sorter::RequestSweep(Node& node) {
  if ((node.own_flags & subtree_flag::kNeedsSweep) != 0) sweep_requests_.Erase(node);
  sweep_requests_.PushBack(node);
  node.sweep_request_sequence = ++sweep_request_sequence_;
  SetOwnFlags(node, subtree_flag::kNeedsSweep, subtree_flag::kNeedsSweep);
}

void Sorter::EndSweep() {
  while (!sweep_requests_.empty() &&
         sweep_requests_.front()->sweep_request_sequence <= sweep_start_sequence_) {
    Node& node = *sweep_requests_.front();
    sweep_requests_.Erase(node);
    SetOwnFlags(node, subtree_flag::kNeedsSweep, 0);
  }
}

}  // namespace allot::core
