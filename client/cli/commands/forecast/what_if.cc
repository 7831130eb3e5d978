#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/cluster_file/cluster_file_commands.h"
#include "allot/client/cli/commands/cluster_file/plan_executor.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/roles/role_options.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/change_requests.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"

namespace allot::cli {
namespace {

struct WhatIfOptions {
  std::vector<std::string> paths;
  bool prune = false;
  bool force = false;
  std::optional<std::string> role;
  frontend::RoleSettings role_settings;
  std::optional<std::string> agent_id;
  std::optional<std::string> resources;
  PairOptions attributes;
  std::optional<bool> active;
  bool drain = false;
  std::optional<std::string> drain_start_time;
  bool remove = false;
};

absl::Status ProposeRoleChange(const WhatIfOptions& options, v1::WhatIfRequest& what_if) {
  if (options.role.has_value() == (options.role_settings == frontend::RoleSettings())) {
    return absl::InvalidArgumentError(
        "--role must be used together with at least one of --weight, --guarantee, --limit, --lend, "
        "--default-duration and --max-duration");
  }
  if (!options.role) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(*what_if.add_changes()->mutable_set_roles()->add_roles(),
                         frontend::BuildRoleUpdate(*options.role, options.role_settings));
  return absl::OkStatus();
}

// Proposes an update of the agent, or its addition if it does not exist and --resources is given.
absl::Status ProposeAgentUpsert(Invocation& invocation, const std::string& agent_id,
                                const WhatIfOptions& options, v1::ProposedChange& change) {
  const absl::StatusOr<v1::GetAgentResponse> get_response = FetchAgent(invocation, agent_id);
  ALLOT_ASSIGN_OR_RETURN(const v1::Resources resources,
                         ReadAgentResourcesOption("--resources", options.resources.value_or(""),
                                                  invocation.console()));
  if (absl::IsNotFound(get_response.status()) && options.resources) {
    v1::AddAgentRequest& add = *change.mutable_add_agent();
    add.set_agent_id(agent_id);
    *add.mutable_resources() = resources;
    add.add_runs_jobs_for(std::string(kAnyPrincipal));
    return options.attributes.ApplyTo(*add.mutable_attributes());
  }
  ALLOT_RETURN_IF_ERROR(get_response.status());
  v1::UpdateAgentRequest& update = *change.mutable_update_agent();
  update.set_agent_id(agent_id);
  if (options.resources) *update.mutable_declared() = resources;
  if (options.active) update.set_active(*options.active);
  frontend::StringMap& attributes = *update.mutable_attributes()->mutable_values();
  attributes = get_response->agent().attributes();
  return options.attributes.ApplyTo(attributes);
}

absl::Status ProposeAgentChange(Invocation& invocation, const WhatIfOptions& options,
                                v1::WhatIfRequest& what_if) {
  const bool has_change = options.resources || !options.attributes.empty() ||
                          options.active.has_value() || options.drain || options.remove;
  if (options.agent_id.has_value() != has_change) {
    return absl::InvalidArgumentError(
        "--agent must be used together with at least one of --resources, --attribute, --active, "
        "--drain and --remove");
  }
  if (!options.agent_id) return absl::OkStatus();

  // This also checks that the agent exists. Removing an unknown agent succeeds, so a mistyped id
  // would appear to have no effect.
  ALLOT_RETURN_IF_ERROR(
      ProposeAgentUpsert(invocation, *options.agent_id, options, *what_if.add_changes()));
  if (options.drain) {
    ALLOT_ASSIGN_OR_RETURN(
        *what_if.add_changes()->mutable_drain_agent(),
        frontend::BuildDrainRequest(*options.agent_id, options.drain_start_time));
  }
  if (options.remove) {
    v1::RemoveAgentRequest& remove = *what_if.add_changes()->mutable_remove_agent();
    remove.set_agent_id(*options.agent_id);
    remove.set_force(options.force);
  }
  return absl::OkStatus();
}

// Prints `table` under a heading with `total_count`. The table has only `listed_count` of those
// entries.
void PrintSection(const std::string& title, uint32_t total_count, int listed_count,
                  const Table& table, Console& console) {
  console.Print(
      absl::StrCat(title, ": ", total_count == 0 ? "none" : FormatWithCommas(total_count)),
      Style::kBold);
  if (!table.empty()) table.Print(console);
  if (std::cmp_less(listed_count, total_count))
    console.Print("and " + FormatWithCommas(total_count - listed_count) + " more");
  console.Print();
}

void PrintReclaimedAllocations(const v1::WhatIfResponse& reply, Console& console) {
  Table table({"JOB", "ALLOCATION", "ROLE", "AGENT", "RESOURCES", "NOTICE"});
  for (const v1::AskedBack& reclaimed : reply.asked_back()) {
    const v1::AllocationBrief& allocation = reclaimed.allocation();
    table.AddRow(
        {allocation.demand_id().empty()
             ? allocation.framework_id()
             : frontend::FormatQualifiedId(allocation.framework_id(), allocation.demand_id()),
         allocation.allocation_id(),
         allocation.role(),
         allocation.agent_id(),
         frontend::FormatAmounts(allocation.quantities().amounts()),
         {reclaimed.has_notice() ? frontend::FormatNotice(reclaimed.notice())
                                 : "none: lost immediately",
          reclaimed.has_notice() ? Style::kYellow : Style::kRed}});
  }
  PrintSection("Allocations reclaimed", reply.asked_back_count(), reply.asked_back_size(), table,
               console);
}

void PrintMovedStarts(const v1::WhatIfResponse& reply, Console& console) {
  const auto format_start = [](const v1::ExpectedStart& start) -> std::string {
    if (start.demand_uid() == 0) return "";
    return start.has_expected_start_time()
               ? frontend::FormatTimeUntilStart(start.expected_start_time())
               : "unknown";
  };
  Table table({"JOB", "ROLE", "AS IT IS", "WOULD START", "REASON?"});
  for (const v1::MovedStart& moved_start : reply.moved_starts()) {
    const v1::ExpectedStart& start =
        moved_start.has_after() ? moved_start.after() : moved_start.before();
    table.AddRow({frontend::FormatQualifiedId(start.framework_id(), start.demand_id()),
                  start.role(), format_start(moved_start.before()),
                  format_start(moved_start.after()), moved_start.after().reason()});
  }
  PrintSection("Start times that change", reply.moved_start_count(), reply.moved_starts_size(),
               table, console);
}

void PrintWhatIfResult(const v1::WhatIfResponse& reply, Console& console) {
  PrintReclaimedAllocations(reply, console);
  PrintMovedStarts(reply, console);
  Table table({"ROLE", ">SHARE", ">WOULD BE", "ALLOCATED", "WOULD HAVE"});
  for (const v1::RoleShare& role : reply.roles()) {
    const Style style = role.share_before() == role.share_after() ? Style::kPlain : Style::kYellow;
    table.AddRow({role.role(),
                  frontend::FormatPercent(role.share_before()),
                  {frontend::FormatPercent(role.share_after()), style},
                  frontend::FormatAmounts(role.allocated_before()),
                  frontend::FormatAmounts(role.allocated_after())});
  }
  console.Print("Shares after all notice deadlines:", Style::kBold);
  PrintList(table, "role", console);
  if (!reply.shortfall().amounts().empty()) {
    console.PrintWarning("total guarantees would exceed cluster capacity by " +
                         frontend::FormatAmounts(reply.shortfall().amounts()) +
                         "; lower the guarantees or add agents");
  }
  if (reply.truncated())
    console.PrintWarning("the forecast reached its work limit, so the results may be incomplete");
}

absl::Status ShowWhatIf(Invocation& invocation, const WhatIfOptions& options) {
  v1::WhatIfRequest what_if;
  if (!options.paths.empty()) {
    ALLOT_ASSIGN_OR_RETURN(const Plan plan,
                           BuildPlanFromFiles(invocation, options.paths,
                                              {.prune = options.prune, .force = options.force}));
    for (const std::string& warning : plan.warnings) invocation.console().PrintWarning(warning);
    what_if = ToWhatIfRequest(plan);
    if (what_if.changes().empty())
      invocation.console().PrintInfo("The cluster already matches the file.");
  }
  ALLOT_RETURN_IF_ERROR(ProposeRoleChange(options, what_if));
  ALLOT_RETURN_IF_ERROR(ProposeAgentChange(invocation, options, what_if));
  if (what_if.changes().empty() && options.paths.empty())
    return absl::InvalidArgumentError("no change was given; specify --file, --role or --agent");
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  return ShowResponse(invocation, frontend::QueryWhatIf(*server, what_if), PrintWhatIfResult);
}

}  // namespace

void DefineWhatIf(Command& command) {
  command.SetHelp(
      {"allot what-if -f cluster.yaml", "allot what-if --role eng --guarantee gpus:2",
       "allot what-if --agent node9 --resources 'gpus:8;cpus:64'",
       "allot what-if --agent node1 --drain --at +1d"},
      "Compares forecasts with and without the change. Both assume that all work runs until its "
      "end time and that no new work arrives. A viewer may preview any change.");
  WhatIfOptions& options = command.SetHandler(ShowWhatIf);
  command
      .AddOption("-f,--file", "FILE", &options.paths,
                 "Preview `allot apply` with this cluster file.")
      .MarkAsPath()
      .MarkAsRepeated();
  command.AddFlag("--prune", &options.prune, "With --file, preview `allot apply --prune`.");
  command.AddFlag("--force", &options.force,
                  "With --prune or --remove, also remove agents that have allocations or volumes.");
  command.AddOption("--role", "ROLE", &options.role,
                    "The role to change with the following options.");
  AddRoleSettingOptions(command, &options.role_settings);
  command.AddOption("--agent", "AGENT", &options.agent_id,
                    "The agent to change or add with the following options. A new agent runs jobs "
                    "for all users.");
  AddResourcesOption(command, "--resources", &options.resources, "The agent's total resources.")
      .SetRequestField("declared");
  options.attributes.RegisterOptions(command, "attribute");
  command.AddBoolFlag("--active", &options.active, "Whether the agent's resources are offered.");
  const Option& drain = command.AddFlag("--drain", &options.drain, "Drain the agent.");
  command
      .AddOption("--at", "TIME", &options.drain_start_time,
                 "Start the drain at this time, as in `allot agent drain`.")
      .RequireOption(drain)
      .SetRequestField("start_time");
  command.AddFlag("--remove", &options.remove, "Remove the agent.");
}

}  // namespace allot::cli
