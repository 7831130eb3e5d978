// TakeChanges() and ApplyChanges(): convert the cluster state to persistent records, and back.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/demand_validation.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/containers/map_lookup.h"
#include "allot/core/containers/sort_unique.h"
#include "allot/core/persistence/demand_persistence.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/agents.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/framework_role.h"
#include "allot/core/state/frameworks.h"
#include "allot/core/state/notices.h"

namespace allot::core {
namespace {

template <typename Record>
void CollectRecords(std::vector<Uid> uids, const auto& objects, std::vector<Record>& written,
                    std::vector<Uid>& removed) {
  for (const Uid uid : SortAndDeduplicate(std::move(uids))) {
    if (const auto* object = objects.Find(uid)) {
      written.push_back(ToRecord(*object));
    } else {
      removed.push_back(uid);
    }
  }
}

CapacityRecord MakeCapacityRecord(const Agent& agent) {
  const Resources total = agent.resources.GetTotal();
  return {agent.object_version.uid, total.ToDeclared(),
          total.FilterEntries([](const Resource& entry) { return entry.kind.revocable(); })};
}

// Returns the entry of `agent` for the converted `kind`, or null.
const AgentResourceEntry* FindConvertedEntry(const ClusterState& state, const Agent& agent,
                                             const Kind& kind) {
  return agent.resources.Find(state.kind_registry(), {kind, Value::MakeEmpty(kind.type())});
}

void CollectConvertedRecords(const ClusterState& state, std::vector<ConvertedKey> keys,
                             Changes& changes) {
  const auto to_tuple = [](const ConvertedKey& key) { return std::tie(key.agent, key.kind); };
  std::ranges::sort(keys, {}, to_tuple);
  keys.erase(std::ranges::unique(keys, {}, to_tuple).begin(), keys.end());
  for (ConvertedKey& key : keys) {
    const Agent* agent = state.agents().Find(key.agent);
    if (const AgentResourceEntry* agent_entry =
            agent != nullptr ? FindConvertedEntry(state, *agent, key.kind) : nullptr) {
      changes.converted.push_back({key.agent, {key.kind, agent_entry->total}});
    } else {
      changes.removed_converted.push_back(std::move(key));
    }
  }
}

void CollectAccountingRecords(AllocatorImpl& impl, Changes& changes) {
  impl.state.role_tree().decayed_usage().TakeChanges(changes);
  impl.usage_accumulator.TakeChanges(changes);
  impl.history.TakeChanges(changes);
}

std::unique_ptr<TaskMetadata> MakeTaskMetadata(const AllocationRecord& record) {
  if (record.member.gang == Uid{} && record.claimed_resource_names.empty() &&
      record.run.try_number == 0)
    return nullptr;
  return std::make_unique<TaskMetadata>(record.member, record.claimed_resource_names,
                                        record.member_details, record.run);
}

absl::Status MakeInconsistentRecordError(absl::string_view record_type, Uid uid,
                                         absl::string_view reason) {
  return absl::DataLossError(absl::StrCat("the stored record of the ", record_type, " with uid ",
                                          static_cast<uint64_t>(uid), " ", reason,
                                          "; restore the store from a backup"));
}

// Updates the cluster state to match stored records. Removals are applied first, to free the ids
// and resources that other records use.
class RecordLoader {
 public:
  explicit RecordLoader(AllocatorImpl& impl)
      : state_(impl.state),
        demand_scheduler_(impl.demand_scheduler),
        demand_persistence_(impl.state, impl.demand_scheduler) {}

  absl::Status ApplyChanges(const Changes& changes) {
    demand_persistence_.BeginLoading();
    ApplyRemovals(changes);
    for (const RoleRecord& record : changes.roles) state_.ConfigureRole(record);
    ALLOT_RETURN_IF_ERROR(LoadRecords(changes.frameworks));
    ALLOT_RETURN_IF_ERROR(LoadRecords(changes.agents));
    ALLOT_RETURN_IF_ERROR(LoadAgentTotals(changes));
    ALLOT_RETURN_IF_ERROR(LoadRecords(changes.demands));
    ALLOT_RETURN_IF_ERROR(LoadRecords(changes.allocations));
    return LoadRunsAndPayloads(changes);
  }

 private:
  void ApplyRemovals(const Changes& changes) {
    const auto erase_objects = [](const std::vector<Uid>& uids, const auto& objects, auto erase) {
      for (const Uid uid : uids) {
        if (auto* object = objects.Find(uid)) erase(*object);
      }
    };
    erase_objects(changes.removed_allocations, state_.allocations(),
                  [&](Allocation& removed_object) {
                    EndAllocation(state_, removed_object, Lost::Cause::kReleased);
                  });
    state_.notices().TakeStaleAgents();  // Notices are loaded from the records.
    for (const AllocationRecord& record : changes.allocations) {
      if (Allocation* changed = state_.allocations().Find(record.object_version.uid))
        ReplaceAllocationResources(state_, *changed, {});
    }
    erase_objects(changes.removed_demands, demand_scheduler_.registry(),
                  [&](Demand& removed_object) { demand_scheduler_.EraseDemand(removed_object); });
    // A demand whose role changes is erased and reloaded, since its framework may drop the old role
    // in the same batch.
    for (const DemandRecord& record : changes.demands) {
      Demand* changed = demand_scheduler_.registry().Find(record.object_version.uid);
      if (changed != nullptr && changed->spec().role != record.spec.role)
        demand_scheduler_.EraseDemand(*changed);
    }
    erase_objects(changes.removed_agents, state_.agents(),
                  [&](Agent& removed_object) { EraseAgent(state_, removed_object); });
    erase_objects(changes.removed_frameworks, state_.frameworks(),
                  [&](Framework& removed_object) { EraseFramework(state_, removed_object); });
    for (const Uid uid : changes.removed_roles) {
      if (const RolePath* role = FindValue(state_.configured_roles(), uid))
        state_.ConfigureRole({{uid}, *role});
    }
  }

  absl::Status LoadRecords(const auto& records) {
    for (const auto& record : records) {
      ALLOT_RETURN_IF_ERROR(LoadRecord(record));
      state_.ReserveUidsUpTo(record.object_version.uid);
    }
    return absl::OkStatus();
  }

  // Limits may have been lowered since a record was written, and must not prevent loading it.
  static constexpr size_t kRelaxedLimit = size_t{1} << 24U;
  static constexpr ObjectLimits kRelaxedLimits{.max_constraint_tests = kRelaxedLimit,
                                               .max_regex_bytes = kRelaxedLimit,
                                               .max_regex_memory = kRelaxedLimit};

  absl::Status LoadRecord(const FrameworkRecord& record) {
    ALLOT_ASSIGN_OR_RETURN(AgentSelector selector,
                           AgentSelector::Compile(record.spec.constraints, kRelaxedLimits));
    Framework* framework = state_.frameworks().Find(record.object_version.uid);
    if (state_.frameworks().Find(record.id) != framework) {
      return MakeInconsistentRecordError(
          "framework", record.object_version.uid,
          "has an id that conflicts with another record: " + QuoteText(record.id.str()));
    }
    if (framework == nullptr) {
      InsertFramework(state_, record, std::move(selector));
    } else {
      ApplyFrameworkRecord(state_, *framework, record, std::move(selector));
    }
    return absl::OkStatus();
  }

  absl::Status LoadRecord(const AgentRecord& record) {
    Agent* agent = state_.agents().Find(record.object_version.uid);
    if (state_.agents().Find(record.profile.id) != agent) {
      return MakeInconsistentRecordError(
          "agent", record.object_version.uid,
          "has an id that conflicts with another record: " + QuoteText(record.profile.id.str()));
    }
    if (agent == nullptr) {
      InsertAgent(state_, AgentRecord(record));
    } else {
      ApplyAgentRecord(state_, *agent, AgentRecord(record));
    }
    return absl::OkStatus();
  }

  // An agent's total is its capacity with its conversions applied, so each record both adds and
  // removes resources.
  absl::Status LoadAgentTotals(const Changes& changes) {
    std::map<Uid, std::pair<std::vector<Resource>, std::vector<Resource>>> edits;
    const auto undo_conversion = [&](const Agent& agent, const Kind& kind) {
      const AgentResourceEntry* agent_entry = FindConvertedEntry(state_, agent, kind);
      if (agent_entry == nullptr) return;
      auto& [additions, removals] = edits[agent.object_version.uid];
      additions.push_back({kind.ToDeclared(), agent_entry->total});
      removals.push_back({kind, agent_entry->total});
    };
    for (const ConvertedKey& key : changes.removed_converted) {
      if (const Agent* agent = state_.agents().Find(key.agent)) undo_conversion(*agent, key.kind);
    }
    for (const auto& [uid, entry] : changes.converted) {
      const Agent* agent = state_.agents().Find(uid);
      if (agent == nullptr) {
        return MakeInconsistentRecordError(
            "agent", uid,
            "is missing, but a converted resource refers to it: " + QuoteText(entry.kind.name()));
      }
      undo_conversion(*agent, entry.kind);
      edits[uid].first.push_back(entry);
      edits[uid].second.push_back({entry.kind.ToDeclared(), entry.value});
    }
    for (const CapacityRecord& record : changes.capacities) {
      const Agent* agent = state_.agents().Find(record.agent);
      if (agent == nullptr) {
        return MakeInconsistentRecordError("agent", record.agent,
                                           "is missing, but a capacity record refers to it");
      }
      const CapacityRecord previous = MakeCapacityRecord(*agent);
      auto& [additions, removals] = edits[record.agent];
      std::ranges::copy(record.declared, std::back_inserter(additions));
      std::ranges::copy(record.revocable, std::back_inserter(additions));
      std::ranges::copy(previous.declared, std::back_inserter(removals));
      std::ranges::copy(previous.revocable, std::back_inserter(removals));
    }
    for (auto& [uid, edit] : edits) {
      ALLOT_RETURN_IF_ERROR(ApplyTotalChange(*state_.agents().Find(uid), edit.first, edit.second));
    }
    return absl::OkStatus();
  }

  // A port may be added or removed twice, once as capacity and once by a conversion, and a set
  // union would drop the duplicate. So each removal is first canceled against the additions, one at
  // a time.
  absl::Status ApplyTotalChange(Agent& agent, std::vector<Resource>& additions,
                                std::vector<Resource>& removals) {
    std::ranges::stable_sort(additions, IsLessInCanonicalOrder);
    for (Resource& removal : removals) {
      for (Resource& addition :
           std::ranges::equal_range(additions, removal.kind, {}, &Resource::kind)) {
        if (removal.kind.indivisible() && addition.value != removal.value) continue;
        const Value removed_value = removal.value;
        removal.value.Remove(addition.value);
        addition.value.Remove(removed_value);
        if (removal.value.empty()) break;
      }
    }
    const auto is_empty = [](const Resource& entry) { return entry.value.empty(); };
    std::erase_if(additions, is_empty);
    std::erase_if(removals, is_empty);
    const Resources removed = Resources::FromValidEntries(std::move(removals));
    const auto is_non_revocable = [](const Resource& entry) { return !entry.kind.revocable(); };
    if (!IsFreeOnAgent(state_, agent, removed.FilterEntries(is_non_revocable))) {
      return MakeInconsistentRecordError(
          "agent", agent.object_version.uid,
          absl::StrCat("has less capacity than its conversions and allocations require: ",
                       QuoteText(FormatAbbreviated(removed)), " is not free on agent ",
                       QuoteText(agent.id.str())));
    }
    UpdateAgentTotal(state_, agent, Resources::FromValidEntries(std::move(additions)), removed);
    return absl::OkStatus();
  }

  absl::Status LoadRecord(const DemandRecord& record) {
    Framework* framework = state_.frameworks().Find(record.framework);
    Demand* demand = demand_scheduler_.registry().Find(record.object_version.uid);
    if (framework == nullptr || FindSubscribedRole(*framework, record.spec.role) == nullptr ||
        demand_scheduler_.registry().Find(*framework, record.id) != demand ||
        record.spec.gang == 0) {
      return MakeInconsistentRecordError(
          "demand", record.object_version.uid,
          absl::StrCat("refers to a missing framework or an unsubscribed role, has an id that "
                       "conflicts with another record, or has a gang size of 0 (id ",
                       QuoteText(record.id.str()), ", framework uid ",
                       static_cast<uint64_t>(record.framework), ", role ",
                       QuoteText(record.spec.role.str()), ", gang size ", record.spec.gang, ")"));
    }
    if (!CheckParts(record.spec).ok()) {
      return MakeInconsistentRecordError("demand", record.object_version.uid,
                                         absl::StrCat("has parts that do not form a valid gang: ",
                                                      CheckParts(record.spec).message()));
    }
    if (record.job_status.awaited_dependencies.size() !=
        (record.spec.once ? record.spec.once->after.size() : 0)) {
      return MakeInconsistentRecordError(
          "demand", record.object_version.uid,
          absl::StrCat("has a job status that does not match its number of dependencies (",
                       record.job_status.awaited_dependencies.size(), " in the status, ",
                       record.spec.once ? record.spec.once->after.size() : 0, " in the spec)"));
    }
    ALLOT_ASSIGN_OR_RETURN(DemandSelectors selectors,
                           CompileSelectors(record.spec, kRelaxedLimits));
    demand_persistence_.LoadDemand(*framework, record, std::move(selectors));
    return absl::OkStatus();
  }

  absl::Status LoadRunsAndPayloads(const Changes& changes) {
    for (const auto& [uid, run] : changes.runs) {
      Demand* demand = demand_scheduler_.registry().Find(uid);
      if (demand == nullptr || run.index >= demand->spec().GetRunCount()) {
        return MakeInconsistentRecordError(
            "demand", uid,
            absl::StrCat("is missing, or has a run whose index is out of range: ", run.index));
      }
      demand_scheduler_.LoadRun(*demand, run);
    }
    for (const Uid uid : changes.removed_payloads) {
      if (Demand* demand = demand_scheduler_.registry().Find(uid))
        demand_scheduler_.SetPayload(*demand, {});
    }
    for (const auto& [uid, payload] : changes.payloads) {
      Demand* demand = demand_scheduler_.registry().Find(uid);
      if (demand == nullptr)
        return MakeInconsistentRecordError("demand", uid, "is missing, but a payload refers to it");
      demand_scheduler_.SetPayload(*demand, payload);
    }
    return absl::OkStatus();
  }

  absl::Status LoadRecord(const AllocationRecord& record) {
    const Uid uid = record.object_version.uid;
    Framework* framework = state_.frameworks().Find(record.framework);
    Agent* agent = state_.agents().Find(record.agent);
    Allocation* allocation = state_.allocations().Find(uid);
    if (framework == nullptr || agent == nullptr ||
        FindOrNull(framework->allocations_by_id, record.id.str()) != allocation) {
      return MakeInconsistentRecordError(
          "allocation", uid,
          absl::StrCat("refers to a missing agent or framework, or has an id that conflicts with "
                       "another record (id ",
                       QuoteText(record.id.str()), ", agent uid ",
                       static_cast<uint64_t>(record.agent), ", framework uid ",
                       static_cast<uint64_t>(record.framework), ")"));
    }
    // Revocable resources may have been removed from the agent since they were allocated. They are
    // added temporarily so that the allocation can be loaded.
    Resources missing;
    if (!IsFreeOnAgent(state_, *agent, record.resources)) {
      missing = record.resources.Difference(agent->resources.GetFree());
      if (!std::ranges::all_of(missing,
                               [](const Resource& entry) { return entry.kind.revocable(); })) {
        return MakeInconsistentRecordError(
            "allocation", uid,
            absl::StrCat("has resources that are not free on its agent ",
                         QuoteText(agent->id.str()), ": ", QuoteText(FormatAbbreviated(missing))));
      }
    }
    const Resources temporary = missing.FilterEntries([&](const Resource& entry) {
      return agent->resources.Find(state_.kind_registry(), entry) == nullptr;
    });
    UpdateAgentTotal(state_, *agent, temporary, {});
    if (allocation == nullptr) {
      const ResourceSlices slices = ToResourceSlices(state_, *agent, record.resources);
      SubtractFromFree(state_, *agent, slices);
      allocation = &InsertAllocation(
          state_, uid, GetOrCreateFrameworkRole(state_, *framework, record.role), *agent, slices,
          {record.id, record.demand, {}, record.request_fingerprint, MakeTaskMetadata(record)});
    } else {
      ReplaceAllocationResources(state_, *allocation, record.resources);
      // An upgrade may assign existing allocations to gangs.
      state_.gangs().RemoveMember(*allocation);
      allocation->unit_metadata = MakeTaskMetadata(record);
      state_.gangs().AddMember(*allocation);
    }
    UpdateAgentTotal(state_, *agent, {}, temporary);
    allocation->object_version = record.object_version;
    allocation->labels = record.labels;
    allocation->created = record.created;
    if (record.end || allocation->end != kNever)
      SetAllocationEndTime(state_, *allocation, record.end.value_or(kNever));
    allocation->notice_is_final = record.notice_is_final;
    allocation->requested_notice = record.requested_notice;
    allocation->wait_time = record.wait_time;
    SetNotice(state_, *allocation, record.notice);
    if (record.notice_is_final)
      state_.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, *allocation);
    return absl::OkStatus();
  }

  ClusterState& state_;
  DemandScheduler& demand_scheduler_;
  DemandPersistence demand_persistence_;
};

}  // namespace
}  // namespace allot::core

namespace allot {

bool Changes::empty() const {
  const auto are_all_empty = [](const auto&... lists) { return (lists.empty() && ...); };
  return are_all_empty(roles, frameworks, agents, capacities, converted, demands, allocations, runs,
                       payloads, removed_roles, removed_frameworks, removed_agents,
                       removed_converted, removed_demands, removed_allocations, removed_runs,
                       removed_payloads) &&
         are_all_empty(decayed_usage, usage, open_usage, history, removed_decayed_usage,
                       removed_usage, removed_open_usage, removed_history);
}

Changes Allocator::TakeChanges() {
  const core::ClusterState& state = impl_->state;
  core::DirtyKeys dirty_keys = impl_->state.TakeDirtyKeys();
  Changes changes{.last_uid = state.last_uid()};
  for (const Uid uid : core::SortAndDeduplicate(std::move(dirty_keys.roles))) {
    if (const RolePath* path = core::FindValue(state.configured_roles(), uid)) {
      const core::Role& role = *state.role_tree().Find(*path);
      changes.roles.push_back({role.object_version, role.path, role.config});
    } else {
      changes.removed_roles.push_back(uid);
    }
  }
  core::CollectRecords(std::move(dirty_keys.frameworks), state.frameworks(), changes.frameworks,
                       changes.removed_frameworks);
  core::CollectRecords(std::move(dirty_keys.agents), state.agents(), changes.agents,
                       changes.removed_agents);
  core::DemandPersistence(impl_->state, impl_->demand_scheduler)
      .CollectChanges(dirty_keys, changes);
  core::CollectRecords(std::move(dirty_keys.allocations), state.allocations(), changes.allocations,
                       changes.removed_allocations);
  for (const Uid uid : core::SortAndDeduplicate(std::move(dirty_keys.capacities))) {
    if (const core::Agent* agent = state.agents().Find(uid)) {
      changes.capacities.push_back(core::MakeCapacityRecord(*agent));
    }
  }
  core::CollectConvertedRecords(state, std::move(dirty_keys.converted), changes);
  core::CollectAccountingRecords(*impl_, changes);
  if (!changes.empty()) impl_->state.idempotency_cache().TakeChanges(state.now(), changes);
  return changes;
}

void Allocator::DiscardChanges() {
  impl_->state.ClearDirtyKeys();
  Changes dropped;
  core::CollectAccountingRecords(*impl_, dropped);
}

absl::Status Allocator::ApplyChanges(const Changes& changes) {
  core::ClusterState& state = impl_->state;
  state.role_tree().decayed_usage().ApplyChanges(changes);
  impl_->usage_accumulator.ApplyChanges(changes);
  impl_->history.ApplyChanges(changes);
  absl::Status status = core::RecordLoader(*impl_).ApplyChanges(changes);
  state.ReserveUidsUpTo(changes.last_uid);
  state.idempotency_cache().ApplyChanges(changes);
  state.TakeDirtyKeys();
  state.TakeEvents();
  state.counters() = {};
  return status;
}

}  // namespace allot
