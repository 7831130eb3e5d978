#include "allot/client/cli/commands/run/process_group_signal_probe.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

#include "absl/time/clock.h"

#include "allot/client/process/process_tree.h"

namespace allot::cli {
namespace {

// The kernel delivers a group signal to the members sequentially.
constexpr absl::Duration kSignalDeliveryTimeout = absl::Milliseconds(20);
constexpr absl::Duration kDuplicateSignalWindow = absl::Milliseconds(100);
constexpr int kProbeResponseTimeoutMs = 1'000;

// The probe must not match `pkill -f allot`. Otherwise that signal would look like a group signal,
// and would not be forwarded to the command.
void SetProbeProcessName() {
  constexpr absl::string_view kName = "run-witness";
  prctl(PR_SET_NAME, kName.data());
  std::ifstream cmdline_file("/proc/self/cmdline");
  const std::string cmdline(std::istreambuf_iterator<char>(cmdline_file), {});
  if (cmdline.size() <= kName.size()) return;
  std::memset(program_invocation_name, 0, cmdline.size());
  kName.copy(program_invocation_name, kName.size());
}

[[noreturn]] void ServeProbeQueries(int socket) {
  SetProbeProcessName();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
  for (int signal = 0; recv(socket, &signal, sizeof signal, 0) == sizeof signal;) {
    const sigset_t expected_signals = process::MakeSignalSet({signal});
    const timespec timeout = absl::ToTimespec(kSignalDeliveryTimeout);
    const int received_signal = sigtimedwait(&expected_signals, nullptr, &timeout);
    send(socket, &received_signal, sizeof received_signal, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProcessGroupSignalProbe>> ProcessGroupSignalProbe::Start() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create a socket pair for the run-witness process");
  }
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot fork the run-witness process");
  close(sockets[child == 0 ? 0 : 1]);
  if (child == 0) ServeProbeQueries(sockets[1]);
  return std::make_unique<ProcessGroupSignalProbe>(sockets[0]);
}

bool ProcessGroupSignalProbe::WasSentToGroup(int signal) {
  int received_signal = 0;
  // Discards stale responses.
  while (recv(socket_.get(), &received_signal, sizeof received_signal, MSG_DONTWAIT) > 0) {
  }
  pollfd response_poll = {socket_.get(), POLLIN};
  if (send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
      poll(&response_poll, 1, kProbeResponseTimeoutMs) > 0 &&
      recv(socket_.get(), &received_signal, sizeof received_signal, 0) > 0 &&
      received_signal == signal) {
    last_signal_ = signal;
    last_signal_time_ = absl::Now();
    return true;
  }
  return signal == last_signal_ && absl::Now() - last_signal_time_ < kDuplicateSignalWindow;
}

}  // namespace allot::cli
