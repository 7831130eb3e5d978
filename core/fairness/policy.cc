#include "allot/core/fairness/policy.h"

#include <algorithm>
#include <array>

namespace allot::core {
namespace {

struct NamedPolicy {
  const char* name;
  std::unique_ptr<RankingPolicy> (*make)(const PolicyContext&);
};

}  // namespace

constexpr std::array kPolicies = {
    NamedPolicy{"drf", MakePolicy<class Drf>},
    NamedPolicy{"hdrf", MakePolicy<class HierarchicalDrf>},
    NamedPolicy{"random", MakePolicy<class WeightedShuffle>},
};

std::vector<std::string> ListRankingPolicyNames() {
  std::vector<std::string> names;
  names.reserve(kPolicies.size());
  for (const NamedPolicy& policy : kPolicies) names.emplace_back(policy.name);
  return names;
}

std::unique_ptr<RankingPolicy> MakeRankingPolicy(const std::string& name,
                                                 const PolicyContext& context) {
  return std::ranges::find(kPolicies, name, &NamedPolicy::name)->make(context);
}

}  // namespace allot::core
