#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"

#include "allot/core/base/cycle_budget.h"
#include "allot/core/scheduler/placement/available_resources.h"
#include "allot/core/scheduler/placement/domain_index.h"

namespace allot::core {

// Finds the agents that may fit a unit without scanning the others.
//
// Maintains lists of the agents that have free resources, each sorted by AgentKey: tier, then
// ascending free amount. The index is built and updated lazily, so it has no overhead in a cluster
// without demands.
class AgentIndex {
 public:
  // Agent lists by the value of one attribute. Agents without the attribute are under "".
  using Partition = std::map<std::string, AgentList, std::less<>>;

  // Defines which resources of an agent count as "free" in this class.
  using AvailableResourcesFunction = std::function<AvailableResources(const Agent&)>;

  AgentIndex(const ClusterState& state, AvailableResourcesFunction get_available)
      : state_(state), get_available_(std::move(get_available)) {}

  // Call when the free resources, the attributes or the offerability of `agent` change.
  void InvalidateAgent(Agent& agent) {
    ++version_;
    if (is_built_) MarkDirty(agent);
  }
  // Increases whenever an agent changes.
  uint64_t version() const { return version_; }
  void Remove(const Agent& agent);
  // Frees the index's memory. The next Update() rebuilds it.
  void Clear();

  // Call after any change and before reading the lists. Charges `budget`, but always completes.
  void Update(CycleBudget& budget) {
    if (!is_built_ || !dirty_slots_.empty()) ReindexDirtyAgents(budget, /*may_stop=*/false);
  }
  // Like Update(), but stops when `budget` is exhausted. Returns whether the index is up to date.
  bool UpdateWithinBudget(CycleBudget& budget) {
    return ReindexDirtyAgents(budget, /*may_stop=*/true);
  }

  // The agents with free unreserved resources, summarized by those resources.
  AgentList& pool() { return pool_; }
  // Returns the agents with free resources reserved for exactly `role`, summarized by all free
  // resources, or null if there are none.
  AgentList* FindReservedAgents(const Role& role);
  // Lists are summarized by all free resources. The result is valid until the next Update().
  Partition& GetPartition(const std::string& attribute);
  // The result is valid until the next Update().
  const DomainIndex& GetDomainIndex(TopologyLevel level);

 private:
  struct IndexEntry {
    Agent* agent = nullptr;
    bool is_dirty = false;
    AgentKey key;
    ResourceVectorSummary all_free;
    absl::InlinedVector<AgentList*, 2> lists;
  };

  bool ReindexDirtyAgents(CycleBudget& budget, bool may_stop);
  void MarkDirty(Agent& agent);
  void InsertEntry(IndexEntry& index_entry);
  void EraseEntry(IndexEntry& index_entry);
  static void InsertIntoPartition(Partition& partition, const std::string& attribute,
                                  IndexEntry& index_entry);

  const ClusterState& state_;
  const AvailableResourcesFunction get_available_;
  uint64_t version_ = 0;
  bool is_built_ = false;
  std::vector<IndexEntry> entries_;  // Indexed by agent slot.
  std::vector<uint32_t> dirty_slots_;

  AgentList pool_;
  absl::node_hash_map<const Role*, AgentList> reserved_;
  std::map<std::string, Partition> partitions_;
  std::map<TopologyLevel, DomainIndex> levels_;
};

}  // namespace allot::core
