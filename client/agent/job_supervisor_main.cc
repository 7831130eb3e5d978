#include "allot/client/agent/job_supervisor_main.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_split.h"

#include "allot/client/agent/subprocess.h"
#include "allot/client/process/environment.h"
#include "allot/client/process/process_tree.h"

namespace allot::agent {
namespace {

// Replaces the daemon's environment with the job's. USER and LOGNAME keep the account's values, and
// so does HOME unless the job sets it.
void ReplaceEnvironment(const v1::JobPayload& payload) {
  process::EnvironmentVariables user_variables;
  for (const char* name : {"HOME", "USER", "LOGNAME"}) {
    if (const char* value = std::getenv(name)) user_variables[name] = value;
  }
  clearenv();
  for (const std::string& entry : payload.environment()) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    setenv(variable.first.c_str(), variable.second.c_str(), 1);
  }
  for (const auto& [name, value] : user_variables)
    setenv(name.c_str(), value.c_str(), name == "HOME" ? 0 : 1);
}

// Applies the job's umask, directory, log file and environment. Error messages are visible to other
// users, so they contain no path from the payload.
absl::Status SetUpJobProcess(const v1::JobPayload& payload) {
  umask(payload.umask() & 0777U);
  if (chdir(payload.directory().c_str()) != 0)
    return process::MakeErrnoError("change to the job's working directory");
  const process::UniqueFd log_fd(
      open(payload.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY, 0666));
  if (!log_fd.is_open()) return process::MakeErrnoError("open the job's log file");
  dup2(log_fd.get(), STDOUT_FILENO);
  dup2(log_fd.get(), STDERR_FILENO);
  ReplaceEnvironment(payload);
  for (int signal = 1; signal < NSIG; ++signal) (void)std::signal(signal, SIG_DFL);
  return absl::OkStatus();
}

// If the command cannot start, its process sends the supervisor one of these tags, followed by the
// error message.
constexpr char kMachineFailureTag = 'm';
constexpr char kJobFailureTag = 'j';

// Runs in the command's process before exec. The payload is not used until the process has switched
// to the job's user.
void PrepareJobProcessOrExit(const JobEnvironment& job_environment, const JobPlan& plan,
                             int error_fd) {
  const auto exit_on_error = [&](const absl::Status& status, char failure_tag) {
    if (status.ok()) return;
    dprintf(error_fd, "%c%s", failure_tag, ExtractFirstLine(status.message()).c_str());
    _exit(process::kRunFailed);
  };
  exit_on_error(job_environment.cgroups.CreateAndJoinCgroup(plan.uid, plan.limits),
                kMachineFailureTag);
  exit_on_error(job_environment.user_mapping.SwitchUser(plan.principal),
                job_environment.user_mapping.HasPrincipal(plan.principal) ? kMachineFailureTag
                                                                          : kJobFailureTag);
  exit_on_error(SetUpJobProcess(plan.payload), kJobFailureTag);
}

// Starts a new session and closes all inherited descriptors except `command_fd`. Returns the new
// number of `command_fd`.
int DetachFromDaemon(int command_fd) {
  constexpr int kCommandFd = STDERR_FILENO + 1;
  setsid();
  dup2(command_fd, kCommandFd);
  fcntl(kCommandFd, F_SETFD, FD_CLOEXEC);
  const int null_fd = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null_fd, stream);
  closefrom(kCommandFd + 1);
  return kCommandFd;
}

}  // namespace

void SuperviseJobAndExit(const JobEnvironment& job_environment, const JobPlan& plan,
                         int command_fd) {
  command_fd = DetachFromDaemon(command_fd);
  std::array<int, 2> error_pipe{};
  if (pipe2(error_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0) _exit(process::kRunFailed);
  process::LaunchOptions options{
      .command = {plan.payload.command().begin(), plan.payload.command().end()},
      .signal_mask = process::MakeSignalSet({})};
  if (plan.payload.notice_signal() != 0) options.notice_signal = plan.payload.notice_signal();
  options.pre_exec_hook = [&] { PrepareJobProcessOrExit(job_environment, plan, error_pipe[1]); };

  JobExitStatus job_status{
      process::RunJobSupervisor(command_fd, options).value_or(process::ExitStatus())};
  std::array<char, 256> error_buffer{};
  if (const ssize_t size = read(error_pipe[0], error_buffer.data(), error_buffer.size()); size > 0)
    job_status.message.assign(&error_buffer[1], size - 1);
  if (error_buffer[0] == kMachineFailureTag)
    job_status.exit_status.cause = process::ExitStatus::Cause::kMachineFailure;
  if (job_status.exit_status.exit_code != 0 && job_environment.cgroups.WasOomKilled(plan.uid))
    job_status.message = "out of memory: the job exceeded its memory limit; request more memory";
  job_environment.state_directory.WriteExitStatus(plan.uid, job_status);
  _exit(0);
}

}  // namespace allot::agent
