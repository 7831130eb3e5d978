#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

#include "allot/client/examples/executor_launcher.h"
#include "allot/client/examples/flags.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/resources/notation.h"

namespace allot::examples {
namespace {

struct LauncherFlags {
  LauncherOptions options;
  std::string executor = "cpus:1;mem:1G";
  std::optional<uint32_t> max_executors;
  std::optional<double> max_cpus;
  std::vector<std::string> attributes;
  std::set<std::string> avoid;
  absl::Duration run_for = absl::InfiniteDuration();
};

absl::StatusOr<LauncherOptions> ToOptions(const LauncherFlags& flags) {
  LauncherOptions options = flags.options;
  ALLOT_ASSIGN_OR_RETURN(options.criteria, client::Needs(flags.executor));
  ALLOT_ASSIGN_OR_RETURN(const Quantities quantities, ParseQuantities(flags.executor));
  for (const auto& [name, amount] : quantities) options.resource_names.push_back(name);

  std::map<std::string, std::set<std::string>> attributes;
  for (const std::string& text : flags.attributes) {
    const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
    attributes[parts[0]].insert(parts.begin() + 1, parts.end());
  }
  for (const auto& [name, values] : attributes) {
    options.criteria.push_back(client::HasAttribute(name, values));
  }
  options.criteria.push_back(client::AvoidAgents(flags.avoid));
  if (flags.max_executors) options.criteria.push_back(client::MaxExecutors(*flags.max_executors));
  if (flags.max_cpus) options.criteria.push_back(client::MaxTotalCpus(*flags.max_cpus));
  return options;
}

// The first SIGINT or SIGTERM requests a graceful shutdown. A second one exits immediately.
std::stop_token MakeSignalStopToken() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source stop;
  std::thread([signals, stop]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    stop.request_stop();
    sigwait(&signals, &signal);
    std::_Exit(128 + signal);
  }).detach();
  return stop.get_token();
}

absl::Status RunLauncher(const LauncherFlags& flags, const ConnectionFlags& connection) {
  ALLOT_ASSIGN_OR_RETURN(LauncherOptions options, ToOptions(flags));
  const std::stop_token stop = MakeSignalStopToken();
  ALLOT_ASSIGN_OR_RETURN(client::Client client, connection.CreateClient());
  return ExecutorLauncher(std::move(client), std::move(options))
      .Run(absl::Now() + flags.run_for, stop);
}

}  // namespace
}  // namespace allot::examples

int main(int argc, char** argv) {
  using allot::examples::AddDurationFlag;
  CLI::App app("An example scheduler that runs as many identical executors as its limits allow.");
  allot::examples::LauncherFlags flags;
  app.add_option("--framework", flags.options.framework, "Framework id")->required();
  app.add_option("--role", flags.options.role, "Role of the framework")->required();
  app.add_option("--executor", flags.executor, "Resources per executor")->capture_default_str();
  app.add_option("--max-executors", flags.max_executors, "Maximum number of executors");
  app.add_option("--max-cpus", flags.max_cpus, "Maximum total CPUs of all executors")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--attribute", flags.attributes, "Required agent attribute, as KEY or KEY=VALUE");
  app.add_option("--avoid", flags.avoid, "Id of an agent to exclude");
  AddDurationFlag(app, "--executor-lifetime", flags.options.executor_lifetime,
                  "Replace each executor after this duration");
  AddDurationFlag(app, "--for", flags.run_for, "Remove the framework and exit after this duration");
  allot::examples::ConnectionFlags connection(app);
  CLI11_PARSE(app, argc, argv);
  return allot::examples::ReportExitStatus(allot::examples::RunLauncher(flags, connection));
}
