#include "allot/client/cli/commands/demands/run_once.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"

namespace allot::cli {

void RunOnceOptions::RegisterOptions(Command& command) {
  command.AddFlag("--once", &once,
                  "Grant each gang for a single run. --count is then the total number of units.");
  command.AddOption("--max-running", "N", &max_running,
                    "With --once: the maximum number of concurrent runs. 0 means unlimited.");
  command.AddOption("--max-tries", "N", &max_tries,
                    "With --once: the maximum number of tries of a run that ends without an "
                    "outcome. Default: 5, not counting preempted tries.");
  const auto bind_dependency = [this](bool any_end) {
    return [this, any_end](const std::string& demand_id) {
      v1::Dependency& dependency = *dependencies.Add();
      dependency.set_demand_id(demand_id);
      dependency.set_any_end(any_end);
      return absl::OkStatus();
    };
  };
  command
      .AddOption("--after", "DEMAND", bind_dependency(/*any_end=*/false),
                 "With --once: wait until this demand has succeeded.")
      .MarkAsRepeated();
  command
      .AddOption("--after-end", "DEMAND", bind_dependency(/*any_end=*/true),
                 "With --once: wait until this demand has ended, with any outcome.")
      .MarkAsRepeated();
}

absl::Status RunOnceOptions::ApplyTo(v1::DemandSpec& spec) const {
  if (once) spec.mutable_once();
  if (!spec.has_once() && (max_running || max_tries || !dependencies.empty())) {
    return absl::InvalidArgumentError(
        "--max-running, --max-tries, --after and --after-end require --once");
  }
  if (max_running) spec.mutable_once()->set_max_running(*max_running);
  if (max_tries) {
    if (*max_tries == 0)
      return absl::InvalidArgumentError("--max-tries must be at least 1, but is 0");
    spec.mutable_once()->set_max_tries(*max_tries);
    spec.mutable_once()->set_exempt_preempted_tries(false);
  }
  if (!dependencies.empty()) *spec.mutable_once()->mutable_after() = dependencies;
  return absl::OkStatus();
}

std::string FormatRunOnceSpec(const v1::DemandSpec& spec) {
  if (!spec.has_once()) return "";
  const v1::RunOnce& once = spec.once();
  return absl::StrCat(
      once.max_running() > 0 ? FormatWithCommas(once.max_running()) + " at a time, " : "",
      FormatWithCommas(once.max_tries()), once.max_tries() == 1 ? " try" : " tries",
      once.exempt_preempted_tries() ? ", not counting preempted ones" : "");
}

std::string FormatDependencies(const v1::Demand& demand) {
  const v1::RunProgress& progress = demand.progress();
  return absl::StrJoin(
      demand.spec().once().after(), ", ", [&](std::string* out, const v1::Dependency& dependency) {
        const auto& awaited = progress.awaited_demand_ids();
        absl::StrAppend(
            out, dependency.demand_id(), dependency.any_end() ? " (any end)" : "",
            std::count(awaited.begin(), awaited.end(), dependency.demand_id()) > 0 ? " (awaited)"
                                                                                   : "",
            dependency.demand_id() == progress.failed_dependency_id() ? " (did not succeed)" : "");
      });
}

std::vector<Table::Cell> BuildRunRow(const std::string& index, const v1::Run& run) {
  const std::string state = v1::Run::State_Name(run.state());
  return {index,
          frontend::FormatEnumName(state.substr(state.find('_') + 1)),
          absl::StrCat(run.tries()),
          run.agent_id(),
          frontend::FormatRelativeTime(run.start_time()),
          frontend::FormatRelativeTime(run.end_time()),
          run.has_outcome() ? absl::StrCat(run.outcome().exit_code()) : "",
          run.outcome().message()};
}

std::string FormatRunProgress(const v1::RunProgress& progress) {
  std::vector<std::string> parts;
  for (const auto& [count, label] :
       {std::pair(progress.succeeded(), " succeeded"),
        {progress.failed(), " failed"},
        {progress.lost(), " lost"},
        {progress.cancelled(), " cancelled"},
        {progress.running(), " running"},
        {progress.pending(), progress.has_finish_time() ? " never started" : " pending"}}) {
    if (count > 0) parts.push_back(FormatWithCommas(count) + label);
  }
  return absl::StrJoin(parts, ", ");
}

std::string FormatDemandStatus(const v1::Demand& demand) {
  const std::string units = absl::StrCat(FormatWithCommas(demand.allocated_units()), " of ",
                                         FormatWithCommas(demand.spec().count()), " allocated");
  const std::string runs = FormatRunProgress(demand.progress());
  return absl::StrCat(frontend::FormatDemandState(demand.state()), "; ",
                      runs.empty() ? units : runs);
}

}  // namespace allot::cli
