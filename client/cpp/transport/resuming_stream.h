#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"

#include "allot/client/cpp/transport/retry.h"
#include "allot/client/cpp/transport/rpc_attempt.h"
#include "allot/client/cpp/transport/transport.h"
#include "allot/core/base/status_macros.h"

namespace allot::client {

// A server stream whose messages carry a cursor and a heartbeat interval. After a failure it
// reconnects without a time limit, and resumes from the last cursor. All work happens inside
// ReadNext().
template <typename Request, typename Response>
class ResumingStream {
 public:
  ResumingStream(std::shared_ptr<Transport> transport, const char* method, Request request)
      : transport_(std::move(transport)),
        method_(method),
        request_(std::move(request)),
        retry_state_(*transport_) {}

  // Returns the next message that satisfies `should_return`. If `deadline` expires first, the
  // returned message need not satisfy `should_return`.
  absl::StatusOr<Response> ReadNext(absl::Time deadline, bool (*should_return)(const Response&)) {
    Response message;
    do {
      if (!is_terminated_) AdvanceStream(message, deadline);
      if (stop_.stop_requested()) Terminate(absl::CancelledError("the subscription was cancelled"));
      if (is_terminated_) return connection_status_;
    } while (!should_return(message) && absl::Now() < deadline);
    message.set_cursor(request_.cursor());
    return message;
  }

  const absl::Status& connection_status() const { return connection_status_; }
  void Cancel() { stop_.request_stop(); }

 private:
  // Reconnects after the backoff if there is no stream, then waits until `deadline` for one message
  // or the end of the stream.
  void AdvanceStream(Response& message, absl::Time deadline) {
    if (!stream_) {
      if (!SleepUntil(std::min(reconnect_at_, deadline), stop_.get_token())) return;
      if (absl::Now() < reconnect_at_) return;
      if (absl::Status open_status = OpenStream(); !open_status.ok())
        return Terminate(std::move(open_status));
    }
    const absl::StatusOr<RpcAttempt::ReadResult> result = stream_->ReadMessage(message, deadline);
    if (!result.ok()) {
      OnFailure(result.status());
    } else if (*result == RpcAttempt::ReadResult::kEndOfStream) {
      OnFailure(absl::UnavailableError("the server closed the stream"));
    } else if (*result == RpcAttempt::ReadResult::kMessage) {
      OnMessage(message);
    }
  }

  absl::Status OpenStream() {
    ALLOT_ASSIGN_OR_RETURN(Endpoint endpoint, retry_state_.GetNextEndpoint());
    stream_ = RpcAttempt::Create(std::move(endpoint), method_, stop_.get_token());
    stream_->OpenStream(request_);
    return absl::OkStatus();
  }

  void OnMessage(const Response& message) {
    if (!connection_status_.ok()) retry_state_.OnSuccess();
    connection_status_ = absl::OkStatus();
    if (!message.cursor().empty()) request_.set_cursor(message.cursor());
    const absl::Duration interval = absl::Seconds(message.heartbeat_interval().seconds()) +
                                    absl::Nanoseconds(message.heartbeat_interval().nanos());
    if (interval > absl::ZeroDuration()) {
      stream_->SetHeartbeatTimeout(2 * interval + transport_->options().probe_interval);
    }
  }

  void OnFailure(const absl::Status& error) {
    if (stop_.stop_requested()) return;
    const std::optional<absl::Duration> backoff = retry_state_.OnFailure(error, stream_->stalled());
    if (!backoff) return Terminate(retry_state_.error());
    stream_.reset();
    connection_status_ = retry_state_.error();
    reconnect_at_ = absl::Now() + *backoff;
  }

  void Terminate(absl::Status reason) {
    stream_.reset();
    connection_status_ = std::move(reason);
    is_terminated_ = true;
  }

  const std::shared_ptr<Transport> transport_;
  const char* const method_;
  Request request_;  // Updated with the latest cursor.
  RetryState retry_state_;
  std::stop_source stop_;
  std::unique_ptr<RpcAttempt> stream_;
  absl::Time reconnect_at_ = absl::InfinitePast();
  absl::Status connection_status_ = absl::UnavailableError("not connected to a server yet");
  bool is_terminated_ = false;
};

}  // namespace allot::client
