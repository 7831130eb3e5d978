#pragma once

#include <vector>

#include "absl/status/status.h"
#include "prometheus/collectable.h"
#include "prometheus/metric_family.h"

namespace allot::server {

class AccessControl;
class AdmissionController;
class Engine;

// Collects the series that are read from the allocator on each scrape. It queries the writer one
// small page at a time as an ordinary client, and builds the series on the scrape thread.
class StateCollector final : public prometheus::Collectable {
 public:
  StateCollector(Engine& engine, const AdmissionController& admission, const AccessControl& access,
                 bool per_framework)
      : engine_(engine), admission_(admission), access_(access), per_framework_(per_framework) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  absl::Status CollectState(std::vector<prometheus::MetricFamily>& families) const;

  Engine& engine_;
  const AdmissionController& admission_;
  const AccessControl& access_;
  const bool per_framework_;
};

}  // namespace allot::server
