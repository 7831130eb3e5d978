#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "allot/core/allocator.h"

namespace allot::testing {

// Returns the items of all pages. `list` takes a PageRequest and returns one page.
template <typename List>
auto ListAllPages(const List& list) {
  auto page = list(PageRequest{});
  auto items = std::move(page.items);
  while (page.next) {
    page = list(PageRequest{.after = *page.next});
    items.insert(items.end(), page.items.begin(), page.items.end());
  }
  return items;
}

std::vector<AgentView> ListAllAgents(const Allocator& allocator);
std::vector<FrameworkView> ListAllFrameworks(const Allocator& allocator);
std::vector<RoleView> ListAllRoles(const Allocator& allocator);
std::vector<DemandView> ListAllDemands(const Allocator& allocator);
std::vector<AllocationView> ListAllAllocations(const Allocator& allocator,
                                               const AllocationFilter& filter = {});
std::vector<Run> ListAllRuns(const Allocator& allocator, const FrameworkId& framework,
                             const DemandId& id);
std::vector<UsageRow> ListAllUsage(const Allocator& allocator, const UsageQuery& query = {});
std::vector<HistoryEntry> ListAllHistory(const Allocator& allocator,
                                         const HistoryFilter& filter = {});
// Returns the offers of all frameworks, oldest first.
std::vector<OfferView> ListAllOffers(const Allocator& allocator);

// In-memory store: the records that result from applying a sequence of Changes.
class RecordSet {
 public:
  void ApplyChanges(const Changes& changes);
  Changes ReadRecords() const;
  const std::map<Uid, RoleRecord>& roles() const { return roles_; }

 private:
  std::map<Uid, RoleRecord> roles_;
  std::map<Uid, FrameworkRecord> frameworks_;
  std::map<Uid, AgentRecord> agents_;
  std::map<Uid, CapacityRecord> capacities_;
  std::map<std::pair<Uid, Kind>, ConvertedRecord> converted_;
  std::map<Uid, DemandRecord> demands_;
  std::map<Uid, AllocationRecord> allocations_;
  std::map<IdempotencyKey, IdempotencyRecord> idempotency_records_;
  std::map<RunKey, RunRecord> runs_;
  std::map<Uid, PayloadRecord> payloads_;
  std::map<DecayedUsageKey, DecayedUsageRecord> averages_;
  std::map<UsageKey, UsageRecord> usage_;
  std::map<Account, OpenUsageRecord> open_usage_;
  std::map<HistoryEntryNumber, HistoryRecord> history_;
  Uid last_uid_{};
};

// Wraps an allocator and a standby that replicates its changes, and checks the invariants that must
// hold after any call. A failed check throws.
class AuditedAllocator {
 public:
  // Requires valid options. Every `comparison_interval`-th VerifyState(), and each restart,
  // compares the allocator with its standby.
  explicit AuditedAllocator(const Options& options, int comparison_interval = 1);

  Allocator& allocator() { return allocator_; }
  Time now() const { return now_; }
  // Returns the stored records as of the last VerifyState().
  Changes ReadRecords() const { return records_.ReadRecords(); }

  // Audits the allocator, and applies its changes to the standby.
  void VerifyState();
  // Checks that no record or event was produced since the last VerifyState(). If that call compared
  // the standby, also checks that the observable state is unchanged.
  void VerifyUnchanged();
  // Returns the events since the last call.
  EventList TakeEvents();

  // Runs a cycle, and checks that it exceeds no role's limit and grants no new gang partially.
  CycleReport RunCycle(size_t budget = Allocator::kNoBudget);
  void AdvanceTime(Duration duration);
  // Replaces the allocator with one loaded from the stored records, after shifting the clock by
  // `clock_change`.
  void Restart(Duration clock_change = {});
  // Replaces the allocator with its standby.
  void FailOver();
  // Returns an independent allocator in the state that Restart() would give.
  Allocator MakeRestartedCopy() const;

 private:
  void CollectEvents();
  // Audits the standby, and checks that its durable state equals the allocator's.
  void CompareWithStandby();
  Allocator LoadFromRecords() const;
  void PromoteToLeader(Allocator successor);

  Allocator allocator_;
  Allocator standby_;
  RecordSet records_;
  Time now_;
  uint64_t term_ = 0;
  int comparison_interval_;
  int verifications_since_comparison_ = 0;
  bool has_standby_changed_ = true;
  std::string durable_state_;
  std::string transient_state_;
  EventList events_;
};

}  // namespace allot::testing
