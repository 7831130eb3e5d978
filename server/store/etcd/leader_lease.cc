#include "allot/server/store/etcd/leader_lease.h"

#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"

namespace allot::server::etcd {
namespace {

// The fraction of the lease TTL that the leader relies on. The remainder allows for clock drift.
constexpr double kTrustedLeaseFraction = 0.95;
constexpr int kRenewalsPerLease = 4;

// Unlike the steady clock, CLOCK_BOOTTIME advances while the machine is suspended.
absl::Duration GetTimeSinceBoot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::DurationFromTimespec(now);
}

absl::Status MakeLeaseLostError() {
  return absl::UnavailableError(
      "the leader lease in etcd has expired or was revoked; check the connection to etcd, or "
      "increase --etcd-lease");
}

void RequireVersion(pb::TxnRequest& request, const std::string& key, int64_t version) {
  pb::Compare& compare = *request.add_compare();
  compare.set_key(key);
  compare.set_target(pb::Compare::VERSION);
  compare.set_version(version);
}

void RequireLease(pb::TxnRequest& request, const std::string& key, int64_t lease_id) {
  pb::Compare& compare = *request.add_compare();
  compare.set_key(key);
  compare.set_target(pb::Compare::LEASE);
  compare.set_lease(lease_id);
}

}  // namespace

absl::StatusOr<std::unique_ptr<LeaderLease>> LeaderLease::TryAcquire(
    Client& client, const KeyLayout& layout, const EtcdOptions& options,
    const std::stop_token& stop_token) {
  const absl::Duration request_time = GetTimeSinceBoot();
  ALLOT_ASSIGN_OR_RETURN(const int64_t lease_id, client.GrantLease(options.lease_ttl, stop_token));
  std::unique_ptr<LeaderLease> leader_lease(new LeaderLease(client, layout, options, lease_id));
  leader_lease->ExtendValidity(request_time);
  if (!leader_lease->IsHeld()) return nullptr;  // The grant took most of the TTL.
  ALLOT_ASSIGN_OR_RETURN(const bool is_acquired, leader_lease->TryCreateLeaderKey(stop_token));
  if (!is_acquired) return nullptr;
  leader_lease->renewer_ = std::jthread(&LeaderLease::RunRenewalLoop, leader_lease.get());
  leader_lease->watchdog_ = std::jthread(&LeaderLease::WaitForExpiry, leader_lease.get());
  return leader_lease;
}

absl::StatusOr<bool> LeaderLease::TryCreateLeaderKey(const std::stop_token& stop_token) {
  pb::TxnRequest request;
  RequireLease(request, layout_.GetLeaderKey(), 0);
  *request.add_success() = MakePutOp(layout_.GetLeaderKey(), options_.advertised_address);
  request.mutable_success(0)->mutable_request_put()->set_lease(lease_id_);
  *request.add_failure() = MakeGetOp(layout_.GetLeaderKey());
  const absl::StatusOr<pb::TxnResponse> response = client_.ExecuteTransaction(request, stop_token);
  if (absl::IsNotFound(response.status())) return false;  // The lease has already expired.
  ALLOT_RETURN_IF_ERROR(response.status());
  return response->succeeded() || GetTxnResult(*response, 0).lease() == lease_id_;
}

bool LeaderLease::IsHeld() const {
  // Latched, so that a late renewal cannot restore leadership.
  if (absl::ToInt64Nanoseconds(GetTimeSinceBoot()) >= valid_until_) is_expired_ = true;
  return !is_expired_;
}

void LeaderLease::ExtendValidity(absl::Duration request_time) {
  valid_until_ =
      absl::ToInt64Nanoseconds(request_time + options_.lease_ttl * kTrustedLeaseFraction);
}

absl::Status LeaderLease::RenewLease() {
  const absl::Duration request_time = GetTimeSinceBoot();
  ALLOT_ASSIGN_OR_RETURN(const bool is_alive, client_.RenewLease(lease_id_, GetStopToken()));
  if (!is_alive) return MakeLeaseLostError();
  // etcd renews leases without a quorum. This read requires one, and also detects a deleted leader
  // key.
  pb::TxnRequest request;
  *request.add_success() = MakeGetOp(layout_.GetLeaderKey());
  ALLOT_ASSIGN_OR_RETURN(const pb::TxnResponse response,
                         client_.ExecuteTransaction(request, GetStopToken()));
  if (GetTxnResult(response, 0).lease() != lease_id_) return MakeLeaseLostError();
  if (IsHeld()) ExtendValidity(request_time);
  return absl::OkStatus();
}

void LeaderLease::RunRenewalLoop() {
  const absl::Duration renewal_lead_time =
      options_.lease_ttl * (kTrustedLeaseFraction - 1.0 / kRenewalsPerLease);
  while (SleepUnlessStopped(
             absl::Nanoseconds(valid_until_.load()) - renewal_lead_time - GetTimeSinceBoot(),
             GetStopToken()) &&
         IsHeld()) {
    if (const absl::Status status = RenewLease(); !status.ok()) ReportLeadershipLost(status);
  }
}

void LeaderLease::WaitForExpiry() {
  while (IsHeld()) {
    SleepUnlessStopped(
        absl::Nanoseconds(valid_until_.load()) - GetTimeSinceBoot() + absl::Milliseconds(1),
        GetStopToken());
  }
  ReportLeadershipLost(
      absl::UnavailableError("the leader lease in etcd could not be renewed within --etcd-lease (" +
                             absl::FormatDuration(options_.lease_ttl) +
                             "); check the connection to etcd, or increase --etcd-lease"));
}

absl::Status LeaderLease::ExecuteFencedWrite(const std::string& counter_key,
                                             int64_t& counter_version,
                                             std::vector<pb::RequestOp> operations) {
  pb::TxnRequest request;
  RequireLease(request, layout_.GetLeaderKey(), lease_id_);
  RequireVersion(request, counter_key, counter_version);
  for (pb::RequestOp& operation : operations) *request.add_success() = std::move(operation);
  *request.add_success() = MakePutOp(counter_key, "");
  *request.add_failure() = MakeGetOp(layout_.GetLeaderKey());
  *request.add_failure() = MakeGetOp(counter_key);

  const absl::StatusOr<pb::TxnResponse> response =
      client_.ExecuteTransaction(request, GetStopToken());
  if (response.ok() &&
      (response->succeeded() || (GetTxnResult(*response, 0).lease() == lease_id_ &&
                                 GetTxnResult(*response, 1).version() == counter_version + 1))) {
    ++counter_version;
    return absl::OkStatus();
  }
  if (HasTooManyOperations(response.status())) return response.status();
  ReportLeadershipLost(response.ok() ? MakeLeaseLostError() : response.status());
  return end_status();
}

bool LeaderLease::MarkEnded(const absl::Status& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (!end_status_.ok()) return false;
    end_status_ = absl::UnavailableError(
        absl::StrCat("this server is no longer the leader: ", reason.message()));
  }
  is_expired_ = true;
  ended_.request_stop();
  return true;
}

void LeaderLease::ReportLeadershipLost(const absl::Status& reason) {
  if (MarkEnded(reason) && options_.on_deposed) options_.on_deposed(end_status());
}

void LeaderLease::Release() {
  MarkEnded(absl::CancelledError("the leader lease was released"));
  is_expired_ = true;  // Another thread may not have finished MarkEnded() yet.
  std::call_once(revoked_, [&] { client_.RevokeLease(lease_id_); });
}

absl::Status LeaderLease::end_status() const {
  const std::lock_guard lock(mutex_);
  return end_status_;
}

}  // namespace allot::server::etcd
