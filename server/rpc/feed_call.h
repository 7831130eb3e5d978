#pragma once

#include <memory>

#include "absl/status/status.h"

#include "allot/core/ids.h"
#include "allot/v1/offers.pb.h"

namespace allot::server {

class Call;
class Engine;
class WorkerPool;

// Start the Offer and Subscribe RPCs. If they return OK, they finish `call` asynchronously.
absl::Status StartPoll(const std::shared_ptr<Call>& call, const v1::OfferRequest& request,
                       Engine& engine, WorkerPool& bulk_workers);
absl::Status StartStream(const std::shared_ptr<Call>& call, const v1::SubscribeRequest& request,
                         Duration heartbeat_interval, Engine& engine, WorkerPool& bulk_workers);

}  // namespace allot::server
