#include "allot/tests/core/harness/audited_allocator.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/tests/core/harness/literals.h"

namespace allot::testing {
namespace {

std::string FormatObjectVersion(ObjectVersion stamp) {
  return absl::StrCat(" #", static_cast<uint64_t>(stamp.uid), " v", stamp.version, " ");
}

std::string FormatLabels(const Labels& labels) {
  return absl::StrCat(" {", absl::StrJoin(labels, ",", absl::PairFormatter("=")), "} ");
}

int64_t ToTicks(Time time) { return time.time_since_epoch().count(); }

std::string FormatRuns(const Allocator& allocator, const DemandView& demand) {
  const Payload payload = RequireOk(allocator.GetPayload(demand.framework, demand.id)).payload;
  std::string text = absl::StrCat(" payload ", payload.data, " of ", payload.principal);
  if (!demand.progress) return text;
  const RunProgress& progress = *demand.progress;
  absl::StrAppend(&text, " dependencies ", progress.awaited_dependencies.size(),
                  " failed_dependency ", progress.failed_dependency.str(), " finished ",
                  progress.finished ? ToTicks(*progress.finished) : -1, " pending ",
                  progress.pending, " cancelled ",
                  progress.cancelled_at ? ToTicks(*progress.cancelled_at) : -1);
  for (const Run& run : ListAllRuns(allocator, demand.framework, demand.id)) {
    absl::StrAppend(&text, " run ", run.index, ":", static_cast<int>(run.state), "/", run.tries,
                    "/", run.outcome ? run.outcome->exit_code : -1,
                    run.lost_a_member ? " lost_a_member" : "", " preempted ", run.preempted_tries,
                    run.is_preempted ? " now" : "");
  }
  return text;
}

std::string FormatDurableState(const Allocator& allocator,
                               const std::vector<FrameworkView>& frameworks) {
  std::string text;
  text.reserve(4096);
  for (const RoleView& role : ListAllRoles(allocator)) {
    absl::StrAppend(&text, "role ", role.role.str(), FormatObjectVersion(role.object_version),
                    role.config.weight, " guarantee ", ToString(role.config.guarantee),
                    role.config.lend ? " lend" : "", " limit ", ToString(role.config.limit),
                    " reserved ", ToString(role.reserved), " allocated ",
                    ToString(role.allocated.regular), "\n");
  }
  for (const FrameworkView& framework : frameworks) {
    absl::StrAppend(&text, "framework ", framework.id.str(),
                    FormatObjectVersion(framework.object_version), framework.owner, " epoch ",
                    framework.epoch, FormatLabels(framework.spec.labels));
    for (const FrameworkRoleView& role : framework.roles) {
      absl::StrAppend(&text, role.role.str(), role.subscribed ? "" : " unsubscribed",
                      role.suppressed ? " suppressed " : " ");
    }
    text += "\n";
  }
  for (const AgentView& agent : ListAllAgents(allocator)) {
    absl::StrAppend(
        &text, "agent ", agent.profile->id.str(), FormatObjectVersion(agent.object_version),
        agent.profile->hostname, FormatLabels(agent.profile->attributes), agent.boot_id,
        agent.active ? "" : " inactive", " drain ", static_cast<int>(agent.drain), " at ",
        agent.drain_start_time ? ToTicks(*agent.drain_start_time) : -1, agent.drain_reason,
        agent.health_problem, " heartbeat_timeout ", agent.heartbeat_timeout.count(), " ",
        ToString(agent.total), " allocated ", ToString(agent.allocated), "\n");
  }
  for (const DemandView& demand : ListAllDemands(allocator)) {
    absl::StrAppend(&text, "demand ", demand.id.str(), FormatObjectVersion(demand.object_version),
                    ToString(demand.spec.unit), " ", demand.allocated, "/", demand.spec.count,
                    FormatRuns(allocator, demand), "\n");
  }
  for (const AllocationView& allocation : ListAllAllocations(allocator)) {
    absl::StrAppend(
        &text, "allocation ", allocation.id.str(), FormatObjectVersion(allocation.object_version),
        allocation.role.str(), " ", allocation.agent->id.str(), " ", ToString(allocation.resources),
        FormatLabels(allocation.labels), allocation.demand.str(), " at ",
        ToTicks(allocation.created), " gang ", static_cast<uint64_t>(allocation.member.gang), ".",
        allocation.member.index, " run ", allocation.run.index, ".", allocation.run.try_number,
        " until ", allocation.end ? ToTicks(*allocation.end) : -1, " notice ",
        allocation.notice ? ToTicks(allocation.notice->deadline) : -1, "\n");
  }
  return text;
}

std::string FormatDurableState(const Allocator& allocator) {
  return FormatDurableState(allocator, ListAllFrameworks(allocator));
}

std::string FormatTransientState(const Allocator& allocator,
                                 const std::vector<FrameworkView>& frameworks) {
  std::string text;
  for (const FrameworkView& framework : frameworks) {
    absl::StrAppend(&text, "filters ", framework.filter_count, "\n");
    if (framework.offer_count == 0) continue;
    const auto list_offers = [&](PageRequest page) {
      return allocator.ListOffers(framework.id, page);
    };
    for (const OfferView& offer : ListAllPages(list_offers))
      absl::StrAppend(&text, "offer ", offer.id.ToString(), " ", ToString(offer.resources), "\n");
  }
  return text;
}

void RequireSameState(const char* message, const std::string& expected, const std::string& actual) {
  if (expected == actual) return;
  throw std::runtime_error(absl::StrCat(message, "\nexpected:\n", expected, "\nactual:\n", actual));
}

RoleView GetRole(const Allocator& allocator, const RolePath& role) {
  return allocator.ListRoles(role, std::nullopt, 1).at(0);
}

// Returns the roles that have a quota limit.
std::vector<RoleView> ListLimitedRoles(const Allocator& allocator, const RecordSet& records) {
  std::vector<RoleView> roles;
  for (const auto& [uid, record] : records.roles()) {
    if (!record.config.limit.empty()) roles.push_back(GetRole(allocator, record.role));
  }
  return roles;
}

void RequireLimitsRespected(const Allocator& allocator,
                            const std::vector<RoleView>& previous_roles) {
  for (const RoleView& previous : previous_roles) {
    const Quantities consumed = GetRole(allocator, previous.role).consumed;
    for (const auto& [name, limit] : previous.config.limit) {
      if (consumed.Get(name) > std::max(limit, previous.consumed.Get(name))) {
        throw std::runtime_error(
            absl::StrCat(previous.role.str(), " exceeded its limit on ", name));
      }
    }
  }
}

std::set<Uid> CollectGangUids(const Allocator& allocator) {
  std::set<Uid> gangs;
  for (const AllocationView& allocation : ListAllAllocations(allocator))
    gangs.insert(allocation.member.gang);
  for (const OfferView& offer : ListAllOffers(allocator)) gangs.insert(offer.member.gang);
  return gangs;
}

void RequireWholeGangs(const Allocator& allocator, const std::set<Uid>& existing_gangs,
                       const auto& events) {
  // Maps a gang's uid to its size and granted indexes.
  std::map<Uid, std::pair<uint32_t, std::set<uint32_t>>> gangs;
  const auto count_unit = [&](const auto& unit) {
    if (unit.demand.empty() || unit.member_details.growth_step > 0) return;
    const uint32_t size = RequireOk(allocator.GetDemand(unit.framework, unit.demand)).spec.gang;
    if (size == 1 || (unit.member.gang != Uid{} && existing_gangs.contains(unit.member.gang)))
      return;
    gangs[unit.member.gang].first = size;
    gangs[unit.member.gang].second.insert(unit.member.index);
  };
  for (const Event& event : events) {
    if (const auto* offered = std::get_if<Offered>(&event.payload)) count_unit(offered->offer);
    if (const auto* allocated = std::get_if<Allocated>(&event.payload))
      count_unit(allocated->allocation);
  }
  for (const auto& [uid, gang] : gangs) {
    if (gang.second.size() != gang.first)
      throw std::runtime_error("only part of a gang was granted");
  }
}

void ResumeWithReaders(Allocator& allocator, uint64_t term, Time now) {
  allocator.Resume(term, now);
  for (const FrameworkView& framework : ListAllFrameworks(allocator))
    RequireOk(allocator.AttachReader({framework.id}));
}

template <typename Record>
void WriteRecords(const std::vector<Record>& written, const std::vector<Uid>& removed,
                  std::map<Uid, Record>& records) {
  for (const Record& record : written) records.insert_or_assign(record.object_version.uid, record);
  for (const Uid uid : removed) records.erase(uid);
}

template <typename Key, typename Record>
std::vector<Record> CopyMapValues(const std::map<Key, Record>& records) {
  std::vector<Record> values;
  values.reserve(records.size());
  for (const auto& [key, record] : records) values.push_back(record);
  return values;
}

}  // namespace

std::vector<AgentView> ListAllAgents(const Allocator& allocator) {
  return ListAllPages([&](PageRequest page) { return allocator.ListAgents({}, page); });
}

std::vector<FrameworkView> ListAllFrameworks(const Allocator& allocator) {
  return ListAllPages([&](PageRequest page) { return allocator.ListFrameworks({}, page); });
}

std::vector<RoleView> ListAllRoles(const Allocator& allocator) {
  return allocator.ListRoles(std::nullopt, std::nullopt, std::numeric_limits<uint32_t>::max());
}

std::vector<DemandView> ListAllDemands(const Allocator& allocator) {
  return ListAllPages([&](PageRequest page) { return allocator.ListDemands({}, page); });
}

std::vector<AllocationView> ListAllAllocations(const Allocator& allocator,
                                               const AllocationFilter& filter) {
  return ListAllPages([&](PageRequest page) { return allocator.ListAllocations(filter, page); });
}

std::vector<Run> ListAllRuns(const Allocator& allocator, const FrameworkId& framework,
                             const DemandId& id) {
  return ListAllPages(
      [&](PageRequest page) { return RequireOk(allocator.ListRuns(framework, id, page)); });
}

// ListAllUsage() and ListAllHistory() use small pages, so that every caller exercises pagination.
std::vector<UsageRow> ListAllUsage(const Allocator& allocator, const UsageQuery& query) {
  std::vector<UsageRow> rows;
  UsagePage page;
  do {
    page = allocator.ListUsage(query, page.next, 2);
    rows.insert(rows.end(), page.items.begin(), page.items.end());
  } while (page.next);
  return rows;
}

std::vector<HistoryEntry> ListAllHistory(const Allocator& allocator, const HistoryFilter& filter) {
  return ListAllPages(
      [&](PageRequest page) { return allocator.ListHistory(filter, {page.after, 3}); });
}

std::vector<OfferView> ListAllOffers(const Allocator& allocator) {
  std::map<OfferId, OfferView> offers;
  for (const FrameworkView& framework : ListAllFrameworks(allocator)) {
    if (framework.offer_count == 0) continue;
    const auto list_offers = [&](PageRequest page) {
      return allocator.ListOffers(framework.id, page);
    };
    for (const OfferView& offer : ListAllPages(list_offers)) offers.emplace(offer.id, offer);
  }
  return CopyMapValues(offers);
}

void RecordSet::ApplyChanges(const Changes& changes) {
  WriteRecords(changes.roles, changes.removed_roles, roles_);
  WriteRecords(changes.frameworks, changes.removed_frameworks, frameworks_);
  WriteRecords(changes.agents, changes.removed_agents, agents_);
  WriteRecords(changes.demands, changes.removed_demands, demands_);
  WriteRecords(changes.allocations, changes.removed_allocations, allocations_);
  for (const CapacityRecord& record : changes.capacities) capacities_[record.agent] = record;
  for (const Uid agent : changes.removed_agents) capacities_.erase(agent);
  for (const ConvertedRecord& record : changes.converted) {
    converted_.insert_or_assign({record.agent, record.resource.kind}, record);
  }
  for (const ConvertedKey& key : changes.removed_converted) converted_.erase({key.agent, key.kind});
  for (const IdempotencyKey key : changes.removed_idempotency_records)
    idempotency_records_.erase(key);
  for (const IdempotencyRecord& record : changes.idempotency_records)
    idempotency_records_[record.key] = record;
  for (const RunKey key : changes.removed_runs) runs_.erase(key);
  for (const RunRecord& record : changes.runs) runs_[{record.demand, record.run.index}] = record;
  for (const Uid demand : changes.removed_payloads) payloads_.erase(demand);
  for (const PayloadRecord& record : changes.payloads) payloads_[record.demand] = record;
  for (const DecayedUsageKey& key : changes.removed_decayed_usage) averages_.erase(key);
  for (const DecayedUsageRecord& record : changes.decayed_usage) averages_[record.key] = record;
  for (const UsageKey& key : changes.removed_usage) usage_.erase(key);
  for (const UsageRecord& record : changes.usage) usage_[record.key] = record;
  for (const Account& key : changes.removed_open_usage) open_usage_.erase(key);
  for (const OpenUsageRecord& record : changes.open_usage) open_usage_[record.account] = record;
  for (const HistoryEntryNumber key : changes.removed_history) history_.erase(key);
  for (const HistoryRecord& record : changes.history) history_[record.first] = record;
  if (!changes.empty()) last_uid_ = changes.last_uid;
}

Changes RecordSet::ReadRecords() const {
  return {.roles = CopyMapValues(roles_),
          .frameworks = CopyMapValues(frameworks_),
          .agents = CopyMapValues(agents_),
          .capacities = CopyMapValues(capacities_),
          .converted = CopyMapValues(converted_),
          .demands = CopyMapValues(demands_),
          .allocations = CopyMapValues(allocations_),
          .idempotency_records = CopyMapValues(idempotency_records_),
          .runs = CopyMapValues(runs_),
          .payloads = CopyMapValues(payloads_),
          .decayed_usage = CopyMapValues(averages_),
          .usage = CopyMapValues(usage_),
          .open_usage = CopyMapValues(open_usage_),
          .history = CopyMapValues(history_),
          .last_uid = last_uid_};
}

AuditedAllocator::AuditedAllocator(const Options& options, int comparison_interval)
    : allocator_(options), standby_(options), comparison_interval_(comparison_interval) {
  VerifyState();
}

void AuditedAllocator::VerifyState() {
  RequireOk(allocator_.CheckInvariants());
  CollectEvents();
  if (const Changes changes = allocator_.TakeChanges(); !changes.empty()) {
    records_.ApplyChanges(changes);
    RequireOk(standby_.ApplyChanges(changes));
    has_standby_changed_ = true;
  }
  if (++verifications_since_comparison_ == comparison_interval_) CompareWithStandby();
}

void AuditedAllocator::CompareWithStandby() {
  verifications_since_comparison_ = 0;
  if (std::exchange(has_standby_changed_, false)) {
    RequireOk(standby_.CheckInvariants());
    durable_state_ = FormatDurableState(standby_);
  }
  const std::vector<FrameworkView> frameworks = ListAllFrameworks(allocator_);
  transient_state_ = FormatTransientState(allocator_, frameworks);
  RequireSameState("the standby's state differs from the primary's",
                   FormatDurableState(allocator_, frameworks), durable_state_);
}

void AuditedAllocator::CollectEvents() {
  for (Event& event : allocator_.TakeEvents()) events_.push_back(std::move(event));
}

EventList AuditedAllocator::TakeEvents() {
  CollectEvents();
  return std::exchange(events_, {});
}

void AuditedAllocator::VerifyUnchanged() {
  RequireOk(allocator_.CheckInvariants());
  const char* const message = "a failed, no-op or dry-run call changed the state";
  if (verifications_since_comparison_ == 0) {
    RequireSameState(message, durable_state_, FormatDurableState(allocator_));
    RequireSameState(message, transient_state_,
                     FormatTransientState(allocator_, ListAllFrameworks(allocator_)));
  }
  if (!allocator_.TakeChanges().empty() || !allocator_.TakeEvents().empty())
    throw std::runtime_error(message);
}

CycleReport AuditedAllocator::RunCycle(size_t budget) {
  const std::vector<RoleView> previous_roles = ListLimitedRoles(allocator_, records_);
  const std::set<Uid> gangs = CollectGangUids(allocator_);
  const size_t previous_event_count = events_.size();
  const CycleReport report = allocator_.RunCycle(budget);
  VerifyState();
  if (report.offer_count + report.unit_count == 0) return report;
  RequireLimitsRespected(allocator_, previous_roles);
  RequireWholeGangs(allocator_, gangs, std::views::drop(events_, previous_event_count));
  return report;
}

void AuditedAllocator::AdvanceTime(Duration duration) {
  allocator_.AdvanceTo(now_ += duration);
  VerifyState();
}

void AuditedAllocator::Restart(Duration clock_change) {
  CompareWithStandby();
  now_ += clock_change;
  PromoteToLeader(LoadFromRecords());
}

void AuditedAllocator::FailOver() {
  CompareWithStandby();
  PromoteToLeader(std::exchange(standby_, LoadFromRecords()));
}

Allocator AuditedAllocator::MakeRestartedCopy() const {
  Allocator copy = LoadFromRecords();
  ResumeWithReaders(copy, term_ + 1, now_);
  return copy;
}

Allocator AuditedAllocator::LoadFromRecords() const {
  Allocator loaded(allocator_.options());
  RequireOk(loaded.ApplyChanges(records_.ReadRecords()));
  return loaded;
}

void AuditedAllocator::PromoteToLeader(Allocator successor) {
  RequireSameState("the state after the restart differs from the state before it", durable_state_,
                   FormatDurableState(successor));
  allocator_ = std::move(successor);
  ResumeWithReaders(allocator_, ++term_, now_);
  VerifyState();
}

}  // namespace allot::testing
