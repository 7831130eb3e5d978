#pragma once

// Agent heartbeat monitoring and timeouts. This state is not persisted: under a new leader, every
// agent is initially reachable.

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// A zero `timeout` disables monitoring. A changed timeout starts at the current time.
void SetHeartbeatTimeout(ClusterState& state, Agent& agent, Duration timeout);
// Marks `agent` reachable and restarts its timers from the later of now and `received_time`.
void RecordHeartbeat(ClusterState& state, Agent& agent, Time received_time = {});

// Returns the time without a heartbeat after which the allocations of `agent` are lost. Zero means
// no timeout.
Duration GetLossTimeout(const ClusterState& state, const Agent& agent);

void RunHeartbeatTimers(ClusterState& state);

}  // namespace allot::core
