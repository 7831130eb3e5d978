#include "allot/core/accounting/history_log.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <utility>

#include "allot/core/accounting/user.h"

namespace allot::core {
namespace {

// A chunk of this size usually fits in one SQLite cell. A record with overflow pages slows every
// lookup that compares its key.
constexpr size_t kEntriesPerChunk = 16;

Ending ClassifyEnding(const Allocation& allocation, const Lost& lost) {
  const bool is_lost =
      lost.cause != Lost::Cause::kReleased && lost.cause != Lost::Cause::kFrameworkRemoved;
  if (is_lost) return Ending::kLost;
  if (lost.outcome && lost.outcome->exit_code == 0) return Ending::kSucceeded;
  if (!allocation.notice) return lost.outcome ? Ending::kFailed : Ending::kReleased;
  if (allocation.notice->cause == Notice::Cause::kTimeLimit) return Ending::kTimedOut;
  if (allocation.notice->cause == Notice::Cause::kCancelled) return Ending::kCancelled;
  return Ending::kReclaimed;
}

std::string GetLabelOrEmpty(const Labels& labels, const char* key) {
  const auto it = labels.find(key);
  return it != labels.end() ? it->second : "";
}

size_t EstimateEntryBytes(const HistoryEntry& entry) {
  constexpr size_t kBytesPerValue = 16;
  size_t bytes = sizeof(entry) + entry.framework.str().size() + entry.id.str().size() +
                 entry.demand.str().size() + entry.name.size() + entry.array.size() +
                 entry.user.size() + entry.role.str().size() + entry.agent.str().size() +
                 (entry.outcome ? entry.outcome->message.size() : 0);
  for (const Resource& resource : entry.resources) {
    bytes += kBytesPerValue + resource.kind.name().size() + resource.kind.marks().size();
    if (resource.value.type() == ValueType::kRanges) {
      bytes += kBytesPerValue * resource.value.ranges().ranges().size();
    } else if (resource.value.type() == ValueType::kSet) {
      for (const std::string& item : resource.value.items().items())
        bytes += kBytesPerValue + item.size();
    }
  }
  return bytes;
}

bool MatchesHistoryFilter(const HistoryFilter& filter, const HistoryEntry& entry) {
  return entry.ended >= filter.from && entry.ended < filter.before &&
         (filter.framework.empty() || entry.framework == filter.framework) &&
         (filter.demand.empty() || entry.demand == filter.demand) &&
         (filter.agent.empty() || entry.agent == filter.agent) &&
         (!filter.role || entry.role.IsWithin(*filter.role)) &&
         (!filter.user || entry.user == *filter.user);
}

}  // namespace

HistoryLog::HistoryLog(ClusterState& state) : state_(state) {
  if (state.options().keep_history > Duration::zero()) state.AddObserver(this);
}

void HistoryLog::OnAllocationEnding(const Allocation& allocation, const Lost& lost) {
  if (is_loading_) return;
  const Framework& framework = allocation.framework_role->framework;
  AddEntry(
      {.uid = allocation.object_version.uid,
       .framework = framework.id,
       .id = allocation.id,
       .demand = allocation.demand,
       .name = GetLabelOrEmpty(allocation.labels, kNameLabel),
       .array = GetLabelOrEmpty(allocation.labels, kArrayLabel),
       .user = GetAccountingUser(framework),
       .role = allocation.framework_role->role->path,
       .agent = allocation.agent->id,
       .resources = allocation.resources,
       .gang = allocation.GetGangMember().gang,
       .run = allocation.GetRunTry(),
       .wait_time = allocation.wait_time,
       .run_time = std::max(state_.now() - allocation.created, Duration::zero()),
       .limit = allocation.end == kNever ? Duration::zero() : allocation.end - allocation.created,
       .ended = state_.now(),
       .ending = ClassifyEnding(allocation, lost),
       .outcome = lost.outcome});
}

void HistoryLog::OnRunsAbandoned(const Framework& framework, const DemandRecord& demand,
                                 uint32_t run_count) {
  if (is_loading_) return;
  AddEntry(
      {.uid = demand.object_version.uid,
       .framework = framework.id,
       .demand = demand.id,
       .name = GetLabelOrEmpty(demand.spec.labels, kNameLabel),
       .array = GetLabelOrEmpty(demand.spec.labels, kArrayLabel),
       .user = GetAccountingUser(framework),
       .role = demand.spec.role,
       .resources = demand.spec.unit,
       .unstarted_runs = run_count,
       .wait_time =
           std::max(state_.now() - demand.pending_state.first_waiting_since, Duration::zero()),
       .limit = demand.spec.duration,
       .ended = state_.now(),
       .ending = demand.job_status.cancelled ? Ending::kCancelled : Ending::kDependencyFailed});
}

void HistoryLog::AddEntry(HistoryEntry&& entry) {
  open_entries_.push_back(std::move(entry));
  if (open_entries_.size() == kEntriesPerChunk) SealChunk();
}

void HistoryLog::AppendChunk(const HistoryRecord& record) {
  Chunk& chunk = chunks_.emplace_back(record);
  for (const HistoryEntry& entry : *record.entries) chunk.bytes += EstimateEntryBytes(entry);
  entry_count_ += record.entries->size();
  byte_count_ += chunk.bytes;
  next_number_ = static_cast<uint64_t>(record.first) + record.entries->size();
}

void HistoryLog::SealChunk() {
  // Moving into a new vector avoids excess capacity, and `open_entries_` retains its buffer.
  AppendChunk(
      {HistoryEntryNumber{next_number_}, std::make_shared<const std::vector<HistoryEntry>>(
                                             std::make_move_iterator(open_entries_.begin()),
                                             std::make_move_iterator(open_entries_.end()))});
  open_entries_.clear();
  ++unsaved_chunk_count_;

  // Many chunks can expire during an idle period, so eviction by age is incremental. ListEntries()
  // skips expired entries.
  constexpr size_t kMaxExpiredPerSeal = 64;
  const Options& options = state_.options();
  for (size_t expired_count = 0; chunks_.size() > 1;) {
    const std::vector<HistoryEntry>& oldest = *chunks_.front().entries;
    const bool exceeds_limit =
        entry_count_ - oldest.size() >= options.object_limits.max_history_entries ||
        byte_count_ > options.object_limits.max_history_bytes;
    const bool is_expired = oldest.back().ended < state_.now() - options.keep_history;
    if (!exceeds_limit && (!is_expired || ++expired_count > kMaxExpiredPerSeal)) break;
    if (unsaved_chunk_count_ < chunks_.size()) evicted_chunks_.push_back(chunks_.front().first);
    EvictOldestChunk();
  }
}

void HistoryLog::EvictOldestChunk() {
  entry_count_ -= chunks_.front().entries->size();
  byte_count_ -= chunks_.front().bytes;
  chunks_.pop_front();
  unsaved_chunk_count_ = std::min(unsaved_chunk_count_, chunks_.size());
}

// The page position is the number of the last entry scanned.
Page<HistoryEntry> HistoryLog::ListEntries(const HistoryFilter& filter, PageRequest page) const {
  constexpr uint64_t kMaxScannedPerPage = 10'000;
  const uint64_t end = next_number_ + open_entries_.size();
  const uint64_t retained_count = std::min(entry_count_ + open_entries_.size(),
                                           state_.options().object_limits.max_history_entries);
  const uint64_t start = page.after.item == 0 ? end : std::min(page.after.item, end);

  Page<HistoryEntry> result;
  auto chunk = std::ranges::lower_bound(chunks_, HistoryEntryNumber{start}, {}, &Chunk::first);
  for (uint64_t number = start; number > end - retained_count;) {
    if (number < start &&
        (result.items.size() >= page.size || start - number >= kMaxScannedPerPage)) {
      result.next = PagePosition{number};
      break;
    }
    --number;
    if (number < next_number_ &&
        (chunk == chunks_.end() || HistoryEntryNumber{number} < chunk->first))
      --chunk;
    const HistoryEntry& entry =
        number >= next_number_ ? open_entries_[number - next_number_]
                               : (*chunk->entries)[number - static_cast<uint64_t>(chunk->first)];
    if (entry.ended >= state_.now() - state_.options().keep_history &&
        MatchesHistoryFilter(filter, entry))
      result.items.push_back(entry);
  }
  return result;
}

void HistoryLog::TakeChanges(Changes& changes) {
  if (!open_entries_.empty()) SealChunk();
  changes.history.assign(
      chunks_.end() - static_cast<ptrdiff_t>(std::exchange(unsaved_chunk_count_, 0)),
      chunks_.end());
  changes.removed_history = std::exchange(evicted_chunks_, {});
}

// Chunks must be contiguous, so a chunk that follows a gap replaces all earlier chunks.
void HistoryLog::ApplyChanges(const Changes& changes) {
  is_loading_ = true;
  for (const HistoryEntryNumber removed : changes.removed_history) {
    while (!chunks_.empty() && chunks_.front().first <= removed) EvictOldestChunk();
  }
  for (const HistoryRecord& record : changes.history) {
    while (!chunks_.empty() && record.first != HistoryEntryNumber{next_number_}) EvictOldestChunk();
    AppendChunk(record);
  }
}

}  // namespace allot::core
