#include "allot/core/containers/random.h"

#include <utility>

#include "allot/core/fairness/policies/make.h"

namespace allot::core {

// A weighted shuffle that orders siblings by exponentially distributed draws. The distribution is
// memoryless, so only the nodes that a traversal has visited need a new draw.
class WeightedShuffle final : public RankingPolicy {
 public:
  explicit WeightedShuffle(const PolicyContext& context) : random_(~context.seed) {}

  double ComputeShare(Node& node) override {
    if (std::exchange(GetPolicyState<ShuffleState>(node).drawn_with_weight, node.weight) ==
        node.weight) {
      return node.key.share;
    }
    return GetPolicyState<ShuffleState>(*node.parent).clock +
           (random_.DrawExponential() / node.weight);
  }

  void OnTraversalEnd(Node& node, const Node* last_visited) override {
    // Reset periodically, before the clock is so large that small draws are lost to rounding.
    constexpr double kMaxClock = 1e4;
    if (last_visited != nullptr && last_visited->key.share * last_visited->weight > kMaxClock) {
      last_visited = nullptr;
    }
    node.children.Scan([](const SubtreeSummary&) { return true; },
                       [&](const auto& entry) {
                         GetPolicyState<ShuffleState>(*entry.key.node).drawn_with_weight = 0;
                         MarkNodeDirty(*entry.key.node);
                         return entry.key.node != last_visited;
                       });
    GetPolicyState<ShuffleState>(node).clock =
        last_visited == nullptr ? 0 : last_visited->key.share;
  }

 private:
  struct ShuffleState : PolicyState {
    double clock = 0;              // The offset added to the draws of the node's children.
    double drawn_with_weight = 0;  // Zero if a new draw is needed.
  };

  Random random_;
};

template std::unique_ptr<RankingPolicy> MakePolicy<WeightedShuffle>(const PolicyContext&);

}  // namespace allot::core
