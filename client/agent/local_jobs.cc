#include "allot/client/agent/local_jobs.h"

#include <poll.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "google/protobuf/util/time_util.h"

#include "allot/client/agent/subprocess.h"
#include "allot/client/process/process_tree.h"
#include "allot/core/base/status_macros.h"

namespace allot::agent {
namespace {

using CommandType = process::SupervisorCommand::Type;

// How long the agent stays unhealthy after a job fails to start because of a machine failure.
constexpr absl::Duration kMachineFailureBackoff = absl::Seconds(30);
// How long a job may take to exit after SIGKILL before the agent becomes unhealthy.
constexpr absl::Duration kKillTimeout = absl::Seconds(30);

// Returns false if the write fails. A dead or stuck supervisor is detected elsewhere.
bool SendSupervisorCommand(const process::UniqueFd& command_fd,
                           process::SupervisorCommand command) {
  return write(command_fd.get(), &command, sizeof command) > 0;
}

bool HasLostReader(const process::UniqueFd& command_fd) {
  pollfd poll_fd{command_fd.get()};
  return poll(&poll_fd, 1, 0) > 0;
}

LocalJobs::JobResult MakeFinishedResult(int exit_code, const std::string& message) {
  v1::Outcome outcome;
  outcome.set_exit_code(exit_code);
  outcome.set_message(ExtractFirstLine(message));
  return {outcome, absl::StrCat("exit code ", exit_code, message.empty() ? "" : ": ", message)};
}

// A job that exits after a notice is requeued even if its exit code is 0, because it may only have
// saved a checkpoint.
LocalJobs::JobResult ToJobResult(const std::optional<JobExitStatus>& job_status) {
  using enum process::ExitStatus::Cause;
  if (!job_status) return {.reason = "the job's supervisor was killed"};
  switch (job_status->exit_status.cause) {
    case kSelfExit:
      return MakeFinishedResult(job_status->exit_status.exit_code, job_status->message);
    case kTimeLimit:
      return MakeFinishedResult(process::kTimedOut, "time limit exceeded");
    case kLeaseExpired:
      return {.reason = "killed because its lease expired while the server was unreachable"};
    case kMachineFailure:
      return {.reason = job_status->message.empty() ? "cannot start the job's process"
                                                    : job_status->message,
              .is_machine_failure = true};
    default:
      return {.reason = "reclaimed"};
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalJobs>> LocalJobs::Open(JobEnvironment job_environment) {
  auto jobs = std::make_unique<LocalJobs>(std::move(job_environment));
  ALLOT_ASSIGN_OR_RETURN(jobs->launcher_, Launcher::Start(jobs->job_environment_));
  for (const Uid uid : jobs->job_environment_.state_directory.ListJobs()) {
    ALLOT_ASSIGN_OR_RETURN(jobs->jobs_[uid].command_fd,
                           jobs->job_environment_.state_directory.OpenCommandFifo(uid));
  }
  return jobs;
}

std::vector<Uid> LocalJobs::ListUids() const {
  const auto uids = std::views::keys(jobs_);
  return {uids.begin(), uids.end()};
}

std::vector<int> LocalJobs::ListCommandFds() const {
  std::vector<int> command_fds;
  for (const auto& [uid, job] : jobs_) {
    if (job.command_fd.is_open()) command_fds.push_back(job.command_fd.get());
  }
  return command_fds;
}

bool LocalJobs::HasTerminatingJobs() const {
  return std::ranges::any_of(jobs_,
                             [](const auto& entry) { return entry.second.killed_at.has_value(); });
}

bool LocalJobs::HasUnkillableJob() const {
  return std::ranges::any_of(jobs_, [](const auto& entry) {
    return entry.second.killed_at && process::GetUptime() - *entry.second.killed_at > kKillTimeout;
  });
}

std::string LocalJobs::GetHealthProblem() const {
  if (HasUnkillableJob()) {
    return "a job has not exited " + absl::FormatDuration(kKillTimeout) +
           " after SIGKILL; check for processes in uninterruptible sleep";
  }
  return process::GetUptime() - last_failure_time_ < kMachineFailureBackoff
             ? "a job failed to start: " + last_failure_message_
             : "";
}

absl::Status LocalJobs::StartJob(const JobPlan& plan, absl::Duration lease_deadline) {
  absl::Status launch_status = launcher_->LaunchJob(plan, lease_deadline);
  if (absl::IsUnavailable(launch_status)) return launch_status;
  if (!launch_status.ok()) {
    const std::string reason = ExtractFirstLine(launch_status.message());
    RecordResult(plan.uid, absl::IsInvalidArgument(launch_status)
                               ? MakeFinishedResult(process::kRunFailed, reason)
                               : JobResult{.reason = reason, .is_machine_failure = true});
    return absl::OkStatus();
  }
  Job& job = jobs_[plan.uid];
  job.last_notice_command = {CommandType::kWithdrawNotice};
  ALLOT_ASSIGN_OR_RETURN(job.command_fd,
                         job_environment_.state_directory.OpenCommandFifo(plan.uid));
  return absl::OkStatus();
}

void LocalJobs::RecordResult(Uid uid, JobResult result) {
  if (result.is_machine_failure) {
    last_failure_message_ = result.reason;
    last_failure_time_ = process::GetUptime();
  }
  jobs_[uid].result = std::move(result);
}

void LocalJobs::RenewLeases(absl::Duration lease_deadline) {
  for (const auto& [uid, job] : jobs_) {
    SendSupervisorCommand(job.command_fd,
                          {CommandType::kRenewLease, absl::ToInt64Nanoseconds(lease_deadline)});
  }
}

void LocalJobs::ForwardNotice(const v1::Allocation& allocation) {
  const auto found = jobs_.find(Uid{allocation.uid()});
  if (found == jobs_.end()) return;
  process::SupervisorCommand command{CommandType::kWithdrawNotice};
  if (const v1::Notice& notice = allocation.notice(); allocation.has_notice()) {
    command = {notice.reason() == v1::Notice::REASON_TIME_LIMIT ? CommandType::kTimeLimitNotice
                                                                : CommandType::kNotice,
               google::protobuf::util::TimeUtil::TimestampToNanoseconds(notice.deadline())};
  }
  Job& job = found->second;
  if (job.last_notice_command != command && SendSupervisorCommand(job.command_fd, command))
    job.last_notice_command = command;
}

void LocalJobs::KillJob(Uid uid) {
  if (!HasJob(uid)) return;
  Job& job = jobs_.at(uid);
  if (!job.killed_at) job.killed_at = process::GetUptime();
  SendSupervisorCommand(job.command_fd, {CommandType::kKill});
}

void LocalJobs::ReapFinishedJobs() {
  for (const Uid uid : ListUids()) {
    Job& job = jobs_.at(uid);
    if (HasLostReader(job.command_fd)) job.command_fd = process::UniqueFd();
    if (!job.result && !job.command_fd.is_open() &&
        job_environment_.cgroups.KillAndRemoveCgroup(uid)) {
      // If the supervisor and the launcher were both killed, the environment marker is the only way
      // to find the job's remaining processes.
      const std::optional<JobExitStatus> job_status =
          job_environment_.state_directory.ReadExitStatus(uid);
      if (job_status || !process::KillProcessesWithEnvironmentEntry(
                            job_environment_.state_directory.GetEnvironmentMarker(uid)))
        RecordResult(uid, ToJobResult(job_status));
    }
    if (job.result && job.killed_at) RemoveJob(uid);
  }
}

std::map<Uid, LocalJobs::JobResult> LocalJobs::GetFinishedJobs() const {
  std::map<Uid, JobResult> results;
  for (const auto& [uid, job] : jobs_) {
    if (job.result) results.emplace(uid, *job.result);
  }
  return results;
}

void LocalJobs::RemoveJob(Uid uid) {
  job_environment_.state_directory.RemoveJobFiles(uid);
  jobs_.erase(uid);
}

}  // namespace allot::agent
