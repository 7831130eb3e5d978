#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"

#include "allot/client/client.h"
#include "allot/tests/support/text_proto.h"

namespace allot::testing {

// Returns a client whose timeout is long enough to retry through any outage that a test causes.
client::Client MakeRetryingClient(const std::vector<std::string>& addresses);

// Each makes one attempt at `address`, without retries or redirection.
absl::StatusOr<v1::GetClusterResponse> GetClusterOnce(const std::string& address,
                                                      const v1::GetClusterRequest& request,
                                                      absl::Duration timeout);
absl::Status AddAgentOnce(const std::string& address, const v1::AddAgentRequest& request,
                          absl::Duration timeout);

// Reads the feed of `framework`, starting with a snapshot, and returns the first offer.
absl::StatusOr<v1::Offer> WaitForOffer(const client::Client& client, const std::string& framework);

}  // namespace allot::testing
