#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/commands/simulate/job_log.h"
#include "allot/core/config/options.h"
#include "allot/core/simulation/replay.h"

// The options of `allot simulate` that configure the cluster and the jobs' roles. Their values are
// recorded as text, because --versus overrides them by name and the HTML report lists them.
namespace allot::cli {

// The input of one simulation.
struct Experiment {
  std::string label;
  std::vector<std::string> cluster_files;
  std::string tenants = "none";
  // A simulated reclaim review takes no time, so it needs no minimum interval.
  simulation::SimulationConfig config{.options = {.reclaim_interval = {}}};
  std::vector<simulation::Job> jobs;
};

struct SimulationOption {
  std::string name;  // Such as "--policy".
  std::string placeholder;
  std::string help;
  std::function<absl::Status(const std::string&, Experiment&)> parse;
  bool is_repeatable = false;
  bool is_path = false;
  std::vector<std::string> choices;
  std::string short_name;  // Such as "-f".
};

// The keys point into one array, so entries are ordered as in the help, then as on the command
// line.
using SimulationOptionValues = std::multimap<const SimulationOption*, std::string>;

// Adds the options to `command`, which records their values in `values`.
void AddSimulationOptions(Command& command, SimulationOptionValues& values);
// Parses the OPTION=VALUE of --versus and adds it to `values`.
absl::Status ParseOptionAssignment(const std::string& text, SimulationOptionValues& values);

// Parses `values`, reads the cluster files, and assigns a role to each job of `log`.
absl::StatusOr<Experiment> BuildExperiment(const SimulationOptionValues& values, const JobLog& log,
                                           std::string label);

}  // namespace allot::cli
