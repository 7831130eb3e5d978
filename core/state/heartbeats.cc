#include "allot/core/state/heartbeats.h"

#include <algorithm>
#include <utility>

#include "allot/core/state/allocations.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

void SetUnreachable(ClusterState& state, Agent& agent, bool unreachable) {
  const bool was_offerable = agent.IsOfferable();
  if (!state.heartbeats().SetUnreachable(agent, unreachable)) return;
  state.NotifyObservers(&ClusterStateObserver::OnAgentChanged, agent,
                        AgentChange{.capacity_increased = !was_offerable && agent.IsOfferable(),
                                    .capacity_decreased = was_offerable && !agent.IsOfferable(),
                                    .reachability = true});
  state.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, agent);
  if (unreachable) RescindOffers(state, agent, Rescinded::Cause::kAgentChanged);
  for (const Allocation& allocation : agent.allocations) NotifyAllocationChanged(state, allocation);
}

void EndLostAgentAllocations(ClusterState& state, Agent& agent) {
  if (agent.allocations.empty()) return;
  while (!agent.allocations.empty())
    EndAllocation(state, *agent.allocations.front(), Lost::Cause::kAgentLost);
  ReconcileStaleNotices(state);
  ++state.counters().agents_lost;
  state.heartbeats().DelayLosses(state.now() + state.options().loss_interval);
}

}  // namespace

void SetHeartbeatTimeout(ClusterState& state, Agent& agent, Duration timeout) {
  if (agent.heartbeat_timeout == timeout) return;
  state.heartbeats().SetTimeout(agent, timeout);
  RecordHeartbeat(state, agent);
}

void RecordHeartbeat(ClusterState& state, Agent& agent, Time received_time) {
  state.heartbeats().RestartTimers(agent, std::max(state.now(), received_time));
  // After an outage agents reconnect gradually, so losses are delayed to give the remaining agents
  // time to reconnect.
  if (agent.unreachable && state.heartbeats().IsLossPaused())
    state.heartbeats().DelayLosses(state.now() + agent.heartbeat_timeout);
  SetUnreachable(state, agent, false);
}

Duration GetLossTimeout(const ClusterState& state, const Agent& agent) {
  if (agent.heartbeat_timeout == Duration::zero() || state.options().lost_after == Duration::zero())
    return {};
  return std::max(state.options().lost_after, agent.heartbeat_timeout);
}

void RunHeartbeatTimers(ClusterState& state) {
  HeartbeatTracker& heartbeats = state.heartbeats();
  while (Agent* agent = heartbeats.PopTimedOut(state.now())) {
    SetUnreachable(state, *agent, true);
    if (const Duration loss_timeout = GetLossTimeout(state, *agent);
        loss_timeout > Duration::zero())
      heartbeats.ScheduleLoss(*agent, agent->last_heartbeat_time + loss_timeout);
  }
  while (Agent* agent = heartbeats.PopLostAgent(state.now()))
    EndLostAgentAllocations(state, *agent);
}

}  // namespace allot::core
