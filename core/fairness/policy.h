#pragma once

// The ranking policy interface. To add a policy, add a file to policies/ and register it in
// policy.cc.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "allot/core/fairness/decayed_usage.h"
#include "allot/core/fairness/node.h"
#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// Returns whether `leaf` has a waiting unit that needs none of `names`.
using UnitAvoidsNamesCallback =
    std::function<bool(const Node& leaf, const std::vector<NameId>& names)>;

// The constructor arguments of a policy. The referenced objects outlive the policy.
struct PolicyContext {
  const ResourceNameTable& names;
  const DecayedUsageTracker& decayed_usage;
  const UnitAvoidsNamesCallback& has_unit_without;
  uint64_t seed = 0;
};

// Computes the share by which each node is ordered among its siblings. The Sorter breaks ties.
class RankingPolicy {
 public:
  virtual ~RankingPolicy() = default;

  // Lower shares rank first. Called when `node` is dirty, or when the cluster totals or decayed
  // usage have changed.
  virtual double ComputeShare(Node& node) = 0;

  // Returns whether shares depend on which leaves have no unit that fits.
  virtual bool DependsOnPlacementFailures() const { return false; }
  // Called before the dirty nodes are updated. May mark more nodes dirty.
  virtual void OnBeforeUpdate(Role& /*root*/, uint64_t /*totals_version*/) {}
  // Called for each dirty node, in post-order.
  virtual void UpdateNode(Node& /*node*/) {}
  // Called after a traversal has visited the node's children through `last_visited`, or all of them
  // if that is null.
  virtual void OnTraversalEnd(Node& /*node*/, const Node* /*last_visited*/) {}

 protected:
  template <typename StateType>
  static StateType& GetPolicyState(Node& node) {
    if (node.policy_state == nullptr) node.policy_state = std::make_unique<StateType>();
    return static_cast<StateType&>(*node.policy_state);
  }
};

// Defined in policies/make.h, and explicitly instantiated in each policy's source file.
template <typename Policy>
std::unique_ptr<RankingPolicy> MakePolicy(const PolicyContext& context);

std::vector<std::string> ListRankingPolicyNames();
// `name` must be one of ListRankingPolicyNames().
std::unique_ptr<RankingPolicy> MakeRankingPolicy(const std::string& name,
                                                 const PolicyContext& context);

}  // namespace allot::core
