#pragma once

#include "absl/status/status.h"

#include "allot/client/cli/invocation.h"
#include "allot/v1/forecast.pb.h"

namespace allot::cli {

// Warns if the changes would reclaim or lose running allocations. Must follow a successful
// --dry-run.
void WarnAboutNotices(Invocation& invocation, v1::WhatIfRequest what_if);
// Calls WarnAboutNotices() for a single request.
void WarnAboutNotices(Invocation& invocation, const google::protobuf::Message& request);

// Warns that the forecast failed, unless `status` is OK or Unimplemented. For commands in which the
// forecast is optional.
void WarnIfNoForecast(const absl::Status& status, Console& console);

}  // namespace allot::cli
