#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"

#include "allot/core/fairness/decayed_usage.h"
#include "allot/core/fairness/node.h"
#include "allot/core/fairness/quota.h"
#include "allot/core/fairness/resource_name_table.h"
#include "allot/core/fairness/sorter.h"

namespace allot::core {

// Orders roles by path in pre-order: each role immediately precedes its descendants.
struct RolePreorderLess {
  bool operator()(const RolePath& a, const RolePath& b) const;
};

// The role hierarchy and the usage of each subtree. It stores only quantities, never agent
// resources.
class RoleTree {
 public:
  using Roles = absl::btree_map<RolePath, std::unique_ptr<Role>, RolePreorderLess>;

  RoleTree(const Options& options, ResourceNameTable& names);

  Role& root() { return root_; }
  const Role& root() const { return root_; }
  const Roles& roles() const { return roles_; }
  Sorter& sorter() { return sorter_; }
  QuotaTracker& quota() { return quota_; }
  const QuotaTracker& quota() const { return quota_; }
  DecayedUsageTracker& decayed_usage() { return decayed_usage_; }
  const DecayedUsageTracker& decayed_usage() const { return decayed_usage_; }

  void AdvanceTo(Time now) {
    if (decayed_usage_.AdvanceTo(now)) sorter_.OnDecayedUsageChanged();
  }
  // Call after records have been loaded.
  void Resume(Time now);

  Role* Find(const RolePath& path) const;
  // Returns the role at `path` if it exists, otherwise its nearest existing ancestor or the root.
  const Role& FindNearestRole(const RolePath& path) const;

  // A role, and its ancestors, exist from the first Acquire() to the matching last Release().
  Role& Acquire(const RolePath& path);
  void Release(Role& role);

  // Attaches `leaf` to the own group of the role at `path`, and holds a reference to the role until
  // RemoveLeaf().
  Role& AddLeaf(Node& leaf, const RolePath& path);
  // `leaf` must have no usage.
  void RemoveLeaf(Node& leaf);
  size_t leaf_count() const { return leaf_count_; }

  // A nonzero `object_version` marks the role as configured and holds a reference to it; with a
  // zero version, `config` must be the default. Clears the role's `waiting_gang_counts`.
  void ConfigureRole(const RolePath& path, const RoleConfig& config, ObjectVersion object_version);

  // Adds `amount` to the cluster total of `name`.
  void AddToTotal(NameId name, bool revocable, Scalar amount);

  // Adds `amount` to the pooled quantity of `name` that is free on drained agents.
  void AddDrainedAmount(NameId name, Scalar amount);

  struct UsageChange {
    NameId name{};
    uint32_t amount_index = 0;  // A SubtreeUsage::GetAmountIndex() value.
    Scalar amount;
  };

  // Applies `changes` to the usage of `node` only. The caller must also update its ancestors and
  // mark it dirty.
  static void AddUsage(Node& node, std::span<const UsageChange> changes) {
    // Fast path: the node almost always has exactly these names in this order, and none drops to
    // zero.
    bool has_zero_amount = false;
    const UsageChange* change = changes.data();
    const UsageChange* const end = change + changes.size();
    for (SubtreeUsage& usage : node.usage) {
      if (change == end || usage.name != change->name) break;
      has_zero_amount |= (usage.amounts[change->amount_index] += change->amount).is_zero();
      ++change;
    }
    for (; change != end; ++change) {
      has_zero_amount |=
          (node.usage[change->name].amounts[change->amount_index] += change->amount).is_zero();
    }
    if (has_zero_amount)
      node.usage.EraseIf([](const SubtreeUsage& usage) { return usage.GetTotal().is_zero(); });
  }

  static void IncrementGrantCount(Node& leaf) {
    for (Node* node = &leaf; node != nullptr; node = node->parent) ++node->grant_count;
    MarkNodeDirty(leaf);
  }

 private:
  void AttachNode(Node& node, Node& parent);
  void DetachNode(Node& node);

  ResourceNameTable& names_;
  Role root_;
  DecayedUsageTracker decayed_usage_;
  Sorter sorter_;
  QuotaTracker quota_;
  Roles roles_;
  absl::flat_hash_map<absl::string_view, Role*> by_path_;
  size_t leaf_count_ = 0;
};

}  // namespace allot::core
