#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "allot/client/client.h"
#include "allot/client/web/server/amounts.h"
#include "allot/web/v1/views.pb.h"

namespace allot::web {

struct ForecastResult {
  v1::ForecastStatus status;
  std::map<uint64_t, api::ExpectedStart> starts_by_demand_uid;
};

// Fetches forecasts in the background, so that no view blocks on one. It refreshes only after
// GetLatest() is called, and keeps the server busy at most 20% of the time. Thread-safe.
class ForecastCache {
 public:
  explicit ForecastCache(client::Client client);

  // Returns the cached forecast, or an empty one if it has expired, and requests a refresh.
  std::shared_ptr<const ForecastResult> GetLatest();

 private:
  void RunRefreshLoop(const std::stop_token& stop);

  const client::Client client_;

  std::mutex mutex_;
  std::condition_variable_any refresh_condition_;
  bool is_refresh_requested_ = false;
  std::shared_ptr<const ForecastResult> latest_;
  absl::Time expiry_time_ = absl::InfinitePast();

  std::jthread thread_;
};

}  // namespace allot::web
