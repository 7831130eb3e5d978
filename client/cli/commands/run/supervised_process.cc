#include "allot/client/cli/commands/run/supervised_process.h"

#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/client/process/process_tree.h"
#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

using process::kRunFailed;
using process::MakeErrnoError;
using process::SupervisorCommand;

// Wakes the event thread for shutdown. Otherwise the signal is ignored, which is its default
// disposition.
constexpr int kWakeSignal = SIGURG;

// Excludes signals that nohup or a shell has set to SIG_IGN, so that they stay ignored.
sigset_t BuildWatchedSignalSet() {
  sigset_t signals = process::MakeSignalSet({kWakeSignal});
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SupervisedProcess>> SupervisedProcess::Create(
    std::vector<std::string> command, std::optional<int> notice_signal,
    absl::FunctionRef<void()> on_orphaned) {
  process::LaunchOptions launch{
      .command = std::move(command), .process_group = getpgrp(), .notice_signal = notice_signal};
  const sigset_t watched = BuildWatchedSignalSet();
  sigset_t blocked = watched;
  sigaddset(&blocked, SIGPIPE);  // A closed stderr must not terminate the command.
  sigprocmask(SIG_BLOCK, &blocked, &launch.signal_mask);
  (void)std::signal(SIGCHLD, SIG_DFL);
  process::BecomeSubreaper();
  ALLOT_ASSIGN_OR_RETURN(std::unique_ptr<ProcessGroupSignalProbe> signal_probe,
                         ProcessGroupSignalProbe::Start());

  const int signal_fd = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC);
  if (signal_fd < 0) return MakeErrnoError("create a signalfd");
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return MakeErrnoError("create a socket pair for the supervisor");
  }
  const pid_t supervisor_pid = fork();
  if (supervisor_pid < 0) return MakeErrnoError("fork the supervisor process");
  if (supervisor_pid == 0) {
    close(sockets[0]);
    signal_probe.reset();
    const std::optional<process::ExitStatus> exit_status =
        process::RunJobSupervisor(sockets[1], launch);
    if (!exit_status) on_orphaned();
    _exit(exit_status ? exit_status->exit_code : kRunFailed);
  }
  close(sockets[1]);
  return std::make_unique<SupervisedProcess>(supervisor_pid, sockets[0], signal_fd,
                                             std::move(signal_probe));
}

SupervisedProcess::SupervisedProcess(pid_t supervisor_pid, int socket, int signal_fd,
                                     std::unique_ptr<ProcessGroupSignalProbe> signal_probe)
    : supervisor_pid_(supervisor_pid),
      socket_(socket),
      signal_fd_(signal_fd),
      signal_probe_(std::move(signal_probe)),
      event_thread_([this](const std::stop_token& stop) { RunEventLoop(stop); }) {}

SupervisedProcess::~SupervisedProcess() {
  Kill();
  Wait();
  event_thread_.request_stop();
  pthread_kill(event_thread_.native_handle(), kWakeSignal);
}

absl::Status SupervisedProcess::Start(const std::map<std::string, std::string>& environment) {
  std::string data;
  for (const auto& [name, value] : environment) {
    absl::StrAppend(&data, name, "=", value);
    data.push_back('\0');
  }
  if (data.size() > process::kMaxEnvironmentBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the environment variables that describe the allocation take ", data.size(),
                     " bytes, and the limit is ", process::kMaxEnvironmentBytes,
                     "; request fewer items or devices in --resources"));
  }
  const std::lock_guard lock(mutex_);
  if (exit_code_) return absl::OkStatus();
  started_ = SendCommand({SupervisorCommand::Type::kStart, std::ssize(data)}, data);
  return started_ ? absl::OkStatus() : MakeErrnoError("send the start command to the supervisor");
}

void SupervisedProcess::SendNotice(absl::Time deadline) {
  SendCommand({SupervisorCommand::Type::kNotice, absl::ToUnixNanos(deadline)});
}

void SupervisedProcess::WithdrawNotice() {
  SendCommand({SupervisorCommand::Type::kWithdrawNotice});
}

void SupervisedProcess::Kill() {
  const std::lock_guard lock(mutex_);
  if (started_) {
    SendCommand({SupervisorCommand::Type::kKill});
  } else {
    CancelBeforeStart(kRunFailed);
  }
}

int SupervisedProcess::Wait() {
  std::unique_lock lock(mutex_);
  std::condition_variable_any().wait(lock, GetFinishedToken(), [] { return false; });
  return *exit_code_;
}

int SupervisedProcess::GetFatalSignal() {
  const std::lock_guard lock(mutex_);
  const int signal = exit_code_.value_or(0) - 128;
  return received_signals_.contains(signal) ? signal : 0;
}

void SupervisedProcess::RunEventLoop(const std::stop_token& stop) {
  std::array<pollfd, 2> poll_fds = {{{signal_fd_.get(), POLLIN}, {socket_.get(), POLLIN}}};
  while (!stop.stop_requested()) {
    if (poll(poll_fds.data(), poll_fds.size(), -1) <= 0) continue;
    for (signalfd_siginfo info{}; read(signal_fd_.get(), &info, sizeof info) > 0;) {
      const int signal = static_cast<int>(info.ssi_signo);
      if (signal != kWakeSignal) HandleSignal(signal, signal_probe_->WasSentToGroup(signal));
    }
    if (poll_fds[1].revents != 0) {
      poll_fds[1] = {.fd = -1};
      HandleSupervisorExit();
    }
  }
}

void SupervisedProcess::HandleSignal(int signal, bool sent_to_group) {
  const std::lock_guard lock(mutex_);
  received_signals_.insert(signal);
  if (exit_code_) {
    interrupted_.request_stop();
  } else if (!started_) {
    CancelBeforeStart(128 + signal);
  } else {
    SendCommand({sent_to_group ? SupervisorCommand::Type::kSignalOutsideGroup
                               : SupervisorCommand::Type::kSignal,
                 signal});
  }
}

void SupervisedProcess::HandleSupervisorExit() {
  {
    const std::lock_guard lock(mutex_);
    int wait_status = 0;
    waitpid(supervisor_pid_, &wait_status, 0);
    // If the supervisor was killed, its descendants have been reparented to this process.
    if (started_ && WIFSIGNALED(wait_status)) process::KillDescendants();
    if (!exit_code_) exit_code_ = process::ToShellExitCode(wait_status);
  }
  finished_.request_stop();
}

// Requires that `mutex_` is held and that the command has not started.
void SupervisedProcess::CancelBeforeStart(int exit_code) {
  if (exit_code_) return;
  exit_code_ = exit_code;
  kill(supervisor_pid_, SIGKILL);
}

bool SupervisedProcess::SendCommand(SupervisorCommand command, absl::string_view data) const {
  const std::string bytes = absl::StrCat(process::AsBytes(command), data);
  return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) >= 0;
}

}  // namespace allot::cli
