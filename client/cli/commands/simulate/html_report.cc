#include "allot/client/cli/commands/simulate/html_report.h"

#include <filesystem>

#include "absl/strings/str_cat.h"

#include "allot/client/frontend/format.h"
#include "allot/client/web/server/report_file.h"
#include "allot/core/base/text.h"
#include "allot/core/simulation/utilization_series.h"

namespace allot::cli {
namespace {

using Charts = web::v1::Report;

constexpr size_t kChartSteps = 200;

// Returns the resource by which jobs are bucketed: "gpus" if any job used it, else "cpus", else the
// first resource used.
std::string SelectSizeResource(const simulation::JobStats& stats) {
  const auto& utilization = stats.utilization;
  if (utilization.contains("gpus")) return "gpus";
  if (utilization.contains("cpus") || utilization.empty()) return "cpus";
  return utilization.begin()->first;
}

Charts::WaitStats BuildWaitStats(const std::string& group, const simulation::JobStats& stats) {
  Charts::WaitStats waits;
  waits.set_group(group);
  waits.set_job_count(stats.job_count);
  waits.set_mean(stats.mean_wait);
  waits.set_median(stats.median_wait);
  waits.set_p95(stats.p95_wait);
  waits.set_max(stats.max_wait);
  return waits;
}

std::string FormatSizeBucket(double upper_bound, const std::string& name) {
  if (upper_bound == 0) return "none";
  if (upper_bound == 1) return "up to 1";
  return (upper_bound > 2 ? frontend::FormatAmount(name, (upper_bound / 2) + 1) + " to " : "") +
         frontend::FormatAmount(name, upper_bound);
}

void AddInputSummary(const std::vector<std::string>& trace_paths,
                     const SimulationOptionValues& option_values, const JobLog& log,
                     Charts& charts) {
  // Directory paths are omitted, because the report may be published.
  const auto get_base_name = [](const std::string& path) {
    return EscapeUnprintable(std::filesystem::path(path).filename().string());
  };
  for (const std::string& trace : trace_paths) charts.add_traces(get_base_name(trace));
  for (const auto& [option, value] : option_values) {
    absl::StrAppend(charts.mutable_option_summary(), charts.option_summary().empty() ? "" : " ",
                    option->name, " ",
                    option->is_path ? get_base_name(value) : EscapeUnprintable(value));
  }
  for (const auto& [assumption, job_count] : log.assumption_counts) {
    charts.add_assumptions(
        absl::StrCat(FormatCount(job_count, "job"), " ", EscapeUnprintable(assumption)));
  }
}

void AddRunCharts(const Report& report, double span_seconds, Charts& charts) {
  Charts::Run& run = *charts.add_runs();
  run.set_label(EscapeUnprintable(report.label));
  const simulation::UtilizationSeries series = simulation::ComputeUtilizationSeries(
      report.jobs, report.results, report.cluster, span_seconds, kChartSteps);
  for (const auto& [name, means] : series.utilization)
    (*run.mutable_utilization())[name].mutable_values()->Add(means.begin(), means.end());
  run.mutable_queue_length()->mutable_values()->Add(series.queue_length.begin(),
                                                    series.queue_length.end());
  for (const auto& [role, stats] : report.summary.by_role) {
    if (report.has_roles) *run.add_by_role() = BuildWaitStats(role.str(), stats);
  }
  const std::string& name = charts.size_resource();
  for (const auto& [upper_bound, stats] :
       simulation::SummarizeBySize(report.jobs, report.results, name)) {
    *run.add_by_size() = BuildWaitStats(FormatSizeBucket(upper_bound, name), stats);
  }
}

}  // namespace

std::string RenderHtmlReport(std::span<const Report> reports,
                             const std::vector<std::string>& trace_paths,
                             const SimulationOptionValues& option_values, const JobLog& log) {
  Charts charts;
  AddInputSummary(trace_paths, option_values, log, charts);
  for (const std::vector<std::string>& row : BuildTotalsRows(reports)) {
    Charts::Metric& metric = *charts.add_metrics();
    metric.set_title(EscapeUnprintable(row.front()));
    metric.mutable_values()->Add(row.begin() + 1, row.end());
  }
  charts.set_size_resource(SelectSizeResource(reports.front().summary.all));
  double span_seconds = 0;
  for (const Report& report : reports)
    span_seconds = std::max(span_seconds, simulation::ComputeMakespan(report.jobs, report.results));
  charts.set_step_seconds(span_seconds / kChartSteps);
  for (const Report& report : reports) AddRunCharts(report, span_seconds, charts);
  return web::RenderReportHtml(charts);
}

}  // namespace allot::cli
