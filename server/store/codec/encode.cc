#include <algorithm>
#include <string>
#include <utility>

#include "allot/server/store/codec.h"
#include "allot/server/store/codec/accounting.h"
#include "allot/server/store/codec/fields.h"
#include "allot/server/store/codec/keys.h"
#include "allot/server/store/codec/resources.h"
#include "allot/store/v1/records.pb.h"

namespace allot::server {
namespace codec {
namespace {

using codec::EncodeField;

template <typename QuantitiesOrLimits>
void EncodeField(const QuantitiesOrLimits& amounts, stored::Amounts* message) {
  for (const auto& [name, amount] : amounts) {
    stored::Amounts::Entry& entry = *message->add_entries();
    entry.set_name(name);
    entry.set_amount(amount.thousandths());
  }
}

void EncodeField(const Constraints& constraints,
                 RepeatedPtrField<stored::ConstraintGroup>* message) {
  for (const std::vector<AttributeTest>& tests : constraints) {
    stored::ConstraintGroup& group = *message->Add();
    for (const AttributeTest& test : tests) {
      stored::ConstraintGroup::AttributeTest& entry = *group.add_tests();
      entry.set_attribute(test.attribute);
      entry.set_op(static_cast<stored::ConstraintGroup::Op>(test.op));
      entry.set_value(test.value);
    }
  }
}

// Each EncodeRecordValue() overload fills `message` from `record` and returns the record's key.

std::string EncodeRecordValue(const RoleRecord& record, stored::Role& message) {
  message.set_version(record.object_version.version);
  message.set_role(record.role.str());
  message.set_weight(record.config.weight);
  EncodeField(record.config.guarantee, message.mutable_guarantee());
  EncodeField(record.config.limit, message.mutable_limit());
  message.set_lend(record.config.lend);
  message.set_default_duration(record.config.default_duration.count());
  message.set_max_duration(record.config.max_duration.count());
  return MakeKey(RecordType::kRole, record.object_version.uid);
}

std::string EncodeRecordValue(const FrameworkRecord& record, stored::Framework& message) {
  const FrameworkSpec& spec = record.spec;
  message.set_version(record.object_version.version);
  message.set_id(record.id.str());
  for (const RolePath& role : spec.roles) message.add_roles(role.str());
  message.set_on_demand(spec.on_demand);
  message.set_revocable(spec.revocable);
  message.set_shared(spec.shared);
  for (const std::string& name : spec.scarce) message.add_scarce(name);
  for (const Quantities& minimum : spec.min_offer) EncodeField(minimum, message.add_min_offer());
  EncodeField(spec.constraints, message.mutable_constraints());
  message.set_max_offers(spec.max_offers);
  message.set_release_after(spec.release_after.count());
  EncodeField(spec.labels, message.mutable_labels());
  for (const RolePath& role : record.suppressed) message.add_suppressed_roles(role.str());
  message.set_owner(record.owner);
  message.set_epoch(record.epoch);
  message.set_only_calls_count(spec.only_calls_count);
  message.set_devices(spec.devices);
  message.set_request_fingerprint(record.request_fingerprint);
  return MakeKey(RecordType::kFramework, record.object_version.uid);
}

std::string EncodeRecordValue(const AgentRecord& record, stored::Agent& message) {
  message.set_version(record.object_version.version);
  message.set_id(record.profile.id.str());
  message.set_hostname(record.profile.hostname);
  EncodeField(record.profile.attributes, message.mutable_attributes());
  message.set_boot_id(record.boot_id);
  message.set_active(record.active);
  if (record.drain_deadline) {
    message.set_drain_deadline(record.drain_deadline->time_since_epoch().count());
  }
  message.set_request_fingerprint(record.request_fingerprint);
  for (const uint64_t boot : record.history.previous_boot_fingerprints)
    message.add_previous_boot_fingerprints(boot);
  message.set_charged_principal(record.history.charged_principal);
  message.set_is_self_deactivated(record.history.is_self_deactivated);
  message.set_is_self_drained(record.history.is_self_drained);
  if (const std::optional<ScheduledDrain>& scheduled_drain = record.scheduled_drain) {
    message.set_scheduled_drain_start(scheduled_drain->start.time_since_epoch().count());
    if (scheduled_drain->grace) message.set_scheduled_drain_grace(scheduled_drain->grace->count());
  }
  message.set_drain_reason(record.drain_reason);
  message.set_heartbeat_timeout(record.heartbeat_timeout.count());
  message.set_health_problem(record.health_problem);
  for (const std::string& principal : record.profile.runs_jobs_for)
    message.add_runs_jobs_for(principal);
  return MakeKey(RecordType::kAgent, record.object_version.uid);
}

std::string MakeIdempotencyRecordKey(IdempotencyKey key) {
  return MakeKey(RecordType::kIdempotency, Uid{static_cast<uint64_t>(key)});
}

std::string EncodeRecordValue(const IdempotencyRecord& record, stored::IdempotencyRecord& message) {
  message.set_principal_fingerprint(record.principal_fingerprint);
  message.set_expires_at(record.expires.time_since_epoch().count());
  message.set_value(record.value);
  message.set_uid(static_cast<uint64_t>(record.object_version.uid));
  message.set_version(record.object_version.version);
  return MakeIdempotencyRecordKey(record.key);
}

std::string EncodeRecordValue(const CapacityRecord& record, stored::Capacity& message) {
  EncodeField(record.declared, message.mutable_declared());
  EncodeField(record.revocable, message.mutable_revocable());
  return MakeKey(RecordType::kCapacity, record.agent);
}

std::string MakeConvertedResourceKey(Uid agent, const Kind& kind) {
  return MakeKey(RecordType::kConvertedResource, agent) + EncodeKind(kind);
}

std::string EncodeRecordValue(const ConvertedRecord& record, stored::Resource& message) {
  EncodeField(record.resource.value, &message);
  return MakeConvertedResourceKey(record.agent, record.resource.kind);
}

void EncodeField(GangMember member, stored::GangMember* message) {
  message->set_gang(static_cast<uint64_t>(member.gang));
  message->set_index(member.index);
}

void EncodeField(const PartSpec& part, stored::Part* message) {
  message->set_name(part.name);
  EncodeField(part.unit, message->mutable_unit());
  message->set_count(part.count);
  EncodeField(part.constraints, message->mutable_constraints());
}

void EncodeField(const PendingState& pending_state, stored::PendingState* message) {
  message->set_arrival_sequence(static_cast<uint64_t>(pending_state.arrival_sequence));
  message->set_waiting_since(pending_state.since.time_since_epoch().count());
  message->set_is_bypassed(pending_state.is_bypassed);
  message->set_stall_count(pending_state.stall_count);
  message->set_hold_suspended_until(pending_state.hold_suspended_until.time_since_epoch().count());
  message->set_first_waiting_since(pending_state.first_waiting_since.time_since_epoch().count());
}

void EncodeField(const HoldRecord& hold, stored::Hold* message) {
  message->set_arrival_sequence(static_cast<uint64_t>(hold.arrival_sequence));
  for (const auto& [agent, units, part] : hold.agent_assignments) {
    stored::Hold::AgentAssignment& assignment = *message->add_agent_assignments();
    assignment.set_agent(static_cast<uint64_t>(agent));
    assignment.set_unit_count(units);
    assignment.set_part(part);
  }
  for (const std::string& name : hold.owed_names) message->add_owed_names(name);
  message->set_keeps_headroom(hold.keeps_headroom);
  message->set_planned_at(hold.planned.time_since_epoch().count());
  message->set_moved_at(hold.moved.time_since_epoch().count());
  message->set_last_progress_at(hold.last_progress_at.time_since_epoch().count());
  if (hold.start) message->set_start(hold.start->time_since_epoch().count());
}

void EncodeField(const RunOnce& run_once, const JobStatus& job_status, stored::RunOnce* message) {
  message->set_max_running(run_once.max_running);
  message->set_max_tries(run_once.max_tries);
  message->set_exempts_preempted_tries(run_once.exempts_preempted_tries);
  for (const auto& [demand, any_end] : run_once.after) {
    stored::RunOnce::Dependency& dependency = *message->add_after();
    dependency.set_demand(demand.str());
    dependency.set_any_end(any_end);
  }
  for (const Uid awaited_uid : job_status.awaited_dependencies)
    message->add_awaited_dependencies(static_cast<uint64_t>(awaited_uid));
  message->set_failed_dependency(job_status.failed_dependency.str());
  if (job_status.finished)
    message->set_finished_at(job_status.finished->time_since_epoch().count());
  if (job_status.cancelled)
    message->set_cancelled_at(job_status.cancelled->time_since_epoch().count());
}

std::string EncodeRecordValue(const RunRecord& record, stored::Run& message) {
  const Run& run = record.run;
  message.set_state(static_cast<stored::Run::State>(run.state));
  message.set_tries(run.tries);
  message.set_preempted_tries(run.preempted_tries);
  message.set_is_preempted(run.is_preempted);
  if (run.outcome) EncodeOutcome(*run.outcome, message.mutable_outcome());
  message.set_lost_a_member(run.lost_a_member);
  message.set_agent(run.agent.str());
  message.set_start(run.start.time_since_epoch().count());
  if (run.end) message.set_end(run.end->time_since_epoch().count());
  return MakeRunKey(record.demand, run.index);
}

std::string EncodeRecordValue(const PayloadRecord& record, stored::Payload& message) {
  message.set_data(record.payload.data);
  message.set_principal(record.payload.principal);
  return MakeKey(RecordType::kPayload, record.demand);
}

void EncodeField(const Notice& notice, stored::Notice* message) {
  message->set_cause(static_cast<stored::Notice::Cause>(notice.cause));
  message->set_deadline(notice.deadline.time_since_epoch().count());
}

std::string EncodeRecordValue(const DemandRecord& record, stored::Demand& message) {
  const DemandSpec& spec = record.spec;
  message.set_version(record.object_version.version);
  message.set_framework(static_cast<uint64_t>(record.framework));
  message.set_id(record.id.str());
  message.set_role(spec.role.str());
  EncodeField(spec.unit, message.mutable_unit());
  message.set_count(spec.count);
  message.set_gang(spec.gang);
  message.set_priority(spec.priority);
  EncodeField(spec.constraints, message.mutable_constraints());
  message.set_agent(spec.agent.str());
  message.set_placement(static_cast<stored::Placement>(spec.placement));
  message.set_spread_over(spec.spread_over);
  message.set_revocable(spec.revocable);
  message.set_auto_accept(spec.auto_accept);
  EncodeField(spec.labels, message.mutable_labels());
  message.set_duration(spec.duration.count());
  for (const PartSpec& part : spec.parts) EncodeField(part, message.add_parts());
  message.set_grow_step(spec.grow_step);
  message.set_within(spec.within);
  message.set_prefer_within(spec.prefer_within);
  message.set_one_per_agent(spec.one_per_agent);
  EncodeField(record.pending_state, message.mutable_pending_state());
  for (const uint32_t index : record.finished) message.add_finished_member_indexes(index);
  for (const GangMember member : record.vacancies) EncodeField(member, message.add_vacancies());
  if (record.hold) EncodeField(*record.hold, message.mutable_hold());
  if (spec.once) EncodeField(*spec.once, record.job_status, message.mutable_once());
  return MakeKey(RecordType::kDemand, record.object_version.uid);
}

std::string EncodeRecordValue(const AllocationRecord& record, stored::Allocation& message) {
  message.set_version(record.object_version.version);
  message.set_framework(static_cast<uint64_t>(record.framework));
  message.set_agent(static_cast<uint64_t>(record.agent));
  message.set_id(record.id.str());
  message.set_role(record.role.str());
  EncodeField(record.resources, message.mutable_resources());
  EncodeField(record.labels, message.mutable_labels());
  message.set_demand(record.demand.str());
  message.set_created_at(record.created.time_since_epoch().count());
  if (record.notice) EncodeField(*record.notice, message.mutable_notice());
  if (record.requested_notice)
    EncodeField(*record.requested_notice, message.mutable_requested_notice());
  message.set_run_index(record.run.index);
  message.set_run_try_number(record.run.try_number);
  message.set_request_fingerprint(record.request_fingerprint);
  if (record.member.gang != Uid{}) EncodeField(record.member, message.mutable_member());
  if (!record.member_details.part.empty()) message.set_part(record.member_details.part);
  message.set_part_index(record.member_details.part_index);
  message.set_growth_step(record.member_details.growth_step);
  message.set_notice_is_final(record.notice_is_final);
  for (const std::string& name : record.claimed_resource_names)
    message.add_claimed_resource_names(name);
  if (record.end) message.set_end(record.end->time_since_epoch().count());
  message.set_wait_time(record.wait_time.count());
  return MakeKey(RecordType::kAllocation, record.object_version.uid);
}

template <typename Message, typename Record>
void AppendRecordWrites(const std::vector<Record>& records, Batch& batch) {
  Message message;  // Reused, because Clear() retains the allocated memory.
  for (const Record& record : records) {
    message.Clear();
    std::string key = EncodeRecordValue(record, message);
    batch.push_back({std::move(key), message.SerializeAsString()});
  }
}

void AppendRecordErasures(RecordType record_type, const std::vector<Uid>& uids, Batch& batch) {
  for (const Uid uid : uids) batch.push_back({.key = MakeKey(record_type, uid)});
}

void EncodeRecords(const Changes& changes, Batch& batch) {
  AppendRecordErasures(RecordType::kRole, changes.removed_roles, batch);
  AppendRecordErasures(RecordType::kFramework, changes.removed_frameworks, batch);
  AppendRecordErasures(RecordType::kAgent, changes.removed_agents, batch);
  AppendRecordErasures(RecordType::kCapacity, changes.removed_agents, batch);
  for (const ConvertedKey& removed_key : changes.removed_converted) {
    batch.push_back({.key = MakeConvertedResourceKey(removed_key.agent, removed_key.kind)});
  }
  AppendRecordErasures(RecordType::kDemand, changes.removed_demands, batch);
  AppendRecordErasures(RecordType::kAllocation, changes.removed_allocations, batch);
  for (const IdempotencyKey removed_key : changes.removed_idempotency_records)
    batch.push_back({.key = MakeIdempotencyRecordKey(removed_key)});
  for (const auto& [demand, index] : changes.removed_runs)
    batch.push_back({.key = MakeRunKey(demand, index)});
  AppendRecordErasures(RecordType::kPayload, changes.removed_payloads, batch);

  AppendRecordWrites<stored::Role>(changes.roles, batch);
  AppendRecordWrites<stored::Framework>(changes.frameworks, batch);
  AppendRecordWrites<stored::Agent>(changes.agents, batch);
  AppendRecordWrites<stored::Capacity>(changes.capacities, batch);
  AppendRecordWrites<stored::Resource>(changes.converted, batch);
  AppendRecordWrites<stored::Demand>(changes.demands, batch);
  AppendRecordWrites<stored::Allocation>(changes.allocations, batch);
  AppendRecordWrites<stored::IdempotencyRecord>(changes.idempotency_records, batch);
  AppendRecordWrites<stored::Run>(changes.runs, batch);
  AppendRecordWrites<stored::Payload>(changes.payloads, batch);
}

}  // namespace
}  // namespace codec

void EncodeChanges(const Changes& changes, uint64_t revision, Batch& batch) {
  store::v1::Counters counters;
  counters.set_revision(revision);
  counters.set_last_uid(static_cast<uint64_t>(changes.last_uid));
  batch.push_back({std::string(codec::kCountersKey), counters.SerializeAsString()});
  codec::EncodeRecords(changes, batch);
  codec::EncodeAccountingRecords(changes, batch);
}

bool IsSchedulingKey(absl::string_view key) {
  return key.front() < static_cast<char>(codec::RecordType::kPayload);
}

absl::Status AdvanceCounters(Batch& records, uint64_t min_value) {
  const auto found = std::ranges::find(records, codec::kCountersKey, &Write::key);
  if (found == records.end()) return absl::OkStatus();
  store::v1::Counters counters;
  if (!counters.ParseFromString(found->value.value_or(""))) {
    return absl::DataLossError(
        "the backup is corrupt: cannot parse its Counters record; restore from another backup");
  }
  counters.set_revision(std::max(counters.revision(), min_value));
  counters.set_last_uid(std::max(counters.last_uid(), min_value));
  found->value = counters.SerializeAsString();
  return absl::OkStatus();
}

}  // namespace allot::server
