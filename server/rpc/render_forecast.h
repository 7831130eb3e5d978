#pragma once

#include <optional>
#include <string>

#include "allot/core/simulation/what_if.h"
#include "allot/v1/forecast.pb.h"

// Converts forecasts to API messages. If `owner_filter` is set, work of other owners' frameworks is
// omitted, or identified only by its role.
namespace allot::server {

void RenderExpectedStart(const simulation::ExpectedStart& start,
                         const std::optional<std::string>& owner_filter,
                         v1::ExpectedStart& message);

void RenderWhatIfResult(const simulation::WhatIfResult& result,
                        const std::optional<std::string>& owner_filter,
                        v1::WhatIfResponse& response);

}  // namespace allot::server
