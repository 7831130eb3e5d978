#include "allot/core/fairness/policies/make.h"
#include "allot/core/fairness/shares.h"

namespace allot::core {

// Dominant Resource Fairness (Ghodsi et al., NSDI 2011) among siblings.
class Drf final : public RankingPolicy {
 public:
  explicit Drf(const PolicyContext& context) : decayed_usage_(context.decayed_usage) {}

  double ComputeShare(Node& node) override {
    return RoundShare(decayed_usage_.ComputeBlendedShare(node) / node.weight);
  }

 private:
  const DecayedUsageTracker& decayed_usage_;
};

template std::unique_ptr<RankingPolicy> MakePolicy<Drf>(const PolicyContext&);

}  // namespace allot::core
