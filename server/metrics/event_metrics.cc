#include "allot/server/metrics/event_metrics.h"

#include <chrono>

namespace allot::server {
namespace {

prometheus::Histogram& AddDurationHistogram(prometheus::Registry& registry, const char* name,
                                            const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(
      {}, prometheus::Histogram::BucketBoundaries{
              1e-6, 2.5e-6, 5e-6,  1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3,
              5e-3, 0.01,   0.025, 0.05, 0.1,    0.25, 0.5,  1,      2.5,  5,    10});
}

double ToSeconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

EventMetrics::EventMetrics(const std::vector<std::string>& method_names)
    : sort_duration_(AddDurationHistogram(
          *registry_, "allot_sort_duration_seconds",
          "Time to update the fair-share ranking before an allocation cycle.")),
      cycle_duration_(
          AddDurationHistogram(*registry_, "allot_cycle_duration_seconds",
                               "Processing time of one allocation cycle, including its sort.")),
      commit_duration_(AddDurationHistogram(*registry_, "allot_commit_duration_seconds",
                                            "Time to make one batch of changes durable.")),
      committed_writes_(prometheus::BuildCounter()
                            .Name("allot_commit_writes_total")
                            .Help("Records written to or deleted from the store.")
                            .Register(*registry_)
                            .Add({})),
      calls_(prometheus::BuildCounter()
                 .Name("allot_rpcs_total")
                 .Help("Completed calls, by method and status code.")
                 .Register(*registry_)),
      methods_(method_names.size()) {
  auto& durations = prometheus::BuildHistogram()
                        .Name("allot_rpc_duration_seconds")
                        .Help("Time from request to response, by method.")
                        .Register(*registry_);
  const prometheus::Histogram::BucketBoundaries buckets = {1e-4,  2.5e-4, 1e-3, 2.5e-3, 0.01,
                                                           0.025, 0.1,    0.25, 1,      10};
  for (size_t i = 0; i < method_names.size(); ++i) {
    methods_[i].name = method_names[i];
    methods_[i].duration = &durations.Add({{"method", method_names[i]}}, buckets);
    GetOrCreateCounter(methods_[i], absl::StatusCode::kOk);
  }
}

void EventMetrics::OnSortFinished(Duration elapsed) { sort_duration_.Observe(ToSeconds(elapsed)); }

void EventMetrics::OnCycleFinished(Duration elapsed) {
  cycle_duration_.Observe(ToSeconds(elapsed));
}

void EventMetrics::OnCommitFinished(Duration elapsed, size_t write_count) {
  commit_duration_.Observe(ToSeconds(elapsed));
  committed_writes_.Increment(static_cast<double>(write_count));
}

void EventMetrics::OnCallFinished(int method, absl::StatusCode code, Duration elapsed) {
  methods_[method].duration->Observe(ToSeconds(elapsed));
  GetOrCreateCounter(methods_[method], code).Increment();
}

prometheus::Counter& EventMetrics::GetOrCreateCounter(MethodMetrics& method,
                                                      absl::StatusCode code) {
  std::atomic<prometheus::Counter*>& counter =
      method.counters_by_code.at(static_cast<size_t>(code));
  // The race is benign: Add() returns the same counter for the same labels.
  if (counter == nullptr) {
    counter = &calls_.Add({{"method", method.name}, {"code", absl::StatusCodeToString(code)}});
  }
  return *counter;
}

}  // namespace allot::server
