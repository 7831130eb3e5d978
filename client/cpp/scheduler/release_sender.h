#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>

#include "allot/client/client.h"

namespace allot::client {

// Returns true if `status` means that the framework was removed or taken over, or that access is
// denied.
bool IsPermanentError(const absl::Status& status);

// Sends a framework's releases and keep-alives on a background thread, with retries. Thread-safe.
class ReleaseSender {
 public:
  using Clock = std::chrono::steady_clock;

  // `request_template` carries the framework's id and epoch. `last_contact_time` is when the RPC
  // that claimed the epoch was sent. A `release_after` of zero means that the framework never
  // expires.
  ReleaseSender(Client client, v1::ReleaseRequest request_template, Clock::duration release_after,
                Clock::time_point last_contact_time);
  ~ReleaseSender() { Close({}).IgnoreError(); }

  // Stops the thread and sends the pending releases, until the first failure. Returns an error if
  // any remains unsent. Later calls return OK.
  absl::Status Close(const CallOptions& options);

  void Enqueue(v1::ReleaseItem item);

  // Returns true if no RPC has succeeded for three quarters of `release_after`, so that the server
  // may soon remove the framework.
  bool HasLostContact() const;
  // The non-retryable error that the server returned, or OK if there is none.
  absl::Status permanent_error() const;

 private:
  void RunSendLoop(const std::stop_token& stop);
  // Sends one batch of pending releases, or a keep-alive if there are none.
  absl::Status SendBatchOrKeepAlive(const CallOptions& options);

  const Client client_;
  const v1::ReleaseRequest request_template_;
  const Clock::duration release_after_;

  mutable std::mutex mutex_;
  std::condition_variable_any queue_not_empty_;
  std::deque<v1::ReleaseItem> pending_releases_;
  // The send time of the last successful RPC: a lower bound on when the server received it.
  Clock::time_point last_contact_time_;
  absl::Status permanent_error_;

  std::jthread thread_;
};

}  // namespace allot::client
