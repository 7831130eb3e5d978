#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/jobs/job_status.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/process/job_supervisor.h"
#include "allot/client/process/unique_fd.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

// The maximum delay between a job's start and its log becoming visible on a shared file system.
constexpr absl::Duration kLogVisibilityTimeout = absl::Seconds(5);

absl::StatusOr<std::string> FindLogPath(const JobClient& job_client, const ResolvedJob& job,
                                        uint32_t rank) {
  ALLOT_ASSIGN_OR_RETURN(const v1::JobPayload payload, job_client.FetchPayload(job.demand));
  if (!payload.array().empty() && !job.array_index) {
    return absl::InvalidArgumentError(absl::StrCat(
        "job ", job.demand.id(), " is an array with indexes ", QuoteText(payload.array()),
        "; select one index with ", job.demand.id(), "_INDEX"));
  }
  if (rank >= job.demand.spec().gang_size()) {
    return absl::InvalidArgumentError(absl::StrCat("--rank ", rank, " is out of range for job ",
                                                   job.demand.id(), "; expected 0 to ",
                                                   job.demand.spec().gang_size() - 1));
  }
  return agent::ResolveLogPath(payload, {job.demand.id(), job.array_index, rank});
}

// Returns a closed descriptor if `path` does not exist.
absl::StatusOr<process::UniqueFd> OpenLog(const std::string& path) {
  process::UniqueFd log(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (!log.is_open() && errno == ENOENT) return log;
  struct stat file_stat{};
  if (!log.is_open() || fstat(log.get(), &file_stat) != 0)
    return process::MakeErrnoError("open log file " + QuoteText(path));
  if (!S_ISREG(file_stat.st_mode)) {
    return absl::FailedPreconditionError(
        "log file " + QuoteText(path) +
        " is not a regular file; submit the job with a --log path that is one");
  }
  return log;
}

absl::Status PrintLogUntilEof(const process::UniqueFd& log, const std::string& path,
                              Console& console) {
  std::array<char, 65'536> buffer{};
  ssize_t size = 0;
  while ((size = read(log.get(), buffer.data(), buffer.size())) > 0) {
    console.PrintProgramOutput({buffer.data(), static_cast<size_t>(size)});
    ALLOT_RETURN_IF_ERROR(console.Flush());
  }
  return size < 0 ? process::MakeErrnoError("read log file " + QuoteText(path)) : absl::OkStatus();
}

absl::Status MakeMissingLogError(const JobStatus& job_status, const std::string& path,
                                 uint32_t rank) {
  const std::string name = "job " + job_status.job.demand.id();
  if (!job_status.run) {
    return absl::NotFoundError(
        name + (job_status.is_finished ? " has no log file because it never started"
                                       : " has not started; use --follow to wait for its output"));
  }
  // The agent daemon reports a failure to start the command as kRunFailed with a message.
  if (const v1::Outcome& outcome = job_status.run->outcome();
      outcome.exit_code() == process::kRunFailed && !outcome.message().empty()) {
    return absl::NotFoundError(absl::StrCat(
        name, " failed with exit code ", outcome.exit_code(), " (", outcome.message(),
        "), and its log file ", EscapeUnprintable(path), " does not exist on this machine"));
  }
  return absl::NotFoundError(absl::StrCat(
      "the log file of ", name, " is not on this machine; read ", EscapeUnprintable(path),
      rank > 0 ? absl::StrCat(" on the machine of rank ", rank, "; rank 0 ran") : "", " on agent ",
      QuoteText(job_status.run->agent_id())));
}

struct LogsOptions {
  std::string id;
  bool follow = false;
  uint32_t rank = 0;
};

absl::Status ShowLogs(Invocation& invocation, const LogsOptions& options) {
  const auto& [id, follow, rank] = options;
  ALLOT_ASSIGN_OR_RETURN(const JobClient job_client,
                         JobClient::Create(invocation, /*retry_on_outage=*/follow));
  ALLOT_ASSIGN_OR_RETURN(const ResolvedJob job, job_client.FindJob(id));
  ALLOT_ASSIGN_OR_RETURN(const std::string path, FindLogPath(job_client, job, rank));
  process::UniqueFd log;
  absl::Time log_deadline = absl::InfiniteFuture();
  for (const absl::Time start_time = absl::Now();;
       SleepWithBackoff(std::max(start_time, absl::Now() - absl::Seconds(5)))) {
    // Fetch the status before reading the log, so that the log of a finished job is read
    // completely.
    ALLOT_ASSIGN_OR_RETURN(const JobStatus job_status,
                           FetchJobStatus(job_client, id, /*always_fetch_run=*/true));
    if (!log.is_open()) {
      ALLOT_ASSIGN_OR_RETURN(log, OpenLog(path));
    }
    if (log.is_open()) ALLOT_RETURN_IF_ERROR(PrintLogUntilEof(log, path, invocation.console()));
    if (job_status.run) log_deadline = std::min(log_deadline, absl::Now() + kLogVisibilityTimeout);
    if (follow && !job_status.is_finished && (log.is_open() || absl::Now() < log_deadline))
      continue;
    return log.is_open() ? absl::OkStatus() : MakeMissingLogError(job_status, path, rank);
  }
}

}  // namespace

void DefineLogs(Command& command) {
  command.SetHelp({"allot logs -f 12", "allot logs 12_5"},
                  "The log file must be readable on this machine. If it is on another machine, the "
                  "error names that machine and the path.");
  LogsOptions& options = command.SetHandler(ShowLogs);
  command.AddArgument("ID", &options.id, "A job ID, or ID_INDEX for one index of an array.");
  command.AddFlag("-f,--follow", &options.follow,
                  "Keep printing new output until the job finishes.");
  command.AddOption("--rank", "N", &options.rank,
                    "For a multi-machine job, the rank whose log is printed. Default: 0.");
}

}  // namespace allot::cli
