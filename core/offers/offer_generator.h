#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/base/cycle_budget.h"
#include "allot/core/offers/demand_scheduler_interface.h"
#include "allot/core/offers/offer_predicates.h"
#include "allot/core/offers/open_offers.h"

namespace allot::core {

// Offers agents to open framework roles in rank order. An instance is used for one RunCycle() call.
class OfferGenerator {
 public:
  OfferGenerator(ClusterState& state, OpenOffers& offers, CycleBudget& budget,
                 DemandSchedulerHook& demand_scheduler, const HeldCapacity& holds)
      : state_(state),
        offers_(offers),
        budget_(budget),
        demand_scheduler_(demand_scheduler),
        holds_(holds) {}

  // Returns false if the budget was exhausted while placing the units of higher-ranked demands.
  bool GenerateOffers(std::span<const DirtyAgentSet::AgentVisit> visits, AllocationPass pass);

 private:
  struct SentOffer {
    core::Offer* offer = nullptr;
    size_t event_index = 0;
  };

  void RefreshHeldCapacity() { held_capacity_ = holds_.empty() ? nullptr : &holds_; }
  bool GenerateAgentOffers(const DirtyAgentSet::AgentVisit& visit, AllocationPass pass);
  // Returns the open framework role at which the traversal stopped because demands rank ahead of
  // it, or null.
  FrameworkRole* OfferAgentInRankOrder(const DirtyAgentSet::AgentVisit& visit, AllocationPass pass);
  OfferFilterContext MakeFilterContext(const FrameworkRole& framework_role, const Agent& agent,
                                       AllocationPass pass) const {
    return {state_, framework_role, agent, pass, offers_.cycle(), held_capacity_};
  }
  // Sets `predicate` to match the framework roles that could use the agent's free resources.
  // Returns false if no framework role can match.
  bool UpdateLeafPredicate(LeafPredicate& predicate, const DirtyAgentSet::AgentVisit& visit) const;
  void MarkReservedRoles(const Agent& agent, AllocationPass pass);
  void GrantOffer(FrameworkRole& framework_role, Agent& agent, const OfferFilterContext& context);

  ClusterState& state_;
  OpenOffers& offers_;
  CycleBudget& budget_;
  DemandSchedulerHook& demand_scheduler_;
  const HeldCapacity& holds_;
  // Points to `holds_`, or null if there are no holds.
  const HeldCapacity* held_capacity_ = nullptr;
  // The roles that have free reserved resources on the current agent.
  std::vector<Role*> reserved_roles_;
  // The offers of the first pass, which the second pass extends.
  absl::flat_hash_map<std::pair<const Agent*, const FrameworkRole*>, SentOffer> first_pass_offers_;
};

}  // namespace allot::core
