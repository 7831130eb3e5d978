#pragma once

#include <set>
#include <string>
#include <vector>

#include "allot/client/agent/allocation_watcher.h"
#include "allot/client/agent/local_jobs.h"
#include "allot/client/agent/log.h"

namespace allot::agent {

// Reconciles the jobs on this machine with the agent's allocations. Each round consists of
// PrepareRound(), a heartbeat that lists ListUidsToConfirm(), and CompleteRound() with the
// heartbeat's response.
//
// A job starts only after a heartbeat has confirmed its allocation, and is killed when the lease
// from the latest response expires. So a job never runs on two machines at once.
class JobReconciler {
 public:
  JobReconciler(LocalJobs& jobs, client::Client client, std::string agent_id,
                const EventFd& wakeup_event, Logger log);

  // Forwards notices to jobs, releases finished jobs, and fetches the payloads of jobs to start.
  absl::Status PrepareRound(const v1::Resources& agent_total, const client::CallOptions& options);
  // Returns true if a heartbeat should be sent now instead of at the next interval.
  bool ShouldSendHeartbeat() const { return !pending_starts_.empty() || has_new_missing_uids_; }
  std::vector<Uid> ListUidsToConfirm() const;
  // Kills the jobs in `ended_uids`, renews the others until `lease_deadline` (in GetUptime() time),
  // and starts the pending jobs. An error is fatal.
  absl::Status CompleteRound(const std::vector<Uid>& ended_uids, absl::Duration lease_deadline,
                             bool can_start_jobs);
  // Call when the agent has lost all its allocations. The server may then reuse their uids.
  void KillAllJobs();

  LocalJobs& jobs() { return jobs_; }

 private:
  absl::Status ReleaseFinishedJobs(const client::CallOptions& options);
  absl::Status SendRelease(const v1::ReleaseRequest& request, const client::CallOptions& options);
  absl::Status PlanJobStarts(const v1::Resources& agent_total, const client::CallOptions& options);
  void RejectJob(Uid uid, const absl::Status& error);

  LocalJobs& jobs_;
  const client::Client client_;
  const std::string agent_id_;
  const EventFd& wakeup_event_;
  const Logger log_;
  AllocationWatcher allocation_watcher_;

  AllocationsByUid allocations_;  // Snapshot taken at the start of this round.
  std::vector<JobPlan> pending_starts_;
  // Allocations that are known to have ended but are still in `allocations_`.
  std::set<Uid> ended_uids_;
  // Local jobs that are missing from `allocations_` and have already triggered a heartbeat.
  std::set<Uid> missing_uids_;
  bool has_new_missing_uids_ = false;
};

}  // namespace allot::agent
