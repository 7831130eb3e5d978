#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "allot/core/offers/constraint_index.h"
#include "allot/core/offers/dirty_agent_set.h"
#include "allot/core/offers/filters.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// The offer-generation state that persists between cycles. It observes the ClusterState to stay
// consistent.
class OpenOffers final : public ClusterStateObserver {
 public:
  explicit OpenOffers(ClusterState& state)
      : state_(state), dirty_agents_(state.options(), state.sorter()), filters_(state) {
    state.AddObserver(this);
  }

  DirtyAgentSet& dirty_agents() { return dirty_agents_; }
  const DirtyAgentSet& dirty_agents() const { return dirty_agents_; }
  DeclineFilterTable& filters() { return filters_; }
  const DeclineFilterTable& filters() const { return filters_; }
  ConstraintIndex& constraint_index() { return constraint_index_; }

  uint64_t cycle() const { return cycle_; }
  void EndCycle() { ++cycle_; }

  // Also ends the other offers of the gang.
  void DeclineOffer(Offer& offer, std::optional<Duration> refuse_for, const std::string& reason);
  // Runs the filter timers and expires offers.
  void RunTimers();
  Time GetNextTimerDeadline() const;

 private:
  void EndOfferWithFilter(Offer& offer, OfferEndReason reason, std::optional<Duration> refuse_for);

  void OnAgentAdded(Agent& agent) override { dirty_agents_.Add(agent); }
  void OnAgentChanged(Agent& agent, AgentChange change) override {
    if (change.profile) filters_.RemoveAgentFilters(agent);
  }
  void OnAgentAvailabilityIncreased(Agent& agent) override { dirty_agents_.MarkDirty(agent); }
  void OnAgentRemoving(Agent& agent) override {
    filters_.RemoveAgentFilters(agent);
    dirty_agents_.Remove(agent);
  }
  void OnFrameworkChanging(Framework& framework) override { constraint_index_.Remove(framework); }
  void OnFrameworkChanged(Framework& framework) override { constraint_index_.Add(framework); }
  void OnFrameworkRemoving(Framework& framework) override { constraint_index_.Remove(framework); }
  void OnFrameworkRoleDropped(FrameworkRole& framework_role) override {
    filters_.ClearDeclineState(framework_role);
  }

  ClusterState& state_;
  DirtyAgentSet dirty_agents_;
  DeclineFilterTable filters_;
  ConstraintIndex constraint_index_;
  uint64_t cycle_ = 1;
};

}  // namespace allot::core
