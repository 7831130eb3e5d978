#pragma once

#include <span>
#include <string>
#include <vector>

#include "allot/client/cli/commands/simulate/job_log.h"
#include "allot/client/cli/commands/simulate/report.h"
#include "allot/client/cli/commands/simulate/simulation_config.h"

namespace allot::cli {

// Returns the HTML page that --report writes, for one or two `reports`.
std::string RenderHtmlReport(std::span<const Report> reports,
                             const std::vector<std::string>& trace_paths,
                             const SimulationOptionValues& option_values, const JobLog& log);

}  // namespace allot::cli
