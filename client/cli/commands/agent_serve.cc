#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "re2/re2.h"

#include "allot/client/agent/daemon.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/input/host_info.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/cli/invocation.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr char kDefaultCgroupPath[] = "/sys/fs/cgroup/allot";

struct ServeOptions {
  // BuildMachineInfo() fills in the other fields.
  agent::MachineInfo machine{
      .id = GetHostname(), .hostname = GetHostname(), .heartbeat_timeout = absl::Seconds(30)};
  std::string resources;
  std::vector<std::string> attributes;
  std::string health_command;
  std::optional<absl::Duration> health_interval;
  bool runs_jobs = false;
  bool trusts_any_principal = false;
  std::optional<std::string> accounts_path;
  std::optional<std::string> state_directory;
  std::optional<std::string> cgroup_path;
};

absl::StatusOr<agent::MachineInfo> BuildMachineInfo(const ServeOptions& options, Console& console) {
  agent::MachineInfo machine = options.machine;
  ALLOT_RETURN_IF_ERROR(ValidateName("--id", machine.id));
  if (machine.heartbeat_timeout < absl::Milliseconds(100)) {
    return absl::InvalidArgumentError("--heartbeat-timeout must be at least 100ms, but is " +
                                      absl::FormatDuration(machine.heartbeat_timeout));
  }
  ALLOT_ASSIGN_OR_RETURN(const std::string boot_id,
                         ReadInput("/proc/sys/kernel/random/boot_id", 1));
  machine.boot_id = std::string(absl::StripAsciiWhitespace(boot_id));
  ALLOT_ASSIGN_OR_RETURN(machine.attributes, ParsePairs("attribute", options.attributes));
  ALLOT_ASSIGN_OR_RETURN(const Resources declared,
                         PrefixError("--resources", ReadAgentResources(options.resources)));
  for (const std::string& warning : LintResources(declared)) console.PrintWarning(warning);
  ALLOT_ASSIGN_OR_RETURN(machine.resources, AddHostCapacity(declared));
  // Resources drops zero entries, so `gpus:0` is detectable only in the option's text.
  const bool declares_gpus = RE2::PartialMatch(options.resources, R"((^|;)\s*gpus\s*:)") ||
                             std::ranges::any_of(declared, [](const Resource& entry) {
                               return entry.kind.name() == "gpus";
                             });
  const auto is_scalar_gpu_count = [](const Resource& entry) {
    return entry.kind.name() == "gpus" && entry.value.is_scalar() && !entry.kind.is_device();
  };
  if (std::ranges::any_of(declared, is_scalar_gpu_count)) {
    console.PrintWarning(
        "--resources declares a GPU count, so CUDA_VISIBLE_DEVICES will not be set for jobs; "
        "declare devices instead, such as gpus[DEVICES]:2");
  }
  if (!declares_gpus) {
    ALLOT_ASSIGN_OR_RETURN(machine.gpus, agent::DetectGpus());
  }
  return machine;
}

absl::StatusOr<std::filesystem::path> ResolveStateDirectory(const ServeOptions& options) {
  if (options.state_directory) return *options.state_directory;
  const std::string relative_path =
      "allot-agent/" +
      absl::StrReplaceAll(options.machine.id, {{"%", "%25"}, {"/", "%2F"}, {".", "%2E"}});
  if (geteuid() == 0) return "/var/lib/" + relative_path;
  const char* state_home = std::getenv("XDG_STATE_HOME");
  if (state_home != nullptr && *state_home == '/')
    return std::filesystem::path(state_home) / relative_path;
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/')
    return std::filesystem::path(home) / ".local/state" / relative_path;
  return absl::InvalidArgumentError(
      "--state-dir is required, because HOME is not set to an absolute path");
}

absl::StatusOr<agent::UserMapping> LoadUserMapping(const ServeOptions& options,
                                                   const GlobalOptions& global_options,
                                                   bool has_tls, const agent::Logger& log) {
  if (options.trusts_any_principal) return agent::UserMapping::CreateForAnyPrincipal();
  const std::optional<std::string>& path = options.accounts_path;
  if (!has_tls || !path) {
    return absl::InvalidArgumentError(
        "--run-jobs requires --accounts, and TLS to authenticate the server; for testing, start "
        "the daemon as a non-root user with --trust-anyone");
  }
  if (geteuid() == 0 && !global_options.token_file && std::getenv("ALLOT_TOKEN") != nullptr) {
    return absl::InvalidArgumentError(
        "--run-jobs as root requires --token-file instead of ALLOT_TOKEN, so that the daemon can "
        "verify that jobs cannot read the token");
  }
  const auto collect_paths = [](std::initializer_list<std::optional<std::string>> optional_paths) {
    std::vector<std::string> paths;
    for (const std::optional<std::string>& optional_path : optional_paths) {
      if (optional_path) paths.push_back(std::filesystem::absolute(*optional_path));
    }
    return paths;
  };
  ALLOT_ASSIGN_OR_RETURN(const std::string text, ReadInput(*path, /*max_mebibytes=*/1));
  return PrefixError(
      FormatInputName(*path),
      agent::UserMapping::FromYaml(
          text,
          {.unreadable = collect_paths({global_options.token_file, global_options.tls_key}),
           .unwritable = collect_paths(
               {path, global_options.tls_ca, global_options.token_file, global_options.tls_key})},
          log));
}

absl::StatusOr<agent::Cgroups> OpenCgroups(const std::optional<std::string>& path) {
  if (!path) return agent::Cgroups::Open(kDefaultCgroupPath).value_or(agent::Cgroups());
  return path->empty() ? agent::Cgroups() : PrefixError("--cgroup", agent::Cgroups::Open(*path));
}

absl::StatusOr<std::unique_ptr<agent::LocalJobs>> OpenLocalJobs(const ServeOptions& options,
                                                                agent::UserMapping user_mapping,
                                                                const agent::Logger& log) {
  ALLOT_ASSIGN_OR_RETURN(const auto path, ResolveStateDirectory(options));
  ALLOT_ASSIGN_OR_RETURN(auto state_directory, agent::StateDirectory::Open(path));
  ALLOT_ASSIGN_OR_RETURN(auto cgroups, OpenCgroups(options.cgroup_path));
  log.info(cgroups.DescribeEnforcement());
  if (options.trusts_any_principal) {
    log.warn(
        "with --trust-anyone, anyone who can reach the server can run commands as your user; "
        "outside of tests, use --accounts instead");
  }
  return agent::LocalJobs::Open(
      {std::move(user_mapping), std::move(state_directory), std::move(cgroups)});
}

absl::Status ServeAgent(Invocation& invocation, const ServeOptions& options) {
  Console& console = invocation.console();
  const agent::Logger log{[&](const std::string& line) { console.PrintInfo(line); },
                          [&](const std::string& line) { console.PrintWarning(line); }};
  (void)std::signal(SIGCHLD, SIG_DFL);
  agent::DaemonSettings settings{.trusts_any_principal = options.trusts_any_principal};
  ALLOT_ASSIGN_OR_RETURN(settings.connection, invocation.BuildClientOptions());
  ALLOT_ASSIGN_OR_RETURN(settings.machine, BuildMachineInfo(options, console));
  const absl::Duration timeout = settings.machine.heartbeat_timeout;
  const absl::Duration interval = options.health_interval.value_or(timeout / 3);
  if (interval < absl::Milliseconds(30)) {
    return absl::InvalidArgumentError("--health-interval must be at least 30ms, but is " +
                                      absl::FormatDuration(interval));
  }
  settings.health = {options.health_command, interval,
                     std::max({timeout, interval, absl::Seconds(5)})};
  if (!options.runs_jobs) return agent::RunDaemon(settings, /*jobs=*/nullptr, log);
  ALLOT_ASSIGN_OR_RETURN(auto user_mapping,
                         LoadUserMapping(options, invocation.global_options(),
                                         settings.connection.tls.has_value(), log));
  settings.machine.runs_jobs_for = user_mapping.ListPrincipals();
  ALLOT_ASSIGN_OR_RETURN(const auto jobs, OpenLocalJobs(options, std::move(user_mapping), log));
  return agent::RunDaemon(settings, jobs.get(), log);
}

void DefineServe(Command& command) {
  command.SetHelp(
      {"allot agent serve --attribute rack=r1", "allot agent serve --run-jobs --trust-anyone",
       "allot agent serve --run-jobs --accounts /etc/allot/accounts.yaml --tls-ca "
       "/etc/allot/ca.pem --token-file /etc/allot/agent.token"},
      "The daemon detects the machine's CPUs, memory and GPUs, and retries during "
      "server outages. Jobs keep running when it restarts, and the new daemon "
      "reattaches to them.");
  ServeOptions& options = command.SetHandler(ServeAgent);
  command
      .AddOption("--id", "AGENT", &options.machine.id,
                 "The agent id. Default: this machine's hostname.")
      .SetRequestField("agent_id");
  command.AddOption("--hostname", "NAME", &options.machine.hostname,
                    "The hostname at which other machines reach this one. Default: this machine's "
                    "hostname.");
  AddResourcesOption(
      command, "--resources", &options.resources,
      "Overrides the detected amount of each listed resource; gpus:0 declares no GPUs.");
  command
      .AddOption("--attribute", "KEY=VALUE", &options.attributes, "Set an attribute of the agent.")
      .MarkAsRepeated();
  command.AddOption("--heartbeat-timeout", "DURATION", &options.machine.heartbeat_timeout,
                    "After this time without a heartbeat, the server stops allocating the agent's "
                    "resources. Default: 30s.");
  command.AddOption("--health-check", "COMMAND", &options.health_command,
                    "A /bin/sh command to run periodically. While it fails, the agent gets no new "
                    "work, and the first line of the output is reported as the problem.");
  command.AddOption("--health-interval", "DURATION", &options.health_interval,
                    "The interval between health checks. Default: a third of --heartbeat-timeout.");
  const Option& run_jobs =
      command.AddFlag("--run-jobs", &options.runs_jobs, "Run the jobs that `allot submit` queues.");
  const Option& accounts =
      command
          .AddOption("--accounts", "FILE", &options.accounts_path,
                     "A YAML file that maps principals to Unix accounts, with one line "
                     "`PRINCIPAL: ACCOUNT` for each user.")
          .MarkAsPath()
          .RequireOption(run_jobs);
  command
      .AddFlag("--trust-anyone", &options.trusts_any_principal,
               "For testing: run every principal's jobs as your user, without TLS, an access file "
               "or --accounts.")
      .RequireOption(run_jobs)
      .ExcludeOption(accounts);
  command
      .AddOption(
          "--state-dir", "DIR", &options.state_directory,
          "The directory that records the running jobs. Default: a subdirectory of "
          "/var/lib/allot-agent for root, and of ~/.local/state/allot-agent for other users.")
      .MarkAsPath()
      .RequireOption(run_jobs);
  command
      .AddOption("--cgroup", "DIR", &options.cgroup_path,
                 "The parent cgroup (v2) of the jobs' cgroups, or '' to disable cgroups. Default: "
                 "/sys/fs/cgroup/allot, if it can be created.")
      .MarkAsPath()
      .RequireOption(run_jobs);
}

}  // namespace

void AddAgentServeCommand(Command& parent) {
  parent.AddSubcommand(
      "serve", "Run the node daemon, which registers this machine, sends heartbeats and runs jobs.",
      DefineServe);
}

}  // namespace allot::cli
