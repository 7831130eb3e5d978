#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"

#include "allot/core/base/prefetch.h"
#include "allot/core/containers/intrusive_list.h"
#include "allot/core/containers/summarized_set.h"
#include "allot/core/fairness/resource_name_table.h"
#include "allot/core/fairness/subtree_flags.h"
#include "allot/core/specs.h"

namespace allot::core {

struct DecayedUsage;
struct Node;

// Orders siblings by share, then longest wait, then grant count, then label.
struct RankKey {
  double share = 0;
  // The unique arrival sequence of the node's longest wait or, if no demand is waiting, kNoWait
  // plus its grant count.
  uint64_t tie_breaker = 0;
  // The label bytes after the parent's common prefix. Resolves most ties.
  uint64_t label_prefix = 0;
  Node* node = nullptr;

  friend bool operator==(const RankKey& a, const RankKey& b) {
    return a.node == b.node && a.share == b.share && a.tie_breaker == b.tie_breaker;
  }
};

enum class GrantState : uint8_t { kOffered, kAllocated };

// The amount of one resource name granted to a subtree.
struct SubtreeUsage {
  Scalar& GetAmount(GrantState grant_state, bool revocable) {
    return amounts[GetAmountIndex(grant_state, revocable)];
  }
  Scalar GetAmount(GrantState grant_state, bool revocable) const {
    return amounts[GetAmountIndex(grant_state, revocable)];
  }
  Scalar GetTotal() const { return amounts[0] + amounts[1] + amounts[2] + amounts[3]; }

  static uint32_t GetAmountIndex(GrantState grant_state, bool revocable) {
    return (2 * static_cast<uint32_t>(grant_state)) + static_cast<uint32_t>(revocable);
  }

  NameId name{};
  std::array<Scalar, 4> amounts{};
};

// Per-node state owned by the ranking policy.
struct PolicyState {
  virtual ~PolicyState() = default;
};

// A node of the role tree: a role, the group of a role's own frameworks, or a leaf. After changing
// a field that the Sorter does not maintain, call MarkNodeDirty(). The fields that every grant
// reads are declared first, to minimize cache misses.
struct alignas(kCacheLineBytes) Node {
  enum class Kind : uint8_t { kRole, kOwnGroup, kLeaf };

  Node(Kind kind, std::string label) : kind(kind), label(std::move(label)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  // Visits the children in their most recently sorted order.
  void ForEachChild(auto visit) const {
    children.Scan([](const SubtreeSummary&) { return true; },
                  [&](const auto& entry) {
                    visit(*entry.key.node);
                    return true;
                  });
  }

  SubtreeFlags own_flags = 0;  // A leaf's flags, or a role's inherited flags.
  uint64_t grant_count = 0;
  double weight = 1;
  ResourceNameMap<SubtreeUsage, 3> usage;

  // The Sorter maintains the remaining fields.
  Node* parent = nullptr;
  // Set while there is exactly one child. No sorting is needed then, so its entry in `children` may
  // be stale.
  Node* only_child = nullptr;
  SubtreeSummary summary;
  const Kind kind;
  bool is_dirty = false;
  uint16_t common_prefix_length = 0;  // The length of the prefix common to all child labels.
  uint32_t dirty_index = 0;           // Index in the parent's `dirty_children`.
  absl::InlinedVector<Node*, 1> dirty_children;
  RankKey key;                  // The key under which the parent currently stores this node.
  uint64_t sorted_version = 0;  // The share version for which the children's keys were computed.
  SummarizedSet<RankKey, SubtreeSummary> children;

  // The node's name relative to its parent.
  const std::string label;
  ListLink<Node> sweep_link;
  uint64_t sweep_request_sequence = 0;
  std::unique_ptr<PolicyState> policy_state;
  DecayedUsage* decayed_usage = nullptr;  // Maintained by DecayedUsageTracker.
};

// Marks `node` and its ancestors dirty. Call when the node's usage, grant count, weight, quota
// or summary changes.
inline void MarkNodeDirty(Node& node) {
  for (Node* ancestor = &node; ancestor != nullptr && !ancestor->is_dirty;
       ancestor = ancestor->parent) {
    ancestor->is_dirty = true;
    if (ancestor->parent == nullptr) break;
    ancestor->dirty_index = static_cast<uint32_t>(ancestor->parent->dirty_children.size());
    ancestor->parent->dirty_children.push_back(ancestor);
  }
}

inline bool operator<(const RankKey& a, const RankKey& b) {
  if (a.share != b.share) return a.share < b.share;
  if (a.tie_breaker != b.tie_breaker) return a.tie_breaker < b.tie_breaker;
  if (a.label_prefix != b.label_prefix) return a.label_prefix < b.label_prefix;
  return a.node != b.node && a.node->label < b.node->label;
}

// The quota of one resource name at one role. docs/fairness.md defines the sums.
struct QuotaEntry {
  Scalar GetUnmetGuarantee() const { return committed - used; }

  NameId name{};
  Scalar consumed;
  Scalar used;
  Scalar committed;
  Scalar guarantee;
  Scalar effective_guarantee;  // `guarantee` minus the lent amount.
  Scalar limit = Scalar::Unbounded();
  Scalar reserved;  // Over the role's subtree.
  Scalar own_reserved;
};

struct Role : Node {
  Role(RolePath path, std::string label)
      : Node(Kind::kRole, std::move(label)), path(std::move(path)) {}

  Role* parent_role() const { return static_cast<Role*>(parent); }
  bool IsRoot() const { return parent == nullptr; }
  // Returns whether the role can restrict grants in its subtree. The root's limit is the cluster
  // total.
  bool IsBounded() const { return has_quota || IsRoot(); }
  // Returns whether this role is `ancestor` or a descendant of it.
  bool IsWithin(const Role& ancestor) const {
    const Role* role = this;
    while (role != nullptr && role != &ancestor) role = role->parent_role();
    return role != nullptr;
  }

  // Returns the role's guarantee, using the sum of its descendants' guarantees for the resource
  // names that it omits.
  Quantities ComputeTotalGuarantee() const {
    Quantities guaranteed = descendant_guarantees;
    for (const auto& [name, amount] : config.guarantee) guaranteed.Set(name, amount);
    return guaranteed;
  }

  bool has_quota = false;  // Whether `config` has a guarantee or limit.
  QuotaState quota_state;
  const RolePath path;  // Meaningless for the root.
  ResourceNameMap<QuotaEntry, 3> quota;

  std::unique_ptr<Node> own_group;     // Non-null while the role has frameworks.
  uint64_t own_group_grant_count = 0;  // Preserved while `own_group` is null.
  size_t reference_count = 0;
  ObjectVersion object_version;  // Zero unless the role is configured.
  RoleConfig config;
  Quantities descendant_guarantees;  // The sum of the children's ComputeTotalGuarantee().
  std::vector<NameRef> quota_names;
  // Only for a lending role: the number of gangs waiting in its subtree, by guaranteed resource
  // name and requested amount.
  std::map<std::pair<NameId, Scalar>, uint64_t> waiting_gang_counts;
};

}  // namespace allot::core
