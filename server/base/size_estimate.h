#pragma once

#include <cstddef>
#include <vector>

#include "allot/core/events.h"
#include "allot/core/explanation.h"
#include "allot/core/history.h"
#include "allot/core/records.h"
#include "allot/core/usage.h"
#include "allot/core/views.h"

// EstimateSize() returns a conservative estimate of a view's size in bytes, in memory or
// serialized. Pages and backlogs are limited by this estimate, so the writer never has to render a
// message.
namespace allot::server {

size_t EstimateSize(const AgentView& agent);
size_t EstimateSize(const AllocationView& allocation);
size_t EstimateSize(const DemandView& demand);
size_t EstimateSize(const Event& event);
size_t EstimateSize(const Explanation& explanation);
size_t EstimateSize(const FrameworkView& framework);
size_t EstimateSize(const HistoryEntry& entry);
size_t EstimateSize(const HoldingView& grant);
size_t EstimateSize(const OfferView& offer);
size_t EstimateSize(const RoleView& role);
size_t EstimateSize(const PayloadRecord& record);
size_t EstimateSize(const Run& run);
size_t EstimateSize(const UsagePage& page);
size_t EstimateSize(const UsageRow& row);
size_t EstimateSize(const VolumesView& volumes);

template <typename View>
  requires requires(const View& view) { EstimateSize(view); }
size_t EstimateSize(const std::vector<View>& views) {
  size_t bytes = 0;
  for (const View& view : views) bytes += EstimateSize(view);
  return bytes;
}

template <typename View>
size_t EstimateSize(const Page<View>& page) {
  return EstimateSize(page.items);
}

}  // namespace allot::server
