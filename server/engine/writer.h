#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/allocator.h"
#include "allot/server/base/clock.h"
#include "allot/server/engine/committer.h"
#include "allot/server/engine/fair_queue.h"
#include "allot/server/engine/observer.h"
#include "allot/server/stream/feed/feed_manager.h"
#include "allot/server/stream/watch/watch_manager.h"

namespace allot::server {

// Performs all allocator operations of one term, in iterations of at most a few milliseconds, so
// that calls, cycles and subscribers never wait long for each other. Never blocks or performs I/O.
class Writer {
 public:
  Writer(Allocator& allocator, uint64_t term, Revision revision, const Clock& clock,
         EngineMetricsObserver& metrics_observer, FeedLimits feed_limits, WatchLimits watch_limits);

  void EnqueueTask(std::unique_ptr<WriterTask> task) { queue_.PushTask(std::move(task)); }
  // Makes the next iteration run its tasks before any expired timers, because the tasks arrived
  // earlier and were deferred.
  void PrioritizeQueuedTasks() { run_tasks_first_ = true; }
  // Fires expired timers, runs queued tasks, runs one slice of a cycle if `can_run_cycle`, and
  // completes ready reads. Each step is time-limited.
  CommitBatch RunIteration(bool can_run_cycle);
  // Returns when RunIteration() next has work, which may be in the past. Returns nullopt if only a
  // new task can create work.
  std::optional<Time> GetNextIterationTime(bool can_run_cycle) const;
  // Returns the allocator's warnings that were not active at the previous call.
  std::vector<Warning> TakeNewWarnings();
  // Fails every queued task and pending read with `reason`. Called at the end of the term.
  void FailPending(const absl::Status& reason);

 private:
  void RunTasks(CommitBatch& commit_batch);
  void RunCycleSlice();
  // `table` is the FeedManager or the WatchManager.
  void CompleteReadyReads(auto& table, Time now, CommitBatch& commit_batch);

  Allocator& allocator_;
  const Clock& clock_;
  EngineMetricsObserver& metrics_observer_;
  FeedManager feeds_;
  WatchManager watches_;
  FairQueue queue_;
  Revision revision_;
  bool run_tasks_first_ = false;
  std::vector<Warning> warnings_;
  bool warnings_are_stale_ = true;
  std::optional<Duration> cycle_duration_;  // Set while a cycle is in progress.
};

}  // namespace allot::server
