#include "allot/core/offers/dirty_agent_set.h"

#include <algorithm>
#include <utility>

namespace allot::core {

void DirtyAgentSet::Add(Agent& agent) {
  if (agent.slot == slots_.size()) {
    slots_.emplace_back();
    sweep_order_.push_back(agent.slot);
  }
  slots_[agent.slot].agent = &agent;
}

void DirtyAgentSet::Remove(const Agent& agent) { slots_[agent.slot].agent = nullptr; }

void DirtyAgentSet::MarkDirtyNextCycle(const Agent& agent) {
  if (!std::exchange(slots_[agent.slot].is_deferred, true)) deferred_slots_.push_back(agent.slot);
}

void DirtyAgentSet::BeginCycle() {
  for (const uint32_t index : deferred_slots_) {
    Slot& slot = slots_[index];
    slot.is_deferred = false;
    if (slot.agent != nullptr) MarkDirty(*slot.agent);
  }
  deferred_slots_.clear();
}

std::vector<DirtyAgentSet::AgentVisit> DirtyAgentSet::TakeNextBatch(size_t max_count) {
  if (!is_sweeping_ && sorter_.IsSweepRequested()) {
    sorter_.BeginSweep();
    is_sweeping_ = true;
    sweep_index_ = 0;
    if (order_by_id_) SortSlotsById(sweep_order_);
  }
  // A framework role that cannot receive offers now requests another sweep when it becomes
  // eligible.
  const SubtreeFlags flags = sorter_.RefreshFlags();
  if ((flags & subtree_flag::kNeedsSweep) == 0) sweep_index_ = sweep_order_.size();

  std::vector<AgentVisit> visits;
  if (is_sweeping_) TakeSweepAgents(max_count, visits);
  TakeDirtyAgents(max_count, visits);
  is_last_batch_ = dirty_slots_.empty() && (!is_sweeping_ || sweep_index_ == sweep_order_.size());

  if (order_by_id_) {
    std::ranges::sort(visits, {}, [](const AgentVisit& visit) -> auto& { return visit.agent->id; });
  } else {
    for (size_t i = visits.size(); i > 1; --i)
      std::swap(visits[i - 1], visits[random_.DrawUniform(i)]);
  }
  return visits;
}

void DirtyAgentSet::EndBatch() {
  if (!is_sweeping_ || sweep_index_ < sweep_order_.size()) return;
  is_sweeping_ = false;
  sorter_.EndSweep();
}

// Takes agents in FIFO order, or in id order if `order_by_id_` is set.
void DirtyAgentSet::TakeDirtyAgents(size_t max_count, std::vector<AgentVisit>& visits) {
  const size_t count = std::min(max_count, dirty_slots_.size());
  if (order_by_id_ && count < dirty_slots_.size()) SortSlotsById(dirty_slots_);
  for (size_t i = 0; i < count; ++i) {
    Slot& slot = slots_[dirty_slots_[i]];
    slot.is_dirty = false;
    if (slot.agent != nullptr) visits.push_back({slot.agent, /*is_sweep_only=*/false});
  }
  dirty_slots_.erase(dirty_slots_.begin(), dirty_slots_.begin() + static_cast<ptrdiff_t>(count));
}

void DirtyAgentSet::TakeSweepAgents(size_t max_count, std::vector<AgentVisit>& visits) {
  const size_t end = sweep_index_ + std::min(max_count, sweep_order_.size() - sweep_index_);
  for (; sweep_index_ < end; ++sweep_index_) {
    if (!order_by_id_) {
      std::swap(
          sweep_order_[sweep_index_],
          sweep_order_[sweep_index_ + random_.DrawUniform(sweep_order_.size() - sweep_index_)]);
    }
    const Slot& slot = slots_[sweep_order_[sweep_index_]];
    if (slot.agent != nullptr && !slot.is_dirty)
      visits.push_back({slot.agent, /*is_sweep_only=*/true});
  }
}

void DirtyAgentSet::SortSlotsById(std::vector<uint32_t>& slots) const {
  std::ranges::sort(slots, {}, [&](uint32_t slot) {
    const Agent* agent = slots_[slot].agent;
    return agent == nullptr ? absl::string_view() : absl::string_view(agent->id.str());
  });
}

}  // namespace allot::core
