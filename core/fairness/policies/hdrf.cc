#include <algorithm>
#include <limits>
#include <utility>

#include "allot/core/fairness/policies/make.h"
#include "allot/core/fairness/shares.h"

namespace allot::core {

// Dynamic hierarchical DRF (Bhattacharya et al., SoCC 2013).
class HierarchicalDrf final : public RankingPolicy {
 public:
  explicit HierarchicalDrf(const PolicyContext& context) : context_(context) {}

  double ComputeShare(Node& node) override {
    return RoundShare(ComputeBlendedShare(node) / node.weight);
  }

  bool DependsOnPlacementFailures() const override { return true; }

  // Every share depends on the cluster totals and on which resources are exhausted.
  void OnBeforeUpdate(Role& root, uint64_t totals_version) override {
    std::vector<NameId> exhausted;
    for (const SubtreeUsage& usage : root.usage) {
      const ResourceNameTable::Entry& name = context_.names[usage.name];
      if (usage.GetTotal() >= name.GetTotal() && !name.base_resource)
        exhausted.push_back(usage.name);
    }
    std::ranges::sort(exhausted);
    if (exhausted == exhausted_ && totals_version == totals_version_) return;
    exhausted_ = std::move(exhausted);
    totals_version_ = totals_version;
    MarkSubtreeDirty(root);
  }

  void UpdateNode(Node& node) override {
    if (node.kind == Node::Kind::kLeaf) {
      RescaleLeaf(node);
    } else if (node.parent != nullptr) {
      RescaleInnerNode(node);
    }
  }

 private:
  // A node's usage, in fractions of the cluster.
  struct RescaledUsage : PolicyState {
    DecayedUsageTracker::Fractions fractions;
    double share = 0;  // Before division by the node's weight.
    bool blocked = true;
  };

  static void MarkSubtreeDirty(Node& node) {
    MarkNodeDirty(node);
    node.ForEachChild(MarkSubtreeDirty);
  }

  static double ComputeMaxFraction(const RescaledUsage& usage, const std::vector<NameId>& ignored) {
    double max_fraction = 0;
    for (const auto& [name, fraction] : usage.fractions) {
      if (std::ranges::find(ignored, name) == ignored.end())
        max_fraction = std::max(max_fraction, fraction);
    }
    return max_fraction;
  }

  // Decayed usage is not rescaled: past usage does not depend on which leaves are blocked now.
  double ComputeBlendedShare(Node& node) const {
    const auto& rescaled = GetPolicyState<RescaledUsage>(node);
    if (!context_.decayed_usage.IsEnabled()) return rescaled.share;
    RescaledUsage sums = rescaled;
    for (const auto& [name, fraction] : context_.decayed_usage.GetFractions(node))
      sums.fractions[name].fraction += fraction;
    const bool is_leaf = node.kind == Node::Kind::kLeaf;
    return (is_leaf ? ComputeMaxFraction(sums, {}) : ComputeMaxFraction(sums, exhausted_)) / 2;
  }

  void RescaleLeaf(Node& leaf) const {
    auto& rescaled = GetPolicyState<RescaledUsage>(leaf);
    rescaled.fractions.clear();
    rescaled.blocked = (leaf.own_flags & subtree_flag::kSchedulableUnits) == 0 ||
                       !context_.has_unit_without(leaf, exhausted_);
    for (const SubtreeUsage& usage : leaf.usage) {
      rescaled.fractions[usage.name].fraction =
          ComputeClusterFraction(usage.GetTotal(), context_.names[usage.name]);
    }
    rescaled.share = ComputeMaxFraction(rescaled, {});
  }

  // Sums the usage of the blocked children, and that of the other children scaled down to their
  // minimum weighted share.
  void RescaleInnerNode(Node& node) const {
    auto& rescaled = GetPolicyState<RescaledUsage>(node);
    rescaled.fractions.clear();
    rescaled.blocked = true;
    double min_share = std::numeric_limits<double>::infinity();
    node.ForEachChild([&](Node& child) {
      const auto& usage = GetPolicyState<RescaledUsage>(child);
      if (usage.blocked) return;
      rescaled.blocked = false;
      min_share = std::min(min_share, usage.share / child.weight);
    });
    node.ForEachChild([&](Node& child) {
      const auto& usage = GetPolicyState<RescaledUsage>(child);
      const double scale =
          usage.blocked || usage.share == 0 ? 1 : min_share * child.weight / usage.share;
      for (const auto& [name, fraction] : usage.fractions) {
        rescaled.fractions[name].fraction += fraction * scale;
      }
    });
    rescaled.share = ComputeMaxFraction(rescaled, exhausted_);
  }

  const PolicyContext context_;
  std::vector<NameId> exhausted_;
  uint64_t totals_version_ = 0;
};

template std::unique_ptr<RankingPolicy> MakePolicy<HierarchicalDrf>(const PolicyContext&);

}  // namespace allot::core
