#include "allot/client/cli/commands/simulate/simulation_config.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/config/option_flags.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

std::vector<SimulationOption> BuildSimulationOptions() {
  std::vector<SimulationOption> options = {
      {.name = "--file",
       .placeholder = "FILE",
       .help = "A cluster file that defines the agents and roles. If there are no agents, an SWF "
               "log runs on one agent with MaxProcs CPUs.",
       .parse = [](const std::string& text,
                   Experiment& experiment) { return ParseValue(text, &experiment.cluster_files); },
       .is_repeatable = true,
       .is_path = true,
       .short_name = "-f"},
      {.name = "--tenants",
       .help = "The job log field that determines each job's role. Default: none, which puts all "
               "jobs in one queue in submission order.",
       .parse = [](const std::string& text,
                   Experiment& experiment) { return ParseValue(text, &experiment.tenants); },
       .choices = {"none", "user", "group"}},
      {"--within", "LEVEL",
       "Require each multi-machine job to be in one domain of this topology level.",
       [](const std::string& text, Experiment& experiment) {
         return ParseValue(text, &experiment.config.within);
       }},
      {"--prefer-within", "LEVEL",
       "Prefer one domain of this topology level, if the free resources allow it.",
       [](const std::string& text, Experiment& experiment) {
         return ParseValue(text, &experiment.config.prefer_within);
       }}};
  for (const std::vector<OptionFlag>& flags : {MakePolicyFlags(), MakeTimeFlags()}) {
    for (const OptionFlag& flag : flags) {
      options.push_back(
          {flag.name, flag.placeholder,
           absl::StrCat(flag.help, ".",
                        flag.IsRepeatable()
                            ? ""
                            : " Default: " + flag.format(Experiment().config.options) + "."),
           [parse = flag.parse](const std::string& text, Experiment& experiment) {
             return parse(text, experiment.config.options);
           },
           flag.IsRepeatable()});
    }
  }
  return options;
}

const std::vector<SimulationOption>& GetSimulationOptions() {
  static const std::vector<SimulationOption> options = BuildSimulationOptions();
  return options;
}

absl::Status AddClusterFiles(const std::vector<std::string>& paths,
                             simulation::SimulationConfig& config) {
  ALLOT_ASSIGN_OR_RETURN(const auto sources, ReadSources(paths, kMaxClusterFileMebibytes));
  ALLOT_ASSIGN_OR_RETURN(const ClusterFile file, ParseClusterFile(sources));
  for (const RoleEntry& role : file.roles.value_or(std::vector<RoleEntry>())) {
    ALLOT_ASSIGN_OR_RETURN(RolePath path, RolePath::Parse(role.name));
    config.roles.push_back({.role = std::move(path),
                            .weight = role.weight,
                            .guarantee = role.guarantee,
                            .limit = role.limit,
                            .lend = role.lend,
                            .default_duration = role.default_duration,
                            .max_duration = role.max_duration});
  }
  for (const AgentEntry& agent : file.agents.value_or(std::vector<AgentEntry>())) {
    if (!agent.resources) {
      return MakeInputError(agent.location,
                            absl::StrCat("agent ", QuoteText(agent.id),
                                         " has no 'resources'; add a value such as \"cpus:4\""));
    }
    if (!agent.active.value_or(true)) continue;
    config.agents.push_back({.profile = {AgentId(agent.id), agent.hostname.value_or(""),
                                         agent.attributes.value_or(Labels())},
                             .resources = *agent.resources});
  }
  return absl::OkStatus();
}

// Maps the last path component of each configured role to the role, such as `alice` to `eng/alice`.
// An ambiguous component maps to nullopt.
std::map<std::string, std::optional<RolePath>> IndexRolesByLeafName(
    const simulation::SimulationConfig& config) {
  std::map<std::string, std::optional<RolePath>> roles;
  for (const RoleUpdate& update : config.roles) {
    const std::string& path = update.role.str();
    const auto [entry, is_new] = roles.try_emplace(path.substr(path.rfind('/') + 1), update.role);
    if (!is_new) entry->second.reset();
  }
  return roles;
}

// Returns the jobs of `log`, each with the role that `tenants`, the value of --tenants, selects.
absl::StatusOr<std::vector<simulation::Job>> AssignJobRoles(
    const std::string& tenants, const JobLog& log, const simulation::SimulationConfig& config) {
  std::map<std::string, std::optional<RolePath>> roles = IndexRolesByLeafName(config);
  std::vector<simulation::Job> jobs;
  jobs.reserve(log.jobs.size());
  bool has_tenant_names = tenants == "none";
  for (const LoggedJob& logged : log.jobs) {
    const std::string& tenant_name = tenants == "user" ? logged.user : logged.group;
    has_tenant_names = has_tenant_names || !tenant_name.empty();
    std::string tenant = tenants == "none" ? "all" : tenant_name.empty() ? "unknown" : tenant_name;
    std::ranges::replace(tenant, ' ', '_');
    std::optional<RolePath>& role = roles[tenant];
    if (!role) {
      ALLOT_ASSIGN_OR_RETURN(
          role, PrefixError(absl::StrCat("--tenants ", tenants, ": job ", QuoteText(logged.job.id)),
                            RolePath::Parse(tenant)));
    }
    jobs.emplace_back(logged.job).role = *role;
  }
  if (!has_tenant_names) {
    return absl::InvalidArgumentError(absl::StrCat("--tenants ", tenants,
                                                   ": no job in the log has a ", tenants,
                                                   "; add that column, or omit --tenants"));
  }
  return jobs;
}

}  // namespace

void AddSimulationOptions(Command& command, SimulationOptionValues& values) {
  for (const SimulationOption& option : GetSimulationOptions()) {
    Option& added = command.AddOption(
        option.short_name.empty() ? option.name : option.short_name + "," + option.name,
        option.placeholder,
        [&values, &option](const std::string& text) {
          values.emplace(&option, text);
          return absl::OkStatus();
        },
        option.help);
    if (option.is_repeatable) added.MarkAsRepeated();
    if (option.is_path) added.MarkAsPath();
    if (!option.choices.empty()) added.SetChoices(option.choices);
  }
}

absl::Status ParseOptionAssignment(const std::string& text, SimulationOptionValues& values) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  const auto option =
      std::ranges::find_if(GetSimulationOptions(), [&](const SimulationOption& candidate) {
        return candidate.name == absl::StrCat("--", absl::StripPrefix(parts.first, "--")) ||
               candidate.short_name == "-" + parts.first;
      });
  if (option == GetSimulationOptions().end() || parts.first == text) {
    return MakeValueError(
        "OPTION=VALUE with a simulation option, such as policy=hdrf or file=larger.yaml", text);
  }
  if (!option->choices.empty() && std::ranges::count(option->choices, parts.second) == 0) {
    return PrefixError(option->name,
                       MakeValueError(absl::StrJoin(option->choices, " or "), parts.second));
  }
  values.emplace(&*option, parts.second);
  return absl::OkStatus();
}

absl::StatusOr<Experiment> BuildExperiment(const SimulationOptionValues& values, const JobLog& log,
                                           std::string label) {
  Experiment experiment{.label = std::move(label)};
  for (const auto& [option, text] : values)
    ALLOT_RETURN_IF_ERROR(PrefixError(option->name, option->parse(text, experiment)));
  simulation::SimulationConfig& config = experiment.config;
  ALLOT_RETURN_IF_ERROR(AddClusterFiles(experiment.cluster_files, config));
  if (config.agents.empty()) {
    if (log.processor_count == 0) {
      return absl::InvalidArgumentError(
          "no machines to simulate: the job log has no MaxProcs header; define active agents in a "
          "cluster file, and pass it with --file");
    }
    ALLOT_ASSIGN_OR_RETURN(Resources cpus,
                           ParseResources(absl::StrCat("cpus:", log.processor_count)));
    config.agents.push_back({.profile = {AgentId("machine")}, .resources = std::move(cpus)});
  }
  ALLOT_ASSIGN_OR_RETURN(experiment.jobs, AssignJobRoles(experiment.tenants, log, config));
  return experiment;
}

}  // namespace allot::cli
