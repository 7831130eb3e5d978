#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "allot/core/state/objects.h"

namespace allot::core {

// Owns the agents' heartbeat timers. An agent with a heartbeat timeout is "monitored". It becomes
// unreachable after that timeout, and later loses its allocations.
class HeartbeatTracker {
 public:
  size_t unreachable_count() const { return unreachable_count_; }
  size_t CountTimers() const { return timeout_timers_.size() + loss_timers_.size(); }
  // Returns true if more than a third of at least three monitored agents are unreachable, which
  // suggests a server-side fault.
  bool IsLossPaused() const {
    return monitored_count_ >= 3 && 3 * unreachable_count_ > monitored_count_;
  }
  Time GetNextTimerDeadline() const {
    return std::min(timeout_timers_.GetNextDeadline(), GetNextLossTime());
  }

  // A zero `timeout` disables monitoring. Takes effect with the next RestartTimers().
  void SetTimeout(Agent& agent, Duration timeout) {
    if (agent.heartbeat_timeout > Duration::zero()) --monitored_count_;
    agent.heartbeat_timeout = timeout;
    if (timeout > Duration::zero()) ++monitored_count_;
  }

  void RestartTimers(Agent& agent, Time heartbeat_time) {
    agent.last_heartbeat_time = heartbeat_time;
    loss_timers_.Cancel(agent);
    agent.heartbeat_timeout > Duration::zero()
        ? timeout_timers_.Set(agent, heartbeat_time + agent.heartbeat_timeout)
        : timeout_timers_.Cancel(agent);
  }

  // Returns whether the value changed.
  bool SetUnreachable(Agent& agent, bool unreachable) {
    if (std::exchange(agent.unreachable, unreachable) == unreachable) return false;
    unreachable_count_ += unreachable ? 1 : -1;
    return true;
  }

  // Stops tracking `agent`, which is about to be destroyed.
  void Erase(Agent& agent) {
    SetTimeout(agent, Duration::zero());
    RestartTimers(agent, agent.last_heartbeat_time);
    if (agent.unreachable) --unreachable_count_;
  }

  // Returns an agent whose heartbeat timeout has expired at `now`, or null.
  Agent* PopTimedOut(Time now) { return timeout_timers_.PopExpired(now); }

  void ScheduleLoss(Agent& agent, Time time) { loss_timers_.Set(agent, time); }
  // No agent is lost before `time`.
  void DelayLosses(Time time) { next_loss_time_ = std::max(next_loss_time_, time); }
  // Returns an agent that is to lose its allocations at `now`, or null.
  Agent* PopLostAgent(Time now) {
    return GetNextLossTime() <= now ? loss_timers_.PopExpired(now) : nullptr;
  }

 private:
  Time GetNextLossTime() const {
    return IsLossPaused() ? kNever : std::max(loss_timers_.GetNextDeadline(), next_loss_time_);
  }

  TimerHeap<Agent, &Agent::heartbeat_timer> timeout_timers_;
  TimerHeap<Agent, &Agent::loss_timer> loss_timers_;
  size_t monitored_count_ = 0;
  size_t unreachable_count_ = 0;
  Time next_loss_time_;
};

}  // namespace allot::core
