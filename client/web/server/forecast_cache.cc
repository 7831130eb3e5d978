#include "allot/client/web/server/forecast_cache.h"

#include "absl/time/clock.h"

#include "allot/client/cpp/transport/retry.h"
#include "allot/client/paging.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

constexpr absl::Duration kMinForecastInterval = absl::Seconds(2);
constexpr absl::Duration kForecastTtl = absl::Minutes(1);

ForecastResult FetchForecastResult(const client::Client& client, const std::stop_token& stop) {
  ForecastResult forecast;
  api::ForecastRequest request;
  request.set_page_size(10'000);
  const auto add_page = [&](const api::ForecastResponse& page) {
    *forecast.status.mutable_time() = page.forecast_time();
    for (const api::ExpectedStart& start : page.starts())
      forecast.starts_by_demand_uid[start.demand_uid()] = start;
    return absl::OkStatus();
  };
  const absl::Status status =
      client::ForEachPage(client, &client::Client::Forecast, request, add_page, {.stop = stop});
  forecast.status.set_error_message(EscapeUnprintable(status.message()));
  return forecast;
}

}  // namespace

ForecastCache::ForecastCache(client::Client client)
    : client_(std::move(client)),
      thread_([this](const std::stop_token& stop) { RunRefreshLoop(stop); }) {}

std::shared_ptr<const ForecastResult> ForecastCache::GetLatest() {
  const std::scoped_lock lock(mutex_);
  is_refresh_requested_ = true;
  refresh_condition_.notify_one();
  return absl::Now() < expiry_time_ ? latest_ : std::make_shared<ForecastResult>();
}

void ForecastCache::RunRefreshLoop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (refresh_condition_.wait(lock, stop, [&] { return is_refresh_requested_; }) &&
         !stop.stop_requested()) {
    is_refresh_requested_ = false;
    lock.unlock();
    const absl::Time start_time = absl::Now();
    auto forecast = std::make_shared<ForecastResult>(FetchForecastResult(client_, stop));
    const absl::Duration refresh_delay =
        forecast->status.has_time() ? std::max(kMinForecastInterval, (absl::Now() - start_time) * 4)
                                    : kMinForecastInterval;
    lock.lock();
    latest_ = std::move(forecast);
    expiry_time_ = absl::Now() + refresh_delay + kForecastTtl;
    lock.unlock();
    client::SleepUntil(absl::Now() + refresh_delay, stop);
    lock.lock();
  }
}

}  // namespace allot::web
