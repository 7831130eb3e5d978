#include "allot/client/cli/commands/forecast/forecast_warnings.h"

#include <set>
#include <string>

#include "absl/strings/str_cat.h"

#include "allot/client/client.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"

namespace allot::cli {

void WarnAboutNotices(Invocation& invocation, v1::WhatIfRequest what_if) {
  const absl::StatusOr<client::Client*> server = invocation.GetClient();
  if (what_if.changes().empty() || !server.ok()) return;
  what_if.set_notices_only(true);
  const absl::StatusOr<v1::WhatIfResponse> reply = frontend::QueryWhatIf(**server, what_if);
  // A machine's principal may update its agent without permission to view allocations.
  if (absl::IsPermissionDenied(reply.status()) || absl::IsUnimplemented(reply.status())) return;
  if (!reply.ok()) {
    return invocation.console().PrintWarning(
        absl::StrCat("cannot determine whether running allocations would get a notice: ",
                     reply.status().message()));
  }
  if (reply->truncated()) {
    invocation.console().PrintWarning(
        "the forecast reached its work limit, so more allocations may get a notice than reported");
  }
  if (reply->asked_back().empty()) return;

  std::set<std::string> roles;
  bool any_notice = false;
  bool any_lost = false;
  for (const v1::AskedBack& reclaimed : reply->asked_back()) {
    roles.insert(reclaimed.allocation().role());
    (reclaimed.has_notice() ? any_notice : any_lost) = true;
  }
  invocation.console().PrintWarning(
      absl::StrCat(FormatCount(reply->asked_back_count(), "running allocation"), " in ",
                   frontend::FormatTruncatedList({roles.begin(), roles.end()}), " would ",
                   any_notice ? "get a notice" : "", any_notice && any_lost ? " or " : "",
                   any_lost ? "be lost" : "", "; run `allot what-if` to list them"));
}

void WarnAboutNotices(Invocation& invocation, const google::protobuf::Message& request) {
  v1::WhatIfRequest what_if;
  frontend::AddProposedChange(request, what_if);
  WarnAboutNotices(invocation, what_if);
}

void WarnIfNoForecast(const absl::Status& status, Console& console) {
  if (!status.ok() && !absl::IsUnimplemented(status))
    console.PrintWarning(absl::StrCat("cannot forecast start times: ", status.message()));
}

}  // namespace allot::cli
