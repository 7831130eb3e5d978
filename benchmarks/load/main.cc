#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"

#include "allot/benchmarks/load/scenarios.h"

namespace allot::load {
namespace {

struct Scenario {
  std::string name;
  void (*run)(const Workload&, ServerUnderTest&, Report&);
  bool needs_own_server;
  const char* help;
};

const std::vector<Scenario>& GetScenarios() {
  static const std::vector<Scenario> kScenarios = {
      {"mutations", MeasureMutations, false,
       "Rate of single durable mutations, compared with an empty RPC"},
      {"open", MeasureOpenBatches, false,
       "Open schedulers accept and release allocations in batches"},
      {"on-demand", MeasureDemandBatches, false,
       "On-demand schedulers accept and release in batches, with one offer per unit"},
      {"watched", MeasureWatchedBatches, false,
       "The open scenario with ten cluster-wide Watch streams"},
      {"wake-up", MeasureWakeUp, false,
       "Latency from a Release to the offer at a waiting scheduler"},
      {"interference", MeasureInterference, true,
       "Latency of small calls during a cycle, a listing and a metrics scrape"},
      {"placing", MeasurePlacement, false,
       "Latency of small calls while five units per agent are placed"},
      {"mixed-queue", MeasureMixedQueue, false,
       "Latency of small calls during releases, with many demands of mixed sizes waiting"},
      {"gang-queue", MeasureGangQueue, false,
       "Latency of small calls during releases, with oversized gangs waiting"},
      {"limited", MeasureLimitedQueue, false,
       "Latency of small calls during releases, with a role at its limit"},
      {"claims", MeasureClaims, false, "Latency of small calls while a full cluster is reclaimed"},
      {"forecast", MeasureForecast, false,
       "Forecast time, with a tenth of the agents and two waiting demands per agent"},
      {"scale", MeasureScale, true, "Memory, restart time and idle CPU usage of a large cluster"},
      {"heartbeats", MeasureHeartbeats, true, "CPU usage with one heartbeat per agent every 10 s"},
      {"soak", RunSoakTest, true,
       "Memory, store size and consistency under schedulers, jobs and churn"}};
  return kScenarios;
}

struct RunOptions {
  Workload workload;
  std::vector<std::string> scenarios;
  std::string server;
  std::vector<std::string> allotd_flags;
  bool json = false;
};

void DeclareFlags(CLI::App& app, RunOptions& options) {
  std::vector<std::string> names;
  std::string footer = "Scenarios (by default, all but soak):\n";
  for (const Scenario& scenario : GetScenarios()) {
    names.push_back(scenario.name);
    absl::StrAppendFormat(&footer, "  %-14s%s\n", scenario.name, scenario.help);
  }
  app.footer(footer + "\nExample: allot_load soak --duration 10m");
  app.option_defaults()->always_capture_default();
  app.add_option("SCENARIO", options.scenarios)->check(CLI::IsMember(names).description(""));
  Workload& workload = options.workload;
  app.add_option_function<std::string>(
         "--duration",
         [&workload](const std::string& text) {
           absl::Duration duration;
           if (!absl::ParseDuration(text, &duration) || duration < absl::Milliseconds(100) ||
               duration > absl::Hours(168)) {
             throw CLI::ValidationError("--duration",
                                        "'" + text + "' is not a duration from 100ms to 168h");
           }
           workload.duration = absl::ToChronoNanoseconds(duration);
         },
         "Duration of each timed measurement")
      ->default_str("10s");
  const auto add_count_option = [&](const char* name, int& value, int max_value, const char* help) {
    app.add_option(name, value, help)->check(CLI::Range(1, max_value).description(""));
  };
  add_count_option("--in-flight", workload.in_flight, 1'024,
                   "Number of concurrent single mutations");
  add_count_option("--batch", workload.batch, 10'000,
                   "Number of allocations per Accept or Release");
  add_count_option("--agents", workload.agents, 250'000, "Number of agents in the large cluster");
  add_count_option("--frameworks", workload.frameworks, 90'000,
                   "Number of frameworks in the large cluster, each with its own role");
  add_count_option("--allocations", workload.allocations, 5'000'000,
                   "Number of allocations in the large cluster");
  add_count_option("--samples", workload.samples, 200'000,
                   "Number of samples in the wake-up scenario");
  CLI::Option* server = app.add_option(
      "--server", options.server, "Address of an empty server to use instead of starting allotd");
  app.add_option("--allotd-flag", options.allotd_flags,
                 "Flag to pass to allotd, such as --allotd-flag=--in-memory")
      ->allow_extra_args(false)
      ->excludes(server);
  app.add_flag("--json", options.json, "Print the results as JSON, and progress on stderr");
}

void RunScenario(const Scenario& scenario, const RunOptions& options, Report& report) {
  if (scenario.needs_own_server && !options.server.empty()) {
    throw std::runtime_error("scenario '" + scenario.name +
                             "' must start its own server; omit --server " + options.server);
  }
  std::vector<std::string> flags = options.allotd_flags;
  if (scenario.run == RunSoakTest) flags.emplace_back("--audit");
  const auto target = options.server.empty() ? ServerUnderTest::Launch(flags)
                                             : ServerUnderTest::Attach(options.server);
  report.BeginScenario(scenario.name);
  scenario.run(options.workload, *target, report);
  target->TearDown();
}

bool IsSelected(const Scenario& scenario, const RunOptions& options) {
  if (!options.scenarios.empty()) return std::ranges::count(options.scenarios, scenario.name) > 0;
  return scenario.run != RunSoakTest && (options.server.empty() || !scenario.needs_own_server);
}

}  // namespace
}  // namespace allot::load

int main(int argc, char** argv) {
  namespace load = allot::load;
  CLI::App app(
      "Measures allotd over gRPC. Each scenario starts a server on loopback, with a durable store "
      "under $TMPDIR.",
      "allot_load");
  load::RunOptions options;
  load::DeclareFlags(app, options);
  CLI11_PARSE(app, argc, argv);

  load::Report report(options.json ? std::cerr : std::cout);
  try {
    for (const load::Scenario& scenario : load::GetScenarios()) {
      if (load::IsSelected(scenario, options)) load::RunScenario(scenario, options, report);
    }
  } catch (const std::exception& error) {
    std::cerr << "allot_load: " << error.what() << "\n";
    return 1;
  }
  if (options.json) std::cout << report.ToJson() << "\n";
  return 0;
}
