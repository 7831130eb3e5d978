#include "allot/client/cli/commands/roles/role_options.h"

namespace allot::cli {

void AddRoleSettingOptions(Command& command, frontend::RoleSettings* settings) {
  command.AddOption("--weight", "NUMBER", &settings->weight,
                    "Fair-share weight, relative to sibling roles. A new role has weight 1.");
  command.AddOption(
      "--guarantee", "AMOUNTS", &settings->guarantee,
      "Resources guaranteed to the role, such as 'cpus:4'. '' removes the guarantee.");
  command.AddOption("--limit", "AMOUNTS", &settings->limit,
                    "Maximum resources that the role may consume. '' removes the limit.");
  command.AddBoolFlag("--lend", &settings->lend,
                      "Let other roles use the unused guarantee until this role reclaims it.");
  command.AddOption(
      "--default-duration", "DURATION", &settings->default_duration,
      "Duration for work in this role or its descendants that does not specify one. 0 unsets it.");
  command.AddOption("--max-duration", "DURATION", &settings->max_duration,
                    "Maximum duration of work in this role or its descendants. 0 unsets it.");
}

}  // namespace allot::cli
