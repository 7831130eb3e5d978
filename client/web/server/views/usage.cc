#include "absl/strings/str_join.h"

#include "allot/client/frontend/usage_rows.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/status_macros.h"

namespace allot::web {
namespace {

absl::StatusOr<frontend::UsageRows> FetchFilteredUsage(const RpcContext& context,
                                                       const Query& query) {
  ALLOT_RETURN_IF_ERROR(query.ValidateValues());
  const frontend::AccountingFilter filter{.role = query.GetParameter("role"),
                                          .user = query.FindParameter("user"),
                                          .since = query.FindParameter("since"),
                                          .until = query.FindParameter("until")};
  ALLOT_ASSIGN_OR_RETURN(
      frontend::UsageRows usage,
      frontend::FetchUsage(context.client, filter, query.FindParameter("by").value_or("role"),
                           context.options));
  auto& rows = *usage.reply.mutable_rows();
  const auto is_hidden = [&](const api::UsageRow& row) {
    return !query.MatchesSearch({row.role(), row.user(), row.day()});
  };
  rows.erase(std::remove_if(rows.begin(), rows.end(), is_hidden), rows.end());
  return usage;
}

}  // namespace

absl::StatusOr<api::ListUsageResponse> FetchUsageView(const RpcContext& context,
                                                      const Query& query) {
  ALLOT_ASSIGN_OR_RETURN(frontend::UsageRows usage, FetchFilteredUsage(context, query));
  return std::move(usage.reply);
}

absl::StatusOr<std::string> FetchUsageCsv(const RpcContext& context, const Query& query) {
  ALLOT_ASSIGN_OR_RETURN(const frontend::UsageRows usage, FetchFilteredUsage(context, query));
  return absl::StrJoin(usage.ToCsvLines(), "\r\n") + "\r\n";
}

}  // namespace allot::web
