#include "allot/client/agent/launcher.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "allot/client/process/process_tree.h"
#include "allot/core/base/status_macros.h"

namespace allot::agent {
namespace {

using process::SupervisorCommand;
using process::UniqueFd;

// A request is one datagram: this header, the principal, and the serialized payload. The reply is
// one byte, followed by the error message if there is one.
struct LaunchRequestHeader {
  Uid uid{};
  JobLimits limits;
  int64_t lease_deadline = 0;
  size_t principal_bytes = 0;
};

constexpr size_t kMaxLaunchRequestBytes = 256 * 1024;

class LauncherProcess {
 public:
  LauncherProcess(const JobEnvironment& job_environment, int socket)
      : job_environment_(job_environment), socket_(socket) {}

  void Run() {
    prctl(PR_SET_NAME, "agent-launcher");
    process::BecomeSubreaper();
    const UniqueFd child_signal_fd = process::CreateChildSignalFd();
    std::vector<char> request(kMaxLaunchRequestBytes);
    while (child_signal_fd.is_open()) {
      std::array<pollfd, 2> poll_fds = {{{socket_, POLLIN}, {child_signal_fd.get(), POLLIN}}};
      poll(poll_fds.data(), poll_fds.size(), -1);
      process::DrainSignalFd(child_signal_fd);
      ReapSupervisors();
      if (poll_fds[0].revents == 0) continue;
      const ssize_t size = recv(socket_, request.data(), request.size(), 0);
      if (size <= 0) return;
      const std::string reply =
          absl::StrCat(".", LaunchJob({request.data(), static_cast<size_t>(size)}).message());
      send(socket_, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

 private:
  absl::Status LaunchJob(absl::string_view request) {
    LaunchRequestHeader header;
    std::memcpy(&header, request.data(), sizeof header);
    request.remove_prefix(sizeof header);
    JobPlan plan{header.uid, std::string(request.substr(0, header.principal_bytes)), header.limits};
    plan.payload.ParseFromString(std::string(request.substr(header.principal_bytes)));
    plan.payload.add_environment(job_environment_.state_directory.GetEnvironmentMarker(plan.uid));

    ALLOT_ASSIGN_OR_RETURN(UniqueFd command_fd,
                           job_environment_.state_directory.CreateCommandFifo(plan.uid));
    const std::array<SupervisorCommand, 2> initial_commands = {
        {{SupervisorCommand::Type::kRenewLease, header.lease_deadline},
         {SupervisorCommand::Type::kStart}}};
    const pid_t supervisor_pid =
        write(command_fd.get(), initial_commands.data(), sizeof initial_commands) > 0 ? fork() : -1;
    if (supervisor_pid < 0) return process::MakeErrnoError("start the job's supervisor process");
    if (supervisor_pid == 0) SuperviseJobAndExit(job_environment_, plan, command_fd.get());
    supervisor_fifos_[supervisor_pid] = std::move(command_fd);
    return absl::OkStatus();
  }

  void ReapSupervisors() {
    int wait_status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
      // The daemon treats a job as finished once its FIFO has no reader. `exited` keeps the FIFO
      // open until the orphaned processes are killed.
      const auto exited = supervisor_fifos_.extract(pid);
      if (exited.empty() || !WIFSIGNALED(wait_status)) continue;
      std::set<pid_t> live_supervisors;
      for (const auto& [supervisor_pid, command_fd] : supervisor_fifos_)
        live_supervisors.insert(supervisor_pid);
      process::KillDescendants(live_supervisors);
    }
  }

  const JobEnvironment& job_environment_;
  const int socket_;
  std::map<pid_t, UniqueFd> supervisor_fifos_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> Launcher::Start(const JobEnvironment& job_environment) {
  std::array<int, 2> socket_fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, socket_fds.data()) != 0)
    return process::MakeErrnoError("create a socket pair for the agent-launcher process");
  UniqueFd parent_socket(socket_fds[0]);
  const UniqueFd child_socket(socket_fds[1]);
  const pid_t pid = fork();
  if (pid < 0) return process::MakeErrnoError("fork the agent-launcher process");
  if (pid == 0) {
    parent_socket = UniqueFd();
    LauncherProcess(job_environment, child_socket.get()).Run();
    _exit(0);
  }
  return std::make_unique<Launcher>(pid, std::move(parent_socket));
}

Launcher::~Launcher() {
  socket_ = UniqueFd();
  waitpid(pid_, nullptr, 0);
}

absl::Status Launcher::LaunchJob(const JobPlan& plan, absl::Duration lease_deadline) {
  const LaunchRequestHeader header{plan.uid, plan.limits, absl::ToInt64Nanoseconds(lease_deadline),
                                   plan.principal.size()};
  const std::string request =
      absl::StrCat(process::AsBytes(header), plan.principal, plan.payload.SerializeAsString());
  if (request.size() > kMaxLaunchRequestBytes / 2) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the job's command and environment, including the list of its resources, take ",
        request.size(), " bytes, and the limit is ", kMaxLaunchRequestBytes / 2,
        "; shorten the command, or unset environment variables"));
  }
  std::array<char, 1'024> reply{};
  const ssize_t size = send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0
                           ? 0
                           : TEMP_FAILURE_RETRY(recv(socket_.get(), reply.data(), reply.size(), 0));
  if (size <= 0)
    return absl::UnavailableError("the agent-launcher process has exited; restart the daemon");
  return size == 1 ? absl::OkStatus() : absl::InternalError(absl::string_view(&reply[1], size - 1));
}

bool Launcher::HasExited() const {
  pollfd poll_fd{socket_.get(), POLLIN};
  return poll(&poll_fd, 1, 0) > 0;
}

}  // namespace allot::agent
