#include <string>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/forecast/forecast_warnings.h"
#include "allot/client/cli/commands/roles/role_options.h"
#include "allot/client/cli/commands/roles/role_table.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/change_requests.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

struct RoleUpdateOptions {
  std::string role;
  frontend::RoleSettings settings;
  v1::Precondition precondition;
  bool must_be_new = false;
};

absl::Status SendRoleUpdate(Invocation& invocation, const RoleUpdateOptions& options,
                            absl::string_view outcome_text) {
  v1::SetRolesRequest request;
  v1::RoleUpdate& update = *request.add_roles();
  ALLOT_ASSIGN_OR_RETURN(update, frontend::BuildRoleUpdate(options.role, options.settings));
  *update.mutable_precondition() = options.precondition;
  update.set_must_be_new(options.must_be_new);
  request.set_validate_only(invocation.is_dry_run());
  const auto print_response = [&](const v1::SetRolesResponse& reply, Console& console) {
    PrintOutcome(invocation, "role " + update.name(), outcome_text, !reply.changed_roles().empty());
    if (reply.rescinded_offers() > 0) {
      console.Print(FormatCount(reply.rescinded_offers(), "offer") + " rescinded");
    }
    for (const v1::Warning& warning : reply.warning_details())
      console.PrintWarning(warning.message());
  };
  ALLOT_RETURN_IF_ERROR(
      ShowResponse(invocation, CallRpc(invocation, &Client::SetRoles, request), print_response));
  if (invocation.is_dry_run()) WarnAboutNotices(invocation, request);
  return absl::OkStatus();
}

absl::Status SetRole(Invocation& invocation, const RoleUpdateOptions& options) {
  if (options.settings == frontend::RoleSettings() && !options.must_be_new) {
    return absl::InvalidArgumentError(
        "no change was given for role " + QuoteText(options.role) +
        "; specify --weight, --guarantee, --limit, --lend, --default-duration or --max-duration");
  }
  return SendRoleUpdate(invocation, options, "set");
}

absl::Status ResetRole(Invocation& invocation, RoleUpdateOptions& options) {
  options.settings = {.weight = "1",
                      .guarantee = "",
                      .limit = "",
                      .lend = false,
                      .default_duration = "0",
                      .max_duration = "0"};
  return SendRoleUpdate(invocation, options, "reset");
}

void PrintRole(const v1::Role& role, Console& console) {
  const std::string resource_suffix =
      role.dominant_resource().empty() ? "" : " of " + role.dominant_resource();
  PrintFields(
      {{"Role", role.name()},
       {"Uid", role.uid() == 0 ? "" : absl::StrCat(role.uid())},
       {"Version", role.uid() == 0 ? "" : absl::StrCat(role.version())},
       {"Weight", absl::StrCat(role.weight())},
       {"Guarantee", frontend::FormatAmounts(role.guarantee().amounts())},
       {"Lend", role.lend() ? "yes" : ""},
       {"Limit", frontend::FormatAmounts(role.limit().amounts())},
       {"Default duration",
        frontend::FormatExactDuration(role.default_duration(), role.effective_default_duration())},
       {"Max duration",
        frontend::FormatExactDuration(role.max_duration(), role.effective_max_duration())},
       {"Share", frontend::FormatPercent(role.dominant_share()) + resource_suffix},
       {"Average share", FormatAverageShare(role)},
       {"Offered", frontend::FormatAmounts(role.offered())},
       {"Allocated", frontend::FormatAmounts(role.allocated())},
       {"Reserved", frontend::FormatAmounts(role.reserved().amounts())},
       {"Consumed", frontend::FormatAmounts(role.consumed().amounts())},
       {"Shortfall", frontend::FormatAmounts(role.shortfall().amounts())},
       {"Waiting", frontend::FormatAmounts(role.waiting().amounts())},
       {"Of which", frontend::FormatWaitingQuantities(role.waiting_for())},
       {"Frameworks", frontend::FormatNonZeroCount(role.framework_count())}},
      console);
}

absl::Status GetRole(Invocation& invocation, v1::ListRolesRequest& request) {
  request.set_page_size(1);  // A role is listed before its descendants.
  ALLOT_ASSIGN_OR_RETURN(const v1::ListRolesResponse reply,
                         CallRpc(invocation, &Client::ListRoles, request));
  if (reply.roles().empty() || reply.roles(0).name() != request.role()) {
    return absl::NotFoundError(
        absl::StrCat("role ", QuoteText(request.role()),
                     " is neither configured nor in use; run `allot role list` to see all roles"));
  }
  if (invocation.IsJsonOutput()) {
    invocation.console().PrintJson(frontend::Json{{"revision", absl::StrCat(reply.revision())},
                                                  {"role", frontend::ToJsonValue(reply.roles(0))}});
  } else {
    PrintRole(reply.roles(0), invocation.console());
  }
  return absl::OkStatus();
}

void PrintRoles(const v1::ListRolesResponse& reply, Console& console) {
  PrintList(BuildRoleListTable(reply), "role", console);
}

void AddRoleArgument(Command& command, std::string* role) {
  command.AddArgument("ROLE", role, "The role path, such as eng/batch.").SetRequestField("name");
}

void DefineRoleSet(Command& command) {
  command.SetHelp(
      {"allot role set eng --weight 2 --guarantee 'cpus:4'", "allot role set eng --limit ''"},
      "Settings that are not specified keep their values. To change several roles atomically, for "
      "example to raise the guarantees of both a parent and its child, use `allot apply`.");
  RoleUpdateOptions& options = command.SetHandler(SetRole);
  AddRoleArgument(command, &options.role);
  AddRoleSettingOptions(command, &options.settings);
  AddPreconditionOptions(command, &options.precondition);
  AddMustBeNewOption(command, &options.must_be_new);
  AddDryRunOption(command);
}

void DefineRoleList(Command& command) {
  command.SetHelp({"allot role list eng"});
  command.AddOptionalArgument(
      "ROLE", SetListHandler(command, &Client::ListRoles, PrintRoles).mutable_role(),
      "List only this role and its descendants.");
}

void DefineRoleGet(Command& command) {
  command.SetHelp({"allot role get eng"}, "The amounts include the role's descendants.");
  AddRoleArgument(command, command.SetHandler(GetRole).mutable_role());
}

void DefineRoleReset(Command& command) {
  command.SetHelp({"allot role reset eng"},
                  "Sets the weight to 1, and clears the quota and durations. The role is removed "
                  "once nothing uses it.");
  RoleUpdateOptions& options = command.SetHandler(ResetRole);
  AddRoleArgument(command, &options.role);
  AddPreconditionOptions(command, &options.precondition);
  AddDryRunOption(command);
}

}  // namespace

void DefineRoleGroup(Command& group) {
  group.AddSubcommands({
      {"set", "Set a role's weight, quota and durations.", DefineRoleSet},
      {"list", "List roles, with their shares and quota.", DefineRoleList},
      {"get", "Show one role.", DefineRoleGet},
      {"reset", "Restore a role's default settings.", DefineRoleReset},
  });
}

}  // namespace allot::cli
