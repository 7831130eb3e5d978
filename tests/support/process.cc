#include "allot/tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <future>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/base/config.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/tests/support/files.h"

namespace allot::testing {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kCanLimitMemory = false;
#else
constexpr bool kCanLimitMemory = true;
#endif

int CheckSyscall(int result, const char* syscall_name) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), syscall_name);
  return result;
}

// Prefixes `command` with env(1), which sets the working directory and environment and searches
// PATH.
std::vector<std::string> WrapWithEnv(const std::vector<std::string>& command,
                                     const ProcessOptions& options) {
  std::vector<std::string> arguments = {"/usr/bin/env"};
  if (!options.directory.empty()) arguments.push_back("--chdir=" + options.directory);
  for (const auto& [name, value] : options.environment) {
    arguments.push_back(absl::StrCat(name, "=", value));
  }
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

// Runs between fork and exec, and so must not allocate.
[[noreturn]] void ExecChild(char* const* argv, const std::array<int, 3>& streams,
                            const ProcessOptions& options) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  // A shell starts background jobs with some signals ignored; the child would inherit those
  // dispositions.
  for (const int signal_number : {SIGINT, SIGQUIT, SIGHUP, SIGPIPE})
    std::signal(signal_number, SIG_DFL);
  if (kCanLimitMemory && options.max_memory_bytes > 0) {
    const rlimit limit{options.max_memory_bytes, options.max_memory_bytes};
    setrlimit(RLIMIT_DATA, &limit);
  }
  if (options.max_file_bytes > 0) {
    const rlimit limit{options.max_file_bytes, options.max_file_bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
  }
  execv(argv[0], argv);
  _exit(127);
}

}  // namespace

// One thread forks the child and reads its output. The thread lives as long as the child, because
// the kernel ties the parent-death signal to the forking thread.
class Process::Child {
 public:
  Child(const std::vector<std::string>& command, const ProcessOptions& options) {
    std::packaged_task<void()> start([&] { Start(WrapWithEnv(command, options), options); });
    std::future<void> started = start.get_future();
    monitor_thread_ = std::jthread([this, start = std::move(start)]() mutable {
      start();
      if (pid_ > 0) MonitorUntilExit();
    });
    started.get();
  }

  ~Child() {
    kill(-pid_, SIGKILL);
    monitor_thread_.join();
    // Reap the child last, so that its pid cannot be reused while SendSignal() may still target
    // that pid.
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

  std::optional<int> exit_code() const {
    const std::lock_guard lock(mutex_);
    return exit_code_;
  }

  std::string output(size_t stream) const {
    const std::lock_guard lock(mutex_);
    return output_.at(stream);
  }

 private:
  void Start(std::vector<std::string> arguments, const ProcessOptions& options) {
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();

    const TempDir directory;
    const std::string input = directory.CreateFile("input", options.input);
    std::array<int, 3> streams = {CheckSyscall(open(input.c_str(), O_RDONLY | O_CLOEXEC), "open")};
    for (size_t i = 0; i < pipes_.size(); ++i) {
      std::array<int, 2> pipe_fds{};
      CheckSyscall(pipe2(pipe_fds.data(), O_CLOEXEC), "pipe");
      fcntl(pipe_fds[0], F_SETFL, O_NONBLOCK);
      pipes_[i] = {.fd = pipe_fds[0], .events = POLLIN};
      streams[i + 1] = pipe_fds[1];
    }
    pid_ = CheckSyscall(fork(), "fork");
    if (pid_ == 0) ExecChild(argv.data(), streams, options);
    setpgid(pid_, pid_);
    for (const int fd : streams) close(fd);
  }

  // Collects output until the child exits. EOF on the pipes cannot detect the exit, since a
  // grandchild may keep them open.
  void MonitorUntilExit() {
    siginfo_t exit_info{};
    while (exit_info.si_pid == 0) {
      const bool has_open_pipe = pipes_[0].fd >= 0 || pipes_[1].fd >= 0;
      if (has_open_pipe) poll(pipes_.data(), pipes_.size(), /*timeout=*/100);
      waitid(P_PID, pid_, &exit_info, WEXITED | WNOWAIT | (has_open_pipe ? WNOHANG : 0));
      for (size_t i = 0; i < pipes_.size(); ++i) DrainPipe(i);
    }
    for (const pollfd& pipe : pipes_) close(pipe.fd);
    const std::lock_guard lock(mutex_);
    exit_code_ = exit_info.si_code == CLD_EXITED ? exit_info.si_status : 128 + exit_info.si_status;
  }

  void DrainPipe(size_t stream) {
    int& fd = pipes_[stream].fd;
    std::array<char, 16384> buffer;
    ssize_t size = 0;
    while ((size = read(fd, buffer.data(), buffer.size())) > 0) {
      const std::lock_guard lock(mutex_);
      output_[stream].append(buffer.data(), size);
    }
    if (size == 0) close(std::exchange(fd, -1));
  }

  pid_t pid_ = 0;
  std::array<pollfd, 2> pipes_{};
  mutable std::mutex mutex_;
  std::array<std::string, 2> output_;
  std::optional<int> exit_code_;
  std::jthread monitor_thread_;
};

Process::Process(const std::vector<std::string>& command, const ProcessOptions& options)
    : child_(std::make_unique<Child>(command, options)) {}

Process::~Process() = default;

pid_t Process::pid() const { return child_->pid(); }
bool Process::IsRunning() const { return !child_->exit_code().has_value(); }
void Process::SendSignal(int signal) const { kill(pid(), signal); }
std::string Process::out() const { return child_->output(0); }
std::string Process::err() const { return child_->output(1); }

std::optional<int> Process::Wait(absl::Duration timeout) const {
  return WaitUntil([&] { return !IsRunning(); }, timeout) ? child_->exit_code() : std::nullopt;
}

bool Process::WaitForOutput(absl::string_view text, absl::Duration timeout) const {
  const auto has_text = [&] {
    return absl::StrContains(out(), text) || absl::StrContains(err(), text);
  };
  return WaitUntil([&] { return !IsRunning() || has_text(); }, timeout) && has_text();
}

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result) {
  return stream << "exit code " << result.exit_code << "\nstdout:\n"
                << result.out << "stderr:\n"
                << result.err;
}

ProcessResult RunProcess(const std::vector<std::string>& command, const ProcessOptions& options,
                         absl::Duration timeout) {
  const Process process(command, options);
  const std::optional<int> exit_code = process.Wait(timeout);
  if (!exit_code) {
    throw std::runtime_error(absl::StrCat(absl::StrJoin(command, " "), " did not exit within ",
                                          absl::FormatDuration(timeout), ":\n", process.out(),
                                          process.err()));
  }
  return {.exit_code = *exit_code, .out = process.out(), .err = process.err()};
}

}  // namespace allot::testing
