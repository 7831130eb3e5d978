#pragma once

#include <memory>

#include "absl/status/status.h"

#include "allot/core/ids.h"
#include "allot/v1/watch.pb.h"

namespace allot::server {

class Call;
class ChangeEncoder;
class Engine;
class WorkerPool;

// Starts the Watch RPC. If it returns OK, it finishes `call` asynchronously.
absl::Status StartWatch(const std::shared_ptr<Call>& call, const v1::WatchRequest& request,
                        Duration heartbeat_interval, Engine& engine, WorkerPool& workers,
                        ChangeEncoder& encoder);

}  // namespace allot::server
