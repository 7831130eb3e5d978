#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"

#include "allot/core/scheduler/holds/projected_quota.h"
#include "allot/core/scheduler/placement/agent_index.h"
#include "allot/core/scheduler/placement/grant_key.h"

namespace allot::core {

// The allocations and offers that have a reliable end time, sorted by that time. Excludes grants on
// drained agents, whose resources cannot be reused.
class EndTimeIndex {
 public:
  using Key = std::pair<Time, GrantKey>;
  using Entries = absl::btree_map<Key, const ResourceGrant*>;

  // A grant that overruns its end time by this long is treated as having no end time.
  static constexpr Duration kOverrunTimeout = std::chrono::minutes(1);

  explicit EndTimeIndex(const ClusterState& state);

  const Entries& entries() const { return entries_; }
  // Whether the index contains every allocation and offer.
  bool IsComplete() const {
    return entries_.size() == state_.allocations().size() + state_.offers().size();
  }

  // Each returns whether the index changed. A grant must not be modified while it is indexed.
  bool Add(const ResourceGrant& grant);
  bool Remove(const ResourceGrant& grant);
  // Removes the grants that have overrun by `kOverrunTimeout`. Returns whether there were any.
  bool RemoveOverrunGrants();
  Time GetNextOverrunTime() const;

  // Returns the resources that will be free on `agent` once all grants that end by `time` have
  // ended.
  AvailableResources GetAvailableResourcesAt(const Agent& agent, Time time) const;
  // The agent index and the quota as they will be once all indexed grants have ended.
  AgentIndex& eventual_index() { return index_; }
  const ProjectedQuota& GetEventualQuota();

  // Cluster state notifications.
  void OnAgentChanged(Agent& agent) {
    index_.InvalidateAgent(agent);
    if (quota_) quota_->Invalidate();
  }
  void OnAgentRemoving(const Agent& agent) { index_.Remove(agent); }
  void OnRoleConfigured() { quota_.reset(); }
  void OnLentQuotaChanged() {
    if (quota_) quota_->Invalidate();
  }
  // Frees the caches, which are rebuilt lazily.
  void ClearCaches() {
    index_.Clear();
    quota_.reset();
  }

 private:
  static Key MakeKey(const ResourceGrant& grant) { return {grant.end, GrantKey::FromGrant(grant)}; }
  bool HasReliableEndTime(const ResourceGrant& grant) const {
    return grant.end != kNever && grant.end > overrun_cutoff_ && !grant.agent->drain_deadline;
  }

  const ClusterState& state_;
  Entries entries_;
  Time overrun_cutoff_ = Time::min();
  AgentIndex index_;
  std::optional<ProjectedQuota> quota_;  // Built lazily.
};

}  // namespace allot::core
