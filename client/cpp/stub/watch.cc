#include "allot/client/watch.h"

#include <utility>

#include "absl/time/clock.h"

#include "allot/client/cpp/transport/resuming_stream.h"

namespace allot::client {

class WatchStream::Reader : public ResumingStream<v1::WatchRequest, v1::WatchResponse> {
 public:
  using ResumingStream::ResumingStream;
};

WatchStream::WatchStream(std::shared_ptr<Transport> transport, v1::WatchRequest request)
    : reader_(std::make_unique<Reader>(std::move(transport), "Watch", std::move(request))) {}

WatchStream::WatchStream(WatchStream&& other) noexcept = default;
WatchStream& WatchStream::operator=(WatchStream&& other) noexcept = default;
WatchStream::~WatchStream() = default;

absl::StatusOr<v1::WatchResponse> WatchStream::Next(absl::Duration timeout) {
  return reader_->ReadNext(absl::Now() + timeout, [](const v1::WatchResponse& message) {
    return message.has_heartbeat_interval();
  });
}

absl::Status WatchStream::connection() const { return reader_->connection_status(); }

void WatchStream::Cancel() { reader_->Cancel(); }

}  // namespace allot::client
