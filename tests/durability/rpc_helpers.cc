#include "allot/tests/durability/rpc_helpers.h"

#include <grpcpp/grpcpp.h>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/tests/support/wait.h"
#include "allot/v1/allocator.grpc.pb.h"

namespace allot::testing {
namespace {

template <typename Call>
absl::Status CallOnce(const std::string& address, absl::Duration timeout, Call call) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  v1::AllocatorService::Stub stub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  const grpc::Status status = call(stub, &context);
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace

client::Client MakeRetryingClient(const std::vector<std::string>& addresses) {
  return client::Client::Create({.addresses = addresses, .timeout = 3 * kTestTimeout}).value();
}

absl::StatusOr<v1::GetClusterResponse> GetClusterOnce(const std::string& address,
                                                      const v1::GetClusterRequest& request,
                                                      absl::Duration timeout) {
  v1::GetClusterResponse response;
  ALLOT_RETURN_IF_ERROR(CallOnce(address, timeout, [&](auto& stub, auto* context) {
    return stub.GetCluster(context, request, &response);
  }));
  return response;
}

absl::Status AddAgentOnce(const std::string& address, const v1::AddAgentRequest& request,
                          absl::Duration timeout) {
  v1::AddAgentResponse response;
  return CallOnce(address, timeout, [&](auto& stub, auto* context) {
    return stub.AddAgent(context, request, &response);
  });
}

absl::StatusOr<v1::Offer> WaitForOffer(const client::Client& client, const std::string& framework) {
  v1::OfferRequest request = TextProto("framework_id: '$0' wait {seconds: 1}", framework);
  for (const absl::Time deadline = absl::Now() + kTestTimeout; absl::Now() < deadline;) {
    ALLOT_ASSIGN_OR_RETURN(const v1::OfferResponse response, client.Offer(request));
    for (const v1::Event& event : response.events()) {
      if (event.has_offered()) return event.offered();
    }
    request.set_cursor(response.cursor());
  }
  return absl::DeadlineExceededError(absl::StrCat("timed out waiting for an offer to ", framework));
}

}  // namespace allot::testing
