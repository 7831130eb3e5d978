#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/cli/invocation.h"
#include "allot/v1/offers.pb.h"

// Reads a framework's event feed.
namespace allot::cli {

// Returns the outstanding offers as soon as there are any, or an empty list after `timeout`.
absl::StatusOr<std::vector<v1::Offer>> WaitForOffers(Invocation& invocation,
                                                     v1::OfferRequest request,
                                                     absl::Duration timeout);

// Prints each event as it arrives, until `duration` has elapsed.
absl::Status WatchFeed(Invocation& invocation, const v1::SubscribeRequest& request,
                       absl::Duration duration);

}  // namespace allot::cli
