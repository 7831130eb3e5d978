#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/server/store/batch.h"

namespace allot::server {

// Identifies one period of leadership. Terms increase monotonically across restarts, failovers and
// restores.
using Term = uint64_t;

// The store's only internal record. It appears in scans, but is never passed to replicas.
inline constexpr absl::string_view kTermKey = "!term";

// A server's in-memory copy of the state. Store::AcquireLeadership() calls these methods on its
// caller's thread, and fails with the first error that they return.
class Replica {
 public:
  virtual ~Replica() = default;

  // Discards all state before a load. Called again if a standby falls too far behind.
  virtual void Reset() = 0;
  // Receives first the stored records in key order, a few thousand per batch; then, on a standby,
  // one complete commit of the leader per batch.
  virtual absl::Status ApplyWrites(const Batch& batch) = 0;
  // Called once the state is loaded and the server at `leader` is the leader, and again whenever
  // the leader changes.
  virtual absl::Status OnStandby(const std::string& /*leader*/) { return absl::OkStatus(); }
};

struct StoreStatus {
  // "memory", "sqlite" or "etcd".
  std::string backend;
  bool leading = false;
  // The latest term that this server has seen, whether or not it was the leader.
  Term term = 0;
  // With etcd, the address that the leader advertises. Empty if none is known.
  std::string leader_address;
  // On a standby, the number of unapplied log entries at the last poll. An entry is one commit, or
  // 512 KiB of a large commit.
  uint64_t lag = 0;
  // Why the store is currently unreachable or not writable. Empty if it is healthy.
  std::string error_message;
  // Why this server's latest term ended. Cleared when it returns to standby.
  std::string term_end_reason;
};

// An ordered key-value store with a single writer at a time. Call AcquireLeadership() in a loop,
// and after each success serve while HoldsLease() is true. A failed Commit() also ends the lease.
//
// Calls to AcquireLeadership() and Commit() must not overlap with themselves or each other. All
// other methods are thread-safe.
class Store {
 public:
  // `key` and `value` are valid only during the call.
  using Visitor = absl::FunctionRef<absl::Status(absl::string_view key, absl::string_view value)>;

  virtual ~Store() = default;

  // Ends this server's current term, if any. Resets and loads `replica`, keeps it up to date while
  // another server leads or etcd is unavailable, and returns once this server is the leader.
  // Returns Cancelled after Close(); any other error is permanent, such as a corrupt store.
  absl::StatusOr<Term> AcquireLeadership(Replica& replica);

  // Persists `batch` atomically, regardless of its size. After an error, it is unknown whether the
  // batch was persisted and the term is over; the replica is valid again only after
  // AcquireLeadership().
  virtual absl::Status Commit(const Batch& batch) = 0;

  // Returns whether it is certain that no other server is currently the leader. Cheap enough to
  // call before every reply. Once false, it stays false until AcquireLeadership() returns again.
  virtual bool HoldsLease() const = 0;

  // Visits a consistent snapshot of all records in key order, concurrently with commits. Stops at
  // the first error from `visit`. Requires a prior successful AcquireLeadership().
  virtual absl::Status Scan(Visitor visit) = 0;

  StoreStatus GetStatus() const;

  // Releases leadership immediately, and makes pending and future calls to AcquireLeadership() and
  // Commit() fail.
  virtual void Close() = 0;

 protected:
  // Implements AcquireLeadership(), except for choosing the term.
  virtual absl::Status LoadAndWaitForLeadership(Replica& replica) = 0;
  // Returns all status fields except `leading` and `term`.
  virtual StoreStatus GetBackendStatus() const = 0;

 private:
  std::atomic<Term> term_ = 0;
};

// Helper for backends: resets `replica` and applies the records that `scan` visits.
absl::Status LoadReplica(Replica& replica, absl::FunctionRef<absl::Status(Store::Visitor)> scan);

}  // namespace allot::server
