#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "allot/core/base/prefetch.h"
#include "allot/core/config/options.h"
#include "allot/core/containers/intrusive_list.h"
#include "allot/core/fairness/node.h"
#include "allot/core/fairness/policy.h"
#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// Keeps the children of every role tree node in fair-share order, and traverses the leaves in rank
// order.
//
// Sorting is lazy in two ways. A change only marks the path to the root dirty, and dirty nodes are
// re-sorted when the next traversal starts, so grants do not alter the order during a traversal. A
// change in the cluster totals affects every share, but a node's children are re-sorted only when a
// traversal enters that node.
class Sorter {
 public:
  Sorter(const Options& options, const ResourceNameTable& names,
         const DecayedUsageTracker& decayed_usage, Role& root);

  const RankingPolicy& policy() const { return *policy_; }
  // Must be set before any leaf has units.
  void set_has_unit_without(UnitAvoidsNamesCallback callback) {
    has_unit_without_ = std::move(callback);
  }

  void AttachNode(Node& node, Node& parent);
  // `node` must have no children.
  void DetachNode(Node& node);

  void OnTotalsChanged() {
    ++totals_version_;
    OnDecayedUsageChanged();
    MarkNodeDirty(root_);
  }
  void OnDecayedUsageChanged() { ++shares_version_; }
  // Replaces the bits of `node.own_flags` in `mask` with `value`.
  static void SetOwnFlags(Node& node, SubtreeFlags mask, SubtreeFlags value) {
    const SubtreeFlags own_flags = (node.own_flags & ~mask) | value;
    if (std::exchange(node.own_flags, own_flags) != own_flags) MarkNodeDirty(node);
  }

  // Sets the attribute values that the constraints of `leaf` require.
  static void SetAttributeBits(Node& leaf, AttributeBits attribute_bits) {
    if (std::exchange(leaf.summary.attribute_bits, attribute_bits) != attribute_bits)
      MarkNodeDirty(leaf);
  }

  // Sets the arrival sequence of the longest-waiting demand of `leaf`.
  static void SetLongestWait(Node& leaf, ArrivalSequence sequence) {
    if (std::exchange(leaf.summary.longest_wait, sequence) != sequence) MarkNodeDirty(leaf);
  }

  // Updates the dirty nodes and returns the flags of the whole tree.
  SubtreeFlags RefreshFlags() {
    if (root_.is_dirty) UpdateDirtyNodes();
    return root_.summary.flags;
  }
  // Eagerly performs all sorting that traversals would do lazily. Returns the number of nodes
  // re-ranked because the totals changed.
  size_t SortAll();

  // Calls `visit(leaf)` in rank order for each leaf that matches `predicate`, until `visit` returns
  // false. `visit` may modify `predicate`, grant resources and mark nodes dirty; it must not attach
  // or detach nodes or start another traversal.
  template <typename Visit>
  void TraverseLeaves(const LeafPredicate& predicate, Visit visit) {
    RefreshFlags();
    const TraversalContext context{.requires_guarantee =
                                       predicate.guarantee_only ? subtree_flag::kHeadroomMask : 0};
    if (predicate.Matches(root_.summary, context))
      TraverseSubtree(root_, context, predicate, visit);
  }

  // Prefetches the nodes that the next few traversals are likely to enter. Returns the leaf that is
  // likely to rank second, or null.
  const Node* PrefetchTopRankedNodes() const;

  // Requests that all agents be evaluated for the leaves under `node`, because a change unrelated
  // to agents may allow them more resources. A sweep over the agents satisfies the requests made
  // before it began.
  void RequestSweep(Node& node);
  bool IsSweepRequested() const { return !sweep_requests_.empty(); }
  void BeginSweep() { sweep_start_sequence_ = sweep_request_sequence_; }
  void EndSweep();

 private:
  template <typename Visit>
  bool TraverseSubtree(Node& node, TraversalContext context, const LeafPredicate& predicate,
                       Visit& visit) {
    if (node.kind == Node::Kind::kRole) {
      context = context.EnterRole(static_cast<Role&>(node).quota_state, node.own_flags);
    }
    const auto matches_predicate = [&](const SubtreeSummary& summary) {
      return predicate.Matches(summary, context);
    };
    const auto visit_child = [&](Node& child) {
      return child.kind == Node::Kind::kLeaf ? visit(child)
                                             : TraverseSubtree(child, context, predicate, visit);
    };
    if (Node* child = node.only_child)
      return !matches_predicate(child->summary) || visit_child(*child);

    SortChildrenIfStale(node);
    const Node* last_visited = nullptr;
    const bool reached_end = node.children.Scan(matches_predicate, [&](const auto& entry) {
      last_visited = entry.key.node;
      return visit_child(*entry.key.node);
    });
    policy_->OnTraversalEnd(node, reached_end ? nullptr : last_visited);
    return reached_end;
  }

  void SortChildrenIfStale(Node& node) {
    if (node.sorted_version != shares_version_) SortChildren(node);
  }
  void SortChildren(Node& node);
  size_t SortSubtree(Node& node);
  void UpdateDirtyNodes();
  void UpdateDirtySubtree(Node& node);
  void ReinsertDirtyChildren(Node& node);
  void UpdateSummary(Node& node);

  const ResourceNameTable& names_;
  Role& root_;
  UnitAvoidsNamesCallback has_unit_without_;
  std::unique_ptr<RankingPolicy> policy_;
  uint64_t totals_version_ = 1;
  uint64_t shares_version_ = 1;  // Incremented when all shares become stale.

  IntrusiveList<Node, &Node::sweep_link> sweep_requests_;  // Ordered by `sweep_request_sequence`.
  uint64_t sweep_start_sequence_ = 0;
  uint64_t sweep_request_sequence_ = 0;
};

}  // namespace allot::core
