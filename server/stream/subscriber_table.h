#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/ids.h"
#include "allot/server/base/completion.h"
#include "allot/server/stream/subscriber.h"

namespace allot::server {

// The attached subscribers of one kind, and their pending reads. A pending read is first waiting,
// for new data or its deadline, and then ready, until the writer completes it. A subclass decides
// when there is data and builds the batches; `State` is what it stores per subscriber. Used only on
// the writer thread.
template <typename SubscriberType, typename State>
class SubscriberTable {
 public:
  using Batch = typename SubscriberType::Batch;
  using Cursor = typename SubscriberType::Cursor;

  // An attached subscriber. Its address is stable until it is detached.
  class Entry {
   public:
    bool IsWaiting() const { return deadline_position_.has_value(); }

    std::shared_ptr<SubscriberType> subscriber;
    Cursor cursor;  // Position of the pending read.
    State state;

   private:
    friend class SubscriberTable;

    bool has_pending_read_ = false;
    std::optional<typename std::multimap<Time, Entry*>::iterator> deadline_position_;
  };

  virtual ~SubscriberTable() = default;

  // Attaches `subscriber` if it is new. On success, CompleteNextRead() or FailPending() later
  // completes the read: with the data after `cursor` as soon as there is any, or with an empty
  // batch at `deadline`.
  absl::Status StartRead(const std::shared_ptr<SubscriberType>& subscriber, const Cursor& cursor,
                         Time deadline) {
    const auto [position, is_new] = entries_.try_emplace(subscriber.get());
    Entry& entry = position->second;
    if (is_new) {
      entry.subscriber = subscriber;
      absl::Status status = subscriber->CheckSubscribed();
      if (status.ok()) status = AttachSubscriber(entry);
      if (!status.ok()) {
        entries_.erase(position);
        return status;
      }
    }
    entry.cursor = cursor;
    entry.has_pending_read_ = true;
    if (TryStartWaiting(entry, deadline)) {
      entry.deadline_position_ = waiting_.emplace(deadline, &entry);
    } else {
      ready_.push_back(&entry);
    }
    return absl::OkStatus();
  }

  // Detaches an unsubscribed `subscriber`, immediately or when its pending read completes.
  void Unsubscribe(const SubscriberType& subscriber) {
    const auto found = entries_.find(&subscriber);
    if (found == entries_.end()) return;
    found->second.has_pending_read_ ? MarkReady(found->second) : EraseEntry(found->second);
  }

  // Marks the reads ready whose deadline is at or before `now`.
  void ExpireReads(Time now) {
    while (!waiting_.empty() && waiting_.begin()->first <= now)
      MarkReady(*waiting_.begin()->second);
  }
  std::optional<Time> GetNextDeadline() const {
    return waiting_.empty() ? std::nullopt : std::optional(waiting_.begin()->first);
  }

  bool HasReadyReads() const { return !ready_.empty(); }
  // Builds the batch for the oldest ready read, and returns the completion that delivers it.
  // Requires HasReadyReads(), and that all changes and events have been published to the subclass.
  std::unique_ptr<Completion> CompleteNextRead() {
    Entry& entry = PopReadyEntry();
    const absl::Status status = entry.subscriber->CheckSubscribed();
    absl::StatusOr<Batch> batch = status.ok() ? BuildNextBatch(entry) : status;
    const bool is_last_batch = !batch.ok() || entry.subscriber->mode() == SubscriberMode::kPoll;
    auto delivery = std::make_unique<BatchDelivery>(entry.subscriber, std::move(batch));
    if (is_last_batch) EraseEntry(entry);
    return delivery;
  }

  // Fails every pending read with `reason`. Called at the end of the term.
  void FailPending(const absl::Status& reason) {
    MarkAllReady();
    while (HasReadyReads()) PopReadyEntry().subscriber->DeliverBatch(reason);
  }

 protected:
  size_t subscriber_count() const { return entries_.size(); }
  bool HasWaitingReads() const { return !waiting_.empty(); }

  // Has no effect unless `entry` is waiting.
  void MarkReady(Entry& entry) {
    if (!entry.IsWaiting()) return;
    waiting_.erase(*std::exchange(entry.deadline_position_, std::nullopt));
    OnWaitEnded(entry);
    ready_.push_back(&entry);
  }
  void MarkAllReady() { ExpireReads(Time::max()); }

 private:
  // Delivers a batch once the state in it is durable.
  class BatchDelivery final : public Completion {
   public:
    BatchDelivery(std::shared_ptr<SubscriberType> subscriber, absl::StatusOr<Batch> batch)
        : subscriber_(std::move(subscriber)), batch_(std::move(batch)) {}

    void Finish(const absl::StatusOr<Revision>& commit_result) override {
      if (!commit_result.ok()) batch_ = commit_result.status();
      if (batch_.ok()) batch_->revision = *commit_result;
      subscriber_->DeliverBatch(std::move(batch_));
    }

   private:
    std::shared_ptr<SubscriberType> subscriber_;
    absl::StatusOr<Batch> batch_;
  };

  // Checks access and limits for a new subscriber, and initializes `entry.state`.
  virtual absl::Status AttachSubscriber(Entry& entry) = 0;
  // Reverses a successful AttachSubscriber().
  virtual void DetachSubscriber(Entry& entry) = 0;
  // Called at the start of each read. Returns false if the read can complete now. Otherwise the
  // subclass calls MarkReady() when it has data.
  virtual bool TryStartWaiting(Entry& entry, Time deadline) = 0;
  // Called when a waiting read becomes ready, for any reason.
  virtual void OnWaitEnded(Entry& /*entry*/) {}
  // Returns the data after `entry.cursor`. An error detaches the subscriber.
  virtual absl::StatusOr<Batch> BuildNextBatch(Entry& entry) = 0;

  Entry& PopReadyEntry() {
    Entry& entry = *ready_.front();
    ready_.pop_front();
    entry.has_pending_read_ = false;
    return entry;
  }
  void EraseEntry(Entry& entry) {
    DetachSubscriber(entry);
    entries_.erase(entry.subscriber.get());
  }

  absl::node_hash_map<const SubscriberType*, Entry> entries_;
  std::multimap<Time, Entry*> waiting_;  // Keyed by deadline.
  std::list<Entry*> ready_;
};

}  // namespace allot::server
