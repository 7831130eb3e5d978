#include "allot/client/process/job_supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"

#include "allot/client/process/process_tree.h"
#include "allot/core/base/text.h"

namespace allot::process {
namespace {

// Time between SIGTERM and SIGKILL for processes that outlive the command. A notice's deadline
// takes precedence.
constexpr absl::Duration kOrphanGracePeriod = absl::Seconds(10);

[[noreturn]] void ExecCommand(const LaunchOptions& options, absl::string_view environment,
                              pid_t supervisor_pid) {
  if (options.pre_exec_hook) options.pre_exec_hook();
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // After the hook, since changing the uid clears it.
  if (getppid() != supervisor_pid) _exit(kRunFailed);
  setpgid(0, options.process_group);
  for (const absl::string_view entry : absl::StrSplit(environment, '\0', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    setenv(variable.first.c_str(), variable.second.c_str(), 1);
  }
  std::vector<std::string> arguments = options.command;
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(),
                         [](std::string& argument) { return argument.data(); });
  sigprocmask(SIG_SETMASK, &options.signal_mask, nullptr);
  execvp(argv[0], argv.data());
  const int error = errno;
  (void)std::fprintf(stderr, "allot: cannot run %s: %s\n", QuoteText(arguments[0]).c_str(),
                     std::strerror(error));
  _exit(error == ENOENT ? kCommandNotFound : kCannotExecute);
}

// Reads exactly `size` bytes. Returns false on end of file or error.
bool ReadExactBytes(int fd, void* buffer, size_t size) {
  for (auto* next = static_cast<char*>(buffer); size > 0;) {
    const ssize_t bytes_read = read(fd, next, size);
    if (bytes_read <= 0) return false;
    next += bytes_read;
    size -= bytes_read;
  }
  return true;
}

class JobSupervisor {
 public:
  JobSupervisor(int command_fd, const LaunchOptions& options)
      : command_fd_(command_fd), options_(options) {}

  std::optional<ExitStatus> Run(const UniqueFd& child_signal_fd) {
    absl::Duration min_poll_timeout = absl::Milliseconds(10);
    while (ReapChildren() || !exit_status_) {
      std::array<pollfd, 2> poll_fds = {{{command_fd_, POLLIN}, {child_signal_fd.get(), POLLIN}}};
      // Wake at least once a second: poll()'s timeout excludes time in suspend, but the lease
      // includes it.
      const absl::Duration poll_timeout =
          std::clamp(std::min(GetKillDeadline() - absl::Now(), lease_deadline_ - GetUptime()),
                     min_poll_timeout, absl::Seconds(1));
      poll(poll_fds.data(), poll_fds.size(),
           static_cast<int>(absl::ToInt64Milliseconds(poll_timeout)));
      DrainSignalFd(child_signal_fd);
      // Reap before reading, so that a later SupervisorCommand is not recorded as the cause of an
      // exit that has already happened.
      if (!ReapChildren() && exit_status_) break;
      if (poll_fds[0].revents != 0 && !ProcessNextCommand()) {
        KillDescendants();
        return std::nullopt;
      }
      if (GetUptime() >= lease_deadline_) ScheduleKill(ExitStatus::Cause::kLeaseExpired);
      if (absl::Now() >= GetKillDeadline()) {
        for (const pid_t pid : ListDescendants()) kill(pid, SIGKILL);
        // Back off: a process may be stuck in a driver.
        min_poll_timeout = std::min(2 * min_poll_timeout, absl::Seconds(1));
      }
    }
    return exit_status_;
  }

 private:
  absl::Time GetKillDeadline() const {
    return is_kill_scheduled_ ? absl::InfinitePast()
                              : notice_deadline_.value_or(orphan_kill_deadline_);
  }

  void RecordInterruption(ExitStatus::Cause cause) {
    if (cause_ == ExitStatus::Cause::kSelfExit) cause_ = cause;
  }

  void ScheduleKill(ExitStatus::Cause cause) {
    RecordInterruption(cause);
    is_kill_scheduled_ = true;
  }

  // Reaps exited children and records the command's exit status. Returns true if any child remains.
  bool ReapChildren() {
    const bool had_exited = exit_status_.has_value();
    int wait_status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
      if (pid == command_pid_ && !exit_status_)
        exit_status_ = {ToShellExitCode(wait_status), cause_};
    }
    if (pid == 0 && exit_status_ && !had_exited) {
      orphan_kill_deadline_ = absl::Now() + kOrphanGracePeriod;
      SendSigtermOnce();
    }
    return pid == 0;
  }

  // Reads and executes one SupervisorCommand. Returns false once the writer has closed the stream.
  bool ProcessNextCommand() {
    using enum SupervisorCommand::Type;
    SupervisorCommand command{};
    if (!ReadExactBytes(command_fd_, &command, sizeof command)) return false;
    switch (command.type) {
      case kStart:
        return StartCommand(command.value);
      case kSignal:
      case kSignalOutsideGroup:
        ForwardSignal(static_cast<int>(command.value), command.type == kSignalOutsideGroup);
        break;
      case kNotice:
      case kTimeLimitNotice:
        RecordInterruption(command.type == kTimeLimitNotice ? ExitStatus::Cause::kTimeLimit
                                                            : ExitStatus::Cause::kNotice);
        if (!notice_deadline_)
          ForwardSignal(options_.notice_signal.value_or(SIGTERM), /*group_was_signaled=*/false);
        notice_deadline_ = absl::FromUnixNanos(command.value);
        break;
      case kWithdrawNotice:
        // The job has already been signaled and may still exit because of it.
        if (cause_ == ExitStatus::Cause::kTimeLimit) cause_ = ExitStatus::Cause::kNotice;
        notice_deadline_.reset();
        break;
      case kKill:
        ScheduleKill(ExitStatus::Cause::kKilled);
        break;
      case kRenewLease:
        lease_deadline_ = absl::Nanoseconds(command.value);
        break;
    }
    return true;
  }

  bool StartCommand(size_t environment_bytes) {
    std::string environment(environment_bytes, '\0');
    if (!ReadExactBytes(command_fd_, environment.data(), environment.size())) return false;
    if (is_kill_scheduled_ || GetUptime() >= lease_deadline_) {
      exit_status_ = {kRunFailed, ExitStatus::Cause::kLeaseExpired};
      return true;
    }
    const pid_t supervisor_pid = getpid();
    command_pid_ = fork();
    if (command_pid_ == 0) ExecCommand(options_, environment, supervisor_pid);
    if (command_pid_ < 0) {
      std::perror("allot: cannot fork the command's process");
      exit_status_ = {.cause = ExitStatus::Cause::kMachineFailure};
    }
    return true;
  }

  // Termination signals go to all descendants, as they would from a terminal, because a wrapper
  // script would not forward them. Signals with an application-defined meaning (SIGUSR1, SIGUSR2)
  // go only to the command, because they would kill helper processes that have no handler.
  void ForwardSignal(int signal, bool group_was_signaled) {
    const bool should_broadcast = !options_.notice_signal && signal != SIGUSR1 && signal != SIGUSR2;
    for (const pid_t pid : ListDescendants()) {
      const bool was_signaled = group_was_signaled && getpgid(pid) == options_.process_group;
      if (!was_signaled && !should_broadcast && (pid != command_pid_ || exit_status_)) continue;
      if (!was_signaled) kill(pid, signal);
      if (signal == SIGTERM) sigterm_sent_pids_.insert(pid);
    }
  }

  // Sends SIGTERM to each descendant that has not received one. A second SIGTERM could abort a
  // checkpoint that the first one started.
  void SendSigtermOnce() {
    for (const pid_t pid : ListDescendants()) {
      if (sigterm_sent_pids_.insert(pid).second) kill(pid, SIGTERM);
    }
  }

  const int command_fd_;
  const LaunchOptions& options_;
  pid_t command_pid_ = 0;
  ExitStatus::Cause cause_ = ExitStatus::Cause::kSelfExit;
  std::optional<ExitStatus> exit_status_;
  bool is_kill_scheduled_ = false;
  absl::Duration lease_deadline_ = absl::InfiniteDuration();
  std::set<pid_t> sigterm_sent_pids_;
  std::optional<absl::Time> notice_deadline_;
  absl::Time orphan_kill_deadline_ = absl::InfiniteFuture();
};

}  // namespace

absl::Duration GetUptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::DurationFromTimespec(now);
}

std::optional<ExitStatus> RunJobSupervisor(int command_fd, const LaunchOptions& options) {
  // Change process group and name, so that a SIGKILL for the job's group or for all processes named
  // "allot" does not kill the supervisor.
  setpgid(0, 0);
  prctl(PR_SET_NAME, "run-keeper");
  BecomeSubreaper();
  const UniqueFd child_signal_fd = CreateChildSignalFd();
  if (!child_signal_fd.is_open()) {
    std::perror("allot: cannot create a signalfd for SIGCHLD");
    return ExitStatus{.cause = ExitStatus::Cause::kMachineFailure};
  }
  return JobSupervisor(command_fd, options).Run(child_signal_fd);
}

}  // namespace allot::process
