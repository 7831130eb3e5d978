#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"

#include "allot/core/containers/map_lookup.h"
#include "allot/core/scheduler/holds/hold_table.h"
#include "allot/core/scheduler/placement/total_capacity_cache.h"
#include "allot/core/scheduler/reclaim/entitlement.h"

namespace allot::core {

// The unit of preemption: a gang's minimum, one growth step, or a grant outside any gang. A minimum
// is preempted only after all its growth steps.
using Victim = absl::InlinedVector<ResourceGrant*, 2>;

Victim GetVictimOfGrant(const ClusterState& state, ResourceGrant& grant);
// Returns the growth steps that must be preempted before `victim`, latest first.
std::vector<Victim> GetDependentGrowthSteps(const ClusterState& state, const Victim& victim);
ResourceQuantities SumPooledAmountsOfGrant(const ClusterState& state, const ResourceGrant& grant);

// A demand's claim, in the form that Reclaimer plans with.
struct ReclaimHold {
  Demand* demand = nullptr;
  ArrivalSequence arrival_sequence{};
  absl::btree_map<std::pair<Uid, uint32_t>, Agent*> agents;  // Keyed by agent uid and part.
  uint32_t unit_count = 0;
  // Set once the current review has admitted the claim. Only then does `pooled` count against
  // quota.
  std::optional<Entitlement> entitlement;
  ResourceQuantities pooled;
};

// Simulates the cluster after the victims have been preempted and the claims have been placed. Does
// not modify the cluster state, and tracks its changes, so a review may span such changes.
class ReclaimSnapshot {
 public:
  // A claim's units of one part on one agent.
  struct HeldUnits {
    const UnitRequest& request() const { return claim->demand->request().parts[part]; }

    ReclaimHold* claim = nullptr;
    uint32_t part = 0;
    uint32_t unit_count = 0;
    bool fits = true;
    ResourceQuantities pooled;
  };
  using HeldUnitsMap = absl::btree_map<std::pair<ArrivalSequence, uint32_t>, HeldUnits>;

  ReclaimSnapshot(const ClusterState& state, TotalCapacityCache& total_capacity,
                  const HoldTable& holds);

  // Cluster state notifications, forwarded by DemandScheduler.
  void OnAgentChanged(Agent& agent);
  void OnAgentRemoving(const Agent& agent) { index_.Remove(agent); }
  // Sets the victim state of `allocation` from its current notice.
  void SyncWithNotice(const Allocation& allocation);
  void ClearVictimState(const ResourceGrant& grant) {
    SetVictimState(grant, VictimState::kRetained);
  }
  // Call between any change in the cluster state and the next quota query.
  void RebaseQuota();

  // Victims. UnmarkVictim() retains the effect of notices that reclaim cannot withdraw, and of
  // overdue notices.
  void MarkVictim(const Victim& victim);
  void UnmarkVictim(const Victim& victim);
  bool IsEvicted(const ResourceGrant& grant) const {
    return GetOrDefault(evictions_, &grant).victim_state == VictimState::kEvicted;
  }
  // Whether `victim` is a growth step of a gang whose minimum is being preempted.
  bool IsPreemptedWithGang(const Victim& victim) const;
  // A grant is at risk if it has a notice or is about to get one. GetAmountAtRisk() sums such
  // grants in the subtree of `node`, a role or an own group.
  bool IsAtRisk(const ResourceGrant& grant) const { return evictions_.contains(&grant); }
  Scalar GetAmountAtRisk(const Node& node, NameId name) const {
    return GetOrDefault(at_risk_, {&node, name});
  }

  // Methods for claims.
  ReclaimHold* FindClaim(const Demand& demand) { return FindValue(claims_, &demand); }
  const auto& claims() const { return claims_; }
  ReclaimHold& CreateClaim(Demand& demand, ArrivalSequence arrival_sequence);
  void EraseClaim(ReclaimHold& claim);
  // Adds to an admitted `claim` a unit that was selected from GetAvailableResources() of its agent.
  void AddAssignment(ReclaimHold& claim, const UnitAssignment& assignment);
  // Adds `unit_delta` units, which may be negative. If `claim` was admitted, SetEntitlement() must
  // follow.
  void AdjustHeldUnits(ReclaimHold& claim, Agent& agent, uint32_t part, int64_t unit_delta);
  // Admits `claim`: charges its current resources against quota. If `entitlement` is nullopt,
  // removes the charge.
  void SetEntitlement(ReclaimHold& claim, std::optional<Entitlement> entitlement);
  void ClearEntitlements();
  ResourceQuantities ComputePooledAmounts(const ReclaimHold& claim);
  std::vector<Hold::AgentAssignment> GetAgentAssignments(const ReclaimHold& claim) const;

  // Queries by agent.
  AvailableResources GetAvailableResources(const Agent& agent);
  const HeldUnitsMap& GetHeldUnitsOnAgent(const Agent& agent);
  // Whether the snapshot assumes the eviction of a grant on `agent` that still exists; and whether
  // such a grant is overdue.
  bool HasPendingVictim(const Agent& agent) const {
    return !GetOrDefault(agents_, &agent).evicted.empty();
  }
  bool HasOverdueVictim(const Agent& agent) const;
  bool IsOvercommitted(const Agent& agent);
  Scalar GetHeldAmount(const Agent& agent, NameId name) const {
    return GetOrDefault(agents_, &agent).held_amounts.Get(name).amount;
  }
  AgentIndex& index() { return index_; }

  // Quota. claimed_quota() and GetHeadroomBeforeEviction() count the admitted claims.
  // GetHeadroomAfterEviction() also subtracts the victims.
  const QuotaOverlay& claimed_quota() const { return claimed_quota_; }
  QuotaHeadroom GetHeadroomBeforeEviction(const Demand& demand, NameId name) const {
    return ComputeHeadroomInOverlay(claimed_quota_, demand, name);
  }
  QuotaHeadroom GetHeadroomAfterEviction(const Demand& demand, NameId name) const {
    return ComputeHeadroomInOverlay(quota_after_eviction_, demand, name);
  }
  // Returns an upper bound on the headroom that any victims outside `claimant` could create.
  QuotaHeadroom GetMaxHeadroom(const Demand& demand, const Role& claimant, NameId name) const;
  // Whether every admitted claim except `excluded` will have headroom for its resources among
  // `names`.
  bool DoClaimsFitQuota(const ResourceQuantities& names, const ReclaimHold* excluded = nullptr);

 private:
  enum class VictimState : uint8_t { kRetained, kOverdue, kEvicted };

  struct PendingEviction {
    VictimState victim_state = VictimState::kRetained;
    const FrameworkRole* framework_role = nullptr;
    bool is_on_drained_agent = false;  // If so, the freed resources cannot be reused.
    ResourceQuantities pooled;
  };

  struct AgentSnapshot {
    absl::flat_hash_set<const ResourceGrant*> evicted;
    HeldUnitsMap held_units_by_claim;
    ResourceQuantities held_amounts;
    // Computed lazily from the fields above, as are `fits` and `pooled` in each HeldUnits.
    std::optional<AvailableResources> available;
    bool is_overcommitted = false;
  };

  void SetVictimState(const ResourceGrant& grant, VictimState victim_state);
  void UpdateEvictionTotals(const PendingEviction& eviction, int sign);
  void UpdateAgentResources(const ResourceGrant& grant, bool is_evicted);
  void UpdateClaimedQuota(const Role& role, const ResourceQuantities& pooled, int sign);
  AgentSnapshot* GetUpdatedAgentSnapshot(const Agent& agent);
  void EraseAgentIfEmpty(const Agent& agent);
  QuotaHeadroom ComputeHeadroomInOverlay(const QuotaOverlay& overlay, const Demand& demand,
                                         NameId name) const;

  const ClusterState& state_;
  TotalCapacityCache& total_capacity_;
  const HoldTable& holds_;
  AgentIndex index_;

  absl::flat_hash_map<const ResourceGrant*, PendingEviction> evictions_;
  absl::flat_hash_map<std::pair<const Node*, NameId>, Scalar> at_risk_;
  absl::node_hash_map<const Demand*, ReclaimHold> claims_;
  absl::node_hash_map<const Agent*, AgentSnapshot> agents_;
  absl::flat_hash_map<std::pair<const Role*, NameId>, Scalar> claimed_by_role_;
  QuotaOverlay claimed_quota_;
  QuotaOverlay quota_after_eviction_;
};

}  // namespace allot::core
