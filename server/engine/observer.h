#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"

#include "allot/core/ids.h"

namespace allot::server {

// Receives the durations of engine operations. Called on the engine's threads; must return quickly.
class EngineMetricsObserver {
 public:
  virtual ~EngineMetricsObserver() = default;

  virtual void OnSortFinished(Duration /*elapsed*/) {}
  // Reports the total time of one cycle, excluding the calls that ran between its slices.
  virtual void OnCycleFinished(Duration /*elapsed*/) {}
  virtual void OnCommitFinished(Duration /*elapsed*/, size_t /*writes*/) {}
};

// Receives leadership changes. Called on the writer thread.
class LeadershipListener {
 public:
  virtual ~LeadershipListener() = default;

  // Called when the state is loaded and the server at `leader` is the leader.
  virtual void OnStandby(const std::string& /*leader*/) {}
  // Called when the engine starts accepting tasks.
  virtual void OnLeadershipAcquired(uint64_t /*term*/) {}
  // Called when an allocator warning becomes active in the current term.
  virtual void OnWarning(const std::string& /*message*/) {}
  // Called when the engine stops accepting tasks. `reason` is OK after Engine::Stop().
  virtual void OnLeadershipLost(const absl::Status& /*reason*/) {}
};

}  // namespace allot::server
