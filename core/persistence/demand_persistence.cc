#include "allot/core/persistence/demand_persistence.h"

#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "allot/core/containers/sort_unique.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {
namespace {

HoldRecord MakeHoldRecord(const ClusterState& state, const Hold& hold) {
  HoldRecord record{.arrival_sequence = hold.arrival_sequence, .start = hold.GetPlannedStartTime()};
  for (const auto& [agent, units, part] : hold.agent_assignments)
    record.agent_assignments.push_back({agent->object_version.uid, units, part});
  if (const auto* starvation = std::get_if<StarvationHold>(&hold.kind)) {
    record.keeps_headroom = starvation->keeps_headroom;
    record.planned = starvation->planned_at;
    record.moved = starvation->moved_at;
    record.last_progress_at = starvation->last_progress_at;
  } else if (const auto* claim = std::get_if<Claim>(&hold.kind)) {
    for (const NameId name : claim->owed_names)
      record.owed_names.push_back(state.resource_names()[name].text);
  }
  return record;
}

// Does not validate the assignments: the next review does, as for any hold.
Hold MakeHold(const ClusterState& state, const GangRequest& request, const HoldRecord& record) {
  Hold hold{.arrival_sequence = record.arrival_sequence};
  for (const auto& [uid, units, part] : record.agent_assignments) {
    Agent* agent = state.agents().Find(uid);
    if (agent != nullptr && units > 0 && part < request.parts.size())
      hold.agent_assignments.push_back({agent, units, part});
  }
  Claim claim;
  for (const std::string& name : record.owed_names) {
    for (const NamedAmount& required : request.poolable) {
      if (state.resource_names()[required.name].text == name)
        claim.owed_names.push_back(required.name);
    }
  }
  if (record.start) {
    hold.kind = PlannedStart{*record.start};
  } else if (!claim.owed_names.empty()) {
    hold.kind = std::move(claim);
  } else {
    hold.kind = StarvationHold{record.keeps_headroom, record.planned, record.moved,
                               record.last_progress_at};
  }
  return hold;
}

// For format 1 records: infers gangs from allocations with equal creation times and consecutive
// uids.
void ReconstructGangs(ClusterState& state, const Demand& demand) {
  if (demand.spec().gang == 1) return;
  const Allocation* first = nullptr;
  for (Allocation& unit : demand.allocations()) {
    if (unit.unit_metadata != nullptr) continue;
    const auto get_uid_offset = [&] {
      return static_cast<uint64_t>(unit.object_version.uid) -
             static_cast<uint64_t>(first->object_version.uid);
    };
    if (first == nullptr || get_uid_offset() >= demand.spec().gang ||
        unit.created != first->created) {
      first = &unit;
    }
    unit.unit_metadata = std::make_unique<TaskMetadata>(
        GangMember{first->object_version.uid, static_cast<uint32_t>(get_uid_offset())});
    state.gangs().AddMember(unit);
    state.MarkDirty(&DirtyKeys::allocations, unit.object_version.uid);
    state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, unit);
  }
}

}  // namespace

void DemandPersistence::CollectChanges(DirtyKeys& dirty_keys, Changes& changes) const {
  const DemandRegistry& registry = scheduler_.registry();
  for (const Uid uid : SortAndDeduplicate(std::move(dirty_keys.demands))) {
    if (const Demand* demand = registry.Find(uid)) {
      DemandRecord& record = changes.demands.emplace_back(demand->MakeRecordWithoutHold());
      if (demand->hold != nullptr) record.hold = MakeHoldRecord(state_, *demand->hold);
    } else {
      changes.removed_demands.push_back(uid);
    }
  }
  for (const RunKey key : SortAndDeduplicate(std::move(dirty_keys.runs))) {
    if (const Demand* demand = registry.Find(key.demand)) {
      changes.runs.push_back({key.demand, demand->job()->runs().started().at(key.index)});
    } else {
      changes.removed_runs.push_back(key);
    }
  }
  for (const Uid uid : SortAndDeduplicate(std::move(dirty_keys.payloads))) {
    const Demand* demand = registry.Find(uid);
    if (demand != nullptr && demand->payload() != nullptr) {
      changes.payloads.push_back({uid, *demand->payload()});
    } else {
      changes.removed_payloads.push_back(uid);
    }
  }
}

void DemandPersistence::BeginLoading() {
  if (scheduler_.registry().is_loading()) return;
  for (const auto& [uid, demand] : scheduler_.registry().demands()) {
    if (demand->hold == nullptr) continue;
    demand->stored_hold.GetMutable() =
        std::make_unique<HoldRecord>(MakeHoldRecord(state_, *demand->hold));
  }
  scheduler_.BeginLoading();
}

void DemandPersistence::LoadDemand(Framework& framework, const DemandRecord& record,
                                   DemandSelectors selectors) {
  Demand& demand = scheduler_.LoadDemand(framework, record, std::move(selectors));
  demand.stored_hold.GetMutable() =
      record.hold ? std::make_unique<HoldRecord>(*record.hold) : nullptr;
}

void DemandPersistence::FinishLoading() {
  for (const auto& [uid, demand] : scheduler_.registry().demands()) {
    // A format 1 record has no pending state, and its units have no gang.
    if (demand->pending_state().arrival_sequence == ArrivalSequence{})
      ReconstructGangs(state_, *demand);
  }
  scheduler_.FinishLoading([this](Demand& demand) -> std::optional<Hold> {
    const std::unique_ptr<HoldRecord> record = std::move(demand.stored_hold.GetMutable());
    if (record == nullptr) return std::nullopt;
    return MakeHold(state_, demand.request(), *record);
  });
}

}  // namespace allot::core
