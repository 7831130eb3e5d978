#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/simulate/html_report.h"
#include "allot/client/cli/commands/simulate/report.h"
#include "allot/client/cli/commands/simulate/simulation_config.h"
#include "allot/client/cli/commands/simulate/trace.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/invocation.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/core/simulation/machine_inventory.h"

namespace allot::cli {
namespace {

constexpr absl::Duration kProgressInterval = absl::Milliseconds(250);

struct SimulateOptions {
  std::vector<std::string> trace_paths;
  SimulationOptionValues baseline;
  // The values of --versus, parsed and as the original text.
  SimulationOptionValues overrides;
  std::string versus_label;
  std::optional<std::string> starts_path;
  std::optional<std::string> report_path;
};

// An option in --versus replaces all baseline values of that option.
absl::StatusOr<Experiment> BuildVersusExperiment(const SimulateOptions& options,
                                                 const JobLog& log) {
  SimulationOptionValues values = options.overrides;
  for (const auto& [option, text] : options.baseline) {
    if (!options.overrides.contains(option)) values.emplace(option, text);
  }
  return BuildExperiment(values, log, options.versus_label);
}

void WarnAboutIgnoredInputs(const Experiment& experiment, const Quantities& cluster,
                            Console& console) {
  std::set<std::string> missing_resources;
  std::set<RolePath> roles;
  for (const simulation::Job& job : experiment.jobs) {
    roles.insert(job.role);
    for (const auto& [name, amount] : job.requested) {
      if (cluster.Get(name).is_zero()) missing_resources.insert(name);
    }
  }
  for (const std::string& name : missing_resources) {
    console.PrintWarning(absl::StrCat(
        "no machine has resource ", QuoteText(name),
        "; job requests for it are ignored unless you add it to the agents in --file"));
  }
  for (const std::string& level : experiment.config.options.topology) {
    const auto has_level_attribute = [&](const NewAgent& agent) {
      return agent.profile.attributes.contains(level);
    };
    if (std::ranges::none_of(experiment.config.agents, has_level_attribute)) {
      console.PrintWarning(absl::StrCat(
          "--topology level ", QuoteText(level),
          " is not an attribute of any machine; add it to the agents in the cluster file"));
    }
  }
  std::vector<std::string> unused_roles;
  for (const RoleUpdate& configured : experiment.config.roles) {
    const auto is_within_configured_role = [&](const RolePath& role) {
      return role.IsWithin(configured.role);
    };
    if (std::ranges::none_of(roles, is_within_configured_role))
      unused_roles.push_back(QuoteText(configured.role.str()));
  }
  if (unused_roles.empty()) return;
  console.PrintWarning(absl::StrCat(
      "no job is assigned to role ", unused_roles.front(),
      unused_roles.size() > 1 ? " or to " + FormatCount(unused_roles.size() - 1, "other role") : "",
      " in the cluster file; use --tenants to assign roles by user or group"));
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored_error;
  const auto canonicalize_path = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored_error),
                                             ignored_error);
  };
  return std::filesystem::equivalent(a, b, ignored_error) ||
         (!canonicalize_path(a).empty() && canonicalize_path(a) == canonicalize_path(b));
}

// Rejects an output file that is also an input file or the other output file.
absl::Status CheckOutputFiles(const SimulateOptions& options) {
  std::vector<std::string> used_paths = options.trace_paths;
  for (const SimulationOptionValues* values : {&options.baseline, &options.overrides}) {
    for (const auto& [option, text] : *values) {
      if (option->is_path) used_paths.push_back(text);
    }
  }
  for (const auto& [name, path] :
       {std::pair("--starts", options.starts_path), {"--report", options.report_path}}) {
    if (!path) continue;
    if (path == "" || path == "-") return PrefixError(name, MakeValueError("a file path", *path));
    for (const std::string& used_path : used_paths) {
      if (IsSameFile(used_path, *path)) {
        return absl::InvalidArgumentError(
            absl::StrCat(name, " would overwrite ", QuoteText(used_path),
                         ", which this command also uses; choose a different path"));
      }
    }
    used_paths.push_back(*path);
  }
  return absl::OkStatus();
}

absl::Status WriteOutputFile(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text << std::flush;
  return file ? absl::OkStatus()
              : absl::FailedPreconditionError(absl::StrCat("cannot write output file ",
                                                           EscapeUnprintable(path), ": ",
                                                           std::strerror(errno)));
}

// Writes the jobs' start times to `starts_path`, unless `starts_path` is empty.
absl::StatusOr<Report> RunExperiment(const Experiment& experiment, const JobLog& log,
                                     const std::string& starts_path, Console& console) {
  const Quantities cluster = simulation::MachineInventory(experiment.config.agents).total();
  WarnAboutIgnoredInputs(experiment, cluster, console);
  absl::Time next_progress_time = absl::Now() + kProgressInterval;
  const auto report_progress = [&](size_t finished_count) {
    if (absl::Now() < next_progress_time) return;
    next_progress_time = absl::Now() + kProgressInterval;
    console.ShowProgress(absl::StrCat(FormatWithCommas(finished_count), " of ",
                                      FormatCount(experiment.jobs.size(), "job")));
  };
  ALLOT_ASSIGN_OR_RETURN(
      const std::vector<simulation::JobResult> results,
      simulation::ReplayJobs(experiment.config, experiment.jobs, report_progress));
  console.EndProgress();
  if (std::ranges::none_of(
          results, [](const simulation::JobResult& result) { return result.start.has_value(); })) {
    return absl::InvalidArgumentError(
        experiment.jobs.empty()
            ? "the job log has no job with both a positive run time and a resource request; check "
              "the log's run time and resource columns"
            : absl::StrCat("no job fits the simulated machines (total ", ToString(cluster),
                           ") and quota; add resources or raise limits in the cluster file"));
  }
  if (const size_t rounded_up_count =
          std::ranges::count_if(results, &simulation::JobResult::rounded_up);
      rounded_up_count > 0) {
    console.PrintWarning(FormatCount(rounded_up_count, "job") +
                         " had resource requests rounded up to divide evenly across machines");
  }
  if (!starts_path.empty())
    ALLOT_RETURN_IF_ERROR(WriteOutputFile(starts_path, FormatStartsCsv(experiment.jobs, results)));
  Report report{experiment.label,
                simulation::SummarizeReplay(experiment.jobs, results, cluster,
                                            experiment.config.options.topology),
                log.skipped_row_counts,
                experiment.tenants != "none",
                experiment.jobs,
                results,
                cluster};
  if (report.summary.never_started_count > 0) {
    report.skipped_row_counts["too large for the machines or the quota"] =
        report.summary.never_started_count;
  }
  return report;
}

absl::Status RunSimulation(Invocation& invocation, const SimulateOptions& options) {
  ALLOT_RETURN_IF_ERROR(CheckOutputFiles(options));
  ALLOT_ASSIGN_OR_RETURN(const JobLog log, ReadTraces(options.trace_paths));
  const bool has_versus = !options.overrides.empty();
  std::vector<Experiment> experiments(has_versus ? 2 : 1);
  ALLOT_ASSIGN_OR_RETURN(experiments.front(), BuildExperiment(options.baseline, log,
                                                              has_versus ? "AS GIVEN" : "RESULT"));
  if (has_versus) {
    ALLOT_ASSIGN_OR_RETURN(experiments.back(),
                           PrefixError("--versus", BuildVersusExperiment(options, log)));
  }
  for (const auto& [assumption, job_count] : log.assumption_counts)
    invocation.console().PrintWarning(absl::StrCat(FormatCount(job_count, "job"), " ", assumption));

  std::vector<Report> reports;
  for (const Experiment& experiment : experiments) {
    ALLOT_ASSIGN_OR_RETURN(
        Report report,
        RunExperiment(experiment, log, reports.empty() ? options.starts_path.value_or("") : "",
                      invocation.console()));
    reports.push_back(std::move(report));
  }
  if (reports.front().summary.all.job_count != reports.back().summary.all.job_count) {
    invocation.console().PrintWarning(
        "the baseline and --versus simulations started different numbers of jobs (" +
        FormatWithCommas(reports.front().summary.all.job_count) + " and " +
        FormatWithCommas(reports.back().summary.all.job_count) +
        "), so their wait times are not comparable; make the machines and quota of both large "
        "enough for every job");
  }
  if (options.report_path) {
    ALLOT_RETURN_IF_ERROR(
        WriteOutputFile(*options.report_path,
                        RenderHtmlReport(reports, options.trace_paths, options.baseline, log)));
  }
  invocation.IsJsonOutput() ? invocation.console().PrintJson(ConvertReportsToJson(reports))
                            : PrintReports(reports, invocation.console());
  return absl::OkStatus();
}

void DefineSimulate(Command& command) {
  command.SetHelp(
      {"allot simulate jobs.sacct -f cluster.yaml --tenants user",
       "allot simulate log.swf --versus backfill-order=shortest --report out.html"},
      "A job log is in Standard Workload Format (SWF), `sacct -P` output, or CSV with named "
      "columns, and may be gzip-compressed. Multiple logs are merged and replayed together.\n"
      "--policy and the options after it are the same as allotd's.");
  SimulateOptions& options = command.SetHandler(RunSimulation);
  command.AddArgument("TRACE", &options.trace_paths, "A job log, or - for standard input.")
      .MarkAsPath()
      .MarkAsRepeated();
  const auto add_override = [&options](const std::string& text) {
    absl::StrAppend(&options.versus_label, options.overrides.empty() ? "" : " ", text);
    return ParseOptionAssignment(text, options.overrides);
  };
  command
      .AddOption("--versus", "OPTION=VALUE", add_override,
                 "Run a second simulation with this option overridden, and compare the results.")
      .MarkAsRepeated();
  command
      .AddOption("--starts", "FILE", &options.starts_path,
                 "Write each job's start time to FILE as CSV. With --versus, only the first "
                 "simulation is written.")
      .MarkAsPath();
  command
      .AddOption("--report", "FILE", &options.report_path,
                 "Write a self-contained HTML report with charts to FILE.")
      .MarkAsPath();
  AddSimulationOptions(command, options.baseline);
}

}  // namespace

void AddSimulateCommand(Command& parent) {
  parent.AddSubcommand("simulate", "Replay a job log through the allocator, without a server.",
                       DefineSimulate);
}

}  // namespace allot::cli
