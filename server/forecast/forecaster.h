#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

#include "allot/core/simulation/what_if.h"
#include "allot/server/base/types.h"
#include "allot/server/forecast/forecast_limits.h"

namespace allot::server {

class Engine;
class Store;

// A simulation result, with the revision and time of the state that it started from.
template <typename Result>
struct VersionedForecast {
  Revision revision = 0;
  Time start_time;
  Result result;
};

// Computes forecasts on the caller's thread. It copies the allocator from the store, so the writer
// only has to supply the state that is not persisted.
class Forecaster {
 public:
  using SharedForecast = std::shared_ptr<const VersionedForecast<simulation::Forecast>>;

  Forecaster(Engine& engine, Store& store, ForecastLimits limits)
      : engine_(engine), store_(store), limits_(limits) {}

  // Returns a forecast that reflects every change made before `request_time`. Reuses the cached
  // forecast if it is recent enough, so queued calls share a result. Not thread-safe.
  absl::StatusOr<SharedForecast> GetLatestForecast(Time request_time);

  // Thread-safe.
  absl::StatusOr<VersionedForecast<simulation::WhatIfResult>> EvaluateWhatIf(
      absl::FunctionRef<absl::Status(Allocator&)> apply_change, bool notices_only) const;

 private:
  // State that is not persisted and must be read from the writer.
  struct VolatileState {
    Revision revision = 0;
    UnavailableSet unavailable;
    HeuristicState heuristics;
  };

  // Blocks until all earlier changes are in the store.
  absl::StatusOr<VolatileState> QueryVolatileState() const;
  absl::StatusOr<VersionedForecast<simulation::AllocatorSnapshot>> ReadSnapshot(
      const VolatileState& volatile_state) const;
  simulation::ForecastRunLimits MakeForecastBounds() const;

  Engine& engine_;
  Store& store_;
  const ForecastLimits limits_;

  SharedForecast cached_forecast_;
  VolatileState cached_volatile_state_;
  Time cache_validation_time_;  // `cached_forecast_` reflects every change made before this time.
};

}  // namespace allot::server
