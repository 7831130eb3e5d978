#include "allot/server/store/codec/accounting.h"

#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/core/base/status_macros.h"
#include "allot/server/store/codec/fields.h"
#include "allot/server/store/codec/keys.h"

namespace allot::server::codec {
namespace {

// After the record type (and the day, for usage), a key contains a role, this separator and a name.
// Neither can contain the separator.
constexpr char kRoleSeparator = '\n';

std::string AppendRoleAndName(std::string prefix, const RolePath& role, absl::string_view name) {
  absl::StrAppend(&prefix, role.str(), std::string(1, kRoleSeparator), name);
  return prefix;
}

absl::StatusOr<Account> ReadRoleAndName(absl::string_view key_suffix) {
  const std::pair<absl::string_view, std::string> parts =
      absl::StrSplit(key_suffix, absl::MaxSplits(kRoleSeparator, 1));
  ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(parts.first));
  return Account{std::move(role), parts.second};
}

std::string EncodeKey(const DecayedUsageKey& key) {
  return AppendRoleAndName(
      {static_cast<char>(RecordType::kDecayedUsage), static_cast<char>(key.scope)}, key.role,
      key.framework.str());
}

std::string EncodeKey(const UsageKey& key) {
  const Uid day{static_cast<uint64_t>(key.day.time_since_epoch().count())};
  return AppendRoleAndName(MakeKey(RecordType::kUsage, day), key.account.role, key.account.user);
}

std::string EncodeKey(const Account& account) {
  return AppendRoleAndName({static_cast<char>(RecordType::kOpenUsage)}, account.role, account.user);
}

std::string EncodeKey(HistoryEntryNumber first) {
  return MakeKey(RecordType::kHistory, Uid{static_cast<uint64_t>(first)});
}

Write EncodeRecord(const DecayedUsageRecord& record) {
  stored::DecayedUsage message;
  message.set_as_of(record.as_of.time_since_epoch().count());
  for (const auto& [name, amount] : record.thousandths) {
    stored::DecayedUsage::Entry& entry = *message.add_entries();
    entry.set_name(name);
    entry.set_amount(amount);
  }
  return {EncodeKey(record.key), message.SerializeAsString()};
}

Write EncodeRecord(const UsageRecord& record) {
  stored::Usage message;
  for (const auto& [name, product] : record.used) {
    stored::Usage::Entry& entry = *message.add_entries();
    entry.set_name(name);
    entry.set_high(absl::Int128High64(product));
    entry.set_low(absl::Int128Low64(product));
  }
  return {EncodeKey(record.key), message.SerializeAsString()};
}

Write EncodeRecord(const OpenUsageRecord& record) {
  stored::OpenUsage message;
  message.set_since(record.since.time_since_epoch().count());
  return {EncodeKey(record.account), message.SerializeAsString()};
}

auto GetSharedFields(const HistoryEntry& entry) {
  return std::tie(entry.demand, entry.framework, entry.name, entry.array, entry.user, entry.role,
                  entry.resources);
}

void EncodeHistoryEntry(const HistoryEntry& entry, const HistoryEntry* previous_entry,
                        stored::History::Entry& message) {
  if (previous_entry == nullptr || GetSharedFields(*previous_entry) != GetSharedFields(entry)) {
    stored::History::SharedFields& shared_fields = *message.mutable_shared_fields();
    shared_fields.set_framework(entry.framework.str());
    shared_fields.set_demand(entry.demand.str());
    shared_fields.set_name(entry.name);
    shared_fields.set_array(entry.array);
    shared_fields.set_user(entry.user);
    shared_fields.set_role(entry.role.str());
    codec::EncodeField(entry.resources, shared_fields.mutable_resources());
  }
  message.set_uid(static_cast<uint64_t>(entry.uid));
  message.set_id(entry.id.str());
  message.set_agent(entry.agent.str());
  message.set_gang(static_cast<uint64_t>(entry.gang));
  message.set_run_index(entry.run.index);
  message.set_run_try_number(entry.run.try_number);
  message.set_unstarted_runs(entry.unstarted_runs);
  message.set_wait_time(entry.wait_time.count());
  message.set_run_time(entry.run_time.count());
  message.set_time_limit(entry.limit.count());
  message.set_ended_at(entry.ended.time_since_epoch().count());
  message.set_ending(static_cast<stored::History::Ending>(entry.ending));
  if (entry.outcome) EncodeOutcome(*entry.outcome, message.mutable_outcome());
}

// Concatenated protobuf messages parse as one merged message, so a single-entry message is reused
// for all entries.
Write EncodeRecord(const HistoryRecord& record) {
  std::string bytes;
  stored::History message;
  const HistoryEntry* previous_entry = nullptr;
  for (const HistoryEntry& entry : *record.entries) {
    message.Clear();
    EncodeHistoryEntry(entry, std::exchange(previous_entry, &entry), *message.add_entries());
    message.AppendToString(&bytes);
  }
  return {EncodeKey(record.first), std::move(bytes)};
}

absl::Status ReadDecayedUsage(const Write& write, Changes& changes) {
  if (write.key.size() < 2) return MakeMalformedRecordError();
  ALLOT_ASSIGN_OR_RETURN(const auto scope,
                         ReadEnum(write.key[1], DecayedUsageKey::Scope::kFramework));
  ALLOT_ASSIGN_OR_RETURN(const Account names, ReadRoleAndName(write.key.substr(2)));
  const DecayedUsageKey key{names.role, scope, FrameworkId(names.user)};
  return ReadWrite(write, key, changes.removed_decayed_usage, stored::DecayedUsage(),
                   [&](const auto& message) {
                     DecayedUsageRecord& record = changes.decayed_usage.emplace_back(
                         DecayedUsageRecord{key, Time(Duration(message.as_of()))});
                     for (const auto& entry : message.entries()) {
                       if (!std::isfinite(entry.amount())) return MakeMalformedRecordError();
                       record.thousandths.emplace_back(entry.name(), entry.amount());
                     }
                     return absl::OkStatus();
                   });
}

absl::Status ReadUsage(const Write& write, Changes& changes) {
  if (write.key.size() < kKeyBytes) return MakeMalformedRecordError();
  UsageRecord record{{Day(std::chrono::days(static_cast<int64_t>(ExtractUid(write.key))))}};
  ALLOT_ASSIGN_OR_RETURN(record.key.account, ReadRoleAndName(write.key.substr(kKeyBytes)));
  return ReadWrite(
      write, record.key, changes.removed_usage, stored::Usage(), [&](const stored::Usage& message) {
        for (const auto& entry : message.entries()) {
          record.used.Add(entry.name(),
                          absl::MakeInt128(static_cast<int64_t>(entry.high()), entry.low()));
        }
        changes.usage.push_back(std::move(record));
        return absl::OkStatus();
      });
}

absl::Status ReadOpenUsage(const Write& write, Changes& changes) {
  ALLOT_ASSIGN_OR_RETURN(Account account, ReadRoleAndName(write.key.substr(1)));
  return ReadWrite(
      write, account, changes.removed_open_usage, stored::OpenUsage(), [&](const auto& message) {
        changes.open_usage.push_back({std::move(account), Time(Duration(message.since()))});
        return absl::OkStatus();
      });
}

// Returns an entry in which only the shared fields are set.
absl::StatusOr<HistoryEntry> ReadSharedFields(const stored::History::SharedFields& message,
                                              ResourceReader& resource_reader) {
  ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(message.role()));
  ALLOT_ASSIGN_OR_RETURN(Resources resources, resource_reader.ReadResources(message.resources()));
  return HistoryEntry{.framework = FrameworkId(message.framework()),
                      .demand = DemandId(message.demand()),
                      .name = message.name(),
                      .array = message.array(),
                      .user = message.user(),
                      .role = std::move(role),
                      .resources = std::move(resources)};
}

// An entry without shared fields inherits those of the previous entry.
absl::Status AppendHistoryRecord(HistoryEntryNumber first, const stored::History& history,
                                 ResourceReader& resources, Changes& changes) {
  if (history.entries().empty()) return MakeMalformedRecordError();
  auto entries = std::make_shared<std::vector<HistoryEntry>>();
  entries->reserve(history.entries_size());
  HistoryEntry shared;
  for (const stored::History::Entry& message : history.entries()) {
    if (message.has_shared_fields()) {
      ALLOT_ASSIGN_OR_RETURN(shared, ReadSharedFields(message.shared_fields(), resources));
    }
    ALLOT_ASSIGN_OR_RETURN(const Ending ending,
                           ReadEnum(message.ending(), Ending::kDependencyFailed));
    entries->push_back({.uid = Uid{message.uid()},
                        .framework = shared.framework,
                        .id = AllocationId(message.id()),
                        .demand = shared.demand,
                        .name = shared.name,
                        .array = shared.array,
                        .user = shared.user,
                        .role = shared.role,
                        .agent = AgentId(message.agent()),
                        .resources = shared.resources,
                        .gang = Uid{message.gang()},
                        .run = {message.run_index(), message.run_try_number()},
                        .unstarted_runs = message.unstarted_runs(),
                        .wait_time = Duration(message.wait_time()),
                        .run_time = Duration(message.run_time()),
                        .limit = Duration(message.time_limit()),
                        .ended = Time(Duration(message.ended_at())),
                        .ending = ending,
                        .outcome = ReadOutcome(message)});
  }
  changes.history.push_back({first, std::move(entries)});
  return absl::OkStatus();
}

absl::Status ReadHistory(const Write& write, ResourceReader& resources, Changes& changes) {
  if (write.key.size() != kKeyBytes) return MakeMalformedRecordError();
  const auto first = static_cast<HistoryEntryNumber>(ExtractUid(write.key));
  return ReadWrite(
      write, first, changes.removed_history, stored::History(),
      [&](const auto& message) { return AppendHistoryRecord(first, message, resources, changes); });
}

}  // namespace

void EncodeAccountingRecords(const Changes& changes, Batch& batch) {
  const auto encode_changes = [&](const auto& removed, const auto& written) {
    for (const auto& key : removed) batch.push_back({.key = EncodeKey(key)});
    for (const auto& record : written) batch.push_back(EncodeRecord(record));
  };
  encode_changes(changes.removed_decayed_usage, changes.decayed_usage);
  encode_changes(changes.removed_usage, changes.usage);
  encode_changes(changes.removed_open_usage, changes.open_usage);
  encode_changes(changes.removed_history, changes.history);
}

bool IsAccountingKey(absl::string_view key) {
  const auto record_type = static_cast<RecordType>(key.empty() ? 0 : key.front());
  return record_type == RecordType::kDecayedUsage ||
         (record_type >= RecordType::kUsage && record_type <= RecordType::kHistory);
}

absl::Status DecodeAccountingRecord(const Write& write, ResourceReader& resources,
                                    Changes& changes) {
  switch (static_cast<RecordType>(write.key.front())) {
    case RecordType::kDecayedUsage:
      return ReadDecayedUsage(write, changes);
    case RecordType::kUsage:
      return ReadUsage(write, changes);
    case RecordType::kOpenUsage:
      return ReadOpenUsage(write, changes);
    default:
      return ReadHistory(write, resources, changes);
  }
}

}  // namespace allot::server::codec
