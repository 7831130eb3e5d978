#pragma once

#include <string>

#include "allot/web/v1/views.pb.h"

namespace allot::web {

// Returns a self-contained HTML document that embeds the UI and `report`. Its content security
// policy blocks all external loads.
std::string RenderReportHtml(const v1::Report& report);

}  // namespace allot::web
