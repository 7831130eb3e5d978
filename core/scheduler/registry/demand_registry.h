#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"

#include "allot/core/containers/map_lookup.h"
#include "allot/core/jobs/job_lifecycle.h"
#include "allot/core/scheduler/holds/hold_table.h"
#include "allot/core/scheduler/queue/scheduling_queue.h"
#include "allot/core/state/cluster_state_observer.h"

namespace allot::core {

// Owns all demands. Tracks their specs, units, missing gang members and pending state, and keeps
// the scheduling queue up to date. Delegates the state of run-once demands to JobLifecycle.
// Requires validated input, and marks changed records as dirty.
class DemandRegistry final : private JobLifecycle::Observer {
 public:
  using DemandList = Demand::FrameworkList;

  DemandRegistry(ClusterState& state, SchedulingQueue& queue, HoldTable& holds)
      : state_(state), queue_(queue), holds_(holds), jobs_(state, *this) {}

  const absl::btree_map<Uid, std::unique_ptr<Demand>>& demands() const { return demands_; }
  Demand* Find(Uid uid) const { return FindOrNull(demands_, uid); }
  Demand* Find(const Framework& framework, const DemandId& id) const;
  // Returns the demands of `framework` in order of creation.
  const DemandList& GetFrameworkDemands(const Framework& framework) const {
    return GetOrDefault(frameworks_, &framework).demands;
  }
  // Returns the allocations that refer to `id`, even if no such demand exists.
  const Demand::Allocations& GetAllocations(const Framework& framework, const DemandId& id) const;
  uint64_t waiting_unit_count() const { return waiting_unit_count_; }
  const JobLifecycle& jobs() const { return jobs_; }
  // Increases whenever a demand is set, cancelled or erased, and when loading finishes.
  uint64_t spec_version() const { return spec_version_; }
  ArrivalSequence GenerateArrivalSequence() {
    return last_arrival_sequence_ =
               ArrivalSequence{static_cast<uint64_t>(last_arrival_sequence_) + 1};
  }

  // Creates the demand or replaces its spec, and rescinds the offers that no longer match.
  // `selectors` must be compiled from `spec`.
  Demand& SetDemand(Framework& framework, ObjectVersion object_version, const DemandId& id,
                    const DemandSpec& spec, DemandSelectors selectors);
  // Also rescinds the offers of `demand`.
  void EraseDemand(Demand& demand);
  void EraseFrameworkDemands(const Framework& framework);
  // Requires an unfinished run-once demand. The notices are sent by the next review of due notices.
  void CancelJob(Demand& demand, Time deadline);
  // An empty `payload` removes the current one.
  void SetPayload(Demand& demand, Payload payload);
  // Ends an allocation whose work has finished, so that its unit is not requested again.
  void FinishAllocation(Allocation& allocation, const std::optional<RunOutcome>& outcome);
  // Returns a run-once demand that finished at least `keep_finished` ago, or null.
  Demand* PopExpired() {
    const Job* job = jobs_.PopExpired();
    return job != nullptr ? Find(job->uid()) : nullptr;
  }
  // Turns the planned `assignments` into offers or allocations, and sorts them by part.
  // `planned_for` is the demand that they were planned for: `demand`, or an equivalent demand that
  // it replaces.
  void GrantGang(Demand& demand, Demand& planned_for, GangAssignment& assignments);
  // `pending_state` must have the demand's current arrival sequence.
  void SetPendingState(Demand& demand, const PendingState& pending_state);
  static const SpreadCounts& GetSpreadCounts(Demand& demand);

  // From BeginLoading() to FinishLoading(), the registry only counts units, and no demand is queued
  // or has a hold.
  bool is_loading() const { return is_loading_; }
  void BeginLoading();
  // Creates or replaces a demand, except for its hold.
  Demand& LoadDemand(Framework& framework, const DemandRecord& record, DemandSelectors selectors);
  void LoadRun(Demand& demand, const Run& run) { jobs_.LoadRun(*demand.job_, run); }
  // Queues each demand. If it is waiting, it gets the hold that `take_hold` returns for it.
  void FinishLoading(absl::FunctionRef<std::optional<Hold>(Demand&)> take_hold);

  // Until this time, holds from before a restart are retained for frameworks that have not
  // reconnected.
  Time reconnect_deadline() const { return reconnect_deadline_; }

  // Cluster state notifications, forwarded by DemandScheduler.
  void OnUnitOffered(const Offer& offer);
  void OnUnitOfferEnded(const Offer& offer, OfferEndReason end_reason);
  void OnAllocationCreated(Allocation& allocation);
  void OnAllocationChanged(const Allocation& allocation);
  void OnAllocationEnded(Allocation& allocation, Lost::Cause cause);
  void OnAgentProfileChanged(const Agent& agent);
  void OnConstraintsChanged(const Framework& framework);
  // Updates the demands in the subtree of `node`.
  void OnDurationsChanged(const Node& node);

 private:
  struct FrameworkDemands {
    DemandList demands;
    absl::flat_hash_map<absl::string_view, Demand*> by_id;
    // Allocations that refer to a demand id that does not exist.
    absl::flat_hash_map<DemandId, Demand::Allocations> orphans;
  };

  // Whether a demand that starts waiting again goes to the back of the queue or retains its
  // position.
  enum class RequeuePolicy : uint8_t { kMoveToBack, kRetainPosition };

  Demand& InsertDemand(Framework& framework, Uid uid, const DemandId& id);
  void RescindSurplusOffers(Demand& demand, uint32_t count);
  Demand* UpdateAllocationList(Allocation& allocation, int sign);
  void UpdateWaitingUnits(Demand& demand,
                          RequeuePolicy requeue_policy = RequeuePolicy::kMoveToBack);
  // Returns the number of consecutive grants of `next_request` that `demand` requests, and its
  // total number of waiting units.
  std::pair<uint32_t, uint32_t> CountWaitingGangsAndUnits(const Demand& demand,
                                                          const NextRequest& next_request) const;
  // Removes `demand` from the scheduling queue, and drops its hold.
  void DequeueDemand(Demand& demand);
  void ResetPendingState(Demand& demand);
  void MarkDirty(const Demand& demand) { state_.MarkDirty(&DirtyKeys::demands, demand.uid()); }
  void AddMissingMember(Demand& demand, GangMember member) const;
  // Reconciles the missing members with `spec.count`. Truncates them to the number of missing
  // units. If the other missing units are not a whole number of gangs, adds indexes that are absent
  // from the demand's gangs.
  void ReconcileMissingMembers(Demand& demand) const;
  // Suspends the missing members of `gang` while it is being reclaimed, and reopens them otherwise.
  // Returns whether any changed state.
  bool UpdateMemberSuspension(Demand& demand, Uid gang) const;
  void EraseGangIfEmpty(Demand& demand, Uid gang);
  // Once a preempted member ends, the notices of the other members become irrevocable, even those
  // for a drain.
  void RecordIrrevocableNotices(const Allocation& ended);
  void EraseNoticedMember(const Allocation& allocation);
  void SetSpec(Demand& demand, const DemandSpec& spec);
  static void UpdateSpreadCounts(Demand& demand, const Agent& agent, int sign);
  void OnRunUnitEnded(Demand& demand, const Allocation& unit, Lost::Cause cause);

  void OnJobStatusChanged(const Job& job) override;
  void OnRunsAbandoned(const Job& job, uint32_t run_count) override;

  ClusterState& state_;
  SchedulingQueue& queue_;
  HoldTable& holds_;
  JobLifecycle jobs_;

  absl::btree_map<Uid, std::unique_ptr<Demand>> demands_;
  absl::node_hash_map<const Framework*, FrameworkDemands> frameworks_;
  // By gang uid: the members that have a guarantee notice or an irrevocable notice.
  absl::flat_hash_map<Uid, absl::flat_hash_set<Uid>> reclaimed_gangs_;
  uint64_t waiting_unit_count_ = 0;
  uint64_t spec_version_ = 0;
  ArrivalSequence last_arrival_sequence_{};
  bool is_loading_ = false;
  Time reconnect_deadline_;

  // Set during GrantGang(), so that waiting units are updated once for the whole gang, and during
  // FinishAllocation(), to identify the finished work.
  Demand* granting_demand_ = nullptr;
  const Allocation* finishing_allocation_ = nullptr;
  RunOutcome finishing_outcome_;
};

}  // namespace allot::core
