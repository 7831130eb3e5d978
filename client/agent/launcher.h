#pragma once

#include <sys/types.h>

#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/agent/job_supervisor_main.h"

namespace allot::agent {

// A helper process that forks a supervisor for each job. The daemon cannot fork safely because it
// has threads, and executing this program again for each job would cost ten times as much.
class Launcher {
 public:
  // Forks, so it must be called before any thread starts. The launcher process exits when this
  // object is destroyed; supervisors keep running.
  static absl::StatusOr<std::unique_ptr<Launcher>> Start(const JobEnvironment& job_environment);

  Launcher(pid_t pid, process::UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}
  ~Launcher();

  // `lease_deadline` is the GetUptime() value at which the job is killed unless the lease is
  // renewed. Returns Unavailable if the launcher process has exited, in which case the job may have
  // started. After any other error the job has not started.
  absl::Status LaunchJob(const JobPlan& plan, absl::Duration lease_deadline);
  bool HasExited() const;

 private:
  const pid_t pid_;
  process::UniqueFd socket_;
};

}  // namespace allot::agent
