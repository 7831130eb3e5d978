#include "allot/core/scheduler/registry/demand_registry.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/scheduler/demand/gang_members.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/framework_role.h"
#include "allot/core/state/frameworks.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

// Whether an offer made for spec `a` also satisfies spec `b`.
bool HaveSameUnits(const DemandSpec& a, const DemandSpec& b) {
  return a.role == b.role && a.unit == b.unit && a.gang == b.gang && a.agent == b.agent &&
         a.constraints == b.constraints && a.revocable == b.revocable && a.parts == b.parts &&
         a.grow_step == b.grow_step && a.within == b.within && a.one_per_agent == b.one_per_agent;
}

// Returns the number of granted units above which offers are rescinded. An offer of a run has a
// specific index, so a reduced or changed run-once spec rescinds all offers.
uint32_t CountUnitsToRetain(const DemandSpec& old_spec, const DemandSpec& spec) {
  return spec.once && (spec.count < old_spec.count || spec.once != old_spec.once) ? 0 : spec.count;
}

void AutoAcceptUnit(ClusterState& state, Demand& demand, const UnitAssignment& assignment,
                    std::unique_ptr<TaskMetadata> metadata) {
  constexpr size_t kSuffixBytes = 21;
  const absl::string_view id_prefix = demand.id.str().size() + kSuffixBytes <= kMaxNameBytes
                                          ? absl::string_view(demand.id.str())
                                          : "unit";
  Framework& framework = demand.framework_role()->framework;
  Uid uid{};
  AllocationId id;
  do {
    uid = state.GenerateUid();
    id = AllocationId(absl::StrCat(id_prefix, "-", static_cast<uint64_t>(uid)));
  } while (framework.allocations_by_id.contains(id.str()));
  const Allocation& allocation =
      InsertAllocation(state, uid, *demand.framework_role(), *assignment.agent, assignment.slices,
                       {std::move(id), demand.id, demand.spec().labels, 0, std::move(metadata),
                        demand.request().GetEndTimeIfGranted(state.now())});
  state.EmitEvent(framework, Allocated{ToView(allocation)});
}

std::vector<std::string> ListOwedNames(const ClusterState& state, const Demand& demand) {
  std::vector<std::string> names;
  if (!demand.HasClaim()) return names;
  for (const NameId name : std::get<Claim>(demand.hold->kind).owed_names)
    names.push_back(state.resource_names()[name].text);
  return names;
}

}  // namespace

Demand* DemandRegistry::Find(const Framework& framework, const DemandId& id) const {
  const FrameworkDemands* framework_demands = FindValue(frameworks_, &framework);
  return framework_demands != nullptr ? FindOrNull(framework_demands->by_id, id.str()) : nullptr;
}

const Demand::Allocations& DemandRegistry::GetAllocations(const Framework& framework,
                                                          const DemandId& id) const {
  if (const Demand* demand = Find(framework, id)) return demand->allocations_;
  return GetOrDefault(GetOrDefault(frameworks_, &framework).orphans, id);
}

Demand& DemandRegistry::InsertDemand(Framework& framework, Uid uid, const DemandId& id) {
  Demand& demand = *(demands_[uid] = std::make_unique<Demand>(uid, id));
  FrameworkDemands& framework_demands = frameworks_[&framework];
  framework_demands.demands.InsertFromBack(demand,
                                           [&](const Demand& other) { return other.uid() < uid; });
  framework_demands.by_id.emplace(demand.id.str(), &demand);
  state_.frameworks().AddDemandCounts(framework, demand.GetCounts(), 1);
  if (auto orphans = framework_demands.orphans.extract(id)) demand.allocations_ = orphans.mapped();
  return demand;
}

Demand& DemandRegistry::SetDemand(Framework& framework, ObjectVersion object_version,
                                  const DemandId& id, const DemandSpec& spec,
                                  DemandSelectors selectors) {
  ++spec_version_;
  Demand* existing = Find(framework, id);
  Demand& demand =
      existing != nullptr ? *existing : InsertDemand(framework, object_version.uid, id);
  const bool has_same_units = existing != nullptr && HaveSameUnits(demand.spec_, spec);
  const bool has_same_duration = demand.spec_.duration == spec.duration;
  if (existing != nullptr) {
    RescindSurplusOffers(
        demand, has_same_units && has_same_duration ? CountUnitsToRetain(demand.spec_, spec) : 0);
  }
  // With the same units, the demand retains its queue position. It also retains its hold unless
  // `auto_accept` or `duration` changes.
  const bool retains_position =
      existing == nullptr || (has_same_units && demand.waiting_unit_count_ > 0);
  if (!has_same_units || !has_same_duration || demand.spec_.auto_accept != spec.auto_accept)
    DequeueDemand(demand);
  if (demand.spec_.gang != spec.gang || spec.IsElastic()) demand.missing_members_ = {};
  if (spec.count > demand.spec_.count || !spec.IsElastic()) demand.finished_members_.clear();
  if (demand.spec_.spread_over != spec.spread_over) demand.spread_counts_.reset();
  // A standby recreates a demand whose role changes, so the payload must be written again.
  if (demand.payload_ != nullptr && demand.spec_.role != spec.role)
    state_.MarkDirty(&DirtyKeys::payloads, object_version.uid);
  demand.object_version_ = object_version;
  demand.selectors_ = std::move(selectors);
  demand.framework_role_ = FindSubscribedRole(framework, spec.role);
  SetSpec(demand, spec);
  if (existing == nullptr && spec.once) {
    jobs_.AddJob(*demand.job_, [&](const DemandId& dependency) -> const Job& {
      return *Find(framework, dependency)->job_;
    });
  }
  if (spec.once) jobs_.UpdateStatus(*demand.job_);
  ReconcileMissingMembers(demand);
  if (existing == nullptr) ResetPendingState(demand);
  UpdateWaitingUnits(
      demand, retains_position ? RequeuePolicy::kRetainPosition : RequeuePolicy::kMoveToBack);
  MarkDirty(demand);
  return demand;
}

void DemandRegistry::SetSpec(Demand& demand, const DemandSpec& spec) {
  state_.frameworks().AddDemandCounts(demand.framework_role_->framework, demand.GetCounts(), -1);
  demand.spec_ = spec;
  state_.frameworks().AddDemandCounts(demand.framework_role_->framework, demand.GetCounts(), 1);
  if (spec.once && demand.job_ == nullptr)
    demand.job_ = std::make_unique<Job>(demand.uid(), demand.id, demand.spec_);
}

void DemandRegistry::SetPayload(Demand& demand, Payload payload) {
  state_.frameworks().AddDemandCounts(demand.framework_role_->framework, demand.GetCounts(), -1);
  demand.payload_ = payload.data.empty() ? nullptr : std::make_unique<Payload>(std::move(payload));
  state_.frameworks().AddDemandCounts(demand.framework_role_->framework, demand.GetCounts(), 1);
  state_.MarkDirty(&DirtyKeys::payloads, demand.uid());
}

void DemandRegistry::EraseDemand(Demand& demand) {
  ++spec_version_;
  RescindSurplusOffers(demand, 0);
  DequeueDemand(demand);
  if (demand.job_ != nullptr)
    is_loading_ ? jobs_.UnloadJob(*demand.job_) : jobs_.RemoveJob(*demand.job_);
  if (demand.payload_ != nullptr) state_.MarkDirty(&DirtyKeys::payloads, demand.uid());
  Framework& framework = demand.framework_role_->framework;
  if (framework.receives_all_events)
    state_.EmitEvent(framework, DemandRemoved{demand.id, demand.uid()});
  const auto framework_demands = frameworks_.find(&framework);
  if (demand.CountAllocatedUnits() > 0)
    framework_demands->second.orphans[demand.id] = demand.allocations_;
  framework_demands->second.demands.Erase(demand);
  framework_demands->second.by_id.erase(demand.id.str());
  state_.frameworks().AddDemandCounts(framework, demand.GetCounts(), -1);
  if (framework_demands->second.demands.empty() && framework_demands->second.orphans.empty())
    frameworks_.erase(framework_demands);
  MarkDirty(demand);
  demands_.erase(demand.uid());
}

void DemandRegistry::EraseFrameworkDemands(const Framework& framework) {
  ++spec_version_;
  while (Demand* demand = GetFrameworkDemands(framework).front()) EraseDemand(*demand);
}

void DemandRegistry::CancelJob(Demand& demand, Time deadline) {
  ++spec_version_;
  RescindSurplusOffers(demand, 0);
  ++demand.object_version_.version;
  jobs_.CancelJob(*demand.job_, demand.allocations_, deadline);
}

void DemandRegistry::FinishAllocation(Allocation& allocation,
                                      const std::optional<RunOutcome>& outcome) {
  finishing_allocation_ = &allocation;
  finishing_outcome_ = outcome.value_or(RunOutcome());
  EndAllocation(state_, allocation, Lost::Cause::kReleased, outcome);
  finishing_allocation_ = nullptr;
}

void DemandRegistry::GrantGang(Demand& demand, Demand& planned_for, GangAssignment& assignments) {
  const DemandSpec& spec = demand.spec_;
  const auto size = static_cast<uint32_t>(assignments.size());
  state_.counters().units_placed += size;
  if (holds_.planned_demand() != nullptr && holds_.planned_demand() != &demand)
    state_.counters().units_backfilled += size;
  state_.counters().total_unit_wait_time +=
      (state_.now() - demand.pending_state_.since) * static_cast<double>(size);
  if (demand.request().HasMultipleParts())
    std::ranges::stable_sort(assignments, {}, &UnitAssignment::part);
  const std::vector<GangMember> joining = GetNextJoiningMembers(state_, demand);
  const bool is_new_gang = joining.empty() && (size > 1 || spec.IsElastic() || !spec.parts.empty());
  const Uid gang = is_new_gang ? state_.GenerateUid() : Uid{};
  const bool uses_other_claim = planned_for.HasClaim() && !demand.HasClaim();
  const std::vector<std::string> claimed_names =
      ListOwedNames(state_, uses_other_claim ? planned_for : demand);
  const RunTry run = spec.once ? JobLifecycle::TakeNextRun(*demand.job_) : RunTry();
  if (uses_other_claim || planned_for.HasPlannedStart())
    holds_.ConsumeHold(planned_for, assignments);
  holds_.ConsumeHold(demand, assignments);

  granting_demand_ = &demand;
  const uint64_t first_serial = state_.offers().last_serial() + 1;
  for (uint32_t index = 0; index < size; ++index) {
    const UnitAssignment& assignment = assignments[index];
    const GangMember member = joining.empty() ? GangMember{gang, index} : joining[index];
    std::unique_ptr<TaskMetadata> metadata;
    if (member.gang != Uid{} || !claimed_names.empty() || spec.once) {
      metadata = std::make_unique<TaskMetadata>(member, claimed_names,
                                                GetMemberDetails(spec, member.index), run);
    }
    RoleTree::IncrementGrantCount(*demand.framework_role_);
    SubtractFromFree(state_, *assignment.agent, assignment.slices);
    if (spec.auto_accept) {
      AutoAcceptUnit(state_, demand, assignment, std::move(metadata));
      continue;
    }
    Offer& offer = CreateOffer(state_, *demand.framework_role_, *assignment.agent,
                               assignment.slices, demand.id, std::move(metadata),
                               demand.request().GetEndTimeIfGranted(state_.now()));
    if (size > 1) {
      offer.gang_first_serial = first_serial;
      offer.gang_size = size;
    }
    SendOffer(state_, offer);
  }
  granting_demand_ = nullptr;
  // A satisfied demand retains its queue position, in case its offers are rescinded or lost.
  if (HasInterchangeableUnits(spec) ? demand.waiting_unit_count_ > size
                                    : demand.CountMissingUnits() > 0) {
    const Time wait_start = demand.pending_state_.first_waiting_since;
    ResetPendingState(demand);
    demand.pending_state_.first_waiting_since = wait_start;
  }
  UpdateWaitingUnits(demand);
}

void DemandRegistry::SetPendingState(Demand& demand, const PendingState& pending_state) {
  demand.pending_state_ = pending_state;
  MarkDirty(demand);
  queue_.UpdateDemand(demand);
}

void DemandRegistry::UpdateSpreadCounts(Demand& demand, const Agent& agent, int sign) {
  if (demand.spread_counts_ == nullptr) return;
  const auto domain =
      demand.spread_counts_->try_emplace(GetSpreadDomain(demand.spec_.spread_over, agent)).first;
  domain->second += sign;
  if (domain->second == 0) demand.spread_counts_->erase(domain);
}

const SpreadCounts& DemandRegistry::GetSpreadCounts(Demand& demand) {
  if (demand.spread_counts_ != nullptr) return *demand.spread_counts_;
  demand.spread_counts_ = std::make_unique<SpreadCounts>();
  if (demand.offered_unit_count_ > 0) {
    for (const Offer& offer : demand.framework_role_->framework.offers) {
      if (offer.demand == demand.id) UpdateSpreadCounts(demand, *offer.agent, 1);
    }
  }
  for (const Allocation& unit : demand.allocations_) UpdateSpreadCounts(demand, *unit.agent, 1);
  return *demand.spread_counts_;
}

void DemandRegistry::BeginLoading() {
  is_loading_ = true;
  jobs_.BeginLoading();
  for (const auto& [uid, demand] : demands_) DequeueDemand(*demand);
}

Demand& DemandRegistry::LoadDemand(Framework& framework, const DemandRecord& record,
                                   DemandSelectors selectors) {
  const Uid uid = record.object_version.uid;
  Demand* existing = Find(uid);
  Demand& demand = existing != nullptr ? *existing : InsertDemand(framework, uid, record.id);
  demand.object_version_ = record.object_version;
  demand.selectors_ = std::move(selectors);
  demand.framework_role_ = FindSubscribedRole(framework, record.spec.role);
  SetSpec(demand, record.spec);
  if (demand.job_ != nullptr) JobLifecycle::LoadStatus(*demand.job_, record.job_status);
  demand.pending_state_ = record.pending_state;
  demand.finished_members_ = record.finished;
  demand.missing_members_ = {};
  for (const GangMember member : record.vacancies) AddMissingMember(demand, member);
  last_arrival_sequence_ =
      std::max({last_arrival_sequence_, record.pending_state.arrival_sequence,
                record.hold ? record.hold->arrival_sequence : ArrivalSequence{}});
  return demand;
}

void DemandRegistry::FinishLoading(absl::FunctionRef<std::optional<Hold>(Demand&)> take_hold) {
  constexpr Duration kReconnectTimeout = std::chrono::seconds(30);
  reconnect_deadline_ = state_.now() + kReconnectTimeout;
  ++spec_version_;
  if (!is_loading_) return;
  for (const auto& [uid, demand] : demands_) {
    // Demands that were loaded without a pending state are queued in order of creation.
    if (demand->pending_state_.arrival_sequence != ArrivalSequence{}) continue;
    ReconcileMissingMembers(*demand);
    ResetPendingState(*demand);
  }
  is_loading_ = false;
  for (const auto& [uid, demand] : demands_) {
    for (const GangMember member : demand->missing_members_.ListAll()) {
      state_.gangs().Contains(member.gang) ? AddMissingMember(*demand, member)
                                           : (void)demand->missing_members_.Erase(member);
    }
    if (demand->job_ != nullptr) jobs_.ResumeJob(*demand->job_);
    UpdateWaitingUnits(*demand, RequeuePolicy::kRetainPosition);
    std::optional<Hold> hold = take_hold(*demand);
    if (hold && demand->waiting_unit_count_ > 0) holds_.SetHold(*demand, *std::move(hold));
  }
}

void DemandRegistry::OnUnitOffered(const Offer& offer) {
  Demand& demand = *granting_demand_;
  ++demand.offered_unit_count_;
  UpdateSpreadCounts(demand, *offer.agent, 1);
  if (demand.missing_members_.GetState(offer.GetGangMember())) {
    demand.missing_members_.SetState(offer.GetGangMember(), MissingGangMembers::State::kOffered);
  }
}

void DemandRegistry::OnUnitOfferEnded(const Offer& offer, OfferEndReason end_reason) {
  Demand& demand = *Find(offer.framework_role->framework, offer.demand);
  --demand.offered_unit_count_;
  UpdateSpreadCounts(demand, *offer.agent, -1);
  if (demand.missing_members_.GetState(offer.GetGangMember()))
    AddMissingMember(demand, offer.GetGangMember());
  if (end_reason == OfferEndReason::kAccepted) return;
  if (demand.job_ != nullptr && !state_.gangs().Contains(offer.GetGangMember().gang))
    JobLifecycle::RequeueRun(*demand.job_, offer.GetRunTry().index);
  EraseGangIfEmpty(demand, offer.GetGangMember().gang);
  UpdateWaitingUnits(demand, end_reason == OfferEndReason::kRescinded
                                 ? RequeuePolicy::kRetainPosition
                                 : RequeuePolicy::kMoveToBack);
}

void DemandRegistry::OnAllocationCreated(Allocation& allocation) {
  Demand* demand = UpdateAllocationList(allocation, 1);
  if (demand == nullptr || is_loading_) return;
  allocation.wait_time =
      std::max(state_.now() - demand->pending_state_.first_waiting_since, Duration::zero());
  if (allocation.unit_metadata != nullptr &&
      demand->missing_members_.Erase(allocation.GetGangMember()))
    MarkDirty(*demand);
  if (demand->job_ != nullptr) jobs_.OnUnitStarted(*demand->job_, allocation);
  if (demand != granting_demand_) UpdateWaitingUnits(*demand);
}

void DemandRegistry::OnAllocationChanged(const Allocation& allocation) {
  if (!is_loading_ && allocation.GetRunTry().try_number > 0 && allocation.notice &&
      IsPreemption(*allocation.notice)) {
    Demand* demand = Find(allocation.framework_role->framework, allocation.demand);
    if (demand != nullptr && demand->job_ != nullptr)
      jobs_.OnUnitPreempted(*demand->job_, allocation);
  }
  const Uid gang = allocation.GetGangMember().gang;
  if (gang == Uid{}) return;
  if (HasGuaranteeNotice(allocation) || allocation.notice_is_final) {
    reclaimed_gangs_[gang].insert(allocation.object_version.uid);
  } else {
    EraseNoticedMember(allocation);
  }
  Demand* demand = Find(allocation.framework_role->framework, allocation.demand);
  if (demand != nullptr && (UpdateMemberSuspension(*demand, gang) || demand->spec_.IsElastic()))
    UpdateWaitingUnits(*demand);
}

void DemandRegistry::OnAllocationEnded(Allocation& allocation, Lost::Cause cause) {
  Demand* demand = UpdateAllocationList(allocation, -1);
  RecordIrrevocableNotices(allocation);
  EraseNoticedMember(allocation);
  if (demand == nullptr || is_loading_) return;
  if (demand->job_ != nullptr) return OnRunUnitEnded(*demand, allocation, cause);
  const GangMember member = allocation.GetGangMember();
  if (&allocation == finishing_allocation_) {
    if (demand->spec_.count > 0) {
      --demand->spec_.count;
      // An elastic gang stops growing once any member has finished.
      if (demand->spec_.IsElastic()) {
        demand->spec_.count = std::min(demand->spec_.count, demand->CountGrantedUnits());
        demand->finished_members_.push_back(member.index);
      }
      ++demand->object_version_.version;
      MarkDirty(*demand);
    }
  }
  if (demand->CountAllocatedUnits() == 0 && !std::exchange(demand->finished_members_, {}).empty())
    MarkDirty(*demand);
  if (demand->spec_.IsElastic()) return UpdateWaitingUnits(*demand);
  if (&allocation != finishing_allocation_ && member.gang != Uid{} && demand->spec_.gang > 1 &&
      demand->missing_members_.CountUnofferedMembers() < demand->CountMissingUnits()) {
    AddMissingMember(*demand, member);
    MarkDirty(*demand);
  }
  EraseGangIfEmpty(*demand, member.gang);
  if (member.gang != Uid{}) UpdateMemberSuspension(*demand, member.gang);
  // A gang that lost members while the demand exceeded its count may now need replacements.
  const uint32_t gang_size = demand->spec_.gang;
  if (demand->spec_.count % gang_size == 0 &&
      (demand->CountMissingUnits() - demand->missing_members_.CountUnofferedMembers()) %
              gang_size !=
          0) {
    ReconcileMissingMembers(*demand);
    MarkDirty(*demand);
  }
  UpdateWaitingUnits(*demand);
}

void DemandRegistry::OnRunUnitEnded(Demand& demand, const Allocation& unit, Lost::Cause cause) {
  jobs_.OnUnitEnded(
      *demand.job_, unit, cause,
      &unit == finishing_allocation_ ? std::optional(finishing_outcome_) : std::nullopt);
  UpdateWaitingUnits(demand);
  jobs_.UpdateStatus(*demand.job_);
}

void DemandRegistry::OnJobStatusChanged(const Job& job) {
  Demand& demand = *Find(job.uid());
  MarkDirty(demand);
  UpdateWaitingUnits(demand);
}

void DemandRegistry::OnRunsAbandoned(const Job& job, uint32_t run_count) {
  const Demand& demand = *Find(job.uid());
  state_.NotifyObservers(&ClusterStateObserver::OnRunsAbandoned, demand.framework_role_->framework,
                         demand.MakeRecordWithoutHold(), run_count);
}

void DemandRegistry::OnAgentProfileChanged(const Agent& agent) {
  const auto invalidate_spread_counts = [&](const ResourceGrant& unit) {
    if (Demand* demand = Find(unit.framework_role->framework, unit.demand))
      demand->spread_counts_.reset();
  };
  for (const Offer& offer : agent.offers) invalidate_spread_counts(offer);
  for (const Allocation& allocation : agent.allocations) {
    invalidate_spread_counts(allocation);
    Demand* demand = Find(allocation.framework_role->framework, allocation.demand);
    if (demand != nullptr && demand->next_request_.gang_location)
      UpdateWaitingUnits(*demand, RequeuePolicy::kRetainPosition);
  }
}

void DemandRegistry::OnConstraintsChanged(const Framework& framework) {
  for (Demand& demand : GetFrameworkDemands(framework)) {
    DequeueDemand(demand);
    UpdateWaitingUnits(demand, RequeuePolicy::kRetainPosition);
  }
}

void DemandRegistry::OnDurationsChanged(const Node& node) {
  node.ForEachChild([&](const Node& child) { OnDurationsChanged(child); });
  if (node.kind != Node::Kind::kLeaf || is_loading_) return;
  const auto& framework_role = static_cast<const FrameworkRole&>(node);
  for (Demand& demand : GetFrameworkDemands(framework_role.framework)) {
    if (demand.framework_role_ != &framework_role ||
        demand.request().duration ==
            ComputeEffectiveDuration(*framework_role.role, demand.spec_.duration))
      continue;
    RescindSurplusOffers(demand, 0);
    DequeueDemand(demand);
    UpdateWaitingUnits(demand, RequeuePolicy::kRetainPosition);
  }
}

void DemandRegistry::RescindSurplusOffers(Demand& demand, uint32_t count) {
  if (demand.offered_unit_count_ == 0 || demand.CountGrantedUnits() <= count) return;
  RescindOffers(state_, demand.framework_role_->framework, Rescinded::Cause::kDemandChanged,
                [&](const Offer& offer) {
                  return offer.demand == demand.id && demand.CountGrantedUnits() > count;
                });
}

// Adds `allocation` to its demand or the orphans, or removes it if `sign` is -1. Returns the
// demand, or null.
Demand* DemandRegistry::UpdateAllocationList(Allocation& allocation, int sign) {
  if (allocation.demand.empty()) return nullptr;
  const auto update_list = [&](Demand::Allocations& list) {
    sign > 0 ? list.PushBack(allocation) : list.Erase(allocation);
  };
  Demand* demand = granting_demand_ != nullptr
                       ? granting_demand_
                       : Find(allocation.framework_role->framework, allocation.demand);
  if (demand != nullptr) {
    update_list(demand->allocations_);
    UpdateSpreadCounts(*demand, *allocation.agent, sign);
    return demand;
  }
  const auto framework_demands =
      frameworks_.try_emplace(&allocation.framework_role->framework).first;
  Demand::Allocations& list = framework_demands->second.orphans[allocation.demand];
  update_list(list);
  if (list.empty()) framework_demands->second.orphans.erase(allocation.demand);
  if (framework_demands->second.demands.empty() && framework_demands->second.orphans.empty())
    frameworks_.erase(framework_demands);
  return nullptr;
}

void DemandRegistry::UpdateWaitingUnits(Demand& demand, RequeuePolicy requeue_policy) {
  if (is_loading_) return;
  NextRequest next_request = MakeNextRequest(state_, demand, GetNextJoiningMembers(state_, demand));
  const auto [gang_count, waiting_unit_count] = CountWaitingGangsAndUnits(demand, next_request);

  if (demand.queue_entry->queue == nullptr) queue_.AddDemand(demand);
  SchedulingClass* const old_class = demand.scheduling_class_;
  const bool class_changes = old_class == nullptr || demand.next_request_ != next_request;
  // Retain a planned start while a gang ends member by member: that start may depend on the gang's
  // end.
  const bool retains_hold = !class_changes || (demand.HasPlannedStart() &&
                                               next_request.kind != NextRequest::Kind::kGrowth);
  if (!retains_hold || waiting_unit_count == 0) holds_.DropHold(demand);
  if (class_changes) {
    demand.next_request_ = std::move(next_request);
    demand.scheduling_class_ = &queue_.AcquireClass(demand);
    demand.request_ = &demand.scheduling_class_->request;
  }
  if (demand.waiting_unit_count_ == 0 && waiting_unit_count > 0 &&
      (requeue_policy == RequeuePolicy::kMoveToBack ||
       demand.pending_state_.arrival_sequence == ArrivalSequence{})) {
    ResetPendingState(demand);
  }
  waiting_unit_count_ += waiting_unit_count;
  waiting_unit_count_ -= std::exchange(demand.waiting_unit_count_, waiting_unit_count);
  demand.gang_count_ = gang_count;
  queue_.UpdateDemand(demand);
  if (class_changes && old_class != nullptr) queue_.ReleaseClass(*old_class);
  state_.NotifyObservers(&ClusterStateObserver::OnDemandChanged, demand.framework_role_->framework,
                         demand.uid());
}

std::pair<uint32_t, uint32_t> DemandRegistry::CountWaitingGangsAndUnits(
    const Demand& demand, const NextRequest& next_request) const {
  const DemandSpec& spec = demand.spec_;
  const uint32_t missing_unit_count = demand.CountMissingUnits();
  if (spec.IsElastic()) {
    const bool is_waiting = demand.offered_unit_count_ == 0 &&
                            next_request.size <= missing_unit_count &&
                            !reclaimed_gangs_.contains(GetElasticGang(demand));
    return {is_waiting ? 1 : 0, is_waiting ? next_request.size : 0};
  }
  const auto missing_member_count =
      static_cast<uint32_t>(demand.missing_members_.CountUnofferedMembers());
  const uint32_t gang_count =
      (missing_unit_count - std::min(missing_member_count, missing_unit_count)) / spec.gang;
  if (next_request.kind == NextRequest::Kind::kGang) return {gang_count, gang_count * spec.gang};
  if (!HasInterchangeableUnits(spec)) return {1, 1};
  const uint32_t replacement_count = std::min(
      static_cast<uint32_t>(demand.missing_members_.CountInState(MissingGangMembers::State::kOpen)),
      missing_unit_count);
  return {replacement_count, replacement_count + (gang_count * spec.gang)};
}

void DemandRegistry::DequeueDemand(Demand& demand) {
  if (demand.scheduling_class_ == nullptr) return;
  holds_.DropHold(demand);
  waiting_unit_count_ -= std::exchange(demand.waiting_unit_count_, 0);
  demand.gang_count_ = 0;
  queue_.UpdateDemand(demand);
  queue_.ReleaseClass(*std::exchange(demand.scheduling_class_, nullptr));
  demand.request_ = nullptr;
  queue_.RemoveDemand(demand);
}

void DemandRegistry::ResetPendingState(Demand& demand) {
  demand.pending_state_ = {.arrival_sequence = GenerateArrivalSequence(),
                           .since = state_.now(),
                           .first_waiting_since = state_.now()};
  MarkDirty(demand);
}

void DemandRegistry::AddMissingMember(Demand& demand, GangMember member) const {
  using enum MissingGangMembers::State;
  demand.missing_members_.SetState(member,
                                   reclaimed_gangs_.contains(member.gang) ? kSuspended : kOpen);
}

void DemandRegistry::ReconcileMissingMembers(Demand& demand) const {
  demand.missing_members_.TruncateUnofferedMembers(demand.CountMissingUnits());
  size_t remainder =
      (demand.CountMissingUnits() - demand.missing_members_.CountUnofferedMembers()) %
      demand.spec_.gang;
  if (remainder == 0 || demand.spec_.IsElastic()) return;
  std::map<Uid, std::set<uint32_t>> present;
  for (const Allocation& allocation : demand.allocations_) {
    const GangMember member = allocation.GetGangMember();
    if (member.gang != Uid{}) present[member.gang].insert(member.index);
  }
  for (const auto& [gang, indexes] : present) {
    for (uint32_t index = 0; index < demand.spec_.gang && remainder > 0; ++index) {
      if (indexes.contains(index) || demand.missing_members_.GetState({gang, index})) continue;
      AddMissingMember(demand, {gang, index});
      --remainder;
    }
  }
}

bool DemandRegistry::UpdateMemberSuspension(Demand& demand, Uid gang) const {
  using enum MissingGangMembers::State;
  return reclaimed_gangs_.contains(gang)
             ? demand.missing_members_.ChangeGangState(gang, kOpen, kSuspended)
             : demand.missing_members_.ChangeGangState(gang, kSuspended, kOpen);
}

void DemandRegistry::EraseGangIfEmpty(Demand& demand, Uid gang) {
  if (gang != Uid{} && !state_.gangs().Contains(gang) && demand.missing_members_.EraseGang(gang))
    MarkDirty(demand);
}

void DemandRegistry::RecordIrrevocableNotices(const Allocation& ended) {
  const auto reclaimed = reclaimed_gangs_.find(ended.GetGangMember().gang);
  if (reclaimed == reclaimed_gangs_.end() || !ended.notice_is_final) return;
  const auto gang = state_.gangs().GetMembers(ended.GetGangMember().gang);
  if (gang.empty() || reclaimed->second.size() > gang.size()) return;
  for (const ResourceGrant* member : gang) {
    if (member->grant_state != GrantState::kAllocated) continue;
    const auto& allocation = static_cast<const Allocation&>(*member);
    if (allocation.notice_is_final) reclaimed->second.insert(allocation.object_version.uid);
  }
}

void DemandRegistry::EraseNoticedMember(const Allocation& allocation) {
  if (reclaimed_gangs_.empty()) return;
  const auto gang = reclaimed_gangs_.find(allocation.GetGangMember().gang);
  if (gang == reclaimed_gangs_.end()) return;
  gang->second.erase(allocation.object_version.uid);
  if (gang->second.empty()) reclaimed_gangs_.erase(gang);
}

}  // namespace allot::core
