#include "allot/client/cli/commands/simulate/report.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "allot/client/cli/output/table.h"
#include "allot/client/frontend/csv_output.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

using simulation::JobStats;

struct ReportMetric {
  std::string title;
  std::string heading;
  std::function<std::string(const JobStats&)> format_value;
};

std::vector<ReportMetric> BuildReportMetrics(std::span<const Report> reports) {
  const auto make_wait_formatter = [](double JobStats::* seconds) {
    return [seconds](const JobStats& stats) {
      return frontend::FormatRoundedDuration(absl::Seconds(stats.*seconds));
    };
  };
  std::vector<ReportMetric> metrics = {
      {"Jobs", "JOBS", [](const JobStats& stats) { return FormatWithCommas(stats.job_count); }}};
  std::set<std::string> names;
  for (const Report& report : reports) {
    for (const auto& [name, fraction] : report.summary.all.utilization) names.insert(name);
  }
  for (const std::string& name : names) {
    metrics.push_back(
        {"Utilisation of " + name, absl::AsciiStrToUpper(name), [name](const JobStats& stats) {
           return stats.utilization.contains(name)
                      ? frontend::FormatPercent(stats.utilization.at(name))
                      : "";
         }});
  }
  metrics.insert(
      metrics.end(),
      {{"Mean wait", "MEAN WAIT", make_wait_formatter(&JobStats::mean_wait)},
       {"Median wait", "MEDIAN", make_wait_formatter(&JobStats::median_wait)},
       {"95th percentile", "P95", make_wait_formatter(&JobStats::p95_wait)},
       {"Longest wait", "LONGEST", make_wait_formatter(&JobStats::max_wait)},
       {"Mean bounded slowdown", "SLOWDOWN",
        [](const JobStats& stats) { return absl::StrFormat("%.2f", stats.mean_bounded_slowdown); }},
       {"Reclaims", "RECLAIMS",
        [](const JobStats& stats) { return FormatWithCommas(stats.reclaim_count); }},
       {"Ended at their limit", "AT LIMIT",
        [](const JobStats& stats) { return FormatWithCommas(stats.timed_out_count); }}});
  return metrics;
}

std::string FormatLocality(const Report& report, const std::string& level) {
  const auto& locality_stats = report.summary.locality;
  const auto found = std::ranges::find(locality_stats, level, &simulation::LocalityStats::level);
  if (found == locality_stats.end() || found->eligible_count == 0) return "";
  return absl::StrCat(frontend::FormatPercent(static_cast<double>(found->colocated_count) /
                                              static_cast<double>(found->eligible_count)),
                      " of ", FormatWithCommas(found->eligible_count));
}

void PrintRoleStats(std::span<const Report> reports, const std::vector<ReportMetric>& metrics,
                    Console& console) {
  std::vector<std::string> headings = {"ROLE", "SETTING?"};
  for (const ReportMetric& metric : metrics) headings.push_back(">" + metric.heading);
  std::multimap<RolePath, std::pair<const Report*, const JobStats*>> rows;
  for (const Report& report : reports) {
    for (const auto& [role, stats] : report.summary.by_role) {
      if (report.has_roles) rows.emplace(role, std::pair(&report, &stats));
    }
  }
  Table table(headings);
  for (const auto& [role, source] : rows) {
    std::vector<Table::Cell> row = {role.str(), reports.size() > 1 ? source.first->label : ""};
    for (const ReportMetric& metric : metrics)
      row.emplace_back(metric.format_value(*source.second));
    table.AddRow(std::move(row));
  }
  if (table.empty()) return;
  console.Print();
  table.Print(console);
}

frontend::Json ConvertStatsToJson(const JobStats& stats) {
  frontend::Json utilization = frontend::Json::object();
  for (const auto& [name, fraction] : stats.utilization)
    utilization[name] = frontend::ToJsonValue(fraction);
  return {{"jobs", stats.job_count},
          {"utilisation", std::move(utilization)},
          {"meanWaitSeconds", frontend::ToJsonValue(stats.mean_wait)},
          {"medianWaitSeconds", frontend::ToJsonValue(stats.median_wait)},
          {"p95WaitSeconds", frontend::ToJsonValue(stats.p95_wait)},
          {"longestWaitSeconds", frontend::ToJsonValue(stats.max_wait)},
          {"meanBoundedSlowdown", frontend::ToJsonValue(stats.mean_bounded_slowdown)},
          {"reclaims", stats.reclaim_count},
          {"endedAtLimit", stats.timed_out_count}};
}

std::string FormatEpochSeconds(Time time) {
  const auto whole_seconds = std::chrono::floor<std::chrono::seconds>(time);
  std::string text = absl::StrCat(whole_seconds.time_since_epoch().count());
  if (time == whole_seconds) return text;
  absl::StrAppendFormat(&text, ".%09d", (time - whole_seconds).count());
  return text.erase(text.find_last_not_of('0') + 1);
}

}  // namespace

std::vector<std::vector<std::string>> BuildTotalsRows(std::span<const Report> reports) {
  std::vector<std::vector<std::string>> rows;
  const auto add_row = [&](const std::string& title, const auto& format_value) {
    rows.push_back({title});
    for (const Report& report : reports) rows.back().push_back(format_value(report));
  };
  for (const ReportMetric& metric : BuildReportMetrics(reports)) {
    add_row(metric.title,
            [&](const Report& report) { return metric.format_value(report.summary.all); });
  }
  add_row("From first to last", [](const Report& report) {
    return frontend::FormatRoundedDuration(absl::Seconds(report.summary.span));
  });
  for (const simulation::LocalityStats& level : reports.back().summary.locality) {
    add_row("Gangs in one " + level.level + ", of those that could be",
            [&](const Report& report) { return FormatLocality(report, level.level); });
  }
  std::set<std::string> reasons;
  for (const Report& report : reports) {
    for (const auto& [reason, row_count] : report.skipped_row_counts) reasons.insert(reason);
  }
  for (const std::string& reason : reasons) {
    add_row("Rows left out: " + reason, [&](const Report& report) {
      return FormatWithCommas(
          report.skipped_row_counts.contains(reason) ? report.skipped_row_counts.at(reason) : 0);
    });
  }
  return rows;
}

void PrintReports(std::span<const Report> reports, Console& console) {
  std::vector<std::string> headings = {"MEASURE"};
  for (const Report& report : reports) headings.push_back(">" + report.label);
  Table totals(headings);
  for (const auto& row : BuildTotalsRows(reports)) totals.AddRow({row.begin(), row.end()});
  totals.Print(console);
  PrintRoleStats(reports, BuildReportMetrics(reports), console);
}

frontend::Json ConvertReportsToJson(std::span<const Report> reports) {
  const Report& report = reports.front();
  frontend::Json json = ConvertStatsToJson(report.summary.all);
  json["spanSeconds"] = frontend::ToJsonValue(report.summary.span);
  for (const char* list : {"leftOut", "levels", "roles"}) json[list] = frontend::Json::array();
  for (const auto& [reason, row_count] : report.skipped_row_counts)
    json["leftOut"].push_back({{"reason", reason}, {"rows", row_count}});
  for (const auto& [level, eligible_count, colocated_count] : report.summary.locality) {
    json["levels"].push_back(
        {{"level", level}, {"gangsThatCould", eligible_count}, {"gangsWithin", colocated_count}});
  }
  for (const auto& [role, stats] : report.summary.by_role) {
    json["roles"].push_back({{"role", role.str()}});
    json["roles"].back().update(ConvertStatsToJson(stats));
  }
  if (reports.size() > 1) json["versus"] = ConvertReportsToJson(reports.subspan(1));
  return json;
}

std::string FormatStartsCsv(std::span<const simulation::Job> jobs,
                            std::span<const simulation::JobResult> results) {
  std::string text = "job,start\n";
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (const std::optional<Time> start = results[i].start) {
      absl::StrAppend(&text, frontend::FormatCsvField(jobs[i].id), ",", FormatEpochSeconds(*start),
                      "\n");
    }
  }
  return text;
}

}  // namespace allot::cli
