#include "allot/server/forecast/forecaster.h"

#include <chrono>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/server/engine/engine.h"
#include "allot/server/engine/writer_query.h"
#include "allot/server/store/codec.h"

namespace allot::server {
namespace {

constexpr ClientId kForecasterClientId{1};

// While the state is unchanged, only an allocation past its end time or an unanswered offer can
// move an expected start, so a forecast may be reused for this long.
constexpr Duration kMaxCacheAge = std::chrono::seconds(10);

constexpr Duration kLeadershipCheckInterval = std::chrono::milliseconds(50);

// Collects the decoded records that affect scheduling.
class RecordCollector final : public Replica {
 public:
  explicit RecordCollector(std::vector<Changes>& records) : records_(records) {}

  void Reset() override {}
  absl::Status ApplyWrites(const Batch& batch) override {
    ALLOT_ASSIGN_OR_RETURN(records_.emplace_back(), decoder_.DecodeBatch(batch));
    return absl::OkStatus();
  }

  Revision revision() const { return decoder_.GetRevision(); }

 private:
  std::vector<Changes>& records_;
  Decoder decoder_;
};

absl::Status ScanSchedulingRecords(Store& store, Store::Visitor visit) {
  bool is_complete = false;
  const absl::Status status = store.Scan([&](absl::string_view key, absl::string_view value) {
    is_complete = !IsSchedulingKey(key);
    if (is_complete) return absl::CancelledError();
    return key == kTermKey ? absl::OkStatus() : visit(key, value);
  });
  return is_complete ? absl::OkStatus() : status;
}

}  // namespace

absl::StatusOr<Forecaster::VolatileState> Forecaster::QueryVolatileState() const {
  const auto query_state = [](WriterState& state) {
    return std::tuple(state.allocator.CountObjects(), state.allocator.GetUnavailableSet(),
                      state.allocator.GetHeuristicState());
  };
  ALLOT_ASSIGN_OR_RETURN(auto query_result,
                         SubmitQuery(engine_, kForecasterClientId, query_state).get());
  auto& [object_count, unavailable, heuristics] = query_result.value;
  if (object_count <= limits_.max_object_count)
    return VolatileState{query_result.revision, std::move(unavailable), std::move(heuristics)};
  return MakeError(Reason::kLimitExceeded,
                   absl::StrCat("the cluster is too large to forecast: it has ",
                                FormatCount(object_count, "object"),
                                ", and the server's --max-forecast-objects is ",
                                FormatWithCommas(limits_.max_object_count), "; raise that limit"));
}

absl::StatusOr<VersionedForecast<simulation::AllocatorSnapshot>> Forecaster::ReadSnapshot(
    const VolatileState& volatile_state) const {
  simulation::AllocatorSnapshot snapshot{.options = engine_.allocator_options(),
                                         .unavailable = volatile_state.unavailable,
                                         .heuristic_state = volatile_state.heuristics};
  RecordCollector collector(snapshot.records);
  ALLOT_RETURN_IF_ERROR(LoadReplica(
      collector, [&](Store::Visitor visit) { return ScanSchedulingRecords(store_, visit); }));
  snapshot.now = engine_.Now();
  return VersionedForecast<simulation::AllocatorSnapshot>{collector.revision(), snapshot.now,
                                                          std::move(snapshot)};
}

simulation::ForecastRunLimits Forecaster::MakeForecastBounds() const {
  const Time start_time = engine_.Now();
  return {.should_continue = [this, start_time, last_check_time = start_time]() mutable {
    const Time now = engine_.Now();
    if (now - start_time > limits_.timeout) return false;
    if (now - last_check_time < kLeadershipCheckInterval) return true;
    last_check_time = now;
    return engine_.CheckLeading().ok();
  }};
}

absl::StatusOr<Forecaster::SharedForecast> Forecaster::GetLatestForecast(Time request_time) {
  ALLOT_RETURN_IF_ERROR(engine_.CheckLeading());
  const Time now = engine_.Now();
  const bool is_recent = cached_forecast_ != nullptr &&
                         now - cached_forecast_->start_time < kMaxCacheAge + limits_.timeout;
  if (is_recent && request_time < cache_validation_time_) return cached_forecast_;

  ALLOT_ASSIGN_OR_RETURN(VolatileState volatile_state, QueryVolatileState());
  if (!is_recent || now - cached_forecast_->start_time >= kMaxCacheAge ||
      volatile_state.revision != cached_volatile_state_.revision ||
      volatile_state.unavailable != cached_volatile_state_.unavailable) {
    cached_forecast_.reset();
    ALLOT_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot(volatile_state));
    const simulation::ForecastRunLimits bounds = MakeForecastBounds();
    ALLOT_ASSIGN_OR_RETURN(Allocator copy,
                           simulation::CreateAllocatorFromSnapshot(snapshot.result));
    simulation::Forecast forecast = simulation::RunForecast(copy, snapshot.result, bounds);
    ALLOT_RETURN_IF_ERROR(engine_.CheckLeading());
    cached_forecast_ = std::make_shared<VersionedForecast<simulation::Forecast>>(
        snapshot.revision, snapshot.start_time, std::move(forecast));
    cached_volatile_state_ = std::move(volatile_state);
  }
  cache_validation_time_ = now;
  return cached_forecast_;
}

absl::StatusOr<VersionedForecast<simulation::WhatIfResult>> Forecaster::EvaluateWhatIf(
    absl::FunctionRef<absl::Status(Allocator&)> apply_change, bool notices_only) const {
  ALLOT_ASSIGN_OR_RETURN(const VolatileState volatile_state, QueryVolatileState());
  ALLOT_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot(volatile_state));
  const auto make_bounds = [&] {
    simulation::ForecastRunLimits bounds = MakeForecastBounds();
    bounds.notices_only = notices_only;
    return bounds;
  };
  ALLOT_ASSIGN_OR_RETURN(simulation::WhatIfResult result,
                         simulation::RunWhatIf(snapshot.result, apply_change, make_bounds));
  ALLOT_RETURN_IF_ERROR(engine_.CheckLeading());
  return VersionedForecast<simulation::WhatIfResult>{snapshot.revision, snapshot.start_time,
                                                     std::move(result)};
}

}  // namespace allot::server
