#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "allot/client/cli/output/console.h"
#include "allot/client/frontend/json.h"
#include "allot/core/simulation/summary.h"

// The output of `allot simulate`.
namespace allot::cli {

struct Report {
  std::string label;  // The options that distinguish this run.
  simulation::Summary summary;
  std::map<std::string, size_t> skipped_row_counts;
  bool has_roles = false;
  // The data from which `summary` was computed.
  std::span<const simulation::Job> jobs;
  std::vector<simulation::JobResult> results;
  Quantities cluster;
};

// Each accepts one report, or two reports to compare.
void PrintReports(std::span<const Report> reports, Console& console);
frontend::Json ConvertReportsToJson(std::span<const Report> reports);

// Returns the rows of the totals table. Each row has a title, followed by one value per report.
std::vector<std::vector<std::string>> BuildTotalsRows(std::span<const Report> reports);

// Returns CSV with the columns `job,start`, for the jobs that started.
std::string FormatStartsCsv(std::span<const simulation::Job> jobs,
                            std::span<const simulation::JobResult> results);

}  // namespace allot::cli
