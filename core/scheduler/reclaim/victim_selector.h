#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "allot/core/scheduler/placement/grant_key.h"
#include "allot/core/scheduler/reclaim/post_reclaim_view.h"
#include "allot/core/scheduler/reclaim/victim_order.h"

namespace allot::core {

// Selects victims that free agent capacity and quota for successive gangs of one scheduling class,
// iterating over the victims only once for all of them. Stores keys instead of pointers, so it can
// be suspended and resumed across any change in the cluster state.
class VictimSelector {
 public:
  enum class Outcome : uint8_t { kFound, kNotFound, kOutOfBudget };

  VictimSelector(const ClusterState& state, const HoldTable& holds, const VictimIndex& victims,
                 ReclaimSnapshot& snapshot, Entitlement entitlement)
      : state_(state),
        holds_(holds),
        victims_(victims),
        snapshot_(snapshot),
        entitlement_(std::move(entitlement)),
        capacity_cursor_(state, victims, snapshot),
        quota_cursor_(state, victims, snapshot) {}

  const Entitlement& entitlement() const { return entitlement_; }

  // On success, marks the victims in the snapshot, appends them to `selected_victims`, and sets
  // `assignments`. Otherwise leaves the snapshot unchanged.
  Outcome SelectVictims(const Demand& demand, CycleBudget& budget, GangAssignment& assignments,
                        std::vector<Victim>& selected_victims);
  // Call after a failure. One victim may have exhausted the preemptible amount of its role,
  // although a different victim would have succeeded. Returns a selector that excludes that victim,
  // or null.
  std::unique_ptr<VictimSelector> MakeAlternativeSelector() const;

 private:
  // The candidate victims found so far on one agent, and an upper bound on their resources.
  struct AgentVictims {
    std::vector<GrantKey> victims;
    ResourceQuantities amounts;
  };

  // The candidate victims in one domain, or in the whole cluster if the gang is not confined.
  struct DomainVictims {
    std::vector<Uid> agents;
    ResourceQuantities amounts;
    size_t victim_count = 0;
    size_t last_tried_victim_count = 0;
  };

  // The state of one SelectVictims() call.
  struct Attempt {
    const Demand& demand;
    const PostReclaimView& view;
    CycleBudget& budget;
    std::optional<PlacementBuilder> builder;
    GangAssignment assignments;  // Set once capacity has been found.
    std::vector<Victim> selected_victims;
    std::vector<Uid> used_agents;  // Agents that may fit further units.
    size_t new_victim_count = 0;   // Victims first visited in this call.
  };

  // Records `grant` as a candidate victim. Returns false if `grant` is excluded or in the
  // claimant's subtree, or if the gang cannot use its agent.
  bool AddCandidateVictim(const Attempt& attempt, const ResourceGrant& grant);
  Outcome FindCapacity(Attempt& attempt);
  // Like FindCapacity(), for a gang that is not simple.
  Outcome FindCapacityForWholeGang(Attempt& attempt);
  bool TryDomain(Attempt& attempt, DomainId id);
  bool MayDomainFitGang(Attempt& attempt, Domain domain, const DomainVictims& domain_victims);
  // Marks the victim that contains `grant`, and its dependent growth steps. Returns false if the
  // claim may not preempt them.
  bool TrySelectVictim(Attempt& attempt, ResourceGrant& grant, const Agent* target_agent,
                       std::vector<Victim>& selected_victims);
  // Unmarks the victims in `tentative_victims` that a unit on `agent` does not need, and adds the
  // others to `attempt`.
  void RetainNeededVictims(Attempt& attempt, const Agent& agent,
                           std::vector<Victim> tentative_victims);
  void FillAgentWithPreemption(Attempt& attempt, Agent& agent);
  bool FreeCapacityForUnit(Attempt& attempt, Agent& agent);
  void RecordRejectedVictim(const Victim& rejected, std::span<const Victim> selected_victims);
  Outcome FindHeadroom(Attempt& attempt);
  Outcome FindHeadroomForName(Attempt& attempt, NameId name, Scalar required);
  // A resumed attempt repeats the work of the interrupted one, so it visits a proportional number
  // of new victims before it stops for the budget.
  static bool ShouldSuspendAttempt(Attempt& attempt);
  // Erases the candidates that the successful `attempt` has selected.
  void EraseSelectedCandidates(const Attempt& attempt);

  const ClusterState& state_;
  const HoldTable& holds_;
  const VictimIndex& victims_;
  ReclaimSnapshot& snapshot_;
  const Entitlement entitlement_;

  bool is_free_capacity_exhausted_ = false;
  std::vector<Uid> ready_agents_;  // Agents where a unit may fit using only known candidates.
  absl::flat_hash_map<Uid, AgentVictims> victims_by_agent_;
  absl::btree_map<DomainId, DomainVictims> victims_by_domain_;
  std::optional<DomainId> last_successful_domain_;
  VictimCursor capacity_cursor_;

  std::deque<GrantKey> quota_candidates_;
  VictimCursor quota_cursor_;

  std::vector<GrantKey> blocking_victim_;  // Members of a victim after which another was rejected.
  absl::btree_set<GrantKey> excluded_grants_;
  int alternative_count_ = 0;
};

}  // namespace allot::core
