#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/store/backends.h"
#include "allot/server/store/etcd/follower.h"
#include "allot/server/store/etcd/leader_lease.h"
#include "allot/server/store/etcd/log_compactor.h"

namespace allot::server::etcd {
namespace {

constexpr absl::Duration kMinLeaseTtl = absl::Seconds(2);
constexpr absl::Duration kMaxLeaseTtl = absl::Minutes(10);
constexpr absl::Duration kEtcdFullRetryDelay = absl::Milliseconds(500);

class EtcdStore final : public Store {
 public:
  EtcdStore(EtcdOptions options, std::unique_ptr<Client> client)
      : options_(std::move(options)), layout_(options_.prefix), client_(std::move(client)) {}
  ~EtcdStore() override { Close(); }

  absl::Status Commit(const Batch& batch) override {
    if (closed_.stop_requested()) return absl::CancelledError("the store is closed");
    const std::shared_ptr<LeaderLease> leader_lease = this->leader_lease();
    if (!leader_lease)
      return absl::UnavailableError("cannot commit to etcd: this server is not the leader");
    absl::Status status = AppendToLog(*leader_lease, batch);
    if (!status.ok()) leader_lease->ReportLeadershipLost(status);
    return status;
  }

  bool HoldsLease() const override {
    const std::lock_guard lock(mutex_);
    return leader_lease_ && leader_lease_->IsHeld();
  }

  absl::Status Scan(Visitor visit) override {
    const std::shared_ptr<LeaderLease> leader_lease = this->leader_lease();
    if (!leader_lease)
      return absl::UnavailableError("cannot scan the store in etcd: this server is not the leader");
    const StoreReader reader(*client_, layout_, leader_lease->GetStopToken());
    const auto scan_records = [&] {
      ALLOT_ASSIGN_OR_RETURN(const StorePosition position, reader.ReadPosition());
      ALLOT_ASSIGN_OR_RETURN(const LogOverlay overlay, reader.ReadOverlay(position));
      return reader.ScanState(position, overlay, visit);
    };
    const absl::Status status = scan_records();
    return !status.ok() && leader_lease->GetStopToken().stop_requested()
               ? leader_lease->end_status()
               : status;
  }

  void Close() override {
    closed_.request_stop();
    if (const auto leader_lease = this->leader_lease()) leader_lease->Release();
  }

 private:
  absl::Status LoadAndWaitForLeadership(Replica& replica) override {
    StepDown();
    Follower follower(
        *client_, layout_, replica,
        [this](const std::string& leader, uint64_t lag) { RecordProgress(leader, lag); },
        closed_.get_token());
    ALLOT_RETURN_IF_ERROR(follower.CatchUp());
    while (true) {
      ALLOT_RETURN_IF_ERROR(follower.FollowUntilLeaderless());
      ALLOT_ASSIGN_OR_RETURN(std::shared_ptr<LeaderLease> leader_lease, CampaignForLeadership());
      // Another server may have led briefly since the leader key was seen to be absent.
      ALLOT_RETURN_IF_ERROR(follower.CatchUp());
      if (leader_lease && leader_lease->IsHeld())
        return BecomeLeader(std::move(leader_lease), follower.head());
    }
  }

  // Returns null if this server did not win the election.
  absl::StatusOr<std::unique_ptr<LeaderLease>> CampaignForLeadership() {
    auto leader_lease = LeaderLease::TryAcquire(*client_, layout_, options_, closed_.get_token());
    if (!absl::IsResourceExhausted(leader_lease.status())) return leader_lease;
    SleepUnlessStopped(kEtcdFullRetryDelay, closed_.get_token());
    return nullptr;
  }

  absl::Status BecomeLeader(std::shared_ptr<LeaderLease> leader_lease, int64_t head) {
    const std::lock_guard lock(mutex_);
    if (closed_.stop_requested()) return absl::CancelledError("the store is closed");
    leader_lease_ = std::move(leader_lease);
    head_ = head;
    format_is_marked_ = false;
    log_compactor_ = std::make_unique<LogCompactor>(*client_, layout_, *leader_lease_,
                                                    options_.history_retention);
    leader_address_.clear();
    lag_ = 0;
    return absl::OkStatus();
  }

  void StepDown() {
    const std::shared_ptr<LeaderLease> leader_lease = this->leader_lease();
    if (!leader_lease) return;
    leader_lease->Release();
    // Destroyed, joining its threads, after the lock is released.
    std::unique_ptr<LogCompactor> log_compactor;
    const std::lock_guard lock(mutex_);
    log_compactor.swap(log_compactor_);
    leader_lease_.reset();
  }

  absl::Status AppendToLog(LeaderLease& leader_lease, const Batch& batch) {
    ALLOT_ASSIGN_OR_RETURN(const std::vector<std::string> entries, SplitIntoEntries(batch));
    log_compactor_->WaitForBacklogCapacity();
    size_t bytes = 0;
    for (const std::string& entry : entries) {
      std::vector<pb::RequestOp> operations;
      operations.push_back(MakePutOp(layout_.GetLogEntryKey(head_ + 1), entry));
      if (!std::exchange(format_is_marked_, true)) {
        operations.push_back(MakePutOp(layout_.GetFormatKey(), absl::StrCat(kStoreFormat)));
      }
      ALLOT_RETURN_IF_ERROR(
          leader_lease.ExecuteFencedWrite(layout_.GetHeadKey(), head_, std::move(operations)));
      bytes += entry.size();
    }
    log_compactor_->RecordCommit(bytes);
    return absl::OkStatus();
  }

  StoreStatus GetBackendStatus() const override {
    const std::lock_guard lock(mutex_);
    std::string problem = log_compactor_ ? log_compactor_->GetCompactionError() : "";
    if (problem.empty()) problem = client_->GetLastErrorMessage();
    return {
        .backend = "etcd",
        .leader_address = leader_lease_ && leader_lease_->IsHeld() ? options_.advertised_address
                                                                   : leader_address_,
        .lag = lag_,
        .error_message = problem,
        .term_end_reason = leader_lease_ ? std::string(leader_lease_->end_status().message()) : ""};
  }

  void RecordProgress(const std::string& leader_address, uint64_t lag) {
    const std::lock_guard lock(mutex_);
    leader_address_ = leader_address;
    lag_ = lag;
  }

  std::shared_ptr<LeaderLease> leader_lease() const {
    const std::lock_guard lock(mutex_);
    return leader_lease_;
  }

  const EtcdOptions options_;
  const KeyLayout layout_;
  const std::unique_ptr<Client> client_;
  std::stop_source closed_;

  mutable std::mutex mutex_;
  std::shared_ptr<LeaderLease> leader_lease_;
  std::string leader_address_;
  uint64_t lag_ = 0;

  // Used only by AcquireLeadership() and Commit().
  int64_t head_ = 0;
  bool format_is_marked_ = false;  // The format is written with the first entry of each term.
  std::unique_ptr<LogCompactor> log_compactor_;  // Set under `mutex_`, for GetBackendStatus().
};

absl::Status ValidateEndpoint(absl::string_view endpoint) {
  const size_t colon = endpoint.rfind(':');
  uint32_t port = 0;
  if (colon != absl::string_view::npos && colon > 0 &&
      endpoint.find_first_of("/ ") == absl::string_view::npos &&
      absl::SimpleAtoi(endpoint.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX) {
    return ValidateName("--etcd endpoint", endpoint);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--etcd endpoint ", QuoteText(endpoint),
                   " must be of the form HOST:PORT, without a URL scheme"));
}

absl::Status ValidateOptions(const EtcdOptions& options) {
  if (options.endpoints.empty())
    return absl::InvalidArgumentError("--etcd requires at least one endpoint");
  for (const auto& endpoint : options.endpoints) ALLOT_RETURN_IF_ERROR(ValidateEndpoint(endpoint));
  ALLOT_RETURN_IF_ERROR(ValidateName("--etcd-prefix", options.prefix));
  if (absl::StrContains(options.prefix, '@')) {
    return absl::InvalidArgumentError(
        absl::StrCat("--etcd-prefix ", QuoteText(options.prefix), " must not contain '@'"));
  }
  if (options.lease_ttl < kMinLeaseTtl || options.lease_ttl > kMaxLeaseTtl ||
      options.lease_ttl % absl::Seconds(1) != absl::ZeroDuration()) {
    return absl::InvalidArgumentError(absl::StrCat("--etcd-lease (",
                                                   absl::FormatDuration(options.lease_ttl),
                                                   ") must be whole seconds, from 2s to 600s"));
  }
  if (options.history_retention != absl::ZeroDuration() &&
      (options.history_retention < absl::Seconds(1) ||
       options.history_retention > absl::Hours(24))) {
    return absl::InvalidArgumentError(absl::StrCat("--etcd-history (",
                                                   absl::FormatDuration(options.history_retention),
                                                   ") must be 0, or from 1s to 24h"));
  }
  if (options.cert_file.empty() != options.key_file.empty() ||
      (!options.cert_file.empty() && options.ca_file.empty())) {
    return absl::InvalidArgumentError(
        "--etcd-cert and --etcd-key must be specified together, and require --etcd-ca");
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace allot::server::etcd

namespace allot::server {

absl::StatusOr<std::unique_ptr<Store>> OpenEtcdStore(EtcdOptions options) {
  ALLOT_RETURN_IF_ERROR(etcd::ValidateOptions(options));
  // "/allot/" and "/allot" must not be two stores, each with a leader.
  options.prefix = std::string(absl::StripSuffix(options.prefix, "/"));
  ALLOT_ASSIGN_OR_RETURN(auto client, etcd::Client::Create(options));
  return std::make_unique<etcd::EtcdStore>(std::move(options), std::move(client));
}

}  // namespace allot::server
