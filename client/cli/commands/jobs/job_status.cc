#include "allot/client/cli/commands/jobs/job_status.h"

#include <algorithm>

#include "absl/time/clock.h"

#include "allot/client/frontend/job_demand.h"
#include "allot/core/base/status_macros.h"

namespace allot::cli {

absl::StatusOr<JobStatus> FetchJobStatus(const JobClient& job_client, const std::string& id,
                                         bool always_fetch_run) {
  JobStatus job_status;
  ALLOT_ASSIGN_OR_RETURN(job_status.job, job_client.FindJob(id));
  const ResolvedJob& job = job_status.job;
  job_status.is_finished = frontend::HasFinished(job.demand);
  if (!job_status.is_finished && !always_fetch_run && !job.array_index) return job_status;

  ALLOT_ASSIGN_OR_RETURN(const std::vector<v1::Run> runs, job_client.FetchRuns(job.demand));
  auto found = std::ranges::find_if(runs, [&](const v1::Run& run) {
    return job.array_index ? run.index() == job.run_index : run.state() != v1::Run::STATE_SUCCEEDED;
  });
  if (found == runs.end() && !job.array_index) found = runs.begin();
  if (found == runs.end()) return job_status;
  job_status.run = *found;
  job_status.is_finished |= job.array_index && found->state() != v1::Run::STATE_PENDING &&
                            found->state() != v1::Run::STATE_RUNNING;
  return job_status;
}

void SleepWithBackoff(absl::Time start_time) {
  absl::SleepFor(
      std::clamp((absl::Now() - start_time) / 10, absl::Milliseconds(5), absl::Seconds(2)));
}

}  // namespace allot::cli
