#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/base/types.h"

namespace allot {
class Allocator;
}  // namespace allot

namespace allot::server {

// A poll is detached after its first batch. A stream stays attached from its first read until it
// receives an error or Engine::Unsubscribe() is called.
enum class SubscriberMode : uint8_t { kPoll, kStream };

// A reader of a feed or a watch. It has at most one pending read, so a stalled subscriber retains
// at most one batch. `FilterType` selects what it reads. `BatchType` is the result of one read, and
// has the fields `cursor` and `revision`. Must be owned by a shared_ptr.
template <typename FilterType, typename BatchType>
class Subscriber : public std::enable_shared_from_this<Subscriber<FilterType, BatchType>> {
 public:
  using Filter = FilterType;
  using Batch = BatchType;
  using Cursor = decltype(Batch::cursor);

  Subscriber(ClientId client, Filter filter, SubscriberMode mode = SubscriberMode::kStream)
      : client_(client), filter_(std::move(filter)), mode_(mode) {}
  virtual ~Subscriber() = default;

  // Checks that the caller is authorized to read. Called on the writer thread before attaching and
  // before each batch.
  virtual absl::Status CheckAccess(const Allocator& allocator) const = 0;
  // Delivers the result of a read once the state in `batch` is durable. Called on any thread; must
  // not block.
  virtual void DeliverBatch(absl::StatusOr<Batch> batch) = 0;

  ClientId client() const { return client_; }
  const Filter& filter() const { return filter_; }
  SubscriberMode mode() const { return mode_; }

  // Makes CheckSubscribed() fail from now on. Returns true for the first call. Thread-safe.
  bool MarkUnsubscribed() { return !is_unsubscribed_.exchange(true); }
  absl::Status CheckSubscribed() const {
    return is_unsubscribed_ ? absl::CancelledError("the stream or poll was cancelled by the client")
                            : absl::OkStatus();
  }

 private:
  const ClientId client_;
  const Filter filter_;
  const SubscriberMode mode_;
  std::atomic<bool> is_unsubscribed_ = false;
};

}  // namespace allot::server
