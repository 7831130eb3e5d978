#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

#include "allot/core/ids.h"

namespace allot::agent {

// A value of 0 means unlimited.
struct JobLimits {
  int64_t memory_bytes = 0;
  int64_t millicpus = 0;
};

// A cgroup v2 directory that contains one child cgroup per job. A default-constructed instance is a
// no-op.
class Cgroups {
 public:
  // Creates `directory` if it is missing, and enables the memory and cpu controllers where
  // available.
  static absl::StatusOr<Cgroups> Open(const std::filesystem::path& directory);

  // Returns a log message that states which limits are enforced on jobs.
  std::string DescribeEnforcement() const;

  // Creates the job's cgroup with `limits`, and moves the calling process into it.
  absl::Status CreateAndJoinCgroup(Uid job_uid, JobLimits limits) const;
  bool WasOomKilled(Uid job_uid) const;
  // Removes the cgroup of `job_uid` if it is empty, and otherwise kills its processes. Returns true
  // once the cgroup has no processes.
  bool KillAndRemoveCgroup(Uid job_uid) const;

 private:
  std::filesystem::path GetJobPath(Uid job_uid) const;

  std::filesystem::path directory_;
  bool has_memory_controller_ = false;
  bool has_cpu_controller_ = false;
};

}  // namespace allot::agent
