#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/engine/writer_task.h"
#include "allot/server/stream/feed/feed_manager.h"
#include "allot/server/stream/watch/watch_manager.h"

// The writer tasks behind Engine::RequestBatch() and Engine::Unsubscribe().
namespace allot::server {

inline FeedManager& GetSubscriberTable(const EventSubscriber& /*subscriber*/, WriterState& state) {
  return state.feeds;
}
inline WatchManager& GetSubscriberTable(const Watcher& /*watcher*/, WriterState& state) {
  return state.watches;
}

template <typename SubscriberType>
class ReadTask final : public WriterTask {
 public:
  using Cursor = typename SubscriberType::Cursor;

  ReadTask(SubscriberType& subscriber, Cursor cursor, Time deadline)
      : WriterTask(subscriber.client()),
        subscriber_(subscriber.shared_from_this()),
        cursor_(std::move(cursor)),
        deadline_(deadline) {}

  void Run(WriterState& state) override {
    status_ = GetSubscriberTable(*subscriber_, state).StartRead(subscriber_, cursor_, deadline_);
  }
  // A read that has started is completed by the subscriber table.
  bool ShouldAwaitCommit() const override { return !status_.ok(); }
  void Finish(const absl::StatusOr<Revision>& commit_result) override {
    subscriber_->DeliverBatch(commit_result.ok() ? status_ : commit_result.status());
  }

 private:
  std::shared_ptr<SubscriberType> subscriber_;
  Cursor cursor_;
  Time deadline_;
  absl::Status status_;
};

template <typename SubscriberType>
class UnsubscribeTask final : public WriterTask {
 public:
  explicit UnsubscribeTask(SubscriberType& subscriber)
      : WriterTask(subscriber.client()), subscriber_(subscriber.shared_from_this()) {}

  void Run(WriterState& state) override {
    GetSubscriberTable(*subscriber_, state).Unsubscribe(*subscriber_);
  }
  bool ShouldAwaitCommit() const override { return false; }
  void Finish(const absl::StatusOr<Revision>& /*commit_result*/) override {}

 private:
  std::shared_ptr<SubscriberType> subscriber_;
};

}  // namespace allot::server
