#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/store/codec.h"
#include "allot/server/store/codec/accounting.h"
#include "allot/server/store/codec/fields.h"
#include "allot/server/store/codec/keys.h"
#include "allot/server/store/codec/resources.h"
#include "allot/store/v1/records.pb.h"

namespace allot::server {
namespace codec {
namespace {

template <typename QuantitiesOrLimits>
absl::StatusOr<QuantitiesOrLimits> ReadAmounts(const stored::Amounts& message) {
  QuantitiesOrLimits amounts;
  for (const stored::Amounts::Entry& entry : message.entries()) {
    if (entry.amount() < 0) return MakeMalformedRecordError();
    amounts.Set(entry.name(), Scalar::FromThousandths(entry.amount()));
  }
  return amounts;
}

absl::StatusOr<std::set<RolePath>> ReadRoles(const RepeatedPtrField<std::string>& message) {
  std::set<RolePath> roles;
  for (const std::string& text : message) {
    ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(text));
    roles.insert(std::move(role));
  }
  return roles;
}

absl::StatusOr<Constraints> ReadConstraints(
    const RepeatedPtrField<stored::ConstraintGroup>& message) {
  Constraints constraints;
  for (const stored::ConstraintGroup& group : message) {
    std::vector<AttributeTest>& tests = constraints.emplace_back();
    for (const stored::ConstraintGroup::AttributeTest& test : group.tests()) {
      ALLOT_ASSIGN_OR_RETURN(const auto op, ReadEnum(test.op(), AttributeTest::Op::kNotMatches));
      tests.push_back({test.attribute(), op, test.value()});
    }
  }
  return constraints;
}

GangMember ReadGangMember(const stored::GangMember& message) {
  return {Uid{message.gang()}, message.index()};
}

PendingState ReadPendingState(const stored::PendingState& message) {
  return {ArrivalSequence{message.arrival_sequence()},
          Time(Duration(message.waiting_since())),
          message.is_bypassed(),
          message.stall_count(),
          Time(Duration(message.hold_suspended_until())),
          Time(Duration(message.first_waiting_since()))};
}

HoldRecord ReadHold(const stored::Hold& message) {
  HoldRecord hold{.arrival_sequence = ArrivalSequence{message.arrival_sequence()},
                  .owed_names = {message.owed_names().begin(), message.owed_names().end()},
                  .keeps_headroom = message.keeps_headroom(),
                  .planned = Time(Duration(message.planned_at())),
                  .moved = Time(Duration(message.moved_at())),
                  .last_progress_at = Time(Duration(message.last_progress_at())),
                  .start = ReadOptionalTime(message.has_start(), message.start())};
  for (const auto& assignment : message.agent_assignments()) {
    hold.agent_assignments.push_back(
        {Uid{assignment.agent()}, assignment.unit_count(), assignment.part()});
  }
  return hold;
}

void ReadRunOnce(const stored::RunOnce& message, DemandRecord& record) {
  record.spec.once = RunOnce{.max_running = message.max_running(),
                             .max_tries = message.max_tries(),
                             .exempts_preempted_tries = message.exempts_preempted_tries()};
  for (const auto& dependency : message.after())
    record.spec.once->after.push_back({DemandId(dependency.demand()), dependency.any_end()});
  record.job_status = {
      .failed_dependency = DemandId(message.failed_dependency()),
      .finished = ReadOptionalTime(message.has_finished_at(), message.finished_at()),
      .cancelled = ReadOptionalTime(message.has_cancelled_at(), message.cancelled_at())};
  for (const uint64_t awaited_uid : message.awaited_dependencies())
    record.job_status.awaited_dependencies.push_back(Uid{awaited_uid});
}

absl::StatusOr<Notice> ReadNotice(const stored::Notice& message) {
  ALLOT_ASSIGN_OR_RETURN(const auto cause, ReadEnum(message.cause(), Notice::Cause::kCancelled));
  return Notice{cause, Time(Duration(message.deadline()))};
}

std::optional<ScheduledDrain> ReadScheduledDrain(const stored::Agent& message) {
  if (!message.has_scheduled_drain_start()) return std::nullopt;
  ScheduledDrain drain{.start = Time(Duration(message.scheduled_drain_start()))};
  if (message.has_scheduled_drain_grace()) drain.grace = Duration(message.scheduled_drain_grace());
  return drain;
}

// Releases up to 0.2.0 stored applied request ids in the record of the agent or allocation.
// Converts them to idempotency records.
void MigrateReceipts(Uid object, const RepeatedPtrField<stored::Receipt>& receipts,
                     Changes& changes) {
  for (const stored::Receipt& receipt : receipts) {
    changes.idempotency_records.push_back(
        {.key = MakeObjectRequestKey(object, receipt.request_id()), .value = receipt.content()});
  }
}

// Returns the last write to each key, in key order.
std::vector<const Write*> DeduplicateWrites(const Batch& batch) {
  std::vector<const Write*> writes;
  writes.reserve(batch.size());
  for (const Write& write : batch) writes.push_back(&write);
  const auto out_of_order = std::ranges::adjacent_find(batch, std::greater_equal(), &Write::key);
  if (out_of_order == batch.end()) return writes;  // Already sorted and unique, as during a load.
  std::ranges::reverse(writes);
  std::ranges::stable_sort(writes, {}, &Write::key);
  writes.erase(std::ranges::unique(writes, {}, &Write::key).begin(), writes.end());
  return writes;
}

}  // namespace

// Decodes one write at a time into a Changes.
class RecordReader {
 public:
  absl::Status ReadRecord(const Write& write, Changes& changes) {
    if (write.key == kCountersKey) {
      return counters_.ParseFromString(write.value.value_or("")) ? absl::OkStatus()
                                                                 : MakeMalformedRecordError();
    }
    if (IsAccountingKey(write.key)) return DecodeAccountingRecord(write, resources_, changes);
    if (write.key.size() < kKeyBytes) return MakeMalformedRecordError();
    const auto record_type = static_cast<RecordType>(write.key[0]);
    if (record_type == RecordType::kConvertedResource) return ReadConvertedResource(write, changes);
    if (record_type == RecordType::kRun) return ReadRun(write, changes);
    if (write.key.size() != kKeyBytes) return MakeMalformedRecordError();
    switch (record_type) {
      case RecordType::kRole:
        return ReadUidKeyedRecord(write, stored::Role(), changes.removed_roles, changes);
      case RecordType::kFramework:
        return ReadUidKeyedRecord(write, stored::Framework(), changes.removed_frameworks, changes);
      case RecordType::kAgent:
        return ReadUidKeyedRecord(write, stored::Agent(), changes.removed_agents, changes);
      case RecordType::kCapacity:
        if (!write.value) return absl::OkStatus();  // Removed together with its agent.
        return ReadUidKeyedRecord(write, stored::Capacity(), changes.removed_agents, changes);
      case RecordType::kDemand:
        return ReadUidKeyedRecord(write, stored::Demand(), changes.removed_demands, changes);
      case RecordType::kAllocation:
        return ReadUidKeyedRecord(write, allocation_, changes.removed_allocations, changes);
      case RecordType::kIdempotency:
        return ReadUidKeyedRecord(write, stored::IdempotencyRecord(),
                                  changes.removed_idempotency_records, changes);
      case RecordType::kPayload:
        return ReadUidKeyedRecord(write, stored::Payload(), changes.removed_payloads, changes);
      default:
        return MakeMalformedRecordError();
    }
  }

  const stored::Counters& counters() const { return counters_; }

 private:
  template <typename Key>
  absl::Status ReadUidKeyedRecord(const Write& write, auto&& message, std::vector<Key>& removed,
                                  Changes& changes) {
    const Uid uid = ExtractUid(write.key);
    return ReadWrite(write, static_cast<Key>(uid), removed, message,
                     [&](const auto& parsed) { return this->AppendRecord(uid, parsed, changes); });
  }

  absl::Status ReadConvertedResource(const Write& write, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(Kind kind, resources_.ReadKind(write.key.substr(kKeyBytes)));
    const ConvertedKey key{ExtractUid(write.key), std::move(kind)};
    return ReadWrite(
        write, key, changes.removed_converted, stored::Resource(),
        [&](const stored::Resource& message) { return AppendRecord(key, message, changes); });
  }

  static absl::Status ReadRun(const Write& write, Changes& changes) {
    if (write.key.size() != 2 * kKeyBytes) return MakeMalformedRecordError();
    const RunKey key{ExtractUid(write.key),
                     static_cast<uint32_t>(ExtractUid(write.key.substr(kKeyBytes)))};
    return ReadWrite(
        write, key, changes.removed_runs, stored::Run(),
        [&](const stored::Run& message) { return AppendRecord(key, message, changes); });
  }

  // Each AppendRecord() overload decodes `message` and adds the record to `changes`.

  static absl::Status AppendRecord(ConvertedKey key, const stored::Resource& message,
                                   Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(Value value, ReadValue(key.kind.type(), message));
    changes.converted.push_back({key.agent, {std::move(key.kind), std::move(value)}});
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(RunKey key, const stored::Run& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(const auto state, ReadEnum(message.state(), Run::State::kCancelled));
    changes.runs.push_back({.demand = key.demand,
                            .run = {.index = key.index,
                                    .state = state,
                                    .tries = message.tries(),
                                    .outcome = ReadOutcome(message),
                                    .lost_a_member = message.lost_a_member(),
                                    .agent = AgentId(message.agent()),
                                    .start = Time(Duration(message.start())),
                                    .end = ReadOptionalTime(message.has_end(), message.end()),
                                    .preempted_tries = message.preempted_tries(),
                                    .is_preempted = message.is_preempted()}});
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(Uid demand, const stored::Payload& message, Changes& changes) {
    changes.payloads.push_back({demand, {message.data(), message.principal()}});
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(Uid uid, const stored::Role& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(message.role()));
    ALLOT_ASSIGN_OR_RETURN(auto guarantee, ReadAmounts<Quantities>(message.guarantee()));
    ALLOT_ASSIGN_OR_RETURN(auto limit, ReadAmounts<Limits>(message.limit()));
    changes.roles.push_back({.object_version = {uid, message.version()},
                             .role = std::move(role),
                             .config = {.weight = message.weight(),
                                        .guarantee = std::move(guarantee),
                                        .limit = std::move(limit),
                                        .lend = message.lend(),
                                        .default_duration = Duration(message.default_duration()),
                                        .max_duration = Duration(message.max_duration())}});
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(Uid uid, const stored::Framework& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(auto roles, ReadRoles(message.roles()));
    std::vector<Quantities> min_offer;
    for (const stored::Amounts& minimum : message.min_offer()) {
      ALLOT_ASSIGN_OR_RETURN(min_offer.emplace_back(), ReadAmounts<Quantities>(minimum));
    }
    ALLOT_ASSIGN_OR_RETURN(Constraints constraints, ReadConstraints(message.constraints()));
    ALLOT_ASSIGN_OR_RETURN(auto suppressed_roles, ReadRoles(message.suppressed_roles()));
    changes.frameworks.push_back(
        {.object_version = {uid, message.version()},
         .id = FrameworkId(message.id()),
         .spec = {.roles = std::move(roles),
                  .on_demand = message.on_demand(),
                  .revocable = message.revocable(),
                  .shared = message.shared(),
                  .scarce = {message.scarce().begin(), message.scarce().end()},
                  .min_offer = std::move(min_offer),
                  .constraints = std::move(constraints),
                  .max_offers = message.max_offers(),
                  .release_after = Duration(message.release_after()),
                  .labels = ReadLabels(message.labels()),
                  .only_calls_count = message.only_calls_count(),
                  .devices = message.devices()},
         .suppressed = std::move(suppressed_roles),
         .owner = message.owner(),
         .epoch = message.epoch(),
         .request_fingerprint = message.request_fingerprint()});
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(Uid uid, const stored::Agent& message, Changes& changes) {
    changes.agents.push_back(
        {.object_version = {uid, message.version()},
         .profile = {.id = AgentId(message.id()),
                     .hostname = message.hostname(),
                     .attributes = ReadLabels(message.attributes()),
                     .runs_jobs_for = {message.runs_jobs_for().begin(),
                                       message.runs_jobs_for().end()}},
         .boot_id = message.boot_id(),
         .active = message.active(),
         .drain_deadline = ReadOptionalTime(message.has_drain_deadline(), message.drain_deadline()),
         .request_fingerprint = message.request_fingerprint(),
         .history = {.previous_boot_fingerprints = {message.previous_boot_fingerprints().begin(),
                                                    message.previous_boot_fingerprints().end()},
                     .charged_principal = message.charged_principal(),
                     .is_self_deactivated = message.is_self_deactivated(),
                     .is_self_drained = message.is_self_drained()},
         .scheduled_drain = ReadScheduledDrain(message),
         .drain_reason = message.drain_reason(),
         .heartbeat_timeout = Duration(message.heartbeat_timeout()),
         .health_problem = message.health_problem()});
    MigrateReceipts(uid, message.receipts(), changes);
    return absl::OkStatus();
  }

  static absl::Status AppendRecord(Uid key, const stored::IdempotencyRecord& message,
                                   Changes& changes) {
    changes.idempotency_records.push_back(
        {.key = static_cast<IdempotencyKey>(key),
         .principal_fingerprint = message.principal_fingerprint(),
         .expires = Time(Duration(message.expires_at())),
         .value = message.value(),
         .object_version = {Uid{message.uid()}, message.version()}});
    return absl::OkStatus();
  }

  absl::Status AppendRecord(Uid agent, const stored::Capacity& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(Resources declared, resources_.ReadResources(message.declared()));
    ALLOT_ASSIGN_OR_RETURN(Resources revocable, resources_.ReadResources(message.revocable()));
    changes.capacities.push_back({agent, std::move(declared), std::move(revocable)});
    return absl::OkStatus();
  }

  absl::Status AppendRecord(Uid uid, const stored::Demand& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(message.role()));
    ALLOT_ASSIGN_OR_RETURN(Resources unit, resources_.ReadResources(message.unit()));
    ALLOT_ASSIGN_OR_RETURN(Constraints constraints, ReadConstraints(message.constraints()));
    ALLOT_ASSIGN_OR_RETURN(const auto placement, ReadEnum(message.placement(), Placement::kSpread));
    DemandRecord& record = changes.demands.emplace_back(
        DemandRecord{.object_version = {uid, message.version()},
                     .framework = Uid{message.framework()},
                     .id = DemandId(message.id()),
                     .spec = {.role = std::move(role),
                              .unit = std::move(unit),
                              .count = message.count(),
                              .gang = message.gang(),
                              .priority = message.priority(),
                              .constraints = std::move(constraints),
                              .agent = AgentId(message.agent()),
                              .placement = placement,
                              .spread_over = message.spread_over(),
                              .revocable = message.revocable(),
                              .auto_accept = message.auto_accept(),
                              .labels = ReadLabels(message.labels()),
                              .duration = Duration(message.duration()),
                              .grow_step = message.grow_step(),
                              .within = message.within(),
                              .prefer_within = message.prefer_within(),
                              .one_per_agent = message.one_per_agent()},
                     .pending_state = ReadPendingState(message.pending_state()),
                     .finished = {message.finished_member_indexes().begin(),
                                  message.finished_member_indexes().end()}});
    for (const stored::Part& part : message.parts()) {
      PartSpec& part_spec =
          record.spec.parts.emplace_back(PartSpec{.name = part.name(), .count = part.count()});
      ALLOT_ASSIGN_OR_RETURN(part_spec.unit, resources_.ReadResources(part.unit()));
      ALLOT_ASSIGN_OR_RETURN(part_spec.constraints, ReadConstraints(part.constraints()));
    }
    for (const auto& member : message.vacancies())
      record.vacancies.push_back(ReadGangMember(member));
    if (message.has_hold()) record.hold = ReadHold(message.hold());
    if (message.has_once()) ReadRunOnce(message.once(), record);
    return absl::OkStatus();
  }

  absl::Status AppendRecord(Uid uid, const stored::Allocation& message, Changes& changes) {
    ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(message.role()));
    ALLOT_ASSIGN_OR_RETURN(Resources resources, resources_.ReadResources(message.resources()));
    AllocationRecord& record = changes.allocations.emplace_back(AllocationRecord{
        .object_version = {uid, message.version()},
        .framework = Uid{message.framework()},
        .agent = Uid{message.agent()},
        .id = AllocationId(message.id()),
        .role = std::move(role),
        .resources = std::move(resources),
        .labels = ReadLabels(message.labels()),
        .demand = DemandId(message.demand()),
        .created = Time(Duration(message.created_at())),
        .request_fingerprint = message.request_fingerprint(),
        .member = ReadGangMember(message.member()),
        .notice_is_final = message.notice_is_final(),
        .claimed_resource_names = {message.claimed_resource_names().begin(),
                                   message.claimed_resource_names().end()},
        .end = ReadOptionalTime(message.has_end(), message.end()),
        .member_details = {message.part(), message.part_index(), message.growth_step()},
        .run = {message.run_index(), message.run_try_number()},
        .wait_time = Duration(message.wait_time())});
    if (message.has_notice()) {
      ALLOT_ASSIGN_OR_RETURN(record.notice, ReadNotice(message.notice()));
    }
    if (message.has_requested_notice()) {
      ALLOT_ASSIGN_OR_RETURN(record.requested_notice, ReadNotice(message.requested_notice()));
    }
    MigrateReceipts(uid, message.receipts(), changes);
    return absl::OkStatus();
  }

  stored::Counters counters_;
  stored::Allocation allocation_;  // Reused to avoid heap allocations for the most common record.
  ResourceReader resources_;
};

}  // namespace codec

Decoder::Decoder() : reader_(std::make_unique<codec::RecordReader>()) {}

Decoder::~Decoder() = default;

absl::StatusOr<Changes> Decoder::DecodeBatch(const Batch& batch) {
  Changes changes;
  for (const Write* write : codec::DeduplicateWrites(batch)) {
    if (const absl::Status status = reader_->ReadRecord(*write, changes); !status.ok()) {
      return absl::DataLossError(absl::StrCat("the store is corrupt: cannot decode record ",
                                              QuoteText(write->key), ": ", status.message(),
                                              "; restore from a backup"));
    }
  }
  changes.last_uid = Uid{reader_->counters().last_uid()};
  return changes;
}

uint64_t Decoder::GetRevision() const { return reader_->counters().revision(); }

}  // namespace allot::server
