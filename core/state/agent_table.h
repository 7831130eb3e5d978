#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/state/object_table.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Owns the agents, their index by id, their counts by status, and the timers of scheduled drains.
class AgentTable : public ObjectTable<Agent> {
 public:
  using ObjectTable::Find;
  Agent* Find(const AgentId& id) const { return FindOrNull(by_id_, id.str()); }

  size_t inactive_count() const { return inactive_count_; }
  size_t unhealthy_count() const { return unhealthy_count_; }
  size_t drained_count() const { return drained_count_; }
  const auto& drain_timers() const { return drain_timers_; }

  // Returns an active, healthy agent with no resources.
  Agent& Insert(Uid uid, const AgentId& id) {
    auto slot = static_cast<uint32_t>(size());
    if (!unused_slots_.empty()) {
      slot = unused_slots_.back();
      unused_slots_.pop_back();
    }
    Agent& agent = InsertObject(uid, std::make_unique_for_overwrite<Agent>());
    agent.id = id;
    agent.slot = slot;
    by_id_.emplace(agent.id.str(), &agent);
    return agent;
  }

  void Erase(Agent& agent) {
    UpdateCounts(agent, -1);
    drain_timers_.Cancel(agent);
    unused_slots_.push_back(agent.slot);
    by_id_.erase(agent.id.str());
    EraseObject(agent.object_version.uid);
  }

  // Copies the activation, health and drain fields of `record` to `agent`.
  void SetStatus(Agent& agent, const AgentRecord& record) {
    UpdateCounts(agent, -1);
    agent.active = record.active;
    agent.health_problem = record.health_problem;
    agent.healthy = agent.health_problem.empty();
    agent.drain_deadline = record.drain_deadline;
    agent.scheduled_drain = record.scheduled_drain;
    agent.scheduled_drain ? drain_timers_.Set(agent, agent.scheduled_drain->start)
                          : drain_timers_.Cancel(agent);
    agent.drain_reason = record.drain_reason;
    UpdateCounts(agent, 1);
  }

  // Returns an agent whose scheduled drain is due at `now`, or null.
  Agent* PopDueDrain(Time now) { return drain_timers_.PopExpired(now); }

 private:
  void UpdateCounts(const Agent& agent, int sign) {
    if (!agent.active) inactive_count_ += sign;
    if (!agent.healthy) unhealthy_count_ += sign;
    if (agent.drain_deadline) drained_count_ += sign;
  }

  absl::flat_hash_map<absl::string_view, Agent*> by_id_;
  std::vector<uint32_t> unused_slots_;
  TimerHeap<Agent, &Agent::drain_timer> drain_timers_;
  size_t inactive_count_ = 0;
  size_t unhealthy_count_ = 0;
  size_t drained_count_ = 0;
};

}  // namespace allot::core
