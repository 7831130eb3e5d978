#include "allot/server/stream/watch/watch_manager.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/errors.h"
#include "allot/server/base/paging.h"
#include "allot/server/stream/watch/watch_snapshot.h"

namespace allot::server {
namespace {

// A cursor stays valid for this long after the deadline of the watcher's last read.
constexpr Duration kCursorLifetime = std::chrono::minutes(5);
constexpr size_t kMaxEntriesPerBatch = 10'000;

std::pair<AgentId, FrameworkId> GetScopeIds(const AgentView& agent) {
  return {agent.profile->id, {}};
}
std::pair<AgentId, FrameworkId> GetScopeIds(const RoleView& /*role*/) { return {}; }
std::pair<AgentId, FrameworkId> GetScopeIds(const FrameworkView& framework) {
  return {{}, framework.id};
}
std::pair<AgentId, FrameworkId> GetScopeIds(const DemandView& demand) {
  return {{}, demand.framework};
}
std::pair<AgentId, FrameworkId> GetScopeIds(const AllocationView& allocation) {
  return {allocation.agent->id, allocation.framework};
}

}  // namespace

void WatchManager::PublishChanges(const Changes& changes, Revision revision, bool has_activity) {
  publisher_.PublishChanges(changes, revision, has_activity);
  DispatchNewEntries();
  if (waiting_for_settled_.empty() || !IsSettled()) return;
  for (Entry* entry : std::exchange(waiting_for_settled_, {})) MarkReady(*entry);
}

WatchManager::Scope WatchManager::GetScope(const WatchFilter& filter) {
  using enum ObjectKind;
  const ObjectKindSet kinds = filter.kinds;
  if (kinds.Contains(kRole)) return {};
  if (!filter.agent.empty() && !kinds.Contains(kFramework) && !kinds.Contains(kDemand))
    return {filter.agent, {}};
  return {{}, kinds.Contains(kAgent) ? FrameworkId() : filter.framework};
}

absl::Status WatchManager::AttachSubscriber(Entry& entry) {
  const Watcher& watcher = *entry.subscriber;
  ALLOT_RETURN_IF_ERROR(watcher.CheckAccess(allocator_));
  WatcherGroup& group = groups_[GetScope(watcher.filter())];
  const size_t client_limit = std::max<size_t>(limits_.watchers_per_scope / 4, 1);
  if (group.watcher_count >= limits_.watchers_per_scope ||
      group.count_by_client[watcher.client()] >= client_limit) {
    return MakeError(
        Reason::kLimitExceeded,
        absl::StrCat("too many open watches: the limit is ", limits_.watchers_per_scope,
                     " per scope (one agent, one framework, or the cluster), and ", client_limit,
                     " per client in each scope; close a watch, or raise --max-watchers"));
  }
  ++group.watcher_count;
  ++group.count_by_client[watcher.client()];
  entry.state.group = &group;
  return absl::OkStatus();
}

void WatchManager::DetachSubscriber(Entry& entry) {
  const Watcher& watcher = *entry.subscriber;
  WatcherGroup& group = *entry.state.group;
  if (--group.count_by_client[watcher.client()] == 0) group.count_by_client.erase(watcher.client());
  if (--group.watcher_count == 0) groups_.erase(GetScope(watcher.filter()));
}

bool WatchManager::TryStartWaiting(Entry& entry, Time deadline) {
  publisher_.TrackKinds(entry.subscriber->filter().kinds, deadline + kCursorLifetime);
  DispatchNewEntries();
  if (!IsCursorValid(entry) || entry.cursor.stage != WatchCursor::kFollowing ||
      entry.cursor.next_entry != log_.GetEndIndex())
    return false;
  entry.state.group->waiting.insert(&entry);
  if (!entry.state.has_reported_settled) waiting_for_settled_.insert(&entry);
  return true;
}

void WatchManager::OnWaitEnded(Entry& entry) {
  entry.state.group->waiting.erase(&entry);
  waiting_for_settled_.erase(&entry);
  entry.cursor.next_entry = next_dispatch_index_;
}

void WatchManager::DispatchNewEntries() {
  for (; next_dispatch_index_ < log_.GetEndIndex() && HasWaitingReads(); ++next_dispatch_index_) {
    if (!log_.CanResumeAt(next_dispatch_index_) || log_[next_dispatch_index_].has_new_owner) {
      MarkAllReady();
      break;
    }
    const WatchLogEntry& log_entry = log_[next_dispatch_index_];
    if (!log_entry.before && !log_entry.after) continue;
    const auto [agent, framework] =
        std::visit([](const auto& view) { return GetScopeIds(*view); },
                   log_entry.after ? *log_entry.after : *log_entry.before);
    DispatchToScope({}, log_entry);
    if (!agent.empty()) DispatchToScope({agent, {}}, log_entry);
    if (!framework.empty()) DispatchToScope({{}, framework}, log_entry);
  }
  next_dispatch_index_ = log_.GetEndIndex();
}

void WatchManager::DispatchToScope(const Scope& scope, const WatchLogEntry& log_entry) {
  const auto group = groups_.find(scope);
  if (group == groups_.end()) return;
  std::vector<Entry*> matching_entries;
  for (Entry* entry : group->second.waiting) {
    if (log_entry.ToFilteredChange(entry->subscriber->filter())) matching_entries.push_back(entry);
  }
  for (Entry* entry : matching_entries) MarkReady(*entry);
}

bool WatchManager::IsCursorValid(const Entry& entry) const {
  const WatchFilter& filter = entry.subscriber->filter();
  const WatchCursor& cursor = entry.cursor;
  return cursor.term == term_ && cursor.filter_fingerprint == filter.ComputeFingerprint() &&
         log_.CanResumeAt(cursor.next_entry) &&
         publisher_.IsTrackedSince(filter.kinds, cursor.next_entry);
}

absl::StatusOr<WatchBatch> WatchManager::BuildNextBatch(Entry& entry) {
  ALLOT_RETURN_IF_ERROR(entry.subscriber->CheckAccess(allocator_));
  const WatchFilter& filter = entry.subscriber->filter();
  WatchBatch batch{.cursor = entry.cursor};
  WatchCursor& cursor = batch.cursor;
  if (!IsCursorValid(entry)) {
    ++snapshot_count_;
    cursor = {.term = term_,
              .filter_fingerprint = filter.ComputeFingerprint(),
              .next_entry = log_.GetEndIndex()};
    batch.AddChange({WatchChange::Type::kSnapshotBegin, publisher_.revision()});
  }
  if (AppendSnapshotPages(filter, batch) && log_.CanResumeAt(cursor.next_entry))
    AppendLogEntries(filter, batch);
  batch.consistent =
      cursor.stage == WatchCursor::kFollowing && cursor.next_entry == log_.GetEndIndex();
  entry.state.has_reported_settled = batch.settled = batch.consistent && IsSettled();
  // A snapshot logs the cached views that it finds outdated, which other watchers must receive.
  DispatchNewEntries();
  return batch;
}

bool WatchManager::AppendSnapshotPages(const WatchFilter& filter, WatchBatch& batch) {
  while (batch.cursor.stage < WatchCursor::kReplaying) {
    const uint64_t stage = batch.cursor.stage;
    AppendWatchSnapshotPage(allocator_, publisher_, filter, batch);
    // Continue with the next kind only if this one is complete and the batch is still small.
    if (batch.cursor.stage == stage || batch.bytes > kMaxPageBytes / 4) return false;
  }
  return true;
}

void WatchManager::AppendLogEntries(const WatchFilter& filter, WatchBatch& batch) const {
  WatchCursor& cursor = batch.cursor;
  for (size_t read_count = 0; cursor.next_entry < log_.GetEndIndex();
       ++read_count, ++cursor.next_entry) {
    const WatchLogEntry& log_entry = log_[cursor.next_entry];
    if (read_count == kMaxEntriesPerBatch ||
        (batch.bytes > 0 && batch.bytes + log_entry.bytes > kMaxPageBytes))
      return;
    if (log_entry.RequiresSnapshot(filter)) {
      cursor = {};
      return;
    }
    if (std::optional<WatchChange> change = log_entry.ToFilteredChange(filter))
      batch.AddChange(*std::move(change));
  }
  if (std::exchange(cursor.stage, WatchCursor::kFollowing) == WatchCursor::kReplaying)
    batch.AddChange({WatchChange::Type::kSnapshotEnd, publisher_.revision()});
}

}  // namespace allot::server
