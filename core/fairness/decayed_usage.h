#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "allot/core/config/options.h"
#include "allot/core/fairness/node.h"
#include "allot/core/fairness/resource_name_table.h"
#include "allot/core/records.h"

namespace allot::core {

struct DecayedUsage : DecayedUsageRecord {
  Node* node = nullptr;  // Null while no node exists for the key.
  bool is_dirty = false;
};

// Tracks each node's allocation with exponential decay (Options::usage_half_life). A record is
// updated only when the node's allocation changes, and is extrapolated when it is read.
//
// A role often exists only while it has work, so the record of a removed role is retained until it
// decays to zero. A framework's record is erased with the framework.
class DecayedUsageTracker {
 public:
  struct NamedFraction {
    NameId name{};
    double fraction = 0;
  };
  using Fractions = ResourceNameMap<NamedFraction>;

  DecayedUsageTracker(const Options& options, const ResourceNameTable& names);

  bool IsEnabled() const { return half_life_ > Duration::zero(); }

  // Decayed usage is evaluated at the latest tick, so that the sort order need not be recomputed
  // for every call. Returns whether the tick advanced.
  bool AdvanceTo(Time now);

  // Returns the node's decayed usage per resource name, as fractions of the cluster total.
  Fractions GetFractions(const Node& node) const;
  // Returns the maximum of GetFractions().
  double ComputeDecayedShare(const Node& node) const;
  // Returns the share used for ranking: the maximum over resource names of the mean of the current
  // and decayed fractions.
  double ComputeBlendedShare(const Node& node) const;

  void OnNodeAttached(Node& node);
  void OnNodeDetaching(Node& node);
  // Call before the allocated quantities of `leaf` change.
  void OnUsageChanging(Node& leaf, Time now);

  void TakeChanges(Changes& changes);
  // Until Resume() is called, decayed usage is updated only from stored records and is detached
  // from the nodes.
  void ApplyChanges(const Changes& changes);
  void Resume(Node& root, Time now);

 private:
  // Returns the weight remaining at `time` of a value recorded at `since`.
  double ComputeDecayFactor(Time since, Time time) const;
  void StartTracking(Node& node, Time now);
  void StartTrackingSubtree(Node& node, Time now);
  void MarkRecordDirty(DecayedUsage& decayed_usage);
  void Erase(const DecayedUsageKey& key);
  void EvictIdleRecords(Time now);

  const ResourceNameTable& names_;
  const Duration half_life_;
  const size_t max_idle_count_;
  Time tick_time_;
  bool is_loading_ = false;
  std::map<DecayedUsageKey, DecayedUsage> by_key_;
  std::set<std::pair<Time, DecayedUsageKey>> idle_;  // Records without a node.
  std::vector<DecayedUsageKey> dirty_keys_;
};

}  // namespace allot::core
