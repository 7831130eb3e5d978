#include "allot/client/cpp/scheduler/release_sender.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cpp/transport/retry.h"
#include "allot/core/base/text.h"

namespace allot::client {
namespace {

constexpr size_t kMaxReleasesPerCall = 1'000;
constexpr int kKeepAlivesPerReleaseAfter = 6;
constexpr std::chrono::seconds kMaxKeepAliveInterval{10};
constexpr absl::Duration kSendRetryDelay = absl::Milliseconds(200);

}  // namespace

bool IsPermanentError(const absl::Status& status) {
  return absl::IsNotFound(status) || absl::IsFailedPrecondition(status) ||
         absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status);
}

ReleaseSender::ReleaseSender(Client client, v1::ReleaseRequest request_template,
                             Clock::duration release_after, Clock::time_point last_contact_time)
    : client_(std::move(client)),
      request_template_(std::move(request_template)),
      release_after_(release_after),
      last_contact_time_(last_contact_time),
      thread_([this](const std::stop_token& stop) { RunSendLoop(stop); }) {}

absl::Status ReleaseSender::Close(const CallOptions& options) {
  if (!thread_.joinable()) return absl::OkStatus();
  thread_.request_stop();
  thread_.join();
  const auto count_pending = [this] {
    const std::lock_guard lock(mutex_);
    return pending_releases_.size();
  };
  absl::Status status = permanent_error();
  while (status.ok() && count_pending() > 0) status = SendBatchOrKeepAlive(options);
  if (count_pending() == 0) return absl::OkStatus();
  return {status.code(), absl::StrCat("cannot release ", FormatCount(count_pending(), "allocation"),
                                      ": ", status.message())};
}

void ReleaseSender::Enqueue(v1::ReleaseItem item) {
  {
    const std::lock_guard lock(mutex_);
    pending_releases_.push_back(std::move(item));
  }
  queue_not_empty_.notify_one();
}

bool ReleaseSender::HasLostContact() const {
  const std::lock_guard lock(mutex_);
  return release_after_ > Clock::duration::zero() &&
         Clock::now() - last_contact_time_ > release_after_ - (release_after_ / 4);
}

absl::Status ReleaseSender::permanent_error() const {
  const std::lock_guard lock(mutex_);
  return permanent_error_;
}

void ReleaseSender::RunSendLoop(const std::stop_token& stop) {
  Clock::duration interval = kMaxKeepAliveInterval;
  if (release_after_ > Clock::duration::zero())
    interval = std::min(interval, release_after_ / kKeepAlivesPerReleaseAfter);
  while (true) {
    std::unique_lock lock(mutex_);
    queue_not_empty_.wait_until(lock, stop, last_contact_time_ + interval,
                                [&] { return !pending_releases_.empty(); });
    if (stop.stop_requested() || !permanent_error_.ok()) return;
    lock.unlock();
    if (!SendBatchOrKeepAlive({.stop = stop}).ok()) SleepUntil(absl::Now() + kSendRetryDelay, stop);
  }
}

absl::Status ReleaseSender::SendBatchOrKeepAlive(const CallOptions& options) {
  v1::ReleaseRequest release_request = request_template_;
  v1::KeepAliveRequest keep_alive_request;
  keep_alive_request.set_framework_id(request_template_.framework_id());
  keep_alive_request.set_epoch(request_template_.epoch());
  std::unique_lock lock(mutex_);
  const auto batch_size =
      static_cast<ptrdiff_t>(std::min(pending_releases_.size(), kMaxReleasesPerCall));
  release_request.mutable_allocations()->Add(pending_releases_.begin(),
                                             pending_releases_.begin() + batch_size);
  lock.unlock();

  const Clock::time_point sent_at = Clock::now();
  absl::Status status = batch_size > 0 ? client_.Release(release_request, options).status()
                                       : client_.KeepAlive(keep_alive_request, options).status();
  lock.lock();
  if (IsPermanentError(status)) permanent_error_ = status;
  if (!status.ok()) return status;
  last_contact_time_ = sent_at;
  pending_releases_.erase(pending_releases_.begin(), pending_releases_.begin() + batch_size);
  return status;
}

}  // namespace allot::client
