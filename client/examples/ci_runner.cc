// Runs each line of a file as a shell command, retrying it until it exits without being
// interrupted. The runner can be killed and restarted at any time. ci_runner.py is the Python
// equivalent.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/examples/flags.h"
#include "allot/client/scheduler.h"
#include "allot/core/base/status_macros.h"

namespace allot::examples {
namespace {

// A command may outlive its runner. The next runner waits for the lock on the marker file, and
// skips the command if the marker is written.
constexpr const char* kRunUnlessDoneScript =
    R"(test -s "$0" || { sh -c "$1" && echo done > "$0"; })";

// Starts `command` in a new session. Returns its pid, or 0 on failure.
pid_t SpawnCommand(const std::string& command, const std::string& marker_path) {
  const std::vector<const char*> arguments = {"flock",
                                              marker_path.c_str(),
                                              "sh",
                                              "-c",
                                              kRunUnlessDoneScript,
                                              marker_path.c_str(),
                                              command.c_str(),
                                              nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, "flock", nullptr, &attributes,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  return error == 0 ? pid : 0;
}

int WaitForExitCode(pid_t pid) {
  int status = 0;
  if (pid == 0 || waitpid(pid, &status, 0) != pid) return 127;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

absl::Status RunCommands(client::Scheduler& scheduler, const std::vector<std::string>& commands,
                         const std::string& unit, const std::string& file) {
  // The hash is the demand's payload, so that a different command list is not mistaken for one that
  // has already run.
  const std::string commands_hash =
      absl::StrCat(std::hash<std::string>()(absl::StrJoin(commands, "\n")));
  const std::string marker_prefix = absl::StrCat(file, ".done/", commands_hash, "-");
  v1::DemandSpec spec;
  spec.mutable_unit()->set_text(unit);
  spec.set_count(commands.size());
  spec.mutable_once();
  ALLOT_ASSIGN_OR_RETURN(v1::Demand demand, scheduler.SetDemand("commands", spec, commands_hash));

  std::mutex mutex;
  std::map<uint64_t, pid_t> running_pids;
  std::vector<std::future<void>> waiters;
  const auto extract_pid = [&](const v1::Allocation& allocation) {
    const std::lock_guard lock(mutex);
    return running_pids.extract(allocation.uid());
  };
  const auto on_granted = [&](const v1::Allocation& allocation) {
    if (!allocation.has_run()) return scheduler.Release(allocation);
    const std::lock_guard lock(mutex);
    const uint32_t index = allocation.run().index();
    const pid_t pid = running_pids[allocation.uid()] =
        SpawnCommand(commands.at(index), absl::StrCat(marker_prefix, index));
    waiters.push_back(std::async(std::launch::async, [&, allocation, pid] {
      const int exit_code = WaitForExitCode(pid);
      extract_pid(allocation) ? scheduler.Finish(allocation, exit_code)
                              : scheduler.Release(allocation);
    }));
  };
  const auto kill_command = [&](const v1::Allocation& allocation, auto... /*reason*/) {
    if (const auto pid = extract_pid(allocation); pid && pid.mapped() > 0)
      killpg(pid.mapped(), SIGKILL);
  };
  const auto on_demand_changed = [&](const v1::Demand& updated_demand) {
    demand = updated_demand;
    if (demand.progress().has_finish_time()) scheduler.Stop();
  };
  ALLOT_RETURN_IF_ERROR(
      scheduler.Run({.granted = on_granted,
                     .reclaimed = kill_command,
                     .lost = kill_command,
                     .demand_changed = on_demand_changed,
                     .demand_removed = [&](const std::string& /*id*/) { scheduler.Stop(); }}));

  std::cout << demand.progress().succeeded() << " of " << commands.size() << " succeeded\n";
  return demand.state() == v1::DEMAND_STATE_SUCCEEDED
             ? absl::OkStatus()
             : absl::AbortedError("not all commands succeeded; see `allot demand runs " +
                                  scheduler.framework_id() + " commands`");
}

absl::Status RunCiRunner(const ConnectionFlags& connection, const std::string& file,
                         const std::string& framework, const std::string& role,
                         const std::string& unit) {
  std::vector<std::string> commands;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) commands.push_back(line);
  std::error_code error;
  if (std::filesystem::create_directory(file + ".done", error); error) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot create directory ", file, ".done: ", error.message()));
  }
  v1::FrameworkSpec spec;
  spec.add_roles(role);
  spec.set_on_demand(true);
  ALLOT_ASSIGN_OR_RETURN(const client::Client client, connection.CreateClient());
  ALLOT_ASSIGN_OR_RETURN(const auto scheduler, client::Scheduler::Start(client, framework, spec));
  return RunCommands(*scheduler, commands, unit, file);
}

}  // namespace
}  // namespace allot::examples

int main(int argc, char** argv) {
  CLI::App app("Runs each line of a file as a shell command, as resources are granted.");
  const allot::examples::ConnectionFlags connection(app);
  std::string file;
  std::string framework = "ci";
  std::string role = "*";
  std::string unit = "cpus:1";
  app.add_option("file", file, "File with one command per line")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--framework", framework, "Framework id; use a different one for each file")
      ->capture_default_str();
  app.add_option("--role", role, "Role of the framework")->capture_default_str();
  app.add_option("--unit", unit, "Resources per command")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  return allot::examples::ReportExitStatus(
      allot::examples::RunCiRunner(connection, file, framework, role, unit));
}
