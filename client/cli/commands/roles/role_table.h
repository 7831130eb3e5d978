#pragma once

#include <string>

#include "allot/client/cli/output/table.h"
#include "allot/v1/roles.pb.h"

namespace allot::cli {

// Returns a table of the roles in `reply`, indented by depth, with a bar for each share.
Table BuildRoleTreeTable(const v1::ListRolesResponse& reply);
// Returns a flat table of the roles in `reply`, with all quota columns.
Table BuildRoleListTable(const v1::ListRolesResponse& reply);

// Returns "" unless the server is configured with a usage half-life.
std::string FormatAverageShare(const v1::Role& role);

}  // namespace allot::cli
