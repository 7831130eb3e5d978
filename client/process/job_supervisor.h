#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

// The job supervisor is the parent of a job's command, and the subreaper of all its descendants. It
// is a separate process from `allot run` and `allot agent serve`, which cannot clean up if they are
// killed or stopped.
namespace allot::process {

// Exit codes used when the command has produced none. They match env(1) and timeout(1).
inline constexpr int kTimedOut = 124;
inline constexpr int kRunFailed = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kCommandNotFound = 127;

// Returns the time since boot (CLOCK_BOOTTIME). It is monotonic and includes time in suspend.
absl::Duration GetUptime();

// A control message for the supervisor. A running supervisor may outlive an upgrade of allot, so
// the numeric values must never change.
struct SupervisorCommand {
  enum class Type : int64_t {
    kStart = 0,               // Followed by `value` bytes of NUL-terminated NAME=VALUE entries.
    kSignal = 1,              // Forwards signal number `value`.
    kSignalOutsideGroup = 2,  // Like kSignal, but the process group has already received it.
    kNotice = 3,              // Signals the job now; SIGKILL at `value` (Unix time in nanoseconds).
    kTimeLimitNotice = 4,     // Like kNotice, for a job that has reached its time limit.
    kWithdrawNotice = 5,      // Cancels the SIGKILL that a notice scheduled.
    kKill = 6,                // Sends SIGKILL immediately.
    kRenewLease = 7,  // SIGKILL when GetUptime() reaches `value` nanoseconds, unless renewed.
  };

  Type type;
  int64_t value = 0;

  friend bool operator==(const SupervisorCommand&, const SupervisorCommand&) = default;
};

inline constexpr size_t kMaxEnvironmentBytes = 128 * 1024;

// The command to run, and the settings that it inherits from the caller instead of the supervisor.
struct LaunchOptions {
  std::vector<std::string> command;
  sigset_t signal_mask;
  // The process group to join; 0 creates a new one. Joining the caller's group preserves terminal
  // input and job control.
  pid_t process_group = 0;
  // If set, a notice sends this signal instead of SIGTERM, and all forwarded signals go only to the
  // command's own process, not to its descendants.
  std::optional<int> notice_signal;
  // If set, runs in the child process between fork and exec. It may exit that process.
  std::function<void()> pre_exec_hook;
};

struct ExitStatus {
  // The first event that interrupted the command, if any. The numeric values are stored on disk and
  // must never change.
  enum class Cause : uint8_t {
    kSelfExit = 0,
    kNotice = 1,
    kTimeLimit = 2,
    kKilled = 3,
    kLeaseExpired = 4,
    kMachineFailure = 5
  };

  int exit_code = kRunFailed;  // Shell convention: 128 + N for signal N.
  Cause cause = Cause::kSelfExit;
};

// Executes the SupervisorCommands read from `command_fd`. Returns the exit status once the job's
// command and all its descendants have exited. If the writer closes `command_fd` first, kills them
// and returns nullopt.
std::optional<ExitStatus> RunJobSupervisor(int command_fd, const LaunchOptions& options);

}  // namespace allot::process
