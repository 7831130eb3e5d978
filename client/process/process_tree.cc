#include "allot/client/process/process_tree.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"

namespace allot::process {
namespace {

// Returns 0 if the process no longer exists.
pid_t ReadParentPid(const std::filesystem::path& proc_directory) {
  std::string stat;
  std::getline(std::ifstream(proc_directory / "stat"), stat, '\0');
  // The format is "PID (NAME) STATE PPID ...", where NAME may contain any character.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

// Calls `visit` with each process's pid and its directory in /proc.
void ForEachProcess(const auto& visit) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    if (pid_t pid = 0; absl::SimpleAtoi(entry->path().filename().string(), &pid))
      visit(pid, entry->path());
  }
}

}  // namespace

void BecomeSubreaper() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

sigset_t MakeSignalSet(std::initializer_list<int> signals) {
  sigset_t signal_set;
  sigemptyset(&signal_set);
  for (const int signal : signals) sigaddset(&signal_set, signal);
  return signal_set;
}

UniqueFd CreateChildSignalFd() {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  signals = MakeSignalSet({SIGCHLD});
  return UniqueFd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

void DrainSignalFd(const UniqueFd& signals) {
  signalfd_siginfo signal_info{};
  while (read(signals.get(), &signal_info, sizeof signal_info) > 0) {
  }
}

std::vector<pid_t> ListDescendants(const std::set<pid_t>& excluded_children) {
  std::map<pid_t, std::vector<pid_t>> children;
  ForEachProcess(
      [&](pid_t pid, const auto& directory) { children[ReadParentPid(directory)].push_back(pid); });
  std::vector<pid_t> descendants = std::move(children[getpid()]);
  std::erase_if(descendants, [&](pid_t child) { return excluded_children.contains(child); });
  for (size_t i = 0; i < descendants.size(); ++i) {
    if (const auto next = children.extract(descendants[i])) {
      descendants.insert(descendants.end(), next.mapped().begin(), next.mapped().end());
    }
  }
  return descendants;
}

void KillDescendants(const std::set<pid_t>& excluded_children) {
  // Repeat, because a process may fork between the scan and the signal.
  for (auto remaining_pids = ListDescendants(excluded_children); !remaining_pids.empty();
       remaining_pids = ListDescendants(excluded_children)) {
    for (const pid_t pid : remaining_pids) kill(pid, SIGKILL);
    absl::SleepFor(absl::Milliseconds(10));
    for (const pid_t pid : remaining_pids) waitpid(pid, nullptr, WNOHANG);
  }
}

bool KillProcessesWithEnvironmentEntry(const std::string& entry) {
  bool killed_any = false;
  ForEachProcess([&](pid_t pid, const std::filesystem::path& directory) {
    std::ifstream environment(directory / "environ");
    for (std::string variable; std::getline(environment, variable, '\0');) {
      if (variable == entry && kill(pid, SIGKILL) == 0) killed_any = true;
    }
  });
  return killed_any;
}

void TerminateBySignal(int signal) {
  (void)std::fflush(nullptr);
  prctl(PR_SET_DUMPABLE, 0);
  (void)std::signal(signal, SIG_DFL);
  const sigset_t signal_set = MakeSignalSet({signal});
  pthread_sigmask(SIG_UNBLOCK, &signal_set, nullptr);
  (void)raise(signal);
}

int ToShellExitCode(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace allot::process
