#include "allot/client/agent/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"

#include "allot/client/process/process_tree.h"
#include "allot/client/process/unique_fd.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

constexpr size_t kMaxOutputBytes = 256 * 1024;
constexpr absl::Duration kSubprocessPollInterval = absl::Milliseconds(10);

// Returns 0 on success, or an errno value.
int SpawnProcess(std::vector<std::string>& command, int output_fd, pid_t& pid) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](std::string& argument) { return argument.data(); });
  posix_spawn_file_actions_t file_actions;
  posix_spawn_file_actions_init(&file_actions);
  posix_spawn_file_actions_addopen(&file_actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&file_actions, output_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&file_actions, output_fd, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&file_actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid, argv[0], &file_actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&file_actions);
  return error;
}

// Returns true if any bytes were read.
bool ReadAvailableOutput(int read_fd, std::string& output) {
  std::array<char, 65'536> buffer{};
  const ssize_t size = read(read_fd, buffer.data(), buffer.size());
  if (size > 0 && output.size() < kMaxOutputBytes) output.append(buffer.data(), size);
  return size > 0;
}

// Does not reap the child, so `pid` stays valid as its process group id.
bool HasChildExited(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

absl::StatusOr<SubprocessResult> RunSubprocess(std::vector<std::string> command,
                                               absl::Duration timeout,
                                               const std::stop_token& stop) {
  std::array<int, 2> pipe_fds{};
  if (pipe2(pipe_fds.data(), O_CLOEXEC) != 0)
    return process::MakeErrnoError("create a pipe for " + QuoteText(command[0]));
  const process::UniqueFd read_fd(pipe_fds[0]);
  const process::UniqueFd write_fd(pipe_fds[1]);
  fcntl(read_fd.get(), F_SETFL, O_NONBLOCK);
  pid_t pid = 0;
  errno = SpawnProcess(command, write_fd.get(), pid);
  if (errno == ENOENT) {
    return absl::NotFoundError("program " + QuoteText(command[0]) +
                               " does not exist; install it, or correct PATH");
  }
  if (errno != 0) return process::MakeErrnoError("run " + QuoteText(command[0]));

  SubprocessResult result;
  const absl::Time deadline = absl::Now() + timeout;
  while (!HasChildExited(pid) && absl::Now() < deadline && !stop.stop_requested()) {
    if (!ReadAvailableOutput(read_fd.get(), result.output)) absl::SleepFor(kSubprocessPollInterval);
  }
  const bool exited_in_time = HasChildExited(pid);
  ReadAvailableOutput(read_fd.get(), result.output);
  kill(-pid, SIGKILL);
  // Bound the wait: a process that is stuck in a driver may never exit.
  for (int poll_count = 0; poll_count < 100 && !HasChildExited(pid); ++poll_count)
    absl::SleepFor(kSubprocessPollInterval);
  int wait_status = 0;
  waitpid(pid, &wait_status, WNOHANG);
  if (!exited_in_time) {
    return absl::DeadlineExceededError(QuoteText(command[0]) + " timed out after " +
                                       absl::FormatDuration(timeout));
  }
  result.exit_code = process::ToShellExitCode(wait_status);
  return result;
}

std::string ExtractFirstLine(absl::string_view text) {
  constexpr size_t kMaxLineBytes = 200;
  text = absl::StripAsciiWhitespace(text);
  std::string line = EscapeUnprintable(
      absl::StripAsciiWhitespace(text.substr(0, std::min(text.find('\n'), kMaxLineBytes))));
  line.resize(std::min(line.size(), kMaxLineBytes));
  while (!ValidateText("", line).ok()) line.pop_back();  // Drop a truncated UTF-8 sequence.
  return line;
}

}  // namespace allot::agent
