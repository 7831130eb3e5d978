#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/v1/watch.pb.h"

namespace allot::client {

class Transport;

// A stream of changes to the cluster's objects; see Mirror. It reconnects like a Subscription.
//
// Only one thread may read the stream. Cancel() is thread-safe.
class WatchStream {
 public:
  WatchStream(WatchStream&& other) noexcept;
  WatchStream& operator=(WatchStream&& other) noexcept;
  ~WatchStream();

  // Returns the next message, including heartbeats, or a message with only a cursor once `timeout`
  // expires. Errors are permanent: access is denied, a limit is reached, or the watch was
  // cancelled.
  absl::StatusOr<v1::WatchResponse> Next(absl::Duration timeout = absl::InfiniteDuration());

  // OK while connected to a server. Otherwise the last connection error.
  absl::Status connection() const;

  // Makes the current and all later calls to Next() return Cancelled.
  void Cancel();

 private:
  friend class Client;
  class Reader;

  WatchStream(std::shared_ptr<Transport> transport, v1::WatchRequest request);

  std::unique_ptr<Reader> reader_;
};

}  // namespace allot::client
