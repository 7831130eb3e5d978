#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "etcdserverpb/etcd.pb.h"

#include "allot/server/store/backends.h"

namespace grpc {
class ClientContext;
class Status;
}  // namespace grpc

namespace allot::server::etcd {

namespace pb = ::etcdserverpb;

// The half-open range [begin, end). An empty `end` selects only the key `begin`.
struct KeyRange {
  std::string begin;
  std::string end;
};

pb::RequestOp MakeGetOp(const std::string& key);
pb::RequestOp MakePutOp(const std::string& key, absl::string_view value);
pb::RequestOp MakeDeleteOp(const KeyRange& range);
// Returns the result of the transaction's get operation at `index`, or a default KeyValue if the
// key does not exist.
const pb::KeyValue& GetTxnResult(const pb::TxnResponse& response, int index);

// Returns whether a read failed because etcd does not have the requested revision.
bool IsRevisionUnavailable(const absl::Status& status);

// Returns whether a transaction exceeded etcd's --max-txn-ops.
bool HasTooManyOperations(const absl::Status& status);

// Sleeps for `duration`. Returns false if interrupted by `stop_token`.
bool SleepUnlessStopped(absl::Duration duration, const std::stop_token& stop_token);

// A stream of changes to a key range, from one etcd member.
class Watch {
 public:
  virtual ~Watch() = default;
  // Returns nullopt if `timeout` expires first. After an error, the watch is unusable.
  virtual absl::StatusOr<std::optional<pb::WatchResponse>> WaitForResponse(
      absl::Duration timeout) = 0;
};

// Sends requests to one member of an etcd cluster, and fails over to the next on error. Unless
// stated otherwise, a call is retried until a member responds or `stop_token` cancels it, so
// requests must be idempotent. Thread-safe.
class Client {
 public:
  struct Member;

  static absl::StatusOr<std::unique_ptr<Client>> Create(const EtcdOptions& options);
  ~Client();

  absl::StatusOr<pb::TxnResponse> ExecuteTransaction(const pb::TxnRequest& request,
                                                     const std::stop_token& stop_token);
  // Visits the keys in `range` as of `revision`, in key order, fetching one page at a time.
  absl::Status ForEachKey(const KeyRange& range, int64_t revision,
                          const std::stop_token& stop_token,
                          absl::FunctionRef<absl::Status(const pb::KeyValue&)> visit);
  absl::Status CompactHistory(int64_t revision, const std::stop_token& stop_token);
  std::unique_ptr<Watch> StartWatch(const KeyRange& range, int64_t first_revision,
                                    const std::stop_token& stop_token);

  absl::StatusOr<int64_t> GrantLease(absl::Duration ttl, const std::stop_token& stop_token);
  // Returns false if the lease has expired or was revoked.
  absl::StatusOr<bool> RenewLease(int64_t lease, const std::stop_token& stop_token);
  // Best effort: tries each member at most once, with a short timeout. A lease that is not revoked
  // expires.
  void RevokeLease(int64_t lease);

  // Records `status` for GetLastErrorMessage() and the log.
  void RecordStatus(const absl::Status& status);
  // Returns the latest error message. It is cleared by a successful call more than 2 seconds after
  // the error.
  std::string GetLastErrorMessage() const;

 private:
  using Rpc = absl::FunctionRef<grpc::Status(Member&, grpc::ClientContext&)>;

  explicit Client(const EtcdOptions& options);
  absl::Status CallOnce(absl::Duration timeout, const std::stop_token& stop_token, Rpc rpc);
  absl::Status CallWithRetry(absl::Duration timeout, const std::stop_token& stop_token, Rpc rpc);

  const absl::Duration initial_timeout_;
  const std::function<void(const std::string&)> on_problem_;
  std::vector<std::unique_ptr<Member>> members_;
  std::atomic<size_t> member_index_ = 0;

  mutable std::mutex mutex_;
  absl::Status last_error_;
  absl::Time last_error_time_;
  absl::Time last_log_time_;
};

}  // namespace allot::server::etcd
