#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/store/backends.h"
#include "allot/server/store/etcd/client.h"
#include "allot/server/store/etcd/key_layout.h"

namespace allot::server::etcd {

// One server's ownership of the leader key, from acquisition until permanent loss. Thread-safe.
class LeaderLease {
 public:
  // Returns null if another server holds the leader key, or if the lease expired during the
  // attempt.
  static absl::StatusOr<std::unique_ptr<LeaderLease>> TryAcquire(Client& client,
                                                                 const KeyLayout& layout,
                                                                 const EtcdOptions& options,
                                                                 const std::stop_token& stop_token);
  ~LeaderLease() { Release(); }

  // Returns true only if etcd cannot have expired the lease yet.
  bool IsHeld() const;
  // Returns a token that is stopped when leadership ends.
  std::stop_token GetStopToken() const { return ended_.get_token(); }
  // OK until leadership ends; then Unavailable, with the first reported cause.
  absl::Status end_status() const;

  // Ends leadership and calls EtcdOptions::on_deposed.
  void ReportLeadershipLost(const absl::Status& reason);
  // Ends leadership and revokes the lease, so that a standby need not wait for it to expire.
  void Release();

  // Applies `operations` exactly once, and only while this server holds the leader key. The
  // transaction requires `counter_key` to be at `counter_version` and increments it; only this
  // caller writes that key. A transaction whose response was lost can therefore be resent, and a
  // delayed duplicate has no effect. Any error ends leadership, except one that matches
  // HasTooManyOperations(), after which nothing has changed.
  absl::Status ExecuteFencedWrite(const std::string& counter_key, int64_t& counter_version,
                                  std::vector<pb::RequestOp> operations);

 private:
  LeaderLease(Client& client, const KeyLayout& layout, const EtcdOptions& options, int64_t lease_id)
      : client_(client), layout_(layout), options_(options), lease_id_(lease_id) {}

  absl::StatusOr<bool> TryCreateLeaderKey(const std::stop_token& stop_token);
  // Records that etcd granted or renewed the lease no earlier than `request_time`.
  void ExtendValidity(absl::Duration request_time);
  absl::Status RenewLease();
  void RunRenewalLoop();
  void WaitForExpiry();
  bool MarkEnded(const absl::Status& reason);

  Client& client_;
  const KeyLayout& layout_;
  const EtcdOptions& options_;
  const int64_t lease_id_;

  // Nanoseconds since boot.
  std::atomic<int64_t> valid_until_ = 0;
  mutable std::atomic<bool> is_expired_ = false;
  std::stop_source ended_;
  std::once_flag revoked_;
  mutable std::mutex mutex_;
  absl::Status end_status_;
  std::jthread renewer_;
  std::jthread watchdog_;
};

}  // namespace allot::server::etcd
