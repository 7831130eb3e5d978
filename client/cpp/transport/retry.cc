#include "allot/client/cpp/transport/retry.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/errors.h"
#include "allot/core/base/status_macros.h"

namespace allot::client {
namespace {

constexpr absl::Duration kInitialBackoff = absl::Milliseconds(20);
constexpr absl::Duration kMaxBackoff = absl::Milliseconds(500);
constexpr int kMaxBackoffExponent = 10;

enum class FailureClass : uint8_t {
  kNonRetryable,  // A retry would get the same error.
  kOverloaded,    // The leader may have capacity soon.
  kNotLeader,
  kUnreachable,
  kTlsHandshake,
  kStalled,
};

// gRPC has no code or payload for the cause of a TLS failure, only the message text.
TlsFailure ParseTlsFailure(absl::string_view grpc_message) {
  if (absl::StrContains(grpc_message, "is not in peer certificate"))
    return TlsFailure::kServerNameMismatch;
  if (!absl::StrContains(grpc_message, "Ssl handshake failed")) return TlsFailure::kNone;
  return absl::StrContains(grpc_message, "wrong version number") ? TlsFailure::kPlaintextServer
                                                                 : TlsFailure::kOther;
}

// Errors from allotd have a `reason`. The others come from gRPC, which identifies a stream reset
// only in the message text.
FailureClass ClassifyFailure(const absl::Status& error, absl::string_view reason) {
  if (reason == "OVERLOADED") return FailureClass::kOverloaded;
  if (!reason.empty())
    return absl::IsUnavailable(error) ? FailureClass::kNotLeader : FailureClass::kNonRetryable;
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
      return ParseTlsFailure(error.message()) == TlsFailure::kNone ? FailureClass::kUnreachable
                                                                   : FailureClass::kTlsHandshake;
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnknown:
      return FailureClass::kUnreachable;
    case absl::StatusCode::kInternal:
      return absl::StrContains(error.message(), "RST_STREAM") ? FailureClass::kUnreachable
                                                              : FailureClass::kNonRetryable;
    default:
      return FailureClass::kNonRetryable;
  }
}

absl::Duration ScaleExponentially(absl::Duration duration, int exponent) {
  return duration * std::exp2(std::min(exponent, kMaxBackoffExponent));
}

}  // namespace

RetryState::RetryState(Transport& transport)
    : transport_(transport), address_(transport.leader()), last_contact_time_(absl::Now()) {
  if (transport_.IsUnresponsive(address_)) SelectNextServer("");
}

absl::StatusOr<Endpoint> RetryState::GetNextEndpoint() {
  const ClientOptions& options = transport_.options();
  ALLOT_ASSIGN_OR_RETURN(channel_, transport_.GetOrCreateChannel(address_));
  // The probe timeout doubles with each stall, in case the network or this machine is slow.
  return Endpoint{.channel = channel_,
                  .token = options.token,
                  .probe_interval = options.probe_interval,
                  .probe_timeout = ScaleExponentially(options.probe_interval, stall_count_)};
}

void RetryState::OnSuccess() {
  transport_.set_leader(address_);
  error_ = absl::OkStatus();
  tried_addresses_.clear();
  failed_handshake_count_ = 0;
  round_count_ = last_contact_round_ = stall_count_ = 0;
}

std::optional<absl::Duration> RetryState::OnFailure(const absl::Status& error, bool stalled) {
  v1::ErrorInfo info = ErrorInfoOf(error);
  const FailureClass failure_class =
      stalled ? FailureClass::kStalled : ClassifyFailure(error, info.reason());
  error_ = error;
  if (failure_class == FailureClass::kNonRetryable || failure_class == FailureClass::kOverloaded) {
    if (!info.reason().empty()) transport_.set_leader(address_);
    if (failure_class == FailureClass::kNonRetryable) return std::nullopt;
  } else if (failure_class != FailureClass::kNotLeader) {
    error_ = absl::UnavailableError(
        absl::StrCat("cannot reach the server at ", address_, ": ", error.message()));
    transport_.DropChannel(address_, channel_);
  }
  if (failure_class == FailureClass::kStalled) {
    transport_.MarkUnresponsive(address_);
    ++stall_count_;
  }
  if (failure_class == FailureClass::kTlsHandshake) {
    const auto tls_failure = static_cast<char>(ParseTlsFailure(error.message()));
    error_.SetPayload(kTlsFailureTypeUrl, absl::Cord(absl::string_view(&tls_failure, 1)));
    if (++failed_handshake_count_ == transport_.options().addresses.size()) return std::nullopt;
  } else if (failure_class != FailureClass::kUnreachable) {
    last_contact_time_ = absl::Now();
    last_contact_round_ = round_count_ + 1;
  }
  if (failure_class == FailureClass::kOverloaded) return ComputeNextBackoff();

  tried_addresses_.insert(address_);
  if (SelectNextServer((*info.mutable_metadata())["leader"])) return absl::ZeroDuration();
  tried_addresses_.clear();
  failed_handshake_count_ = 0;
  if (!SelectNextServer("")) address_ = transport_.leader();
  return ComputeNextBackoff();
}

std::optional<absl::Duration> RetryState::GetUnreachableDuration() const {
  if (round_count_ <= last_contact_round_) return std::nullopt;
  return absl::Now() - last_contact_time_;
}

bool RetryState::SelectNextServer(const std::string& leader_hint) {
  const auto try_select_address = [&](const std::string& address) {
    if (tried_addresses_.contains(address) || transport_.IsUnresponsive(address)) return false;
    address_ = address;
    return true;
  };
  return (transport_.ValidateAddress(leader_hint).ok() && try_select_address(leader_hint)) ||
         try_select_address(transport_.leader()) ||
         std::ranges::any_of(transport_.options().addresses, try_select_address);
}

absl::Duration RetryState::ComputeNextBackoff() {
  absl::BitGen random;
  return std::min(ScaleExponentially(kInitialBackoff, round_count_++), kMaxBackoff) *
         absl::Uniform(random, 0.5, 1.0);
}

absl::Status RunWithRetry(Transport& transport, absl::string_view method, absl::Time deadline,
                          const std::stop_token& stop,
                          absl::FunctionRef<absl::Status(RpcAttempt&)> attempt) {
  RetryState retry_state(transport);
  while (!stop.stop_requested()) {
    ALLOT_ASSIGN_OR_RETURN(Endpoint endpoint, retry_state.GetNextEndpoint());
    std::unique_ptr<RpcAttempt> rpc = RpcAttempt::Create(std::move(endpoint), method, stop);
    absl::Status status = attempt(*rpc);
    const bool stalled = rpc->stalled();
    rpc.reset();
    if (status.ok()) {
      retry_state.OnSuccess();
      return status;
    }
    if (stop.stop_requested()) break;
    // The error that caused the retries is more informative than DeadlineExceeded.
    if (absl::IsDeadlineExceeded(status) && !retry_state.error().ok()) return retry_state.error();

    const std::optional<absl::Duration> backoff = retry_state.OnFailure(status, stalled);
    if (!backoff || retry_state.GetUnreachableDuration() >= transport.options().connect_timeout) {
      return retry_state.error();
    }
    if (SleepUntil(std::min(absl::Now() + *backoff, deadline), stop) && absl::Now() >= deadline) {
      return retry_state.error();
    }
  }
  return absl::CancelledError(absl::StrCat("the ", method, " call was cancelled"));
}

bool SleepUntil(absl::Time time, const std::stop_token& stop) {
  const absl::Duration duration = time - absl::Now();
  if (duration <= absl::ZeroDuration()) return !stop.stop_requested();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  // wait_for() uses the steady clock, so setting the system clock back does not extend the sleep.
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(duration),
                                         [] { return false; });
  return !stop.stop_requested();
}

}  // namespace allot::client
