#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

#include "allot/core/scheduler/demand/scheduling_class.h"
#include "allot/core/scheduler/queue/framework_queue.h"
#include "allot/core/scheduler/queue/quota_lending_tracker.h"
#include "allot/core/scheduler/queue/unschedulable_index.h"

namespace allot::core {

// A position in the fair-share order. `order` is absent for an open framework. A null
// `framework_role` is behind all demands.
struct QueuePosition {
  FrameworkRole* framework_role = nullptr;
  std::optional<DemandOrder> order;
};

// Indexes the waiting demands by scheduling class, framework role and arrival sequence, and
// publishes each framework role's flags and longest wait to the sorter.
class SchedulingQueue {
 public:
  using ClassesBySerial = absl::btree_map<uint64_t, SchedulingClass*>;
  using DemandsByArrival = absl::btree_map<ArrivalSequence, Demand*>;

  SchedulingQueue(ClusterState& state, UnschedulableIndex& unschedulable_index,
                  QuotaLendingTracker& lending_tracker)
      : state_(state),
        unschedulable_index_(unschedulable_index),
        lending_tracker_(lending_tracker) {}

  // Returns the interned class of the demand's next request. It is valid until the matching
  // ReleaseClass().
  SchedulingClass& AcquireClass(const Demand& demand);
  void ReleaseClass(SchedulingClass& scheduling_class);

  // A demand belongs to its framework role's queue from AddDemand() to RemoveDemand().
  // RemoveDemand() requires that the demand is indexed as not waiting.
  void AddDemand(Demand& demand);
  void RemoveDemand(Demand& demand);
  // Reindexes `demand` after any change. The class under which it was last indexed must still
  // exist.
  void UpdateDemand(Demand& demand);
  // Call when the feasibility of `scheduling_class` changes.
  void OnFeasibilityChanged(SchedulingClass& scheduling_class);
  void OnFrameworkRoleChanged(FrameworkRole& framework_role);
  void SetBypassCheckSuspended(Demand& demand, bool is_suspended) {
    demand.queue_entry.GetMutable().is_bypass_check_suspended = is_suspended;
    UpdateDemand(demand);
  }

  // Returns null if `leaf_node` has no demands.
  FrameworkQueue* FindFrameworkQueue(const Node& leaf_node) const {
    return FindOrNull(framework_queues_, &leaf_node);
  }
  const ClassesBySerial& waiting_classes() const { return waiting_classes_; }
  // The unchecked classes have started to wait, and have not yet been popped for a feasibility
  // check.
  bool HasUncheckedClasses() const { return !unchecked_classes_.empty(); }
  SchedulingClass& PopUncheckedClass() {
    return *unchecked_classes_.extract(unchecked_classes_.begin()).mapped();
  }
  const DemandsByArrival& feasible_by_arrival() const { return by_arrival_[1]; }
  // Returns null if no demand is waiting.
  const Demand* FindLongestWaiting() const;
  // Whether the capacity of `agent` covers a unit of every waiting demand. May return false
  // negatives.
  bool CanFitEveryWaitingUnit(const Agent& agent) const {
    return constrained_class_count_ == 0 &&
           ResourceVectorSummary(agent.capacity).IsAtLeast(max_unit_summary_);
  }
  // Increases with each change that may make a blocked demand schedulable.
  uint64_t unblock_version() const { return unblock_version_; }

  // Calls `visit` for each queue that has a member of `equivalence_class`, until it returns false.
  // Returns true if all were visited.
  static bool ForEachFrameworkQueue(const EquivalenceClass& equivalence_class,
                                    absl::FunctionRef<bool(FrameworkQueue&)> visit);
  // Returns the first member of `equivalence_class` in `framework_role`, or null.
  static Demand* FindHead(const EquivalenceClass& equivalence_class,
                          const FrameworkRole& framework_role);
  // Calls `visit`, in order, for `head` and the later members of its equivalence class in the same
  // framework role.
  static void ForEachMemberFromHead(const Demand& head, absl::FunctionRef<void(Demand&)> visit);

  // Calls `visit`, in fair-share order and until it returns false, for the demands ahead of
  // `position` that `get_demands` returns for the queues that match `search`. Must not be called
  // during a sorter traversal.
  void ForEachDemandAheadOf(const QueuePosition& position, LeafPredicate search,
                            const FrameworkQueue::Demands& (FrameworkQueue::*get_demands)() const,
                            absl::FunctionRef<bool(Demand&)> visit);

  // Marks record the progress of Placer within one sweep.
  void MarkQueue(FrameworkQueue& queue, PassProgress pass_progress, bool is_selected);
  void SetResumePosition(FrameworkQueue& queue, AllocationPass pass, const DemandOrder& position);
  void ClearMarks();
  bool HasMarks() const { return !marked_queues_.empty(); }

 private:
  void UpdateEquivalenceClass(Demand& demand, SchedulingClass* scheduling_class);
  void MoveDemandBetweenClasses(Demand& demand, SchedulingClass* from, SchedulingClass* to);
  void SetHead(Demand& demand, bool is_head);
  void UpdateArrivalIndex(Demand& demand);
  void UpdateBypassIndex(Demand& demand, bool is_head) const;
  static void PublishQueueToSorter(FrameworkQueue& queue);

  ClusterState& state_;
  UnschedulableIndex& unschedulable_index_;
  QuotaLendingTracker& lending_tracker_;

  absl::flat_hash_map<absl::string_view, std::unique_ptr<SchedulingClass>> classes_by_key_;
  uint64_t last_class_serial_ = 0;
  ClassesBySerial waiting_classes_;
  ClassesBySerial unchecked_classes_;
  size_t constrained_class_count_ = 0;
  ResourceVectorSummary max_unit_summary_;  // Reset only when no demand is waiting.
  absl::flat_hash_map<const Node*, std::unique_ptr<FrameworkQueue>> framework_queues_;
  // Index 1 has the feasible demands, index 0 the rest.
  std::array<DemandsByArrival, 2> by_arrival_;
  IntrusiveList<FrameworkQueue, &FrameworkQueue::marked_link_> marked_queues_;
  uint64_t unblock_version_ = 0;
};

}  // namespace allot::core
