#include "allot/client/web/server/fair_share.h"

#include <deque>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace allot::web {
namespace {

// Progressive filling uses max(kMinFillSteps, kFillStepsPerRole * role count) steps per resource.
constexpr double kMinFillSteps = 20'000;
constexpr double kFillStepsPerRole = 30;
constexpr double kShareEpsilon = 1e-12;

// Points to a resource name and its cluster total.
using ResourceTotalPtr = const Amounts::value_type*;
using AmountsByResource = absl::flat_hash_map<ResourceTotalPtr, double>;

// A demand whose resources are allocated in fixed proportions.
struct DemandVector {
  std::vector<std::pair<ResourceTotalPtr, double>> amounts;
  double share = 0;
  double remaining_fraction = 1;  // Not yet allocated.
};

// A node of the share tree: the root, a role's subtree, or a leaf with the role's own demand.
struct ShareNode {
  const api::Role* role = nullptr;  // Set only for a subtree node.
  ShareNode* parent = nullptr;
  std::vector<ShareNode*> children;
  std::vector<DemandVector> demands;  // Set only for a leaf.

  Amounts total_demand;
  Amounts idle_guarantee;  // Guaranteed amounts that are neither demanded nor lent.

  AmountsByResource allocated;
  AmountsByResource headroom;  // Remaining limit, for the resources that have one.
  double weighted_share = 0;
  std::vector<ShareNode*> active_children;  // Min-heap of the unsaturated children.
};

bool HasGreaterWeightedShare(const ShareNode* a, const ShareNode* b) {
  return a->weighted_share > b->weighted_share;
}

// Approximates the allocator by progressive filling: each step goes to the node with the lowest
// weighted dominant share.
class FairShareEstimator {
 public:
  FairShareEstimator(const client::Mirror& objects, const Amounts& total)
      : total_(total),
        step_(1 / std::max(kMinFillSteps,
                           kFillStepsPerRole * static_cast<double>(objects.roles.size()))) {
    for (const auto& [name, role] : objects.roles) children_[GetParentRole(name)].push_back(&role);
    for (const auto& [id, framework] : objects.frameworks) {
      if (framework.spec().on_demand() || !framework.active() || !framework.listening()) continue;
      for (const api::FrameworkRole& role : framework.roles()) {
        if (!role.suppressed() && !role.dropped()) open_roles_.insert(role.role());
      }
    }
  }

  std::map<std::string, Amounts> EstimateShares() && {
    ShareNode& root = nodes_.emplace_back();
    for (const api::Role* role : children_[""]) AddSubtree(*role, root);
    root.headroom = ComputeDifference(total_, root.idle_guarantee);
    SatisfyGuarantees(root);
    FillSubtree(root, nullptr);

    std::map<std::string, Amounts> shares;
    for (const ShareNode& node : nodes_) {
      if (node.role == nullptr) continue;
      for (const auto& [name, amount] : node.allocated)
        shares[node.role->name()][name->first] = amount;
    }
    return shares;
  }

 private:
  // Returns `amounts` minus `subtrahend`, for the resources that the cluster has.
  AmountsByResource ComputeDifference(const auto& amounts, const Amounts& subtrahend) const {
    AmountsByResource difference;
    for (const auto& [name, amount] : amounts) {
      if (const auto total_entry = total_.find(name);
          total_entry != total_.end() && total_entry->second > 0)
        difference[&*total_entry] = amount - GetAmount(subtrahend, name);
    }
    return difference;
  }

  // Adds a leaf with the role's own demand. Granted amounts are filled first, and then pending
  // amounts, whose proportions may differ.
  void AddRoleDemand(ShareNode& subtree) {
    const api::Role& role = *subtree.role;
    Amounts granted = GetGrantedAmounts(role);
    Amounts pending = GetPendingAmounts(role);
    for (const api::Role* child : children_[role.name()]) {
      SubtractAmounts(granted, GetGrantedAmounts(*child));
      SubtractAmounts(pending, GetPendingAmounts(*child));
    }
    Amounts unbounded;
    if (open_roles_.contains(role.name())) {
      const double share = ComputeDominantShare(granted, total_);
      for (const auto& [name, amount] : share > 0 ? granted : total_)
        unbounded[name] = share > 0 ? amount / share : amount;
    }
    ShareNode& leaf = nodes_.emplace_back(ShareNode{.parent = &subtree});
    subtree.children.push_back(&leaf);
    for (const Amounts* amounts : {&granted, &pending, &unbounded}) {
      const AmountsByResource indexed_amounts = ComputeDifference(*amounts, {});
      const double share = ComputeDominantShare(*amounts, total_);
      if (share > 0)
        leaf.demands.push_back({{indexed_amounts.begin(), indexed_amounts.end()}, share});
      AddAmounts(subtree.total_demand, *amounts);
    }
  }

  void AddSubtree(const api::Role& role, ShareNode& parent) {
    ShareNode& node = nodes_.emplace_back(ShareNode{&role, &parent});
    parent.children.push_back(&node);
    AddRoleDemand(node);
    for (const api::Role* child : children_[role.name()]) AddSubtree(*child, node);
    for (const auto& [name, amount] : role.guarantee().amounts()) {
      const double idle = role.lend() ? 0 : amount - GetAmount(node.total_demand, name);
      node.idle_guarantee[name] = std::max(node.idle_guarantee[name], idle);
    }
    node.headroom = ComputeDifference(role.limit().amounts(), node.idle_guarantee);
    AddAmounts(parent.total_demand, node.total_demand);
    AddAmounts(parent.idle_guarantee, node.idle_guarantee);
  }

  // Visits children first, because a role's guarantee includes those of its descendants.
  void SatisfyGuarantees(ShareNode& node) {
    for (ShareNode* child : node.children) SatisfyGuarantees(*child);
    if (node.role == nullptr || node.role->guarantee().amounts().empty()) return;
    AmountsByResource unmet_guarantee =
        ComputeDifference(node.role->guarantee().amounts(), node.idle_guarantee);
    for (auto& [name, amount] : unmet_guarantee) amount -= node.allocated[name];
    FillSubtree(node, &unmet_guarantee);
  }

  // If `unmet_guarantee` is not null, allocates only the amounts that reduce that guarantee.
  void FillSubtree(ShareNode& node, AmountsByResource* unmet_guarantee) {
    BuildChildHeaps(node);
    while (AllocateOneStep(node, unmet_guarantee)) {
    }
  }

  static void BuildChildHeaps(ShareNode& node) {
    node.active_children = node.children;
    std::ranges::make_heap(node.active_children, HasGreaterWeightedShare);
    for (ShareNode* child : node.children) BuildChildHeaps(*child);
  }

  bool AllocateOneStep(ShareNode& node, AmountsByResource* unmet_guarantee) {
    for (DemandVector& demand : node.demands) {
      const double fraction = ComputeStepFraction(node, demand, unmet_guarantee);
      if (fraction * demand.share < kShareEpsilon) continue;
      AllocateFraction(node, demand, fraction, unmet_guarantee);
      return true;
    }
    for (; !node.active_children.empty(); node.active_children.pop_back()) {
      std::ranges::pop_heap(node.active_children, HasGreaterWeightedShare);
      if (!AllocateOneStep(*node.active_children.back(), unmet_guarantee)) continue;
      std::ranges::push_heap(node.active_children, HasGreaterWeightedShare);
      return true;
    }
    return false;
  }

  double ComputeStepFraction(const ShareNode& leaf, const DemandVector& demand,
                             const AmountsByResource* unmet_guarantee) const {
    double fraction = std::min(demand.remaining_fraction, step_ / demand.share);
    double guarantee_fraction = 0;
    for (const auto& [name, amount] : demand.amounts) {
      if (amount <= 0) continue;
      for (const ShareNode* ancestor = leaf.parent; ancestor != nullptr;
           ancestor = ancestor->parent) {
        if (const auto headroom = ancestor->headroom.find(name);
            headroom != ancestor->headroom.end())
          fraction = std::min(fraction, headroom->second / amount);
      }
      if (unmet_guarantee != nullptr && unmet_guarantee->contains(name))
        guarantee_fraction = std::max(guarantee_fraction, unmet_guarantee->at(name) / amount);
    }
    return unmet_guarantee == nullptr ? fraction : std::min(fraction, guarantee_fraction);
  }

  static void AllocateFraction(ShareNode& leaf, DemandVector& demand, double fraction,
                               AmountsByResource* unmet_guarantee) {
    demand.remaining_fraction -= fraction;
    for (const auto& [name, amount] : demand.amounts) {
      const double granted_amount = amount * fraction;
      if (unmet_guarantee != nullptr && unmet_guarantee->contains(name))
        unmet_guarantee->at(name) -= granted_amount;
      for (ShareNode* node = &leaf; node != nullptr; node = node->parent) {
        if (const auto headroom = node->headroom.find(name); headroom != node->headroom.end())
          headroom->second -= granted_amount;
        const double share = (node->allocated[name] += granted_amount) / name->second;
        const double weight = node->role == nullptr ? 1 : node->role->weight();
        if (!IsModelResourceName(name->first))
          node->weighted_share = std::max(node->weighted_share, share / weight);
      }
    }
  }

  const Amounts& total_;
  const double step_;  // The step size, as a dominant share.
  std::map<std::string, std::vector<const api::Role*>> children_;
  std::set<std::string> open_roles_;
  std::deque<ShareNode> nodes_;
};

}  // namespace

std::map<std::string, Amounts> EstimateFairShares(const client::Mirror& objects,
                                                  const Amounts& total) {
  return FairShareEstimator(objects, total).EstimateShares();
}

v1::RoleShare ComputeRoleShare(const api::Role& role, const Amounts& fair_share,
                               const std::string& resource, const Amounts& total) {
  const auto measure_amounts = [&](const auto& amounts) {
    return resource.empty() ? ComputeDominantShare(amounts, total) : GetAmount(amounts, resource);
  };
  v1::RoleShare share;
  share.set_granted(measure_amounts(GetGrantedAmounts(role)));
  share.set_fair_share(measure_amounts(fair_share));
  share.set_guarantee(measure_amounts(role.guarantee().amounts()));
  return share;
}

}  // namespace allot::web
