#include "allot/client/client.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cpp/transport/retry.h"
#include "allot/client/cpp/transport/rpc_attempt.h"
#include "allot/client/cpp/transport/transport.h"
#include "allot/core/base/status_macros.h"
#include "allot/protos/convert/time.h"

namespace allot::client {
namespace {

// The maximum extra delay between health probes during a long poll. It keeps the server's load low
// with thousands of concurrent polls.
constexpr absl::Duration kMaxLongPollProbeDelay = absl::Seconds(10);

std::string GenerateRequestId() {
  absl::BitGen random;
  const auto generate_hex64 = [&] {
    return absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16);
  };
  return absl::StrCat(generate_hex64(), generate_hex64());
}

absl::Duration GetCallTimeout(const Transport& transport, const CallOptions& options) {
  return options.timeout.value_or(transport.options().timeout);
}

template <typename Response, typename Request>
absl::StatusOr<Response> CallWithRetry(Transport& transport, absl::string_view method,
                                       const Request& request, const CallOptions& options) {
  if constexpr (requires { request.request_id(); }) {
    if (request.request_id().empty()) {
      Request request_with_id = request;
      request_with_id.set_request_id(GenerateRequestId());
      return CallWithRetry<Response>(transport, method, request_with_id, options);
    }
  }
  const absl::Time deadline = absl::Now() + GetCallTimeout(transport, options);
  Response response;
  ALLOT_RETURN_IF_ERROR(RunWithRetry(
      transport, method, deadline, options.stop,
      [&](RpcAttempt& attempt) { return attempt.CallUnary(request, response, deadline); }));
  return response;
}

// Returns false at the end of the backup stream.
absl::StatusOr<bool> ReadBackupChunk(RpcAttempt& attempt, v1::BackupResponse& chunk,
                                     absl::Time deadline) {
  ALLOT_ASSIGN_OR_RETURN(const RpcAttempt::ReadResult result, attempt.ReadMessage(chunk, deadline));
  if (result == RpcAttempt::ReadResult::kTimedOut) {
    return absl::DeadlineExceededError(
        "timed out waiting for the next chunk of the backup; check the connection to the server, "
        "or increase the timeout");
  }
  return result == RpcAttempt::ReadResult::kMessage;
}

}  // namespace

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  ALLOT_ASSIGN_OR_RETURN(auto transport, Transport::Create(std::move(options)));
  return Client(std::move(transport));
}

Client::Client(std::shared_ptr<Transport> transport) : transport_(std::move(transport)) {}

// Defines the method for the unary RPC `Method`, which only calls CallWithRetry().
#define ALLOT_DEFINE_UNARY_RPC(Method)                                                    \
  absl::StatusOr<v1::Method##Response> Client::Method(const v1::Method##Request& request, \
                                                      const CallOptions& options) const { \
    return CallWithRetry<v1::Method##Response>(*transport_, #Method, request, options);   \
  }

ALLOT_DEFINE_UNARY_RPC(AddAgent)
ALLOT_DEFINE_UNARY_RPC(UpdateAgent)
ALLOT_DEFINE_UNARY_RPC(Heartbeat)
ALLOT_DEFINE_UNARY_RPC(RemoveAgent)
ALLOT_DEFINE_UNARY_RPC(DrainAgent)
ALLOT_DEFINE_UNARY_RPC(ConvertResources)
ALLOT_DEFINE_UNARY_RPC(GetAgent)
ALLOT_DEFINE_UNARY_RPC(ListAgents)
ALLOT_DEFINE_UNARY_RPC(ListVolumes)
ALLOT_DEFINE_UNARY_RPC(AddFramework)
ALLOT_DEFINE_UNARY_RPC(UpdateFramework)
ALLOT_DEFINE_UNARY_RPC(RemoveFramework)
ALLOT_DEFINE_UNARY_RPC(Suppress)
ALLOT_DEFINE_UNARY_RPC(Revive)
ALLOT_DEFINE_UNARY_RPC(KeepAlive)
ALLOT_DEFINE_UNARY_RPC(GetFramework)
ALLOT_DEFINE_UNARY_RPC(ListFrameworks)
ALLOT_DEFINE_UNARY_RPC(Accept)
ALLOT_DEFINE_UNARY_RPC(Decline)
ALLOT_DEFINE_UNARY_RPC(UpdateAllocation)
ALLOT_DEFINE_UNARY_RPC(Release)
ALLOT_DEFINE_UNARY_RPC(ReclaimAllocation)
ALLOT_DEFINE_UNARY_RPC(GetAllocation)
ALLOT_DEFINE_UNARY_RPC(ListAllocations)
ALLOT_DEFINE_UNARY_RPC(SetDemand)
ALLOT_DEFINE_UNARY_RPC(SetDemands)
ALLOT_DEFINE_UNARY_RPC(AdjustDemand)
ALLOT_DEFINE_UNARY_RPC(CancelDemand)
ALLOT_DEFINE_UNARY_RPC(RemoveDemand)
ALLOT_DEFINE_UNARY_RPC(ListDemands)
ALLOT_DEFINE_UNARY_RPC(ListRuns)
ALLOT_DEFINE_UNARY_RPC(GetPayload)
ALLOT_DEFINE_UNARY_RPC(SetRoles)
ALLOT_DEFINE_UNARY_RPC(ListRoles)
ALLOT_DEFINE_UNARY_RPC(GetCluster)
ALLOT_DEFINE_UNARY_RPC(Explain)
ALLOT_DEFINE_UNARY_RPC(ListUsage)
ALLOT_DEFINE_UNARY_RPC(ListHistory)
ALLOT_DEFINE_UNARY_RPC(Forecast)
ALLOT_DEFINE_UNARY_RPC(WhatIf)

#undef ALLOT_DEFINE_UNARY_RPC

absl::StatusOr<v1::OfferResponse> Client::Offer(const v1::OfferRequest& request,
                                                const CallOptions& options) const {
  ALLOT_ASSIGN_OR_RETURN(const auto wait, FromMessage(request.wait(), "wait"));
  const absl::Time wait_deadline = absl::Now() + absl::FromChrono(wait);
  const absl::Time deadline = wait_deadline + GetCallTimeout(*transport_, options);
  v1::OfferRequest poll_request = request;
  v1::OfferResponse response;
  ALLOT_RETURN_IF_ERROR(
      RunWithRetry(*transport_, "Offer", deadline, options.stop, [&](RpcAttempt& attempt) {
        // A retry waits only for the remainder of `wait`.
        const absl::Duration remaining_wait =
            std::clamp(wait_deadline - absl::Now(), absl::ZeroDuration(), absl::FromChrono(wait));
        ToMessage(absl::ToChronoNanoseconds(remaining_wait), poll_request.mutable_wait());
        attempt.SetProbeDelay(std::min(remaining_wait, kMaxLongPollProbeDelay));
        return attempt.CallUnary(poll_request, response, deadline);
      }));
  return response;
}

Subscription Client::Subscribe(v1::SubscribeRequest request) const {
  return {transport_, std::move(request)};
}

WatchStream Client::Watch(v1::WatchRequest request) const {
  return {transport_, std::move(request)};
}

absl::Status Client::Backup(const v1::BackupRequest& request,
                            absl::FunctionRef<absl::Status(absl::string_view)> write,
                            const CallOptions& options) const {
  const absl::Duration timeout = GetCallTimeout(*transport_, options);
  const absl::Time deadline = absl::Now() + timeout;
  const auto copy_chunks = [&](v1::BackupResponse& chunk, RpcAttempt& attempt) -> absl::Status {
    for (bool has_more = true; has_more;) {
      ALLOT_RETURN_IF_ERROR(write(chunk.data()));
      ALLOT_ASSIGN_OR_RETURN(has_more, ReadBackupChunk(attempt, chunk, absl::Now() + timeout));
    }
    return absl::OkStatus();
  };
  // Errors from the first write onward are stored here, so that RunWithRetry() does not retry them.
  absl::Status copy_status;
  ALLOT_RETURN_IF_ERROR(
      RunWithRetry(*transport_, "Backup", deadline, options.stop, [&](RpcAttempt& attempt) {
        attempt.OpenStream(request);
        v1::BackupResponse chunk;
        const absl::StatusOr<bool> has_first_chunk = ReadBackupChunk(attempt, chunk, deadline);
        if (has_first_chunk.value_or(false)) copy_status = copy_chunks(chunk, attempt);
        return has_first_chunk.status();
      }));
  return copy_status;
}

}  // namespace allot::client
