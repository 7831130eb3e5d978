#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "absl/status/status.h"

#include "allot/server/forecast/forecaster.h"
#include "allot/server/rpc/worker_pool.h"

namespace allot::v1 {
class ForecastRequest;
class WhatIfRequest;
}  // namespace allot::v1

namespace allot::server {

class Call;
class Router;

// Serves the Forecast and WhatIf RPCs, each on its own low-priority thread. Thread-safe.
class ForecastService {
 public:
  ForecastService(Engine& engine, Store& store, const Router& router, ForecastLimits limits);

  // If these return OK, they finish `call` asynchronously. `request` must be owned by `call`.
  absl::Status StartCall(const std::shared_ptr<Call>& call, const v1::ForecastRequest& request);
  absl::Status StartCall(const std::shared_ptr<Call>& call, const v1::WhatIfRequest& request);

 private:
  Engine& engine_;
  const Router& router_;
  Forecaster forecaster_;
  std::atomic<size_t> queued_what_if_count_ = 0;
  // Separate threads, so that frequent, cacheable forecasts do not queue behind what-if
  // simulations.
  WorkerPool forecast_worker_{1};
  WorkerPool what_if_worker_{1};
};

}  // namespace allot::server
