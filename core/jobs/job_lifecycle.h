#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"

#include "allot/core/containers/timer_heap.h"
#include "allot/core/jobs/job.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Makes all state transitions of jobs: starts, ends and retries their runs, resolves their
// dependencies, and expires them. Marks changed runs as dirty. Has no dependency on queues or
// placement.
class JobLifecycle {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // The job's status was updated, which may change how many of its runs can start.
    virtual void OnJobStatusChanged(const Job& job) = 0;
    // The job is about to finish with `run_count` runs that never started.
    virtual void OnRunsAbandoned(const Job& job, uint32_t run_count) = 0;
  };

  JobLifecycle(ClusterState& state, Observer& observer) : state_(state), observer_(observer) {}

  size_t started_run_count() const { return started_run_count_; }
  // A job expires `keep_finished` after it has finished.
  Time GetNextExpiryTime() const { return expiries_.GetNextDeadline(); }
  // Returns null if no job has expired.
  const Job* PopExpired() { return expiries_.PopExpired(state_.now()); }

  // Registers the dependencies of a new job. `find_job` returns the job of each dependency.
  void AddJob(Job& job, absl::FunctionRef<const Job&(const DemandId&)> find_job);
  // Call before `job` is destroyed. If `job` is unfinished, its dependents treat it as a failed
  // dependency.
  void RemoveJob(Job& job);
  // Cancels the pending runs, and requests the release of `units` by `deadline`. No run may be
  // offered.
  void CancelJob(Job& job, const IntrusiveList<Allocation, &Allocation::demand_link>& units,
                 Time deadline);
  // Finishes or reopens `job` according to its spec and runs, and then updates its dependents
  // transitively.
  void UpdateStatus(Job& job);

  // See the JobArrayState methods of the same names.
  static RunTry TakeNextRun(Job& job) { return job.runs_.TakeNextRun(); }
  static void RequeueRun(Job& job, uint32_t index) { job.runs_.RequeueRun(index); }
  void OnUnitStarted(Job& job, const Allocation& unit);
  void OnUnitPreempted(Job& job, const Allocation& unit);
  // `outcome` is absent unless the unit's work has finished.
  void OnUnitEnded(Job& job, const Allocation& unit, Lost::Cause cause,
                   const std::optional<RunOutcome>& outcome);

  // While records are loaded, they alone determine the status of each job, so no job is linked to
  // its dependencies. ResumeJob() restores those links and the expiry timer.
  void BeginLoading() { dependents_.clear(); }
  static void LoadStatus(Job& job, const JobStatus& status) { job.status_ = status; }
  void LoadRun(Job& job, const Run& run);
  // Like RemoveJob(), but affects no other job and marks nothing as dirty.
  void UnloadJob(Job& job);
  void ResumeJob(Job& job);

 private:
  // Call when `job` has finished or is being removed. Returns the jobs that depended on it.
  std::vector<Job*> ResolveDependents(const Job& job);
  void UnregisterDependencies(Job& job);
  void ScheduleExpiry(Job& job);
  void MarkRunDirty(const Job& job, uint32_t index) {
    state_.MarkDirty(&DirtyKeys::runs, {job.uid_, index});
  }

  ClusterState& state_;
  Observer& observer_;
  size_t started_run_count_ = 0;
  // Keyed by the uids of the dependency and of the dependent.
  absl::btree_map<std::pair<Uid, Uid>, Job*> dependents_;
  TimerHeap<Job, &Job::expiry_timer_> expiries_;
};

}  // namespace allot::core
