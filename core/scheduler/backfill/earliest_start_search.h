#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/scheduler/backfill/fit_counts.h"
#include "allot/core/scheduler/holds/hold_table.h"

namespace allot::core {

// Projects the capacity available to one waiting gang as the grants in the EndTimeIndex end. Only
// advances in time, does not modify the cluster state, and is invalid after any change to that
// state.
class EarliestStartSearch final : public CapacityView {
 public:
  struct Context {
    const ClusterState& state;
    const EndTimeIndex& end_time_index;
    const HoldTable& holds;
    AgentIndex& free_index;
  };

  struct BackfillReservation {
    Time time;
    std::vector<Hold::AgentAssignment> agent_assignments;
    BackfillSlack slack;
  };

  // The search starts before any grant has ended.
  EarliestStartSearch(const Context& context, AgentIndex& eventual_index, const Demand& demand,
                      CycleBudget& budget);

  // Returns the gang's earliest possible start. Returns nullopt if there is none, or if the gang
  // fits now and has no planned start yet.
  std::optional<BackfillReservation> FindEarliestStart();
  // Replans the gang at its current planned start, assuming that `extended_grant` has not ended and
  // that `backfill_role` is granted `backfill_assignments`. Returns nullopt if the gang does not
  // fit. The pointers may be null.
  std::optional<BackfillReservation> ReplanAtCurrentStart(
      const ResourceGrant* extended_grant, const Role* backfill_role,
      const GangAssignment& backfill_assignments);

  AvailableResources GetAvailableResources(const Agent& agent) const override;
  QuotaHeadroom GetAvailableQuota(NameId name) const override;
  Scalar GetPoolAmount(NameId name) const override;
  bool IsAgentAllowed(const Agent& agent) const override;

 private:
  struct AgentProjection {
    Agent* agent = nullptr;
    AvailableResources available;
    uint32_t current_unit_count = 0;
    uint32_t unit_count = 0;
    bool is_count_valid = true;  // Whether `unit_count` reflects `available`.
  };

  void CollectFreeAgents();
  // Returns null if the gang cannot use `agent`. The pointer is valid until the next call.
  AgentProjection* GetOrAddProjection(Agent& agent);
  AvailableResources* GetMutableResources(Agent& agent);
  void AdvanceTo(Time time, const ResourceGrant* extended_grant = nullptr);
  void RecountUnits(AgentProjection& projection);
  std::optional<BackfillReservation> TryReserveAtCurrentTime();
  std::optional<GangAssignment> PlanGangAtCurrentTime();
  void FillBusiestAgentsFirst(PlacementBuilder& builder);

  const Context context_;
  const Demand& demand_;
  const GangRequest& request_;
  CycleBudget& budget_;
  const Time planned_start_;

  Time time_ = Time::min();
  EndTimeIndex::Entries::const_iterator next_to_end_;
  std::vector<AgentProjection> projections_;
  absl::flat_hash_map<const Agent*, size_t> index_by_agent_;
  std::vector<size_t> dirty_projections_;
  // Over all projections. A lower bound once it exceeds the gang size.
  uint64_t total_unit_count_ = 0;
  std::optional<FitCounts> fit_counts_;  // Absent for a simple gang.
  ResourceQuantities freed_pool_amounts_;
  std::optional<ProjectedQuota> quota_;
};

// Whether `agent` can be held for the planned start of `demand`: the demand has no decline filter
// on `agent`, and no other demand has a claim or a starvation hold on `agent`.
bool CanHoldForPlannedStart(const HoldTable& holds, const Demand& demand, const Agent& agent);

}  // namespace allot::core
