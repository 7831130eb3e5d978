#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"

#include "allot/core/containers/summarized_set.h"
#include "allot/core/scheduler/demand/scheduling_class.h"
#include "allot/core/scheduler/holds/hold_table.h"

namespace allot::core {

// Indexes equivalence classes by the cause of their last failure, so that a release retries only
// the classes that it could unblock.
//
// At the end of a placement sweep, every class has either failed or is still untried. A class that
// failed on capacity can only fit using agents that have gained resources since ("dirty" agents). A
// class that failed on quota can only fit once its role has the required headroom.
class UnschedulableIndex {
 public:
  UnschedulableIndex(const ClusterState& state, const HoldTable& holds)
      : state_(state), holds_(holds) {}

  void Add(EquivalenceClass& equivalence_class);
  void Remove(EquivalenceClass& equivalence_class);
  void RecordFailure(EquivalenceClass& equivalence_class, const FitError& fit_error);
  // Records that a decline filter rejected the resources selected for the gang of
  // `equivalence_class`.
  void RecordFilterRejection(EquivalenceClass& equivalence_class);
  // Whether RecordFilterRejection() was called in this sweep. A later grant may change the
  // resources selected for that gang, so that the filter no longer applies.
  bool has_filtered_class() const { return has_filtered_class_; }

  // Increases whenever resources are freed on an agent.
  uint64_t release_version() const { return release_version_; }
  // These events take effect at the next ApplyPendingEvents().
  void OnAgentResourcesFreed(Agent& agent);
  void OnAgentRemoving(const Agent& agent);
  // Call when reservations or revocable resources, which need no headroom, may have increased.
  void OnNonPoolResourcesIncreased() { non_pool_resources_increased_ = true; }
  void ApplyPendingEvents();
  // Requires that every class that may fit has been tried or cannot be delivered.
  void EndSweep();

  bool MayClassFit(EquivalenceClass& equivalence_class);
  // Returns false, and records the failure, if the class failed on capacity and the dirty agents
  // cannot supply its missing units. Checks only if there are few dirty agents.
  bool ShouldPlanClass(EquivalenceClass& equivalence_class, const CapacityView& view,
                       CycleBudget& budget);
  // Calls `visit` for the classes that may fit, until it returns false. Examines at most
  // `max_steps` classes. Returns true if the iteration completed.
  bool ForEachRetryableClass(size_t max_steps, absl::FunctionRef<bool(EquivalenceClass&)> visit);
  // Returns the steps that ForEachRetryableClass() takes in addition to `max_steps`.
  size_t GetScanOverhead() const { return quota_blocked_.size(); }

 private:
  // The minimum resources and time span over a set of units.
  struct MinRequestSummary {
    MinRequestSummary& operator|=(const MinRequestSummary& other) {
      summary &= other.summary;
      span = std::min(span, other.span);
      return *this;
    }
    friend bool operator==(const MinRequestSummary&, const MinRequestSummary&) = default;

    ResourceVectorSummary summary = ResourceVectorSummary::MakeMax();
    Duration span = Duration::max();  // As in GangRequest, but max() if unlimited.
  };

  struct RequestSizeKey {
    friend bool operator==(const RequestSizeKey& a, const RequestSizeKey& b) {
      return a.serial == b.serial;
    }
    friend bool operator<(const RequestSizeKey& a, const RequestSizeKey& b) {
      return a.summary == b.summary ? a.serial < b.serial : a.summary.IsOrderedBefore(b.summary);
    }

    ResourceVectorSummary summary;
    uint64_t serial = 0;
    EquivalenceClass* equivalence_class = nullptr;
  };

  // The classes blocked by the quota of one role and resource name, sorted by required headroom.
  using QuotaKey = std::pair<const Role*, NameId>;
  using QuotaBlockedClasses = absl::btree_map<std::pair<Scalar, uint64_t>, EquivalenceClass*>;

  // Clears the failure of `equivalence_class`, so that it is retried regardless of the dirty
  // agents.
  void ScheduleRetry(EquivalenceClass& equivalence_class);
  void InsertIntoIndex(EquivalenceClass& equivalence_class);
  void EraseFromIndex(EquivalenceClass& equivalence_class);
  static MinRequestSummary MakeMinRequestSummary(const GangRequest& request);
  void SummarizeDirtyAgents();
  // Whether some dirty agent may fit `unit`.
  bool MayFitOnDirtyAgent(const MinRequestSummary& unit, bool has_hold);

  const ClusterState& state_;
  const HoldTable& holds_;
  uint64_t last_serial_ = 0;
  uint64_t version_ = 1;
  uint64_t release_version_ = 0;
  size_t class_count_ = 0;

  // Includes the untried classes.
  absl::btree_map<uint64_t, EquivalenceClass*> retry_on_any_event_;
  // Index 0: without a hold; 1: with a hold.
  std::array<SummarizedSet<RequestSizeKey, MinRequestSummary>, 2> capacity_blocked_;
  absl::flat_hash_map<QuotaKey, QuotaBlockedClasses> quota_blocked_;

  absl::flat_hash_set<Agent*> pending_dirty_agents_;
  absl::flat_hash_set<Agent*> dirty_agents_;
  bool non_pool_resources_increased_ = false;
  bool has_filtered_class_ = false;
  // The number of placed units when `dirty_agent_max_` was computed, since each grant may consume
  // resources on dirty agents. Absent if `dirty_agents_` has changed since.
  std::optional<uint64_t> summary_version_;
  // Element-wise maximum over the dirty agents of: all free resources; the unheld resources for a
  // unit that ends before the planned start; and the unheld resources for any unit.
  struct {
    ResourceVectorSummary all, for_short_units, for_any_unit;
  } dirty_agent_max_;
};

}  // namespace allot::core
