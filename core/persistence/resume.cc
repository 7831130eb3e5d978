// Allocator::Resume(), which ends the loading of records and starts the timers.

#include <algorithm>
#include <cstdint>

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/persistence/demand_persistence.h"
#include "allot/core/state/agents.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/notices.h"

namespace allot {

void Allocator::Resume(uint64_t term, Time now) {
  core::ClusterState& state = impl_->state;
  state.offers().set_term(term);
  state.AdvanceClock(now);
  for (const auto& [uid, framework] : state.frameworks())
    framework->last_activity_time = state.now();
  for (const auto& [uid, agent] : state.agents()) core::RecordHeartbeat(state, *agent);
  state.idempotency_cache().AdoptMigratedRecords(state.now() + kRequestIdRetention);
  state.role_tree().Resume(state.now());
  impl_->usage_accumulator.Resume();
  impl_->history.Resume();
  core::DemandPersistence(state, impl_->demand_scheduler).FinishLoading();
  core::RunDrainTimers(state);
  core::RunNoticeTimers(state);
  RequestFullCycle();
}

}  // namespace allot
