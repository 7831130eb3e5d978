#include "allot/client/frontend/forecast_client.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

#include "allot/client/errors.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_annotate.h"
#include "allot/core/base/status_macros.h"

namespace allot::frontend {
namespace {

// Returns true if `start` is in the past or less than one second away.
bool IsStartImminent(const google::protobuf::Timestamp& start) {
  return ToAbslTime(start) < absl::Now() + absl::Seconds(1);
}

}  // namespace

void AddProposedChange(const google::protobuf::Message& request, v1::WhatIfRequest& what_if) {
  const google::protobuf::Descriptor& change_descriptor = *v1::ProposedChange::descriptor();
  for (int i = 0; i < change_descriptor.field_count(); ++i) {
    if (change_descriptor.field(i)->message_type() != request.GetDescriptor()) continue;
    google::protobuf::Message& change = *v1::ProposedChange::GetReflection()->MutableMessage(
        what_if.add_changes(), change_descriptor.field(i));
    change.CopyFrom(request);
    for (const char* name : {"validate_only", "precondition"}) {
      if (const auto* field = change.GetDescriptor()->FindFieldByName(name))
        change.GetReflection()->ClearField(&change, field);
    }
  }
}

absl::StatusOr<v1::WhatIfResponse> QueryWhatIf(const client::Client& server,
                                               const v1::WhatIfRequest& what_if,
                                               const client::CallOptions& options) {
  absl::StatusOr<v1::WhatIfResponse> reply = server.WhatIf(what_if, options);
  v1::ErrorInfo info = client::ErrorInfoOf(reply.status());
  auto& metadata = *info.mutable_metadata();
  // For example, "changes[1]", "set_demand" and "spec.unit". The last two may be absent.
  const std::vector<std::string> path = absl::StrSplit(metadata["field"], absl::MaxSplits('.', 2));
  if (!path[0].starts_with("changes[") || metadata["description"].empty()) return reply;
  return ReplaceErrorMessage(reply.status(),
                             (path.size() > 2 ? path[2] + ": " : "") + metadata["description"]);
}

bool HasPendingStart(const v1::Demand& demand) {
  return demand.has_waiting_since() ||
         (demand.progress().pending() > 0 && !demand.progress().has_finish_time());
}

absl::StatusOr<std::optional<v1::ExpectedStart>> FetchExpectedStart(
    const client::Client& server, const std::string& framework_id, const std::string& demand_id,
    const client::CallOptions& options) {
  v1::ForecastRequest request;
  request.set_framework_id(framework_id);
  request.set_demand_id(demand_id);
  ALLOT_ASSIGN_OR_RETURN(const v1::ForecastResponse reply, server.Forecast(request, options));
  return reply.starts().empty() ? std::nullopt : std::optional(reply.starts(0));
}

std::string FormatTimeUntilStart(const google::protobuf::Timestamp& start) {
  return IsStartImminent(start) ? "now" : FormatRelativeTime(start);
}

std::string FormatExpectedStart(const v1::ExpectedStart& start) {
  if (!start.has_expected_start_time()) return "unknown: " + start.reason();
  return IsStartImminent(start.expected_start_time())
             ? "now"
             : FormatTimestamp(start.expected_start_time());
}

}  // namespace allot::frontend
