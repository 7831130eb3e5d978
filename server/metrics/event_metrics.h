#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

#include "allot/server/engine/observer.h"
#include "allot/server/rpc/call_observer.h"

namespace allot::server {

// Metrics that are updated on each event rather than at scrape time. Thread-safe.
class EventMetrics final : public EngineMetricsObserver, public CallObserver {
 public:
  // `method_names` maps the method index passed to OnCallFinished() to a name.
  explicit EventMetrics(const std::vector<std::string>& method_names);

  void OnSortFinished(Duration elapsed) override;
  void OnCycleFinished(Duration elapsed) override;
  void OnCommitFinished(Duration elapsed, size_t write_count) override;
  void OnCallFinished(int method, absl::StatusCode code, Duration elapsed) override;

  const std::shared_ptr<prometheus::Registry>& registry() const { return registry_; }

 private:
  struct MethodMetrics {
    std::string name;
    prometheus::Histogram* duration = nullptr;
    // Indexed by status code. Each counter is created on first use.
    std::array<std::atomic<prometheus::Counter*>, 17> counters_by_code{};
  };

  prometheus::Counter& GetOrCreateCounter(MethodMetrics& method, absl::StatusCode code);

  const std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  prometheus::Histogram& sort_duration_;
  prometheus::Histogram& cycle_duration_;
  prometheus::Histogram& commit_duration_;
  prometheus::Counter& committed_writes_;
  prometheus::Family<prometheus::Counter>& calls_;
  std::vector<MethodMetrics> methods_;
};

}  // namespace allot::server
