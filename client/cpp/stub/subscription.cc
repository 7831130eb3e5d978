#include "allot/client/subscription.h"

#include <utility>

#include "absl/time/clock.h"

#include "allot/client/cpp/transport/resuming_stream.h"

namespace allot::client {

class Subscription::Reader : public ResumingStream<v1::SubscribeRequest, v1::SubscribeResponse> {
 public:
  using ResumingStream::ResumingStream;
};

Subscription::Subscription(std::shared_ptr<Transport> transport, v1::SubscribeRequest request)
    : reader_(std::make_unique<Reader>(std::move(transport), "Subscribe", std::move(request))) {}

Subscription::Subscription(Subscription&& other) noexcept = default;
Subscription& Subscription::operator=(Subscription&& other) noexcept = default;
Subscription::~Subscription() = default;

absl::StatusOr<v1::SubscribeResponse> Subscription::Next(absl::Duration timeout) {
  return reader_->ReadNext(absl::Now() + timeout, [](const v1::SubscribeResponse& message) {
    return !message.events().empty();
  });
}

absl::Status Subscription::connection() const { return reader_->connection_status(); }

void Subscription::Cancel() { reader_->Cancel(); }

}  // namespace allot::client
