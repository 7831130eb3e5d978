#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

#include "allot/client/cli/commands/run/process_group_signal_probe.h"
#include "allot/client/process/job_supervisor.h"
#include "allot/client/process/unique_fd.h"

namespace allot::cli {

// A command and all its descendant processes, none of which outlives this process. This object
// handles this process's signals: it forwards them to the command, or cancels the command if it has
// not started.
class SupervisedProcess {
 public:
  // Forks the supervisor process, so it must be called before any thread is started or gRPC is
  // used. If this process dies, the supervisor terminates the command and then calls `on_orphaned`.
  // `notice_signal` is as in LaunchOptions.
  static absl::StatusOr<std::unique_ptr<SupervisedProcess>> Create(
      std::vector<std::string> command, std::optional<int> notice_signal,
      absl::FunctionRef<void()> on_orphaned);

  SupervisedProcess(pid_t supervisor_pid, int socket, int signal_fd,
                    std::unique_ptr<ProcessGroupSignalProbe> signal_probe);
  ~SupervisedProcess();

  // Does nothing if the process has already finished or been cancelled.
  absl::Status Start(const std::map<std::string, std::string>& environment);
  // Signals the command immediately, unless an earlier notice is active, and sends SIGKILL at
  // `deadline`.
  void SendNotice(absl::Time deadline);
  void WithdrawNotice();
  // Kills the command immediately, or cancels it if it has not started.
  void Kill();

  // The token is stopped once the command and all its descendants have exited.
  std::stop_token GetFinishedToken() const { return finished_.get_token(); }
  // The token is stopped by a signal that arrives after the command has finished.
  std::stop_token GetInterruptedToken() const { return interrupted_.get_token(); }

  // Blocks until the command has finished, and returns its shell-style exit code.
  int Wait();
  // Returns the signal that terminated the command if this process received it too, and otherwise
  // zero. Requires that Wait() has returned.
  int GetFatalSignal();

 private:
  void RunEventLoop(const std::stop_token& stop);
  void HandleSignal(int signal, bool sent_to_group);
  void HandleSupervisorExit();
  void CancelBeforeStart(int exit_code);
  bool SendCommand(process::SupervisorCommand command, absl::string_view data = "") const;

  const pid_t supervisor_pid_;
  const process::UniqueFd socket_;
  const process::UniqueFd signal_fd_;
  const std::unique_ptr<ProcessGroupSignalProbe> signal_probe_;
  std::stop_source finished_;
  std::stop_source interrupted_;

  std::mutex mutex_;
  bool started_ = false;
  std::optional<int> exit_code_;
  std::set<int> received_signals_;

  std::jthread event_thread_;  // Last, so that it is joined before the other members are destroyed.
};

}  // namespace allot::cli
