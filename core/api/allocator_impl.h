#pragma once

#include <utility>

#include "allot/core/accounting/history_log.h"
#include "allot/core/accounting/usage_accumulator.h"
#include "allot/core/api/change_tracker.h"
#include "allot/core/offers/open_offers.h"
#include "allot/core/scheduler/demand_scheduler.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// The data members of Allocator (pimpl).
struct AllocatorImpl {
  AllocatorImpl(Options options, Time now)
      : state(std::move(options), now),
        usage_accumulator(state),
        history(state),
        open_offers(state),
        demand_scheduler(state),
        change_tracker(state, demand_scheduler) {}

  ClusterState state;
  UsageAccumulator usage_accumulator;
  HistoryLog history;
  OpenOffers open_offers;
  DemandScheduler demand_scheduler;
  ChangeTracker change_tracker;
};

}  // namespace allot::core
