#include <algorithm>

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

bool HasVolumeWithSameId(const Resources& resources, const Resource& volume) {
  return std::ranges::any_of(resources, [&](const Resource& entry) {
    return entry.kind.spec().volume && entry.kind.reserved_for() == volume.kind.reserved_for() &&
           entry.kind.spec().volume->id == volume.kind.spec().volume->id;
  });
}

bool IsAllocatedToOtherGrant(const ModelState& state, const Grant& holder, const Resource& volume) {
  return std::ranges::any_of(state.grants, [&](const Grant& other) {
    return &other != &holder && other.allocated && other.agent == holder.agent &&
           other.resources.Contains(volume);
  });
}

bool CanApplyOperation(const ModelState& state, const Grant& holder, Operation::Type type,
                       const Resource& entry) {
  if (entry.kind.reserved_for() != holder.framework_role.role) return false;
  if (type == Operation::Type::kCreateVolume) {
    return !HasVolumeWithSameId(state.agents.at(holder.agent).total, entry);
  }
  return !entry.kind.shared() || !IsAllocatedToOtherGrant(state, holder, entry);
}

bool IsLimitNewlyExceeded(const ModelState& before, const ModelState& after) {
  for (const auto& [role, config] : after.configs) {
    for (const auto& [name, limit] : config.limit) {
      if (ComputeConsumedQuota(after, role, name) >
          std::max(limit, ComputeConsumedQuota(before, role, name)))
        return true;
    }
  }
  return false;
}

}  // namespace

Grant EndGrant(ModelState& state, size_t grant_index, bool rescinded,
               std::optional<int32_t> exit_code) {
  Grant ended = state.grants[grant_index];
  const auto demand = std::ranges::find_if(state.demands, [&](const Demand& candidate) {
    return candidate.framework == ended.framework_role.framework && candidate.id == ended.demand;
  });
  const bool was_satisfied =
      demand != state.demands.end() && ComputePendingRequest(state, *demand).count == 0;
  state.grants.erase(state.grants.begin() + static_cast<ptrdiff_t>(grant_index));
  if (ended.allocated && ended.run.try_number > 0) EndRunMember(state, *demand, ended, exit_code);
  if (was_satisfied && !rescinded && ComputePendingRequest(state, *demand).count > 0)
    RestartWait(state, *demand);
  ResolveDependencies(state);
  return ended;
}

bool TrySetDeclaredResources(ModelState& state, const AgentId& agent, const Resources& declared) {
  Resources& total = state.agents.at(agent).total;
  const Resources converted =
      total.FilterEntries([](const Resource& entry) { return entry.kind.converted(); });
  Resources new_total = declared;
  if (!new_total.Subtract(converted.ToDeclared()).ok()) return false;
  Resources unallocated = new_total;
  for (const Grant& grant : state.grants) {
    if (!grant.allocated || grant.agent != agent) continue;
    const Resources declared_part = grant.resources.FilterEntries(
        [](const Resource& entry) { return !entry.kind.converted() && !entry.kind.revocable(); });
    if (!unallocated.Subtract(declared_part).ok()) return false;
  }
  new_total.Add(converted);
  new_total.Add(total.FilterEntries([](const Resource& entry) { return entry.kind.revocable(); }));
  total = new_total;
  return true;
}

bool TryApplyOperation(ModelState& state, size_t grant_index, const Operation& operation) {
  const absl::StatusOr<Conversion> conversion = ToConversion(operation);
  if (!conversion.ok()) return false;
  for (const Resource& entry : operation.resources) {
    if (!CanApplyOperation(state, state.grants[grant_index], operation.type, entry)) return false;
  }
  ModelState new_state = state;
  Grant& allocation = new_state.grants[grant_index];
  for (Resources* target : {&allocation.resources, &new_state.agents.at(allocation.agent).total}) {
    if (!target->Subtract(conversion->consumed).ok()) return false;
    target->Add(conversion->produced);
  }
  if (operation.type == Operation::Type::kReserve && IsLimitNewlyExceeded(state, new_state))
    return false;
  state = std::move(new_state);
  return true;
}

}  // namespace allot::reference
