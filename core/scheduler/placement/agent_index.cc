#include "allot/core/scheduler/placement/agent_index.h"

#include <algorithm>
#include <utility>

namespace allot::core {
namespace {

constexpr size_t kMaxPartitions = 16;

// Adds the free amounts of `bucket` to `free`. Returns whether any was nonzero.
bool AddFreeAmounts(const AvailableResources& available, const ReservationBucket& bucket,
                    ResourceQuantities& free) {
  bool has_free = false;
  for (const AgentResourceEntry& entry : bucket) {
    const Scalar amount = available.GetValue(entry).GetAmount();
    if (amount.is_zero()) continue;
    free[entry.kind_info->name()].amount += amount;
    has_free = true;
  }
  return has_free;
}

}  // namespace

void AgentIndex::Remove(const Agent& agent) {
  if (agent.slot >= entries_.size()) return;
  EraseEntry(entries_[agent.slot]);
  entries_[agent.slot].agent = nullptr;
}

void AgentIndex::Clear() {
  is_built_ = false;
  entries_ = {};
  dirty_slots_ = {};
  pool_ = {};
  reserved_.clear();
  partitions_.clear();
  levels_.clear();
}

bool AgentIndex::ReindexDirtyAgents(CycleBudget& budget, bool may_stop) {
  // Empty lists of removed roles and attribute values are retained until they outnumber the live
  // ones.
  size_t max_list_count = reserved_.size();
  for (const auto& [attribute, lists] : partitions_)
    max_list_count = std::max(max_list_count, lists.size());
  const size_t live_count = state_.agents().size() + state_.role_tree().roles().size();
  if (partitions_.size() > kMaxPartitions || max_list_count > 1'024 + (2 * live_count)) Clear();

  if (!std::exchange(is_built_, true)) {
    for (const auto& [uid, agent] : state_.agents()) MarkDirty(*agent);
  }
  while (!dirty_slots_.empty()) {
    IndexEntry& index_entry = entries_[dirty_slots_.back()];
    dirty_slots_.pop_back();
    index_entry.is_dirty = false;
    EraseEntry(index_entry);
    if (index_entry.agent != nullptr) InsertEntry(index_entry);
    budget.Consume(CycleBudget::kAgentVisitCost);
    if (may_stop && budget.IsExhausted()) break;
  }
  return dirty_slots_.empty();
}

AgentList* AgentIndex::FindReservedAgents(const Role& role) {
  const auto found = reserved_.find(&role);
  return found == reserved_.end() || found->second.empty() ? nullptr : &found->second;
}

AgentIndex::Partition& AgentIndex::GetPartition(const std::string& attribute) {
  const auto [entry, is_new] = partitions_.try_emplace(attribute);
  if (is_new) {
    for (IndexEntry& index_entry : entries_) {
      if (!index_entry.lists.empty()) InsertIntoPartition(entry->second, attribute, index_entry);
    }
  }
  return entry->second;
}

const DomainIndex& AgentIndex::GetDomainIndex(TopologyLevel level) {
  const auto [entry, is_new] = levels_.try_emplace(level, state_.resource_names(), level);
  if (is_new) {
    for (const IndexEntry& index_entry : entries_) {
      if (!index_entry.lists.empty())
        entry->second.Add(index_entry.key, get_available_(*index_entry.agent).GetAmounts());
    }
  }
  return entry->second;
}

void AgentIndex::MarkDirty(Agent& agent) {
  if (agent.slot >= entries_.size()) entries_.resize(agent.slot + 1);
  IndexEntry& index_entry = entries_[agent.slot];
  index_entry.agent = &agent;
  if (!std::exchange(index_entry.is_dirty, true)) dirty_slots_.push_back(agent.slot);
}

void AgentIndex::InsertEntry(IndexEntry& index_entry) {
  Agent& agent = *index_entry.agent;
  if (!agent.IsOfferable()) return;

  const AvailableResources available = get_available_(agent);
  ResourceQuantities free;
  const bool has_unreserved = AddFreeAmounts(available, agent.resources.unreserved(), free);
  const ResourceVectorSummary unreserved(free);
  for (const auto& [role, bucket] : agent.resources.reserved()) {
    if (AddFreeAmounts(available, bucket, free)) index_entry.lists.push_back(&reserved_[role]);
  }
  if (free.empty()) return;

  const bool scarce =
      SumPackingAmount(state_.resource_names(), agent.capacity, /*scarce=*/true).is_positive();
  const bool idle = agent.allocations.empty() && agent.offers.empty();
  const PackingTier in_use_tier = scarce ? PackingTier::kScarceInUse : PackingTier::kPlainInUse;
  const PackingTier idle_tier = scarce ? PackingTier::kScarceIdle : PackingTier::kPlainIdle;
  index_entry.key = {idle ? idle_tier : in_use_tier,
                     SumPackingAmount(state_.resource_names(), free, scarce), agent.slot, &agent};
  index_entry.all_free = ResourceVectorSummary(free);

  for (AgentList* list : index_entry.lists) list->Insert({index_entry.key, index_entry.all_free});
  if (has_unreserved) {
    pool_.Insert({index_entry.key, unreserved});
    index_entry.lists.push_back(&pool_);
  }
  for (auto& [attribute, partition] : partitions_)
    InsertIntoPartition(partition, attribute, index_entry);
  for (auto& [level, domains] : levels_) domains.Add(index_entry.key, free);
}

void AgentIndex::EraseEntry(IndexEntry& index_entry) {
  if (index_entry.lists.empty()) return;
  for (auto& [level, domains] : levels_) domains.Remove(index_entry.key.slot);
  for (AgentList* list : index_entry.lists) list->Erase(index_entry.key);
  index_entry.lists.clear();
}

void AgentIndex::InsertIntoPartition(Partition& partition, const std::string& attribute,
                                     IndexEntry& index_entry) {
  const std::string* value = FindAttribute(*index_entry.agent->profile, attribute);
  AgentList& list = value != nullptr ? partition[*value] : partition[""];
  list.Insert({index_entry.key, index_entry.all_free});
  index_entry.lists.push_back(&list);
}

}  // namespace allot::core
