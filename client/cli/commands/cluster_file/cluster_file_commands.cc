#include "allot/client/cli/commands/cluster_file/cluster_file_commands.h"

#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/cluster_file/plan_executor.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/forecast/forecast_warnings.h"
#include "allot/client/cli/commands/mesos_import/import.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"

namespace allot::cli {
namespace {

struct DiffStyle {
  const char* name;
  const char* sign;
  Style style;
};

// Indexed by Difference::Action.
constexpr std::array<DiffStyle, 3> kDiffStyles = {
    {{"add", "+", Style::kGreen}, {"change", "~", Style::kYellow}, {"remove", "-", Style::kRed}}};

std::vector<const Difference*> CollectDifferences(const Plan& plan) {
  std::vector<const Difference*> differences;
  differences.reserve(plan.roles.size() + plan.agents.size() + plan.removals.size());
  for (const RoleStep& step : plan.roles) differences.push_back(&step.difference);
  for (const AgentStep& step : plan.agents) differences.push_back(&step.difference);
  for (const AgentStep& step : plan.removals) differences.push_back(&step.difference);
  return differences;
}

void PrintDifference(const Difference& difference, Console& console) {
  const auto append_field = [](std::string* out, const Difference::Field& field) {
    absl::StrAppend(out, field.name, " ", field.from, field.from.empty() ? "" : " -> ",
                    field.to.empty() ? "none" : field.to);
  };
  const DiffStyle& diff_style = kDiffStyles.at(static_cast<size_t>(difference.action));
  const std::string fields = absl::StrJoin(difference.fields, ", ", append_field);
  console.Print(
      Line{{absl::StrCat(diff_style.sign, " ", difference.object_kind, " ", difference.name),
            diff_style.style},
           {fields.empty() ? "" : ": " + fields}});
}

std::string FormatPlanSummary(const Plan& plan, bool dry_run) {
  std::array<size_t, 3> counts{};
  for (const Difference* difference : CollectDifferences(plan))
    ++counts.at(static_cast<size_t>(difference->action));
  return absl::StrCat(dry_run ? "Dry run: " : "", FormatWithCommas(counts[0]),
                      dry_run ? " to add, " : " added, ", FormatWithCommas(counts[1]),
                      dry_run ? " to change, " : " changed, ", FormatWithCommas(counts[2]),
                      dry_run ? " to remove, " : " removed, ",
                      FormatWithCommas(plan.unchanged_count), " unchanged.");
}

frontend::Json ConvertPlanToJson(const Plan& plan, bool dry_run) {
  frontend::Json changes = frontend::Json::array();
  for (const Difference* difference : CollectDifferences(plan)) {
    frontend::Json fields = frontend::Json::array();
    for (const auto& [name, from, to] : difference->fields)
      fields.push_back({{"name", name}, {"from", from}, {"to", to}});
    changes.push_back({{"action", kDiffStyles.at(static_cast<size_t>(difference->action)).name},
                       {"kind", difference->object_kind},
                       {"name", difference->name},
                       {"fields", std::move(fields)}});
  }
  return {
      {"dryRun", dry_run}, {"changes", std::move(changes)}, {"unchanged", plan.unchanged_count}};
}

// A dry run uses the plan's computed shortfall; a real run queries the server.
void WarnAboutShortfall(const Plan& plan, bool dry_run, const Client& server, Console& console) {
  v1::Quantities shortfall;
  if (dry_run) {
    ToMessage(plan.shortfall.value_or(Quantities()), &shortfall);
  } else if (const auto reply = server.GetCluster({}); reply.ok()) {
    shortfall = reply->cluster().shortfall();
  }
  if (shortfall.amounts().empty()) return;
  console.PrintWarning(absl::StrCat(
      "role guarantees ", dry_run ? "would " : "", "exceed cluster capacity by ",
      frontend::FormatAmounts(shortfall.amounts()), "; lower the guarantees or add agents"));
}

struct ApplyOptions {
  std::vector<std::string> paths;
  PlanOptions plan;
};

absl::Status ApplyClusterFile(Invocation& invocation, const ApplyOptions& options) {
  Console& console = invocation.console();
  const bool dry_run = invocation.is_dry_run();
  ALLOT_ASSIGN_OR_RETURN(const Plan plan,
                         BuildPlanFromFiles(invocation, options.paths, options.plan));
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  ALLOT_ASSIGN_OR_RETURN(const auto quota_warnings, CheckPlan(plan, *server, console));
  if (!invocation.IsJsonOutput()) {
    for (const Difference* difference : CollectDifferences(plan))
      PrintDifference(*difference, console);
  }
  for (const std::string& warning : plan.warnings) console.PrintWarning(warning);
  // The server validated the quota against its current agents, so its warnings apply only if the
  // plan adds or updates none.
  if (plan.agents.empty()) {
    for (const std::string& warning : quota_warnings) console.PrintWarning(warning);
  }
  if (!dry_run) ALLOT_RETURN_IF_ERROR(ExecutePlan(plan, *server, console));
  WarnAboutShortfall(plan, dry_run, *server, console);
  // Skip the forecast for a cluster without allocations: nothing can be reclaimed, and an initial
  // plan may be too large for one request.
  if (dry_run &&
      server->GetCluster({}).value_or(v1::GetClusterResponse()).cluster().allocation_count() > 0)
    WarnAboutNotices(invocation, ToWhatIfRequest(plan));
  console.Print(invocation.IsJsonOutput()
                    ? frontend::SerializeJson(ConvertPlanToJson(plan, dry_run))
                    : FormatPlanSummary(plan, dry_run));
  return absl::OkStatus();
}

void PrintClusterFile(const ClusterFile& file, Invocation& invocation) {
  invocation.console().PrintLines(invocation.IsJsonOutput() ? ToJson(file) : ToYaml(file));
}

absl::Status ExportClusterFile(Invocation& invocation) {
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  ALLOT_ASSIGN_OR_RETURN(const LiveCluster live, FetchLiveCluster(*server));
  PrintClusterFile(ToClusterFile(live), invocation);
  return absl::OkStatus();
}

struct ImportOptions {
  std::vector<std::string> paths;
  MesosImportOptions mesos;
};

absl::Status ImportClusterFile(Invocation& invocation, const ImportOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const auto sources, ReadSources(options.paths, kMaxMesosFileMebibytes));
  ALLOT_ASSIGN_OR_RETURN(const MesosImport imported, ImportMesos(sources, options.mesos));
  PrintClusterFile(imported.file, invocation);
  for (const std::string& warning : imported.warnings) invocation.console().PrintWarning(warning);
  return absl::OkStatus();
}

void AddFormatOption(Command& command) {
  command.AddOutputOption({"yaml", "json"}, "The cluster file format. Default: yaml.");
}

void DefineApply(Command& command) {
  command.SetHelp(
      {"allot apply -f cluster.yaml --dry-run", "allot apply -f cluster.yaml"},
      "The whole file is validated before any change is made, and applying it is idempotent. Each "
      "field in the file replaces the live value. Omitted roles, agents and fields are unchanged "
      "unless --prune is given. Dynamic reservations and volumes are created, but never removed.");
  ApplyOptions& options = command.SetHandler(ApplyClusterFile);
  command
      .AddOption("-f,--file", "FILE", &options.paths,
                 "A cluster file in YAML or JSON, or - for standard input.")
      .MarkAsPath()
      .MarkAsRepeated()
      .MarkAsRequired();
  AddDryRunOption(command);
  command.AddFlag("--prune", &options.plan.prune,
                  "For each list in the file, remove the roles or agents that it omits, and reset "
                  "omitted fields to their defaults.");
  command.AddFlag("--force", &options.plan.force,
                  "With --prune, also remove agents that have allocations or volumes.");
}

void DefineExport(Command& command) {
  command.SetHelp({"allot export > cluster.yaml"});
  command.SetHandler(ExportClusterFile);
  AddFormatOption(command);
}

void DefineImportMesos(Command& command) {
  command.SetHelp(
      {"allot import mesos slaves.json weights.json quota.json > cluster.yaml"},
      "Accepts saved responses of /slaves, /state, /state-summary, /roles, /weights and /quota, "
      "the equivalent operator API calls, and an agent's --resources file. No server is contacted. "
      "Anything that cannot be imported is reported on standard error.");
  ImportOptions& options = command.SetHandler(ImportClusterFile);
  command
      .AddArgument("FILE", &options.paths,
                   "A saved Mesos response or request, or - for standard input.")
      .MarkAsPath()
      .MarkAsRepeated();
  command.AddFlag("--hostnames", &options.mesos.hostnames_as_ids,
                  "Use hostnames as agent IDs, instead of the Mesos agent IDs.");
  AddFormatOption(command);
}

}  // namespace

absl::StatusOr<Plan> BuildPlanFromFiles(Invocation& invocation,
                                        const std::vector<std::string>& paths,
                                        PlanOptions options) {
  ALLOT_ASSIGN_OR_RETURN(const auto sources, ReadSources(paths, kMaxClusterFileMebibytes));
  invocation.console().ShowProgress("reading");
  ALLOT_ASSIGN_OR_RETURN(const ClusterFile file, ParseClusterFile(sources));
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  invocation.console().ShowProgress("comparing");
  ALLOT_ASSIGN_OR_RETURN(const LiveCluster live, FetchLiveCluster(*server));
  return MakePlan(file, live, options);
}

void AddClusterFileCommands(Command& parent) {
  parent.AddSubcommand(
      "apply", "Update roles and agents to match a cluster file, and print the differences.",
      DefineApply);
  parent.AddSubcommand("export", "Print the current roles and agents as a cluster file.",
                       DefineExport);
  parent.AddSubcommand(
      "import", "Convert another scheduler's configuration to a cluster file.", [](Command& group) {
        group.AddSubcommand(
            "mesos", "Convert a Mesos cluster's agents, weights and quota to a cluster file.",
            DefineImportMesos);
      });
}

}  // namespace allot::cli
