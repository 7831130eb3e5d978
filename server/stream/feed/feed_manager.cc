#include "allot/server/stream/feed/feed_manager.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/server/base/paging.h"

namespace allot::server {
namespace {

constexpr size_t kSnapshotPageSize = 1'000;

bool IsForAllSubscribers(const Event& event) {
  return !std::holds_alternative<AllocationSet>(event.payload) &&
         !std::holds_alternative<DemandSet>(event.payload) &&
         !std::holds_alternative<DemandRemoved>(event.payload);
}

// Stores the next page from `list_page` in `items` if it fits in `batch`. Returns whether the
// listing is complete.
template <typename View>
bool AppendSnapshotPage(FeedBatch& batch, std::vector<View>& items, const auto& list_page) {
  PagePosition& position = batch.cursor.snapshot_position;
  Page<View> page = FillPage({position, kSnapshotPageSize}, list_page);
  if (batch.size() > 0 && !page.items.empty() &&
      EstimateSize(batch.offers) + EstimateSize(batch.allocations) + EstimateSize(page) >
          kMaxPageBytes) {
    return false;
  }
  items = std::move(page.items);
  position = page.next.value_or(PagePosition{});
  return !page.next;
}

// Appends the next part of the snapshot at `batch.cursor` to `batch`, and advances the cursor.
void ContinueSnapshot(const Allocator& allocator, const FrameworkId& framework, FeedBatch& batch) {
  using enum FeedCursor::Phase;
  const auto list_offers = [&](PageRequest page_request) {
    return allocator.ListOffers(framework, page_request);
  };
  const auto list_allocations = [&](PageRequest page_request) {
    return allocator.ListAllocations({.framework = framework}, page_request);
  };
  const auto list_demands = [&](PageRequest page_request) {
    return allocator.ListDemands({framework}, page_request);
  };
  FeedCursor::Phase& phase = batch.cursor.phase;
  if (phase == kSnapshotOffers && AppendSnapshotPage(batch, batch.offers, list_offers))
    phase = kSnapshotAllocations;
  if (phase == kSnapshotAllocations &&
      AppendSnapshotPage(batch, batch.allocations, list_allocations))
    phase = kSnapshotDemands;
  if (phase == kSnapshotDemands &&
      (!batch.cursor.all_events || AppendSnapshotPage(batch, batch.demands, list_demands)))
    phase = kEvents;
  batch.ends_snapshot = phase == kEvents;
}

}  // namespace

void FeedManager::PublishEvents(EventList events, const Changes& changes, Time now) {
  for (Event& event : events) AppendEvent(std::move(event), now);
  if (backlog_bytes_ > limits_.total_backlog_bytes) ShrinkBacklogs();
  for (const FrameworkRecord& framework : changes.frameworks) {
    const auto feed = feeds_.find(framework.object_version.uid);
    if (feed == feeds_.end()) continue;
    for (Entry* entry : feed->second.subscribers) {
      if (!ValidateSubscriber(*entry).ok()) MarkReady(*entry);
    }
  }
}

absl::Status FeedManager::AttachSubscriber(Entry& entry) {
  const FeedFilter& filter = entry.subscriber->filter();
  ALLOT_RETURN_IF_ERROR(entry.subscriber->CheckAccess(allocator_));
  ALLOT_ASSIGN_OR_RETURN(entry.state, allocator_.AttachReader(filter.caller));
  Feed& feed = feeds_[entry.state.framework];
  if (feed.subscribers.size() >= limits_.subscribers_per_framework) {
    allocator_.DetachReader(entry.state);
    return MakeError(
        Reason::kLimitExceeded,
        absl::StrCat("framework ", QuoteText(filter.caller.framework.str()), " is at its limit of ",
                     limits_.subscribers_per_framework,
                     " open streams and polls; close one, or raise --max-readers-per-framework"));
  }
  feed.subscribers.push_back(&entry);
  if (filter.all_events) allocator_.EnableAllEvents(entry.state.framework);
  return absl::OkStatus();
}

void FeedManager::DetachSubscriber(Entry& entry) {
  allocator_.DetachReader(entry.state);
  std::erase(feeds_.at(entry.state.framework).subscribers, &entry);
  EraseFeedIfUnused(entry.state.framework);
}

bool FeedManager::TryStartWaiting(Entry& entry, Time /*deadline*/) {
  entry.cursor.all_events &= entry.subscriber->filter().all_events;
  const Feed& feed = feeds_.at(entry.state.framework);
  return IsCursorValid(entry, feed) && entry.cursor.phase == FeedCursor::Phase::kEvents &&
         entry.cursor.next_event == feed.backlog.GetEndIndex() && !feed.framework_removed &&
         ValidateSubscriber(entry).ok();
}

void FeedManager::AppendEvent(Event event, Time now) {
  const Uid framework = event.framework;
  const auto found = feeds_.find(framework);
  if (found == feeds_.end()) return;
  Feed& feed = found->second;
  const bool is_for_all_subscribers = IsForAllSubscribers(event);
  for (Entry* entry : feed.subscribers) {
    if (is_for_all_subscribers || entry->subscriber->filter().all_events) MarkReady(*entry);
    if (entry->IsWaiting()) ++entry->cursor.next_event;
  }
  if (std::holds_alternative<FrameworkRemoved>(event.payload)) {
    feed.framework_removed = true;
    EraseFeedIfUnused(framework);
    return;
  }
  backlog_bytes_ -= feed.backlog.bytes();
  feed.backlog.Append(std::move(event), now);
  feed.backlog.TrimToSize(limits_.backlog_bytes);
  backlog_bytes_ += feed.backlog.bytes();
}

// Trims the largest backlogs to a common size (max-min fairness), so that a high-volume feed cannot
// evict the events of other feeds. Frees an extra 1/32 of `total_backlog_bytes` to amortize the
// cost.
void FeedManager::ShrinkBacklogs() {
  std::vector<size_t> sizes;
  sizes.reserve(feeds_.size());
  for (const auto& [framework, feed] : feeds_) sizes.push_back(feed.backlog.bytes());
  std::ranges::sort(sizes);
  size_t remaining_bytes = limits_.total_backlog_bytes - limits_.total_backlog_bytes / 32;
  size_t max_backlog_bytes = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    max_backlog_bytes = remaining_bytes / (sizes.size() - i);
    if (sizes[i] > max_backlog_bytes) break;
    remaining_bytes -= sizes[i];
  }
  backlog_bytes_ = 0;
  for (auto& [framework, feed] : feeds_) {
    feed.backlog.TrimToSize(max_backlog_bytes);
    backlog_bytes_ += feed.backlog.bytes();
  }
}

void FeedManager::EraseFeedIfUnused(Uid framework) {
  const auto feed = feeds_.find(framework);
  if (!feed->second.framework_removed || !feed->second.subscribers.empty()) return;
  backlog_bytes_ -= feed->second.backlog.bytes();
  feeds_.erase(feed);
}

absl::Status FeedManager::ValidateSubscriber(const Entry& entry) const {
  const Caller& caller = entry.subscriber->filter().caller;
  const std::optional<FrameworkIdentity> framework =
      allocator_.FindFrameworkIdentity(caller.framework);
  if (!framework || framework->uid != entry.state.framework) return absl::OkStatus();
  if (caller.epoch != 0 && caller.epoch < framework->epoch) {
    return MakeFieldError(
        Reason::kStaleEpoch, "epoch",
        absl::StrCat(caller.epoch, " is stale; framework ", QuoteText(caller.framework.str()),
                     " is now at epoch ", framework->epoch,
                     "; stop this scheduler instance, or use the current epoch"));
  }
  return entry.subscriber->CheckAccess(allocator_);
}

bool FeedManager::IsCursorValid(const Entry& entry, const Feed& feed) const {
  return entry.cursor.term == term_ && entry.cursor.framework == entry.state.framework &&
         entry.cursor.all_events == entry.subscriber->filter().all_events &&
         feed.backlog.CanResumeAt(entry.cursor.next_event);
}

absl::StatusOr<FeedBatch> FeedManager::BuildNextBatch(Entry& entry) {
  ALLOT_RETURN_IF_ERROR(ValidateSubscriber(entry));
  Feed& feed = feeds_.at(entry.state.framework);
  const FrameworkId& framework = entry.subscriber->filter().caller.framework;
  const bool is_cursor_valid = IsCursorValid(entry, feed);
  FeedBatch batch{.cursor = entry.cursor};
  if (is_cursor_valid && batch.cursor.phase == FeedCursor::Phase::kEvents) {
    batch.events = feed.backlog.ReadEvents(batch.cursor.next_event);
    batch.cursor.next_event += batch.events.size();
    const bool has_read_events = !batch.events.empty();
    if (!batch.cursor.all_events)
      std::erase_if(batch.events, [](const auto& event) { return !IsForAllSubscribers(*event); });
    if (has_read_events || !feed.framework_removed) return batch;
  }
  if (feed.framework_removed) {
    return MakeError(Reason::kFrameworkNotFound,
                     absl::StrCat("framework ", QuoteText(framework.str()),
                                  " was removed; call AddFramework to register it again"));
  }
  if (!is_cursor_valid) {
    ++snapshot_count_;
    batch.begins_snapshot = true;
    batch.cursor = {.term = term_,
                    .framework = entry.state.framework,
                    .next_event = feed.backlog.GetEndIndex(),
                    .phase = FeedCursor::Phase::kSnapshotOffers,
                    .all_events = entry.subscriber->filter().all_events};
  }
  ContinueSnapshot(allocator_, framework, batch);
  return batch;
}

}  // namespace allot::server
