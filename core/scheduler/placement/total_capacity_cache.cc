#include "allot/core/scheduler/placement/total_capacity_cache.h"

#include <algorithm>

#include "allot/core/containers/map_lookup.h"

namespace allot::core {

void TotalCapacityCache::OnAgentChanged(Agent& agent, AgentChange change) {
  index_.InvalidateAgent(agent);
  if (change.capacity_increased || change.capacity_decreased) min_capacity_.reset();
  if (change.capacity_decreased || !agent.resources.reserved().empty()) used_.clear();
  if (agent.drain_deadline) {
    drained_.insert(&agent);
    drained_pool_.reset();
  } else if (!drained_.empty() && drained_.erase(&agent) > 0) {
    drained_pool_.reset();
  }
}

void TotalCapacityCache::OnAgentRemoving(const Agent& agent) {
  index_.Remove(agent);
  min_capacity_.reset();
  if (drained_.erase(&agent) > 0) drained_pool_.reset();
}

QuotaHeadroom TotalCapacityCache::ComputeRequestHeadroom(const GangRequest& request, NameId name) {
  Scalar committed_increase;  // Increase in the child role's `committed` due to the request.
  const auto get_row = [&](const Role& ancestor) {
    QuotaEntry row = ancestor.quota.Get(name);
    if (ancestor.IsRoot()) row.limit = GetRootLimit(name);
    row.consumed = row.reserved;
    row.used = ComputeUsedAmount(ancestor, name) + committed_increase;
    const Scalar requested = row.reserved + request.GetPoolableAmount(name);
    const Scalar recalled = requested <= row.guarantee ? requested : Scalar();
    row.committed = std::max(ancestor.config.lend ? recalled : row.guarantee, row.used);
    committed_increase = row.committed - ComputeCommittedAmount(ancestor, name);
    return row;
  };
  return core::ComputeHeadroom(*request.role, get_row, GetZeroHeldAmount);
}

Scalar TotalCapacityCache::GetPoolAmount(NameId name) {
  return GetRootLimit(name) - state_.role_tree().root().quota.Get(name).reserved;
}

bool TotalCapacityCache::CanFitOnEveryAgent(const GangRequest& request) {
  if (request.IsConstrained()) return false;
  if (!min_capacity_) {
    ResourceVectorSummary& min_capacity = min_capacity_.emplace(ResourceVectorSummary::MakeMax());
    for (const auto& [uid, agent] : state_.agents())
      min_capacity &= ResourceVectorSummary(agent->capacity);
  }
  return min_capacity_->IsAtLeast(request.min_unit_summary);
}

Scalar TotalCapacityCache::ComputeUsedAmount(const Role& role, NameId name) {
  const QuotaEntry row = role.quota.Get(name);
  if (role.descendant_guarantees.empty()) return row.reserved;
  if (const Scalar* cached = FindValue(used_, {&role, name})) return *cached;
  Scalar used = row.own_reserved;
  role.ForEachChild([&](const Node& child) {
    if (child.kind != Node::Kind::kRole) return;
    used += ComputeCommittedAmount(static_cast<const Role&>(child), name);
  });
  return used_[{&role, name}] = used;
}

Scalar TotalCapacityCache::ComputeCommittedAmount(const Role& role, NameId name) {
  return std::max(role.config.lend ? Scalar() : role.quota.Get(name).guarantee,
                  ComputeUsedAmount(role, name));
}

Scalar TotalCapacityCache::GetRootLimit(NameId name) {
  if (!drained_pool_) {
    ResourceQuantities& pool = drained_pool_.emplace();
    for (const Agent* agent : drained_) {
      for (const AgentResourceEntry& entry : agent->resources.unreserved()) {
        if (entry.kind_info->pooled) entry.AddTo(pool, entry.total.GetAmount());
      }
    }
  }
  return state_.resource_names()[name].regular - drained_pool_->Get(name).amount;
}

}  // namespace allot::core
