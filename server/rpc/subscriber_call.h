#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/status_macros.h"
#include "allot/protos/convert/time.h"
#include "allot/server/engine/engine.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/worker_pool.h"
#include "allot/server/stream/subscriber.h"

namespace allot::server {

// Connects a poll or streaming RPC to the engine, as an EventSubscriber or a Watcher. A subclass
// renders the batches.
template <typename SubscriberType>
class SubscriberCall : public SubscriberType {
 public:
  using Batch = typename SubscriberType::Batch;
  using Cursor = typename SubscriberType::Cursor;

  // `heartbeat_interval` is used only by a stream.
  SubscriberCall(std::shared_ptr<Call> call, typename SubscriberType::Filter filter,
                 SubscriberMode mode, Duration heartbeat_interval, Engine& engine,
                 WorkerPool& workers)
      : SubscriberType(call->client(), std::move(filter), mode),
        call_(std::move(call)),
        heartbeat_interval_(heartbeat_interval),
        engine_(engine),
        workers_(workers) {}

  // Requests the first batch. With the default `timeout`, it is sent immediately, even if empty,
  // which confirms that a stream is open.
  void Start(const Cursor& cursor, Duration timeout = {}) {
    call_->server_call().SetDoneCallback([&engine = engine_, weak_self = this->weak_from_this()] {
      if (const auto subscriber = weak_self.lock()) engine.Unsubscribe(*subscriber);
    });
    engine_.RequestBatch(*this, cursor, timeout);
  }

  absl::Status CheckAccess(const Allocator& allocator) const final {
    ALLOT_RETURN_IF_ERROR(call_->RevalidateAuthorization());
    return call_->authorization().CheckFrameworkAccess(allocator);
  }

  void DeliverBatch(absl::StatusOr<Batch> batch) final {
    if (!batch.ok()) return FinishCall(batch.status());
    if (CanRenderInline(*batch)) return SendBatch(*batch);
    workers_.PostTask(
        [this, self = this->shared_from_this(), batch = *std::move(batch)] { SendBatch(batch); });
  }

 protected:
  Call& call() { return *call_; }

  // Sends `response`, and requests the batch after `cursor` only once it has been sent, which
  // applies backpressure. See Call::SendStreamMessage() for `encoded_fields`.
  void SendAndContinue(auto& response, const Cursor& cursor,
                       absl::string_view encoded_fields = {}) {
    ToMessage(heartbeat_interval_, response.mutable_heartbeat_interval());
    call_->SendStreamMessage(
        response,
        [this, self = this->shared_from_this(), cursor](const absl::Status& send_status) {
          if (!send_status.ok()) return FinishCall(send_status);
          engine_.RequestBatch(*this, cursor, heartbeat_interval_);
        },
        encoded_fields);
  }

 private:
  // Returns whether SendBatch() may run on the commit thread instead of a worker thread.
  virtual bool CanRenderInline(const Batch& batch) const = 0;
  virtual void SendBatch(const Batch& batch) = 0;

  void FinishCall(const absl::Status& status) {
    engine_.Unsubscribe(*this);
    call_->Finish(status);
  }

  const std::shared_ptr<Call> call_;
  const Duration heartbeat_interval_;
  Engine& engine_;
  WorkerPool& workers_;
};

}  // namespace allot::server
