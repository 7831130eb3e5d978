#include "allot/core/state/agents.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

#include "allot/core/state/allocations.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/model_accounting.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

// Adds the free resources of a drained `agent` to the drained totals, or subtracts them.
void UpdateDrainedTotalsForAgent(ClusterState& state, const Agent& agent, int sign) {
  if (!agent.drain_deadline) return;
  for (const AgentResourceEntry& entry : agent.resources.unreserved()) {
    if (!entry.kind_info->pooled) continue;
    entry.ForEachName([&](NameId name) {
      state.role_tree().AddDrainedAmount(name, entry.free.GetAmount() * sign);
    });
  }
}

// Updates the aggregates and dirty keys that depend on the agent's total. `sign` is 1 or -1.
void PropagateTotalChange(ClusterState& state, Agent& agent, const InternedResourceKind& kind_info,
                          const Value& value, int sign, bool is_conversion) {
  const Scalar amount = value.GetAmount() * sign;
  if (kind_info.kind.converted())
    state.MarkDirty(&DirtyKeys::converted, {agent.object_version.uid, kind_info.kind});
  Scalar new_capacity;
  if (!is_conversion) {
    NamedAmount& capacity = agent.capacity[kind_info.name()];
    new_capacity = capacity.amount += amount;
    if (!new_capacity.is_positive()) agent.capacity.Erase(capacity);
  }
  const auto add_under_name = [&](NameId name) {
    Scalar& largest = state.resource_names()[name].max_per_agent;
    largest = std::max(largest, new_capacity);
    AddToClusterTotal(state, kind_info, name, amount, is_conversion);
    if (kind_info.pooled && agent.drain_deadline) state.role_tree().AddDrainedAmount(name, amount);
  };
  add_under_name(kind_info.name());
  if (const std::optional<NameId> model = agent.resources.FindModel(kind_info.name()))
    add_under_name(*model);
}

// Adds before subtracting, so that kinds and roles that remain in use are not destroyed and
// recreated.
void ApplyTotalChange(ClusterState& state, Agent& agent, const Resources& added,
                      const Resources& removed, bool is_conversion) {
  for (const Resource& resource : added) {
    const InternedResourceKind& kind_info =
        agent.resources.AddToTotal(state.kind_registry(), resource);
    PropagateTotalChange(state, agent, kind_info, resource.value, 1, is_conversion);
  }
  for (const Resource& resource : removed) {
    const AgentResourceEntry& entry = *agent.resources.Find(state.kind_registry(), resource);
    PropagateTotalChange(state, agent, *entry.kind_info, resource.value, -1, is_conversion);
    agent.resources.SubtractFromTotal(state.kind_registry(), entry, resource.value);
  }
  ++agent.supply_version;
  state.NotifyObservers(
      &ClusterStateObserver::OnAgentChanged, agent,
      AgentChange{.capacity_increased = !added.empty(), .capacity_decreased = !removed.empty()});
  state.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, agent);
}

// Returns the agent's free resources of the kinds in `requested`.
Resources GetFreeResourcesOfKinds(const ClusterState& state, const Agent& agent,
                                  std::span<const Resource> requested) {
  Resources::Builder free;
  absl::flat_hash_set<const AgentResourceEntry*> seen;
  for (const Resource& resource : requested) {
    const AgentResourceEntry* entry = agent.resources.Find(state.kind_registry(), resource);
    if (entry != nullptr && seen.insert(entry).second) entry->AppendTo(free, entry->free);
  }
  return std::move(free).Build();
}

}  // namespace

Agent& InsertAgent(ClusterState& state, AgentRecord&& record) {
  Agent& agent = state.agents().Insert(record.object_version.uid, record.profile.id);
  state.NotifyObservers(&ClusterStateObserver::OnAgentAdded, agent);
  ApplyAgentRecord(state, agent, std::move(record));
  state.MarkDirty(&DirtyKeys::capacities, agent.object_version.uid);
  return agent;
}

void ApplyAgentRecord(ClusterState& state, Agent& agent, AgentRecord&& record) {
  const bool was_offerable = agent.IsOfferable();
  const bool was_drained = agent.drain_deadline.has_value();
  const bool profile_changed = agent.profile == nullptr || *agent.profile != record.profile;
  const bool models_changed = profile_changed && HasDifferentModels(state, agent, record.profile);
  if (models_changed) RescindOffers(state, agent, Rescinded::Cause::kAgentChanged);
  if (profile_changed) {
    agent.attribute_bits = ComputeAttributeBits(record.profile);
    record.profile.domain = ComputeDomainPath(state.options().topology, record.profile);
    agent.topology_path = TopologyPath(record.profile.domain, record.object_version.uid);
    agent.profile = std::make_shared<const AgentProfile>(std::move(record.profile));
  }
  UpdateDrainedTotalsForAgent(state, agent, -1);
  if (models_changed) UpdateAgentModels(state, agent);
  agent.object_version = record.object_version;
  agent.boot_id = std::move(record.boot_id);
  state.agents().SetStatus(agent, record);
  agent.request_fingerprint = record.request_fingerprint;
  if (record.history.charged_principal != agent.history.charged_principal) {
    state.principal_usage().Update(agent.history.charged_principal,
                                   [&](PrincipalUsage& usage) { usage.agents.erase(&agent); });
    state.principal_usage().Update(record.history.charged_principal,
                                   [&](PrincipalUsage& usage) { usage.agents.insert(&agent); });
  }
  agent.history = std::move(record.history);
  UpdateDrainedTotalsForAgent(state, agent, 1);

  const bool is_drained = agent.drain_deadline.has_value();
  state.NotifyObservers(
      &ClusterStateObserver::OnAgentChanged, agent,
      AgentChange{.profile = profile_changed,
                  .capacity_increased = models_changed || (!was_offerable && agent.IsOfferable()) ||
                                        (was_drained && !is_drained),
                  .capacity_decreased = (models_changed && !agent.capacity.empty()) ||
                                        (was_offerable && !agent.IsOfferable()) ||
                                        (!was_drained && is_drained),
                  .drain = was_drained != is_drained,
                  .models = models_changed});
  state.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, agent);
  SetHeartbeatTimeout(state, agent, record.heartbeat_timeout);
  state.MarkDirty(&DirtyKeys::agents, agent.object_version.uid);
}

AgentRecord ToRecord(const Agent& agent) {
  return {agent.object_version, *agent.profile,
          agent.boot_id,        agent.active,
          agent.drain_deadline, agent.request_fingerprint,
          agent.history,        agent.scheduled_drain,
          agent.drain_reason,   agent.heartbeat_timeout,
          agent.health_problem};
}

void ReconcileAgent(ClusterState& state, Agent& agent) {
  if (!agent.IsOfferable()) RescindOffers(state, agent, Rescinded::Cause::kAgentChanged);
  if (agent.scheduled_drain) {
    ForEachOfferNewestFirst(state, agent.offers, [&](Offer& offer) {
      if (!agent.CanRunUntil(offer.end))
        RescindOffer(state, offer, Rescinded::Cause::kAgentChanged);
    });
  }
  ReconcileNotices(state, agent);
}

void RunDrainTimers(ClusterState& state) {
  while (Agent* agent = state.agents().PopDueDrain(state.now())) {
    AgentRecord record = ToRecord(*agent);
    record.drain_deadline =
        state.now() + record.scheduled_drain->grace.value_or(state.options().reclaim_grace);
    record.scheduled_drain.reset();
    ApplyAgentRecord(state, *agent, std::move(record));
    ReconcileAgent(state, *agent);
  }
}

void EraseAgent(ClusterState& state, Agent& agent) {
  RescindOffers(state, agent, Rescinded::Cause::kAgentRemoved);
  while (!agent.allocations.empty()) {
    EndAllocation(state, *agent.allocations.front(), Lost::Cause::kAgentRemoved);
  }
  UpdateAgentTotal(state, agent, {}, agent.resources.GetTotal());
  state.heartbeats().Erase(agent);
  state.NotifyObservers(&ClusterStateObserver::OnAgentRemoving, agent);
  state.principal_usage().Update(agent.history.charged_principal,
                                 [&](PrincipalUsage& usage) { usage.agents.erase(&agent); });
  state.MarkDirty(&DirtyKeys::agents, agent.object_version.uid);
  state.agents().Erase(agent);
}

void UpdateAgentTotal(ClusterState& state, Agent& agent, const Resources& added,
                      const Resources& removed) {
  if (added.empty() && removed.empty()) return;
  ApplyTotalChange(state, agent, added, removed, /*is_conversion=*/false);
  state.MarkDirty(&DirtyKeys::capacities, agent.object_version.uid);
}

void ConvertAgentTotal(ClusterState& state, Agent& agent, const Conversion& conversion) {
  ApplyTotalChange(state, agent, conversion.produced, conversion.consumed, /*is_conversion=*/true);
}

void RescindUntilFree(ClusterState& state, Agent& agent, const Resources& needed) {
  if (agent.offers.empty()) return;
  const auto compute_shortfall = [&] {
    return needed.Difference(GetFreeResourcesOfKinds(state, agent, needed));
  };
  const Resources volumes =
      needed.FilterEntries([](const Resource& resource) { return resource.kind.shared(); });
  Resources shortfall = compute_shortfall();
  ForEachOfferNewestFirst(state, agent.offers, [&](Offer& offer) {
    if (shortfall.Difference(offer.resources) != shortfall ||
        volumes.Difference(offer.resources) != volumes) {
      RescindOffer(state, offer, Rescinded::Cause::kAgentChanged);
      shortfall = compute_shortfall();
    }
  });
}

Resources GetUnallocatedResources(const ClusterState& state, const Agent& agent,
                                  std::span<const Resource> requested) {
  absl::flat_hash_set<Kind> kinds;
  for (const Resource& resource : requested) kinds.insert(resource.kind);
  Resources unallocated = GetFreeResourcesOfKinds(state, agent, requested);
  for (const Offer& offer : agent.offers) {
    unallocated.Add(offer.resources.FilterEntries([&](const Resource& resource) {
      return !resource.kind.shared() && kinds.contains(resource.kind);
    }));
  }
  return unallocated;
}

}  // namespace allot::core
