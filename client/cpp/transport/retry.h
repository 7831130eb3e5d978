#pragma once

#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/cpp/transport/rpc_attempt.h"
#include "allot/client/cpp/transport/transport.h"

namespace allot::client {

// The backoff and failover state of one call. Each round tries every server once, starting with the
// leader hint if there is one. The backoff between rounds is exponential, with jitter.
class RetryState {
 public:
  explicit RetryState(Transport& transport);

  absl::StatusOr<Endpoint> GetNextEndpoint();

  // Record the outcome of the last attempt. OnFailure() returns the backoff before the next
  // attempt, or nullopt if the error is not retryable.
  void OnSuccess();
  std::optional<absl::Duration> OnFailure(const absl::Status& error, bool stalled);

  // The last failure. For a connection error, the message includes the server's address.
  const absl::Status& error() const { return error_; }
  // Returns the time since any server was last reached, or nullopt until a full round has failed to
  // connect.
  std::optional<absl::Duration> GetUnreachableDuration() const;

 private:
  // Returns false if no untried server remains in this round.
  bool SelectNextServer(const std::string& leader_hint);
  absl::Duration ComputeNextBackoff();

  Transport& transport_;
  std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  absl::Status error_;

  std::set<std::string> tried_addresses_;  // In the current round.
  size_t failed_handshake_count_ = 0;      // In the current round.
  int round_count_ = 0;
  int stall_count_ = 0;
  absl::Time last_contact_time_;
  int last_contact_round_ = 0;
};

// Calls `attempt` with a new RpcAttempt until it succeeds, it fails with a non-retryable error, or
// `deadline` passes.
absl::Status RunWithRetry(Transport& transport, absl::string_view method, absl::Time deadline,
                          const std::stop_token& stop,
                          absl::FunctionRef<absl::Status(RpcAttempt&)> attempt);

// Returns false if interrupted by a stop request. `time` must be finite.
bool SleepUntil(absl::Time time, const std::stop_token& stop);

}  // namespace allot::client
