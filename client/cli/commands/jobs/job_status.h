#pragma once

#include <optional>
#include <string>

#include "allot/client/cli/commands/jobs/job_client.h"

namespace allot::cli {

// The progress of a job, or of one array index.
struct JobStatus {
  ResolvedJob job;
  bool is_finished = false;
  // The run of the array index. For a whole job, the first run that has not succeeded, or else the
  // first run.
  std::optional<v1::Run> run;
};

// If `always_fetch_run` is false, `run` is fetched only for a finished job or an array index.
absl::StatusOr<JobStatus> FetchJobStatus(const JobClient& job_client, const std::string& id,
                                         bool always_fetch_run);

// Sleeps between two polls for 10% of the time since `start_time`, clamped to between 5 ms and 2 s.
void SleepWithBackoff(absl::Time start_time);

}  // namespace allot::cli
