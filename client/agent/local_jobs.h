#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/agent/launcher.h"
#include "allot/v1/runs.pb.h"

namespace allot::agent {

// Tracks the jobs on this machine from their start until RemoveJob(). Makes no RPCs.
class LocalJobs {
 public:
  // Describes how to release the allocation of a finished job.
  struct JobResult {
    std::optional<v1::Outcome> outcome;  // If nullopt, the run is requeued.
    std::string reason;
    bool is_machine_failure = false;
  };

  // Starts the launcher, and recovers the jobs of a previous daemon from the state directory.
  // Forks, so it must be called before any thread starts.
  static absl::StatusOr<std::unique_ptr<LocalJobs>> Open(JobEnvironment job_environment);
  explicit LocalJobs(JobEnvironment job_environment)
      : job_environment_(std::move(job_environment)) {}

  bool HasJob(Uid uid) const { return jobs_.contains(uid); }
  std::vector<Uid> ListUids() const;
  // Returns the write end of each running job's command FIFO, which loses its reader when the job
  // ends.
  std::vector<int> ListCommandFds() const;
  // Returns true if a killed job has not exited yet. It may still use resources that the server
  // considers free.
  bool HasTerminatingJobs() const;
  // Returns true if a job has not exited within kKillTimeout of SIGKILL.
  bool HasUnkillableJob() const;
  // Returns the reason why this machine should not be granted work now, or an empty string.
  std::string GetHealthProblem() const;
  bool CanStartJobs() const { return !launcher_->HasExited(); }

  // After an error it is unknown whether the job is running. The next daemon recovers that state.
  absl::Status StartJob(const JobPlan& plan, absl::Duration lease_deadline);
  // Records a job's result. The job need not have been started.
  void RecordResult(Uid uid, JobResult result);
  void RenewLeases(absl::Duration lease_deadline);
  void ForwardNotice(const v1::Allocation& allocation);
  // Kills job `uid`. ReapFinishedJobs() removes the job once its processes have exited.
  void KillJob(Uid uid);

  // Detects the jobs that have exited, and records their results.
  void ReapFinishedJobs();
  // Returns the results of the finished jobs that have not been removed yet.
  std::map<Uid, JobResult> GetFinishedJobs() const;
  void RemoveJob(Uid uid);

 private:
  struct Job {
    process::UniqueFd command_fd;  // Open while the job's supervisor is alive.
    // The last notice or withdrawal sent to the supervisor. nullopt for a job recovered from a
    // previous daemon.
    std::optional<process::SupervisorCommand> last_notice_command;
    std::optional<absl::Duration> killed_at;  // In GetUptime() time.
    std::optional<JobResult> result;
  };

  JobEnvironment job_environment_;
  std::unique_ptr<Launcher> launcher_;
  std::map<Uid, Job> jobs_;
  std::string last_failure_message_;
  absl::Duration last_failure_time_ = -absl::InfiniteDuration();
};

}  // namespace allot::agent
