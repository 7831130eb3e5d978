#include <cstring>

#include "absl/time/clock.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/jobs/job_status.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/job_demand.h"
#include "allot/client/frontend/queue_rows.h"
#include "allot/client/process/job_supervisor.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"

namespace allot::cli {
namespace {

// Returns the shell-style exit code, and a failure message that is empty on success.
std::pair<int, std::string> ComputeJobExitStatus(const JobStatus& final_status) {
  const v1::Demand& job = final_status.job.demand;
  const v1::Run run = final_status.run.value_or(v1::Run());
  const auto indexes = agent::ArrayIndexes::Parse(frontend::GetJobLabel(job, kArrayLabel));
  const std::string job_name = "job " + job.id();
  const std::string run_name =
      final_status.run && indexes.ok()
          ? absl::StrCat(job_name, "_", indexes->GetArrayIndex(run.index()).value_or(0))
          : job_name;
  if (run.state() == v1::Run::STATE_FAILED) {
    const int code = run.outcome().exit_code();
    const std::string& message = run.outcome().message();
    const char* signal_name = code > 128 ? sigabbrev_np(code - 128) : nullptr;
    return {code > 0 && code < 256 ? code : 1,
            absl::StrCat(run_name, " failed with exit code ", code,
                         signal_name != nullptr ? absl::StrCat(" (SIG", signal_name, ")") : "",
                         job.spec().gang_size() > 1 ? "" : " on agent " + QuoteText(run.agent_id()),
                         message.empty() ? "" : ": ", message)};
  }
  if (run.state() == v1::Run::STATE_LOST) {
    return {process::kRunFailed, run_name +
                                     " was preempted or lost its machine on its last try; resubmit "
                                     "it with a higher --max-tries"};
  }
  if (final_status.job.array_index ? run.state() == v1::Run::STATE_SUCCEEDED
                                   : job.state() == v1::DEMAND_STATE_SUCCEEDED)
    return {0, ""};
  const std::string& failed_dependency_id = job.progress().failed_dependency_id();
  return {process::kRunFailed,
          failed_dependency_id.empty()
              ? job_name + " was cancelled"
              : absl::StrCat(job_name, " never started because its dependency, job ",
                             failed_dependency_id, ", did not succeed")};
}

// Returns the entry that `allot queue` would show, with the run that determines the exit code.
v1::JobEntry BuildFinalJobEntry(const JobStatus& final_status) {
  v1::JobEntry entry = frontend::BuildJobQueue({.jobs = {final_status.job.demand}}).entries(0);
  if (final_status.run) *entry.add_runs() = *final_status.run;
  return entry;
}

absl::Status WaitForJobs(Invocation& invocation, const std::vector<std::string>& ids) {
  invocation.set_exit_code(process::kRunFailed);
  ALLOT_ASSIGN_OR_RETURN(const JobClient job_client,
                         JobClient::Create(invocation, /*retry_on_outage=*/true));
  for (const std::string& id : ids) ALLOT_RETURN_IF_ERROR(job_client.FindJob(id).status());
  const absl::Time start_time = absl::Now();
  int first_failure_code = 0;
  for (const std::string& id : ids) {
    absl::StatusOr<JobStatus> job_status;
    while ((job_status = FetchJobStatus(job_client, id, /*always_fetch_run=*/false)).ok() &&
           !job_status->is_finished)
      SleepWithBackoff(start_time);
    ALLOT_RETURN_IF_ERROR(job_status.status());
    const auto [code, message] = ComputeJobExitStatus(*job_status);
    if (invocation.IsJsonOutput()) invocation.console().PrintJson(BuildFinalJobEntry(*job_status));
    if (code != 0) invocation.console().PrintInfo(message);
    if (first_failure_code == 0) first_failure_code = code;
  }
  invocation.set_exit_code(first_failure_code);
  return absl::OkStatus();
}

}  // namespace

void DefineWait(Command& command) {
  command.SetHelp(
      {"allot wait 12", "allot wait 12_5 14"},
      "The exit code is 124 if the job exceeded its duration, 126 if its program could not be "
      "executed, and 127 if its program was not found. It is 125 if the job has no exit code, for "
      "example because it was cancelled, or if this command itself fails.\n"
      "Waiting continues across server restarts.");
  command
      .AddArgument("ID", &command.SetHandler(WaitForJobs),
                   "A job ID, or ID_INDEX for one index of an array.")
      .MarkAsRepeated();
}

}  // namespace allot::cli
