#pragma once

// The resources available on one agent, and the selection of a unit's resources from them.

#include <cstdint>
#include <optional>

#include "allot/core/scheduler/placement/gang_request.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// A copy-on-write view of an agent's free or total resources. Invalidated by any change to the
// agent's resources.
class AvailableResources {
 public:
  static AvailableResources FromFree(const Agent& agent) {
    return {agent, &AgentResourceEntry::free};
  }
  static AvailableResources FromTotal(const Agent& agent) {
    return {agent, &AgentResourceEntry::total};
  }

  const Agent& agent() const { return *agent_; }
  Value GetValue(const AgentResourceEntry& entry) const {
    Value value = GetGrossValue(entry);
    if (entry.deficit == nullptr || base_ != &AgentResourceEntry::free) return value;
    if (!value.Contains(*entry.deficit)) return Value::MakeEmpty(value.type());
    value.Remove(*entry.deficit);
    return value;
  }
  // GetAmounts() sums all entries by name. GetUsableAmount() sums the entries of `name` from which
  // the plain amounts of `request` may be selected.
  ResourceQuantities GetAmounts() const;
  Scalar GetUsableAmount(const UnitRequest& request, NameId name) const;
  bool Contains(const ResourceSlices& slices) const;

  // Subtract() saturates at zero. Subtract() and Add() ignore shared volumes.
  void Subtract(const ResourceSlices& slices);
  void Add(const ResourceSlices& slices);
  // Limits each entry to its value in `surplus`, the remainder after subtracting `request`. Ranges
  // and sets are compared by item count, unless `request` names specific items.
  void ClampTo(const AvailableResources& surplus, const UnitRequest& request);

 private:
  AvailableResources(const Agent& agent, Value AgentResourceEntry::* base)
      : agent_(&agent), base_(base) {}

  // Returns the value of `entry` before its deficit is subtracted.
  const Value& GetGrossValue(const AgentResourceEntry& entry) const {
    for (const ResourceSlice& slice : modified_entries_) {
      if (slice.entry == &entry) return slice.value;
    }
    return entry.*base_;
  }
  Value& GetMutableValue(const AgentResourceEntry& entry);

  const Agent* agent_;
  Value AgentResourceEntry::* base_;
  ResourceSlices modified_entries_;
};

// The resources selected for a unit, or the first resource that is missing.
struct SelectionResult {
  bool IsComplete() const { return !missing_name && missing_resource == nullptr; }

  ResourceSlices slices;
  std::optional<NameId> missing_name;
  Scalar available_amount;  // The available amount of `missing_name`.
  const Resource* missing_resource = nullptr;
};

struct SelectionOptions {
  // The maximum to select from the pool. Absent names are unlimited.
  const ResourceQuantities* headroom = nullptr;
  // Prefer revocable resources to the pool. By default they only cover the pool's shortfall.
  bool pool_last = false;
};

// Selects the resources of one unit. Uses reservations first, the role's own before its ancestors'.
// A fraction of a device comes from the fullest device that fits it; larger amounts take whole
// devices.
SelectionResult SelectUnitResources(const ResourceKindRegistry& kind_registry,
                                    const UnitRequest& request, const AvailableResources& available,
                                    SelectionOptions options = {});
// Whether a unit of `request` would fit on `agent` if the agent were empty.
inline bool CanFitOnEmptyAgent(const ClusterState& state, const UnitRequest& request,
                               const Agent& agent) {
  return request.MatchesAgent(agent) &&
         SelectUnitResources(state.kind_registry(), request, AvailableResources::FromTotal(agent))
             .IsComplete();
}
inline bool CanFitOnEmptyAgent(const ClusterState& state, const GangRequest& request,
                               const Agent& agent) {
  return std::ranges::any_of(request.order, [&](uint32_t part) {
    return CanFitOnEmptyAgent(state, request.parts[part], agent);
  });
}
// Returns the number of units that fit in `available`, up to `max_count`.
uint32_t CountFittingUnits(const ResourceKindRegistry& kind_registry, const UnitRequest& request,
                           AvailableResources available, uint32_t max_count);
// Subtracts the resources of `unit_count` units from `available`, clamping each amount at zero.
void SubtractUnits(const ResourceKindRegistry& kind_registry, const UnitRequest& request,
                   uint32_t unit_count, AvailableResources& available);
// Whether `available` has too little of resource `name` for one unit.
bool IsResourceInsufficient(const ClusterState& state, const UnitRequest& request,
                            const AvailableResources& available, NameId name);

}  // namespace allot::core
