#include "allot/client/frontend/usage_rows.h"

#include <tuple>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include "allot/client/frontend/csv_output.h"
#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::frontend {
namespace {

constexpr double kSecondsPerHour = 3'600;

}  // namespace

absl::StatusOr<UsageRows> FetchUsage(const client::Client& server, const AccountingFilter& filter,
                                     const std::string& group_by,
                                     const client::CallOptions& options) {
  UsageRows usage;
  usage.keys = absl::StrSplit(group_by, ',');
  for (const std::string& key : usage.keys) {
    if (key != "day" && key != "role" && key != "user") {
      return absl::InvalidArgumentError("--by: expected role, user or day, but got " +
                                        QuoteText(key));
    }
  }
  ALLOT_ASSIGN_OR_RETURN(usage.request,
                         BuildAccountingRequest<v1::ListUsageRequest>(filter, absl::UTCTimeZone()));
  usage.request.set_by_day(usage.keys.contains("day"));

  std::map<std::tuple<std::string, std::string, std::string>, v1::UsageRow> sums;
  const auto add_page = [&](const v1::ListUsageResponse& page) {
    usage.reply.set_revision(page.revision());
    for (v1::UsageRow row : page.rows()) {
      if (!usage.keys.contains("role")) row.clear_role();
      if (!usage.keys.contains("user")) row.clear_user();
      const auto [sum, is_new] = sums.try_emplace({row.day(), row.role(), row.user()}, row);
      if (is_new) continue;
      for (const auto& [name, seconds] : row.resource_seconds())
        (*sum->second.mutable_resource_seconds())[name] += seconds;
    }
    return absl::OkStatus();
  };
  ALLOT_RETURN_IF_ERROR(
      client::ForEachPage(server, &client::Client::ListUsage, usage.request, add_page, options));
  for (auto& [key, row] : sums) *usage.reply.add_rows() = std::move(row);
  return usage;
}

double GetResourceHours(const v1::UsageRow& row, const std::string& resource_name) {
  const auto found = row.resource_seconds().find(resource_name);
  return found == row.resource_seconds().end() ? 0 : found->second / kSecondsPerHour;
}

std::map<std::string, double> UsageRows::ComputeTotalHours() const {
  std::map<std::string, double> totals;
  for (const v1::UsageRow& row : reply.rows()) {
    for (const auto& [name, seconds] : row.resource_seconds())
      totals[name] += seconds / kSecondsPerHour;
  }
  return totals;
}

std::vector<std::string> UsageRows::GetKeyValues(const v1::UsageRow& row) const {
  std::vector<std::string> values;
  if (keys.contains("day")) values.push_back(row.day());
  if (keys.contains("role")) values.push_back(row.role());
  if (keys.contains("user")) values.push_back(row.user());
  return values;
}

std::vector<std::string> UsageRows::ToCsvLines() const {
  const std::map<std::string, double> totals = ComputeTotalHours();
  std::vector<std::string> headings(keys.begin(), keys.end());
  for (const auto& [name, total] : totals) headings.push_back(name + "_hours");
  std::vector<std::string> lines = {FormatCsvRow(headings)};
  for (const v1::UsageRow& row : reply.rows()) {
    std::vector<std::string> fields = GetKeyValues(row);
    for (const auto& [name, total] : totals)
      fields.push_back(absl::StrFormat("%.6f", GetResourceHours(row, name)));
    lines.push_back(FormatCsvRow(fields));
  }
  return lines;
}

}  // namespace allot::frontend
