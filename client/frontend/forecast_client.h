#pragma once

// Helpers shared by the commands that use forecasts.

#include <optional>
#include <string>

#include "allot/client/client.h"

namespace allot::frontend {

// Appends `request` to `what_if`, with `validate_only` and `precondition` cleared. ProposedChange
// must have a field of the request's type.
void AddProposedChange(const google::protobuf::Message& request, v1::WhatIfRequest& what_if);

// Calls Client::WhatIf, and omits the prefix such as "changes[1].set_demand" from the field path in
// an error message, because `changes` is not part of the user input.
absl::StatusOr<v1::WhatIfResponse> QueryWhatIf(const client::Client& server,
                                               const v1::WhatIfRequest& what_if,
                                               const client::CallOptions& options = {});

bool HasPendingStart(const v1::Demand& demand);

// Returns nullopt if the demand has no pending start.
absl::StatusOr<std::optional<v1::ExpectedStart>> FetchExpectedStart(
    const client::Client& server, const std::string& framework_id, const std::string& demand_id,
    const client::CallOptions& options = {});

// Returns, for example, "now" or "in 3h12m".
std::string FormatTimeUntilStart(const google::protobuf::Timestamp& start);
// Returns "now", the absolute and relative start time, or "unknown: REASON".
std::string FormatExpectedStart(const v1::ExpectedStart& start);

}  // namespace allot::frontend
