#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/v1/offers.pb.h"

namespace allot::client {

class Transport;

// A stream of a framework's events. If the stream breaks or its heartbeats stop, it reconnects
// without a time limit and resumes from its cursor. If the server cannot resume, it sends a
// snapshot. There is no background thread: reconnection happens inside Next().
//
// Only one thread may read the stream. Cancel() is thread-safe.
class Subscription {
 public:
  Subscription(Subscription&& other) noexcept;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription();

  // Returns the next events, or a message without events once `timeout` expires. Errors are
  // permanent: the framework was removed, its epoch is stale, access is denied, or the subscription
  // was cancelled.
  absl::StatusOr<v1::SubscribeResponse> Next(absl::Duration timeout = absl::InfiniteDuration());

  // OK while connected to a server. Otherwise the last connection error.
  absl::Status connection() const;

  // Makes the current and all later calls to Next() return Cancelled.
  void Cancel();

 private:
  friend class Client;
  class Reader;

  Subscription(std::shared_ptr<Transport> transport, v1::SubscribeRequest request);

  std::unique_ptr<Reader> reader_;
};

}  // namespace allot::client
