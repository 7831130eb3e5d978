#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "allot/core/config/options.h"
#include "allot/core/containers/random.h"
#include "allot/core/fairness/sorter.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Selects and orders the agents that the next cycle must visit.
//
// An agent that has been evaluated for every framework role is skipped until it is marked dirty or
// a role requests a sweep. Dirty agents are evaluated for all framework roles. A sweep evaluates
// all agents for the roles that requested it, and may span several batches.
class DirtyAgentSet {
 public:
  struct AgentVisit {
    Agent* agent = nullptr;
    bool is_sweep_only = false;
  };

  DirtyAgentSet(const Options& options, Sorter& sorter)
      : order_by_id_(options.agent_order == AgentOrder::kById),
        sorter_(sorter),
        random_(options.seed) {}

  void Add(Agent& agent);
  void Remove(const Agent& agent);

  // Schedules `agent` to be evaluated for all framework roles.
  void MarkDirty(const Agent& agent) {
    Slot& slot = slots_[agent.slot];
    if (std::exchange(slot.is_dirty, true)) return;
    dirty_slots_.push_back(agent.slot);
  }
  // Like MarkDirty(), but deferred to the next cycle; does not itself trigger a cycle.
  void MarkDirtyNextCycle(const Agent& agent);

  bool HasWork() const { return !dirty_slots_.empty() || sorter_.IsSweepRequested(); }

  void BeginCycle();
  // Returns up to `max_count` dirty agents and `max_count` sweep agents, in visit order. Call
  // EndBatch() after visiting them.
  std::vector<AgentVisit> TakeNextBatch(size_t max_count);
  // Whether the latest batch included all agents that were pending when it was taken.
  bool is_last_batch() const { return is_last_batch_; }
  void EndBatch();

 private:
  struct Slot {
    Agent* agent = nullptr;
    bool is_dirty = false;
    bool is_deferred = false;
  };

  void TakeDirtyAgents(size_t max_count, std::vector<AgentVisit>& visits);
  void TakeSweepAgents(size_t max_count, std::vector<AgentVisit>& visits);
  void SortSlotsById(std::vector<uint32_t>& slots) const;

  const bool order_by_id_;
  Sorter& sorter_;
  Random random_;

  std::vector<Slot> slots_;
  std::vector<uint32_t> dirty_slots_;
  std::vector<uint32_t> deferred_slots_;

  std::vector<uint32_t> sweep_order_;  // All slots, shuffled incrementally during a sweep.
  size_t sweep_index_ = 0;
  bool is_sweeping_ = false;
  bool is_last_batch_ = false;
};

}  // namespace allot::core
