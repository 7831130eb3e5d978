#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/accounting/accounting_options.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/usage_rows.h"

namespace allot::cli {
namespace {

void PrintUsageTable(const frontend::UsageRows& usage, Console& console) {
  const auto& [keys, request, reply] = usage;
  const std::map<std::string, double> totals = usage.ComputeTotalHours();
  std::vector<std::string> headings(keys.begin(), keys.end());
  for (std::string& heading : headings) absl::AsciiStrToUpper(&heading);
  for (const auto& [name, total] : totals) headings.push_back(absl::StrCat(">", name, " HOURS"));
  Table table(headings);
  for (const v1::UsageRow& row : reply.rows()) {
    const std::vector<std::string> values = usage.GetKeyValues(row);
    std::vector<Table::Cell> cells(values.begin(), values.end());
    for (const auto& [name, total] : totals) {
      cells.emplace_back(frontend::GetResourceHours(row, name) > 0
                             ? frontend::FormatAmount(name, frontend::GetResourceHours(row, name))
                             : "");
    }
    table.AddRow(std::move(cells));
  }
  if (reply.rows_size() > 1) {
    std::vector<Table::Cell> cells(keys.size(), " ");
    cells.front() = {"total", Style::kBold};
    for (const auto& [name, total] : totals)
      cells.emplace_back(frontend::FormatAmount(name, total), Style::kBold);
    table.AddRow(std::move(cells));
  }
  table.Print(console);
}

std::string FormatDayRange(const v1::ListUsageRequest& request) {
  const auto format_day = [](absl::Time time) {
    return absl::FormatTime("%F", time, absl::UTCTimeZone());
  };
  return absl::StrCat(
      request.has_start_time()
          ? "from " + format_day(frontend::ToAbslTime(request.start_time())) + " "
          : "",
      request.has_end_time()
          ? "through " + format_day(frontend::ToAbslTime(request.end_time()) - absl::Nanoseconds(1))
          : "until now",
      " (whole days in UTC)");
}

struct UsageOptions {
  frontend::AccountingFilter filter;
  std::string group_by = "role";
};

absl::Status ShowUsage(Invocation& invocation, const UsageOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  ALLOT_ASSIGN_OR_RETURN(const frontend::UsageRows usage,
                         frontend::FetchUsage(*server, options.filter, options.group_by));
  const auto print_usage = [&](const v1::ListUsageResponse& reply, Console& console) {
    if (invocation.global_options().output_format == "csv") {
      for (const std::string& line : usage.ToCsvLines()) console.Print(line);
      return;
    }
    console.PrintInfo(absl::StrCat(reply.rows().empty() ? "No visible usage " : "Usage ",
                                   FormatDayRange(usage.request), "."));
    if (!reply.rows().empty()) PrintUsageTable(usage, console);
  };
  return ShowResponse<v1::ListUsageResponse>(invocation, usage.reply, print_usage);
}

}  // namespace

void DefineUsage(Command& command) {
  command.SetHelp(
      {"allot usage --since 30d --by user",
       "allot usage --since 2026-11-01 --until 2026-12-01 --by role,user -o csv"},
      "Usage is the resources allocated over time, including to running work. It is counted in "
      "whole UTC days, and includes every day that overlaps the period. A role's row excludes its "
      "descendants, so the rows sum to the total. Only a viewer can see other users' usage.");
  UsageOptions& options = command.SetHandler(ShowUsage);
  command.AddOption("--since", "TIME", &options.filter.since,
                    "Start of the period: a date, or a duration before now, such as 30d. By "
                    "default, all recorded usage is shown.");
  command.AddOption("--until", "TIME", &options.filter.until,
                    "End of the period, in the format of --since. A date is exclusive.");
  command.AddOption("--by", "KEY,...", &options.group_by,
                    "Group by these keys: role, user, day. The default is role.");
  AddAccountingOptions(command, &options.filter);
}

}  // namespace allot::cli
