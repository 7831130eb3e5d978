#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "allot/core/scheduler/placement/placement_builder.h"
#include "allot/core/state/cluster_state_observer.h"

namespace allot::core {

// Caches the cluster's capacity and quota as they would be with nothing offered or allocated.
class TotalCapacityCache {
 public:
  explicit TotalCapacityCache(const ClusterState& state)
      : state_(state), index_(state, AvailableResources::FromTotal) {}

  void OnAgentChanged(Agent& agent, AgentChange change);
  void OnAgentRemoving(const Agent& agent);
  void OnRoleConfigured() { used_.clear(); }

  AgentIndex& index() { return index_; }
  // Excludes the unlent guarantees of other roles. The request's role and its ancestors recall
  // their loans for the gang if their guarantee covers it.
  QuotaHeadroom ComputeRequestHeadroom(const GangRequest& request, NameId name);
  Scalar GetPoolAmount(NameId name);
  // Whether every agent's capacity covers a unit of `request`. False for a constrained request.
  bool CanFitOnEveryAgent(const GangRequest& request);

 private:
  Scalar ComputeUsedAmount(const Role& role, NameId name);
  Scalar ComputeCommittedAmount(const Role& role, NameId name);
  Scalar GetRootLimit(NameId name);

  const ClusterState& state_;
  AgentIndex index_;
  absl::flat_hash_map<std::pair<const Role*, NameId>, Scalar> used_;
  absl::flat_hash_set<const Agent*> drained_;
  std::optional<ResourceQuantities> drained_pool_;
  // Element-wise minimum of all agents' capacities.
  std::optional<ResourceVectorSummary> min_capacity_;
};

class TotalCapacityView : public CapacityView {
 public:
  TotalCapacityView(TotalCapacityCache& total_capacity, const GangRequest& request)
      : CapacityView(total_capacity.index()), total_capacity_(total_capacity), request_(request) {}

  AvailableResources GetAvailableResources(const Agent& agent) const override {
    return AvailableResources::FromTotal(agent);
  }
  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    return total_capacity_.ComputeRequestHeadroom(request_, name);
  }
  Scalar GetPoolAmount(NameId name) const override { return total_capacity_.GetPoolAmount(name); }

 private:
  TotalCapacityCache& total_capacity_;
  const GangRequest& request_;
};

}  // namespace allot::core
