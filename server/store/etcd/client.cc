#include "allot/server/store/etcd/client.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <fstream>
#include <functional>
#include <sstream>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "etcdserverpb/etcd.grpc.pb.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server::etcd {

struct Client::Member {
  Member(std::string endpoint, const std::shared_ptr<grpc::Channel>& channel)
      : address(std::move(endpoint)), kv(channel), lease(channel), watch(channel) {}

  std::string address;
  pb::KV::Stub kv;
  pb::Lease::Stub lease;
  pb::Watch::Stub watch;
};

namespace {

constexpr absl::Duration kFirstPageTimeout = absl::Seconds(5);
constexpr absl::Duration kTimeoutPerKey = absl::Microseconds(50);
// etcd scans the remainder of the range for each page, so a fixed page size would take quadratic
// time.
constexpr int64_t kTargetPageCount = 20;
constexpr int64_t kFirstPageKeys = 128;
constexpr absl::Duration kMaxRpcTimeout = absl::Seconds(30);
constexpr absl::Duration kRevokeTimeout = absl::Milliseconds(500);
constexpr absl::Duration kRetryDelay = absl::Milliseconds(50);
constexpr absl::Duration kErrorRetention = absl::Seconds(2);
constexpr absl::Duration kErrorLogInterval = absl::Seconds(30);

// Status payload types. A status code alone would be ambiguous, because callers also propagate the
// errors of visitors and replicas.
constexpr absl::string_view kRevisionUnavailablePayload = "allot/etcd/revision-unavailable";
constexpr absl::string_view kTooManyOperationsPayload = "allot/etcd/too-many-operations";

gpr_timespec ComputeDeadline(absl::Duration timeout) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(absl::ToInt64Milliseconds(timeout), GPR_TIMESPAN));
}

// Makes a member that is partitioned from its peers fail the call instead of blocking.
void RequireQuorum(grpc::ClientContext& context) { context.AddMetadata("hasleader", "true"); }

absl::Status AddMarker(absl::Status status, absl::string_view payload_type) {
  status.SetPayload(payload_type, absl::Cord());
  return status;
}

// Maps every error that a retry or another member might resolve to Unavailable or DeadlineExceeded.
// This is the only function that inspects etcd's error text, for errors whose gRPC code is shared
// with unrelated errors.
absl::Status ConvertGrpcStatus(const grpc::Status& status, const std::string& address) {
  if (status.ok()) return absl::OkStatus();
  const std::string etcd_text = status.error_message();
  const std::string message = absl::StrCat("etcd at ", address, ": ", EscapeUnprintable(etcd_text));
  if (absl::StrContains(etcd_text, "database space exceeded")) {
    return absl::ResourceExhaustedError(
        message + "; etcd is full: compact and defragment it, then run `etcdctl alarm disarm`");
  }
  // A concurrent change to etcd's users or roles aborted the call without effect.
  if (absl::StrContains(etcd_text, "revision of auth store is old"))
    return absl::UnavailableError(message);
  if (absl::StrContains(etcd_text, "request is too large")) {
    return absl::InvalidArgumentError(message +
                                      "; raise etcd's --max-request-bytes to at least its default");
  }
  if (absl::StrContains(etcd_text, "too many operations"))
    return AddMarker(absl::InvalidArgumentError(message), kTooManyOperationsPayload);
  switch (status.error_code()) {
    case grpc::OUT_OF_RANGE:  // The requested revision is compacted, or is in the future.
      return AddMarker(absl::OutOfRangeError(message), kRevisionUnavailablePayload);
    case grpc::DEADLINE_EXCEEDED:
    case grpc::INVALID_ARGUMENT:
    case grpc::NOT_FOUND:
    case grpc::PERMISSION_DENIED:
    case grpc::UNAUTHENTICATED:
    case grpc::UNIMPLEMENTED:
      return {static_cast<absl::StatusCode>(status.error_code()), message};
    default:
      return absl::UnavailableError(message);
  }
}

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

absl::StatusOr<std::string> ReadPemFile(const std::filesystem::path& path, const char* flag) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  if (!file) {
    return absl::ErrnoToStatus(
        errno, absl::StrCat("cannot read ", EscapeUnprintable(path.string()), " (", flag, ")"));
  }
  std::ostringstream text;
  text << file.rdbuf();
  if (!absl::StrContains(text.str(), "-----BEGIN ")) {
    return absl::InvalidArgumentError(EscapeUnprintable(path.string()) +
                                      " is not a PEM file; set " + flag + " to a PEM-encoded file");
  }
  return text.str();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CreateChannelCredentials(
    const EtcdOptions& options) {
  if (options.ca_file.empty()) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions tls;
  ALLOT_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPemFile(options.ca_file, "--etcd-ca"));
  ALLOT_ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadPemFile(options.cert_file, "--etcd-cert"));
  ALLOT_ASSIGN_OR_RETURN(tls.pem_private_key, ReadPemFile(options.key_file, "--etcd-key"));
  return grpc::SslCredentials(tls);
}

grpc::ChannelArguments MakeChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // Keepalive pings detect half-open connections. etcd allows one every 5 s.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  return arguments;
}

// Uses the asynchronous API, because a blocking read cannot time out without ending the stream.
class StreamWatch final : public Watch {
 public:
  StreamWatch(pb::Watch::Stub& stub, pb::WatchRequest request, const std::stop_token& stop_token)
      : request_(std::move(request)), on_stop_(stop_token, [this] { context_.TryCancel(); }) {
    RequireQuorum(context_);
    stream_ = stub.AsyncWatch(&context_, &queue_, this);
  }

  ~StreamWatch() override {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  absl::StatusOr<std::optional<pb::WatchResponse>> WaitForResponse(
      absl::Duration timeout) override {
    const gpr_timespec deadline = ComputeDeadline(timeout);
    while (true) {
      if (state_ == State::kIdle) {
        stream_->Read(&response_, this);
        state_ = State::kReading;
      }
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::TIMEOUT) {
        return std::nullopt;
      }
      if (!ok) return absl::UnavailableError("the etcd watch stream was disconnected");
      const State completed_state = std::exchange(state_, State::kIdle);
      if (completed_state == State::kReading) return std::exchange(response_, {});
      if (completed_state == State::kStarting) {
        stream_->Write(request_, this);
        state_ = State::kWriting;
      }
    }
  }

 private:
  enum class State : uint8_t { kStarting, kWriting, kIdle, kReading };

  const pb::WatchRequest request_;
  pb::WatchResponse response_;
  State state_ = State::kStarting;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<pb::WatchRequest, pb::WatchResponse>> stream_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace

pb::RequestOp MakeGetOp(const std::string& key) {
  pb::RequestOp op;
  op.mutable_request_range()->set_key(key);
  return op;
}

pb::RequestOp MakePutOp(const std::string& key, absl::string_view value) {
  pb::RequestOp op;
  op.mutable_request_put()->set_key(key);
  op.mutable_request_put()->set_value(std::string(value));
  return op;
}

pb::RequestOp MakeDeleteOp(const KeyRange& range) {
  pb::RequestOp op;
  op.mutable_request_delete_range()->set_key(range.begin);
  op.mutable_request_delete_range()->set_range_end(range.end);
  return op;
}

const pb::KeyValue& GetTxnResult(const pb::TxnResponse& response, int index) {
  if (index >= response.responses_size()) return pb::KeyValue::default_instance();
  const pb::RangeResponse& range = response.responses(index).response_range();
  return range.kvs().empty() ? pb::KeyValue::default_instance() : range.kvs(0);
}

bool IsRevisionUnavailable(const absl::Status& status) {
  return status.GetPayload(kRevisionUnavailablePayload).has_value();
}

bool HasTooManyOperations(const absl::Status& status) {
  return status.GetPayload(kTooManyOperationsPayload).has_value();
}

bool SleepUnlessStopped(absl::Duration duration, const std::stop_token& stop_token) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop_token, absl::ToChronoMilliseconds(duration),
                                         [] { return false; });
  return !stop_token.stop_requested();
}

// An unresponsive member costs at most a quarter of the lease TTL, which leaves time to renew on
// another member.
Client::Client(const EtcdOptions& options)
    : initial_timeout_(std::min(options.lease_ttl / 4, absl::Seconds(2))),
      on_problem_(options.on_problem) {}

Client::~Client() = default;

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const EtcdOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const auto credentials, CreateChannelCredentials(options));
  std::unique_ptr<Client> client(new Client(options));
  for (const std::string& endpoint : options.endpoints) {
    client->members_.push_back(std::make_unique<Member>(
        endpoint, grpc::CreateCustomChannel(endpoint, credentials, MakeChannelArguments())));
  }
  return client;
}

absl::Status Client::CallOnce(absl::Duration timeout, const std::stop_token& stop_token, Rpc rpc) {
  size_t member_index = member_index_;
  Member& member = *members_[member_index % members_.size()];
  grpc::ClientContext context;
  context.set_deadline(ComputeDeadline(timeout));
  RequireQuorum(context);
  const std::stop_callback on_stop(stop_token, [&] { context.TryCancel(); });
  absl::Status status = ConvertGrpcStatus(rpc(member, context), member.address);
  if (!status.ok() && stop_token.stop_requested())
    return absl::CancelledError("the store is closed");
  // Compare-and-swap, so that concurrent failures advance the index only once.
  if (IsTransient(status)) member_index_.compare_exchange_strong(member_index, member_index + 1);
  if (!IsRevisionUnavailable(status) && !absl::IsNotFound(status) && !HasTooManyOperations(status))
    RecordStatus(status);
  return status;
}

absl::Status Client::CallWithRetry(absl::Duration timeout, const std::stop_token& stop_token,
                                   Rpc rpc) {
  for (size_t attempt = 1;; ++attempt) {
    absl::Status status = CallOnce(timeout, stop_token, rpc);
    if (!IsTransient(status)) return status;
    if (absl::IsDeadlineExceeded(status)) timeout = std::min(timeout * 2, kMaxRpcTimeout);
    if (attempt % members_.size() == 0) SleepUnlessStopped(kRetryDelay, stop_token);
  }
}

absl::StatusOr<pb::TxnResponse> Client::ExecuteTransaction(const pb::TxnRequest& request,
                                                           const std::stop_token& stop_token) {
  pb::TxnResponse response;
  ALLOT_RETURN_IF_ERROR(CallWithRetry(initial_timeout_, stop_token,
                                      [&](Member& member, grpc::ClientContext& context) {
                                        return member.kv.Txn(&context, request, &response);
                                      }));
  return response;
}

absl::Status Client::ForEachKey(const KeyRange& range, int64_t revision,
                                const std::stop_token& stop_token,
                                absl::FunctionRef<absl::Status(const pb::KeyValue&)> visit) {
  pb::RangeRequest request;
  request.set_key(range.begin);
  request.set_range_end(range.end);
  request.set_revision(revision);
  request.set_limit(kFirstPageKeys);
  pb::RangeResponse page;
  while (true) {
    ALLOT_RETURN_IF_ERROR(CallWithRetry(kFirstPageTimeout + kTimeoutPerKey * request.limit(),
                                        stop_token,
                                        [&](Member& member, grpc::ClientContext& context) {
                                          return member.kv.Range(&context, request, &page);
                                        }));
    for (const pb::KeyValue& entry : page.kvs()) ALLOT_RETURN_IF_ERROR(visit(entry));
    if (!page.more() || page.kvs().empty()) return absl::OkStatus();
    request.set_key(page.kvs().rbegin()->key() + '\0');
    request.set_limit(std::max(request.limit(), page.count() / kTargetPageCount));
  }
}

absl::Status Client::CompactHistory(int64_t revision, const std::stop_token& stop_token) {
  pb::CompactionRequest request;
  request.set_revision(revision);
  pb::CompactionResponse response;
  return CallWithRetry(initial_timeout_, stop_token,
                       [&](Member& member, grpc::ClientContext& context) {
                         return member.kv.Compact(&context, request, &response);
                       });
}

std::unique_ptr<Watch> Client::StartWatch(const KeyRange& range, int64_t first_revision,
                                          const std::stop_token& stop_token) {
  pb::WatchRequest request;
  request.mutable_create_request()->set_key(range.begin);
  request.mutable_create_request()->set_range_end(range.end);
  request.mutable_create_request()->set_start_revision(first_revision);
  return std::make_unique<StreamWatch>(members_[member_index_ % members_.size()]->watch, request,
                                       stop_token);
}

absl::StatusOr<int64_t> Client::GrantLease(absl::Duration ttl, const std::stop_token& stop_token) {
  pb::LeaseGrantRequest request;
  request.set_ttl(absl::ToInt64Seconds(ttl));
  pb::LeaseGrantResponse response;
  ALLOT_RETURN_IF_ERROR(CallWithRetry(
      initial_timeout_, stop_token, [&](Member& member, grpc::ClientContext& context) {
        return member.lease.LeaseGrant(&context, request, &response);
      }));
  return response.id();
}

absl::StatusOr<bool> Client::RenewLease(int64_t lease, const std::stop_token& stop_token) {
  pb::LeaseKeepAliveRequest request;
  request.set_id(lease);
  pb::LeaseKeepAliveResponse response;
  ALLOT_RETURN_IF_ERROR(CallWithRetry(
      initial_timeout_, stop_token, [&](Member& member, grpc::ClientContext& context) {
        const auto stream = member.lease.LeaseKeepAlive(&context);
        stream->WriteLast(request, {});
        const bool has_response = stream->Read(&response);
        const grpc::Status finish_status = stream->Finish();
        if (has_response) return grpc::Status();
        return finish_status.ok()
                   ? grpc::Status(grpc::UNAVAILABLE,
                                  "the lease keep-alive stream ended without a response")
                   : finish_status;
      }));
  return response.ttl() > 0;
}

void Client::RevokeLease(int64_t lease) {
  pb::LeaseRevokeRequest request;
  request.set_id(lease);
  pb::LeaseRevokeResponse response;
  const auto revoke_lease = [&](Member& member, grpc::ClientContext& context) {
    return member.lease.LeaseRevoke(&context, request, &response);
  };
  for (size_t attempt_count = 0; attempt_count < members_.size(); ++attempt_count) {
    if (!IsTransient(CallOnce(kRevokeTimeout, {}, revoke_lease))) return;
  }
}

void Client::RecordStatus(const absl::Status& status) {
  const absl::Time now = absl::Now();
  {
    const std::lock_guard lock(mutex_);
    if (status.ok()) {
      if (now - last_error_time_ > kErrorRetention) last_error_ = status;
      return;
    }
    const bool is_repeated_error =
        IsTransient(status) ? IsTransient(last_error_) : status.code() == last_error_.code();
    last_error_ = status;
    last_error_time_ = now;
    if (is_repeated_error && now - last_log_time_ < kErrorLogInterval) return;
    last_log_time_ = now;
  }
  if (on_problem_) on_problem_(std::string(status.message()));
}

std::string Client::GetLastErrorMessage() const {
  const std::lock_guard lock(mutex_);
  return std::string(last_error_.message());
}

}  // namespace allot::server::etcd
