#pragma once

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"

#include "allot/core/scheduler/holds/hold_plan.h"
#include "allot/core/scheduler/reclaim/reclaim_snapshot.h"

namespace allot::core {

// Determines whether the claims can be satisfied without a victim, if necessary by moving their
// units to free resources elsewhere. A PlacementBuilder selects each move, so the claims remain
// valid plans. An instance is valid until a victim is added or the cluster state changes.
class VictimMinimizer {
 public:
  enum class VictimStatus : uint8_t { kNotNeeded, kNeededForCapacity, kNeededForQuota };

  // Adds to `moved` the demands whose claims it moves.
  VictimMinimizer(const ClusterState& state, const HoldTable& holds, ReclaimSnapshot& snapshot,
                  CycleBudget& budget, absl::btree_set<Uid>& moved)
      : state_(state), holds_(holds), snapshot_(snapshot), budget_(budget), moved_(moved) {}

  // Modifies the snapshot only if it returns kNotNeeded.
  VictimStatus TryUnmarkVictim(const Victim& victim);
  // Whether `victim` is borrowed for some claim that may need it for the reason in `status`.
  bool IsBorrowed(const Victim& victim, VictimStatus status);

 private:
  struct UnitMove {
    ReclaimHold* claim = nullptr;
    uint32_t part = 0;
    Agent* from = nullptr;
    Agent* to = nullptr;
  };
  // A claim whose request is not simple, divided into gangs.
  struct GangIndex {
    std::vector<AgentAssignments> gangs;
    absl::flat_hash_map<std::pair<const Agent*, uint32_t>, size_t> gang_by_agent_and_part;
    absl::flat_hash_set<std::pair<size_t, uint32_t>> immovable_gangs_and_parts;
  };

  // Fast check; may return false negatives.
  bool IsCertainlyNeeded(const ResourceGrant& member);
  // Returns another agent to which one unit of `held_units` can move from `source`, or null. A
  // failure must not be cached while a victim is tentatively unmarked, because the free amounts are
  // then temporarily lower.
  Agent* FindDestination(const ReclaimSnapshot::HeldUnits& held_units, const Agent& source,
                         bool caches_failure);
  // Returns an agent with free resources for one more unit of `held_units`, in the domain of
  // `source`, or null. With `gang`, the unit replaces that gang's unit on `source`, which is
  // excluded.
  Agent* FindFreeAgent(const ReclaimSnapshot::HeldUnits& held_units, const Agent& source,
                       const AgentAssignments* gang);
  GangIndex& GetGangIndex(const ReclaimHold& claim);
  // Moves units from `agent` to other agents, latest claim first, and appends to `moves`. Returns
  // whether the remaining units fit on `agent`.
  bool MoveClaimsFromAgent(Agent& agent, std::vector<UnitMove>& moves);
  // Updates the quota of the claims on the agents of `victim`, whose units may now use other
  // reservations or revocable resources. Adds the resource names that they need to `names`.
  void RecountClaimsOnVictimAgents(const Victim& victim, ResourceQuantities& names);
  // Moves up to 4 claims of at most 16 units to agents where they need less quota, such as those of
  // another GPU model. Adds their required amounts to `names`. Returns whether all claims then have
  // headroom for `names`.
  bool MoveClaimsWithinQuota(std::vector<UnitMove>& moves, ResourceQuantities& names);
  // Returns new assignments for all units of `claim`, which is currently on `agent_assignments`, or
  // an empty result.
  GangAssignment ReplanClaimWithinQuota(ReclaimHold& claim,
                                        const AgentAssignments& agent_assignments);
  void ApplyMove(const UnitMove& move);

  const ClusterState& state_;
  const HoldTable& holds_;
  ReclaimSnapshot& snapshot_;
  CycleBudget& budget_;
  absl::btree_set<Uid>& moved_;
  // Agents from which no unit can move, and the parts of scheduling classes that fit on no agent of
  // a domain.
  absl::flat_hash_set<const Agent*> immovable_agents_;
  absl::flat_hash_set<std::tuple<const SchedulingClass*, uint32_t, DomainId>> immovable_classes_;
  absl::node_hash_map<const ReclaimHold*, GangIndex> gang_indexes_;
  int remaining_replan_count_ = 32;  // Each may scan all agents.
};

}  // namespace allot::core
