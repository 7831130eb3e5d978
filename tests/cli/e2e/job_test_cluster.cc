#include "allot/tests/cli/e2e/job_test_cluster.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/client/process/job_supervisor.h"
#include "allot/client/process/unique_fd.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {

JobTestCluster::JobTestCluster(std::vector<std::string> server_flags)
    : server_({.flags = std::move(server_flags)}) {
  std::filesystem::permissions(shell_.directory().path(),
                               std::filesystem::perms::all | std::filesystem::perms::sticky_bit);
}

JobTestCluster::~JobTestCluster() {
  for (const auto& [id, daemon] : daemons_)
    absl::StrAppend(&previous_logs_, id, ":\n", daemon->err());
  if (::testing::Test::HasFailure()) std::cerr << previous_logs_.substr(0, 20'000);
  daemons_.clear();
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(shell_.directory().path())) {
    if (file.path().extension() != ".orders") continue;
    const process::SupervisorCommand kill_command{process::SupervisorCommand::Type::kKill};
    const process::UniqueFd command_pipe(open(file.path().c_str(), O_RDWR | O_NONBLOCK));
    EXPECT_GT(write(command_pipe.get(), &kill_command, sizeof kill_command), 0);
  }
  EXPECT_TRUE(WaitUntil([&] {
    const std::filesystem::recursive_directory_iterator files(shell_.directory().path());
    return std::none_of(begin(files), end(files), [](const auto& file) {
      return file.is_fifo() &&
             process::UniqueFd(open(file.path().c_str(), O_WRONLY | O_NONBLOCK)).is_open();
    });
  }));
}

// Uid 61987 belongs to no account and may lack access to the program's path, so the program is
// passed as a file descriptor.
std::string JobTestCluster::BuildUnprivilegedCommand() {
  if (geteuid() != 0) return "allot";
  return absl::StrCat("setpriv --reuid 61987 --regid 61987 --clear-groups --pdeathsig keep ",
                      "/proc/self/fd/9 9<'", GetProgramPath("allot"), "'");
}

Process& JobTestCluster::StartDaemon(const std::string& id, const std::string& flags,
                                     const std::string& allot_command) {
  std::unique_ptr<Process>& daemon = daemons_[id];
  if (daemon != nullptr) absl::StrAppend(&previous_logs_, id, ":\n", daemon->err());
  daemon.reset();
  daemon = shell_.StartProcess(absl::StrCat("env HOME=$PWD XDG_STATE_HOME= PATH=$PWD/bin:$PATH ",
                                            allot_command, " agent serve --id ", id, " ", flags));
  return *daemon;
}

Process& JobTestCluster::StartJobDaemon(const std::string& id, const std::string& flags) {
  Process& daemon = StartDaemon(
      id, absl::StrCat("--hostname host-", id, " --run-jobs --trust-anyone --cgroup '' ",
                       "--resources 'cpus:2;gpus[DEVICES]:2' ", flags));
  EXPECT_TRUE(daemon.WaitForOutput("serving as")) << daemon.err();
  return daemon;
}

std::string JobTestCluster::SubmitJob(const std::string& arguments) const {
  return std::string(
      absl::StripAsciiWhitespace(shell_.Run("allot submit --role lab " + arguments)));
}

std::string JobTestCluster::ReadFileOrEmpty(const std::string& name) const {
  const std::string path = shell_.directory().GetPath(name);
  return std::filesystem::exists(path) ? ReadFile(path) : "";
}

void JobTestCluster::WaitForLines(const std::string& name, int line_count) const {
  EXPECT_TRUE(WaitUntil([&] {
    return std::ranges::count(ReadFileOrEmpty(name), '\n') >= line_count;
  })) << "timed out waiting for "
      << line_count << " lines in " << name << ", which contains:\n"
      << ReadFileOrEmpty(name);
}

}  // namespace allot::testing
