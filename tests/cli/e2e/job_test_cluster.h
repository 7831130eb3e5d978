#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "allot/tests/cli/e2e/shell.h"

namespace allot::testing {

// A server, a shell, and agent daemons that run as an unprivileged user with HOME set to the
// shell's directory. The destructor kills all remaining jobs.
class JobTestCluster {
 public:
  explicit JobTestCluster(std::vector<std::string> server_flags = {});
  ~JobTestCluster();

  TestServer& server() { return server_; }
  const Shell& shell() const { return shell_; }

  // Returns a command prefix that runs `allot` as an unprivileged user.
  static std::string BuildUnprivilegedCommand();
  // Starts `allot agent serve --id ID FLAGS`, first killing any daemon with the same `id`.
  Process& StartDaemon(const std::string& id, const std::string& flags,
                       const std::string& allot_command = BuildUnprivilegedCommand());
  // Starts a daemon that runs any user's jobs on two CPUs and two GPUs, and waits until it is
  // serving.
  Process& StartJobDaemon(const std::string& id, const std::string& flags = "");
  Process& daemon(const std::string& id) { return *daemons_.at(id); }

  // Runs `allot submit` with `arguments` and returns the job's id.
  std::string SubmitJob(const std::string& arguments) const;
  std::string ReadFileOrEmpty(const std::string& name) const;
  // Waits until the file `name` in the shell's directory has at least `line_count` lines. Fails the
  // test on timeout.
  void WaitForLines(const std::string& name, int line_count = 1) const;

 private:
  TestServer server_;
  Shell shell_{server_.address()};
  std::map<std::string, std::unique_ptr<Process>> daemons_;
  std::string previous_logs_;
};

}  // namespace allot::testing
