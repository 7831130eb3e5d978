#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/process/job_supervisor.h"
#include "allot/client/process/unique_fd.h"
#include "allot/core/ids.h"

namespace allot::agent {

struct JobExitStatus {
  process::ExitStatus exit_status;
  std::string message;  // Why the job could not start or was killed. Often empty.
};

// The directory that the daemon shares with the job supervisors. Files are named by the uid of the
// job's allocation. `UID.orders` is a FIFO for SupervisorCommands; it exists from before the job
// starts until its result is reported, and has a reader while the supervisor is alive. `UID.ending`
// holds the exit status. Nothing is synced to disk, because a machine crash also loses the
// allocations.
class StateDirectory {
 public:
  // Creates the directory if it is missing, and takes an exclusive lock that child processes
  // inherit.
  static absl::StatusOr<StateDirectory> Open(const std::filesystem::path& path);

  std::vector<Uid> ListJobs() const;
  // Returns the supervisor's end of a new FIFO. It is opened read-write, so reads never see end of
  // file.
  absl::StatusOr<process::UniqueFd> CreateCommandFifo(Uid job_uid) const;
  // Returns the daemon's non-blocking write end of the FIFO. poll() reports an error on it once the
  // supervisor has exited. If the supervisor has already exited, the result is not open.
  absl::StatusOr<process::UniqueFd> OpenCommandFifo(Uid job_uid) const;

  // Returns a NAME=VALUE environment entry that is unique to the job.
  std::string GetEnvironmentMarker(Uid job_uid) const;

  void WriteExitStatus(Uid job_uid, const JobExitStatus& job_status) const;
  // Returns nullopt if the supervisor was killed before it wrote the status.
  std::optional<JobExitStatus> ReadExitStatus(Uid job_uid) const;
  void RemoveJobFiles(Uid job_uid) const;

 private:
  StateDirectory(std::filesystem::path path, process::UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path GetJobFilePath(Uid job_uid, const char* extension) const;

  std::filesystem::path path_;
  process::UniqueFd lock_;
};

}  // namespace allot::agent
