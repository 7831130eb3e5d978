#include "allot/core/fairness/role_tree.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"

namespace allot::core {

namespace {

// Calls `apply_change`, which modifies the guarantee of `role`, and updates the ancestors' sums.
void PropagateGuaranteeChange(Role& role, absl::FunctionRef<void()> apply_change) {
  const Quantities previous_guarantee = role.ComputeTotalGuarantee();
  apply_change();
  const Quantities new_guarantee = role.ComputeTotalGuarantee();
  if (role.IsRoot() || previous_guarantee == new_guarantee) return;
  Quantities& sum = role.parent_role()->descendant_guarantees;
  PropagateGuaranteeChange(*role.parent_role(), [&] {
    for (const auto& [name, amount] : previous_guarantee) sum.Add(name, -amount);
    sum += new_guarantee;
  });
}

}  // namespace

bool RolePreorderLess::operator()(const RolePath& a, const RolePath& b) const {
  const auto get_sort_key = [](char c) { return c == '/' ? 0 : static_cast<unsigned char>(c); };
  return std::ranges::lexicographical_compare(a.str(), b.str(), {}, get_sort_key, get_sort_key);
}

RoleTree::RoleTree(const Options& options, ResourceNameTable& names)
    : names_(names),
      root_(RolePath(), ""),
      decayed_usage_(options, names),
      sorter_(options, names, decayed_usage_, root_),
      quota_(names, sorter_) {}

void RoleTree::Resume(Time now) {
  decayed_usage_.AdvanceTo(now);
  decayed_usage_.Resume(root_, now);
  if (decayed_usage_.IsEnabled()) sorter_.OnDecayedUsageChanged();
}

void RoleTree::AttachNode(Node& node, Node& parent) {
  sorter_.AttachNode(node, parent);
  decayed_usage_.OnNodeAttached(node);
}

void RoleTree::DetachNode(Node& node) {
  decayed_usage_.OnNodeDetaching(node);
  sorter_.DetachNode(node);
}

Role* RoleTree::Find(const RolePath& path) const {
  const auto it = by_path_.find(path.str());
  return it == by_path_.end() ? nullptr : it->second;
}

const Role& RoleTree::FindNearestRole(const RolePath& path) const {
  if (const Role* role = Find(path)) return *role;
  const std::optional<RolePath> parent = path.GetParent();
  return parent ? FindNearestRole(*parent) : root_;
}

Role& RoleTree::Acquire(const RolePath& path) {
  Role* role = Find(path);
  if (role == nullptr) {
    const std::optional<RolePath> parent = path.GetParent();
    Role& parent_role = parent ? Acquire(*parent) : root_;
    auto owned = std::make_unique<Role>(path, path.str().substr(path.str().rfind('/') + 1));
    role = owned.get();
    roles_.emplace(path, std::move(owned));
    by_path_.emplace(role->path.str(), role);
    AttachNode(*role, parent_role);
  }
  ++role->reference_count;
  return *role;
}

void RoleTree::Release(Role& role) {
  if (role.IsRoot() || --role.reference_count > 0) return;
  Role& parent = *role.parent_role();
  DetachNode(role);
  by_path_.erase(role.path.str());
  roles_.erase(roles_.find(role.path));
  Release(parent);
}

Role& RoleTree::AddLeaf(Node& leaf, const RolePath& path) {
  ++leaf_count_;
  Role& role = Acquire(path);
  if (role.own_group == nullptr) {
    role.own_group = std::make_unique<Node>(Node::Kind::kOwnGroup, ".");
    role.own_group->grant_count = role.own_group_grant_count;
    AttachNode(*role.own_group, role);
  }
  AttachNode(leaf, *role.own_group);
  return role;
}

void RoleTree::RemoveLeaf(Node& leaf) {
  --leaf_count_;
  Role& role = static_cast<Role&>(*leaf.parent->parent);
  DetachNode(leaf);
  if (role.own_group->children.empty()) {
    role.own_group_grant_count = role.own_group->grant_count;
    DetachNode(*role.own_group);
    role.own_group.reset();
  }
  Release(role);
}

void RoleTree::ConfigureRole(const RolePath& path, const RoleConfig& config,
                             ObjectVersion object_version) {
  Role& role = Acquire(path);
  const bool was_configured = std::exchange(role.object_version, object_version) != ObjectVersion{};
  PropagateGuaranteeChange(role, [&] { role.config = config; });
  role.weight = config.weight;
  role.waiting_gang_counts.clear();
  role.has_quota = !config.guarantee.empty() || !config.limit.empty();
  MarkNodeDirty(role);

  const std::vector<NameRef> old_names = std::exchange(role.quota_names, {});
  for (const auto& [name, amount] : config.guarantee) role.quota_names.emplace_back(names_, name);
  for (const auto& [name, bound] : config.limit) role.quota_names.emplace_back(names_, name);
  for (const auto* names : {&old_names, &std::as_const(role.quota_names)}) {
    for (const NameRef& name : *names) {
      names_[name.id()].quota_count += names == &old_names ? -1 : 1;
      const std::string& text = names_[name.id()].text;
      quota_.SetQuota(role, name.id(), config.guarantee.Get(text), config.limit.Get(text));
    }
  }
  if (!old_names.empty() || !role.quota_names.empty()) sorter_.RequestSweep(root_);

  if (was_configured) Release(role);
  if (object_version == ObjectVersion{}) Release(role);
}

void RoleTree::AddToTotal(NameId name, bool revocable, Scalar amount) {
  if (!revocable && amount.is_positive()) quota_.OnTotalIncreasing(root_, name);
  (revocable ? names_[name].revocable : names_[name].regular) += amount;
  sorter_.OnTotalsChanged();
}

void RoleTree::AddDrainedAmount(NameId name, Scalar amount) {
  if (amount < Scalar()) quota_.OnTotalIncreasing(root_, name);
  names_[name].drained += amount;
  MarkNodeDirty(root_);
}

}  // namespace allot::core
