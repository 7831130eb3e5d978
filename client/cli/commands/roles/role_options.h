#pragma once

#include "allot/client/cli/command.h"
#include "allot/client/frontend/change_requests.h"

namespace allot::cli {

// Adds --weight, --guarantee and the other role settings.
void AddRoleSettingOptions(Command& command, frontend::RoleSettings* settings);

}  // namespace allot::cli
