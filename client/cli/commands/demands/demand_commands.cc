#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/demands/gang_options.h"
#include "allot/client/cli/commands/demands/run_once.h"
#include "allot/client/cli/commands/forecast/forecast_warnings.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

// Adds FRAMEWORK and DEMAND.
template <typename Request>
void AddDemandArguments(Command& command, Request& request) {
  AddFrameworkArgument(command, request);
  command.AddArgument("DEMAND", request.mutable_demand_id(), "The demand id.");
}

struct DemandSetOptions {
  v1::SetDemandRequest request;
  FieldEdits edits;
  GangOptions gang;
  std::optional<std::string> placement;
  std::optional<std::string> spread_over;
  ConstraintOptions constraints;
  RunOnceOptions run_once;
  PairOptions labels;
  std::optional<std::string> payload_path;
  PreconditionOptions precondition;
};

void AddSpecOptions(Command& command, DemandSetOptions& options) {
  v1::DemandSpec& spec = *options.request.mutable_spec();
  FieldEdits& edits = options.edits;
  options.gang.RegisterOptions(command, spec, edits);
  command.AddOption("--role", "ROLE",
                    edits.MakeRecordingBinding({&spec, &v1::DemandSpec::mutable_role}),
                    "The role. Required if the framework has several roles.");
  command.AddBoolFlag("--auto-accept",
                      edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_auto_accept}),
                      "Grant units as allocations instead of offers.");
  command.AddOption("--duration", "DURATION",
                    edits.MakeRecordingBinding({&spec, &v1::DemandSpec::mutable_duration}),
                    "The time limit of each unit. 0, the default, selects the role's setting.");
  command.AddOption(
      "--priority", "N", edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_priority}),
      "The priority among the framework's demands. Higher values are scheduled first.");
  command.AddOption("--placement", "", &options.placement, "The placement policy. Default: pack.")
      .SetChoices({"pack", "spread"});
  command.AddOption("--spread-over", "ATTRIBUTE", &options.spread_over,
                    "Spread units over the values of this attribute instead of over agents.");
  command.AddOption("--agent", "AGENT",
                    edits.MakeRecordingBinding({&spec, &v1::DemandSpec::mutable_agent_id}),
                    "Use only this agent. '' allows any agent.");
  command.AddBoolFlag("--revocable",
                      edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_revocable}),
                      "Allow units to use revocable resources.");
  options.constraints.RegisterOptions(command);
  options.run_once.RegisterOptions(command);
  options.labels.RegisterOptionsWithRemoval(command, "label");
}

// Overwrites the fields of the request's spec whose options were specified.
absl::Status ApplySpecOptions(DemandSetOptions& options) {
  v1::DemandSpec& spec = *options.request.mutable_spec();
  ALLOT_RETURN_IF_ERROR(options.gang.ApplyTo(spec));
  ALLOT_RETURN_IF_ERROR(options.edits.ReplayEdits());
  if (!options.constraints.empty()) {
    ALLOT_ASSIGN_OR_RETURN(*spec.mutable_constraints(), options.constraints.BuildMessage());
  }
  if (options.placement || options.spread_over) {
    spec.set_placement(options.placement == "pack" ? v1::PLACEMENT_PACK : v1::PLACEMENT_SPREAD);
    spec.set_spread_over(options.spread_over.value_or(""));
  }
  ALLOT_RETURN_IF_ERROR(options.labels.ApplyTo(*spec.mutable_labels()));
  return options.run_once.ApplyTo(spec);
}

// SetDemand replaces the whole spec, so this performs a read-modify-write. Each release that lowers
// the count changes the demand's version, so the write is retried on a version conflict.
absl::StatusOr<v1::SetDemandResponse> EditDemand(Invocation& invocation,
                                                 DemandSetOptions& options) {
  constexpr int kMaxAttempts = 10;
  v1::SetDemandRequest& request = options.request;
  v1::ListDemandsRequest list_request;
  list_request.set_framework_id(request.framework_id());
  list_request.set_demand_id(request.demand_id());
  for (int attempt = 1;; ++attempt) {
    ALLOT_ASSIGN_OR_RETURN(const auto listing,
                           FetchAllPages(invocation, &Client::ListDemands, list_request));
    if (listing.demands().empty() && !options.gang.unit && options.gang.parts.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("demand ", QuoteText(request.demand_id()),
                       " does not exist; specify --unit or --part to create it"));
    }
    const v1::Demand& current =
        listing.demands().empty() ? v1::Demand::default_instance() : listing.demands(0);
    *request.mutable_spec() = current.spec();
    options.precondition.SetDefaultsFrom(current);
    ALLOT_RETURN_IF_ERROR(ApplySpecOptions(options));
    absl::StatusOr<v1::SetDemandResponse> reply = CallRpc(invocation, &Client::SetDemand, request);
    // A retry cannot fix a mismatch with the user's own --if-version or --if-uid.
    const bool is_retriable = absl::IsAborted(reply.status()) &&
                              !options.precondition.version->has_value() &&
                              request.precondition().uid() == current.uid();
    if (!is_retriable || attempt == kMaxAttempts) return reply;
  }
}

void WarnAboutPartialGang(const v1::Demand& demand, Console& console) {
  const v1::DemandSpec& spec = demand.spec();
  if (spec.gang_size() <= 1 || spec.grow_step() > 0 || spec.count() % spec.gang_size() == 0) return;
  if (demand.waiting_units() == 0) return;  // Completed work has lowered the count.
  console.PrintWarning(absl::StrCat("count ", FormatWithCommas(spec.count()),
                                    " is not a multiple of gang size ",
                                    FormatWithCommas(spec.gang_size()), ", so ",
                                    FormatCount(spec.count() % spec.gang_size(), "unit"),
                                    " will never be granted; set --count of demand ",
                                    QuoteText(demand.id()), " to a multiple of the gang size"));
}

absl::Status SetDemand(Invocation& invocation, DemandSetOptions& options) {
  if (options.payload_path) {
    ALLOT_ASSIGN_OR_RETURN(*options.request.mutable_payload(),
                           ReadInput(*options.payload_path, /*max_mebibytes=*/1));
  }
  const absl::StatusOr<v1::SetDemandResponse> reply = EditDemand(invocation, options);
  ALLOT_RETURN_IF_ERROR(
      ShowOutcome(invocation, reply, "demand " + options.request.demand_id(), "set"));
  WarnAboutPartialGang(reply->demand(), invocation.console());
  return absl::OkStatus();
}

void DefineDemandSet(Command& command) {
  command.SetHelp(
      {"allot demand set ci builds --unit 'cpus:3;mem:1G' --count 10 --auto-accept",
       "allot demand set ci builds --count 2",
       "allot demand set ml train --part head=1:cpus:4 --part workers=4-8:gpus:8 --within rack",
       "allot demand set ci tests --unit cpus:2 --count 100 --once --max-running 8"},
      "Without --auto-accept, units are granted as offers, which `allot offer get` shows.");
  DemandSetOptions& options = command.SetHandler(SetDemand);
  AddDemandArguments(command, options.request);
  AddSpecOptions(command, options);
  command
      .AddOption("--payload", "FILE", &options.payload_path,
                 "Up to 64 KiB of data for the agents that run the demand. - is standard input.")
      .MarkAsPath();
  AddMustBeNewOption(command, {&options.request, &v1::SetDemandRequest::set_must_be_new});
  options.precondition = AddPreconditionOptions(command, options.request.mutable_precondition());
}

struct DemandSetManyOptions {
  v1::SetDemandsRequest request;
  std::string path;
};

absl::Status SetManyDemands(Invocation& invocation, DemandSetManyOptions& options) {
  const std::string input_name = FormatInputName(options.path);
  ALLOT_ASSIGN_OR_RETURN(const std::string json, ReadInput(options.path, /*max_mebibytes=*/8));
  v1::SetDemandsRequest file_request;
  ALLOT_RETURN_IF_ERROR(
      PrefixError(input_name, frontend::ParseJson(StripByteOrderMark(json), file_request)));
  options.request.mutable_demands()->Swap(file_request.mutable_demands());
  if (file_request.ByteSizeLong() > 0) {
    return MakeInputError(input_name,
                          "the only allowed top-level key is \"demands\"; remove the other keys");
  }
  return ShowResponse(invocation, CallRpc(invocation, &Client::SetDemands, options.request),
                      [&](const v1::SetDemandsResponse& reply, Console&) {
                        for (const v1::SetDemandResult& result : reply.results()) {
                          PrintOutcome(invocation, "demand " + result.demand_id(), "set",
                                       result.changed());
                        }
                      });
}

void DefineDemandSetMany(Command& command) {
  command.SetHelp({"allot demand set-many ci pipeline.json"},
                  R"(FILE is a SetDemands request in JSON: {"demands": [{"demandId": "a", )"
                  R"("spec": {"unit": {"text": "cpus:1"}}}]}.)");
  DemandSetManyOptions& options = command.SetHandler(SetManyDemands);
  AddFrameworkArgument(command, options.request);
  command.AddArgument("FILE", &options.path, "The input file, or - for standard input.")
      .MarkAsPath();
}

absl::Status AdjustDemand(Invocation& invocation, const v1::AdjustDemandRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const auto reply, CallRpc(invocation, &Client::AdjustDemand, request));
  return ShowOutcome<v1::AdjustDemandResponse>(
      invocation, reply, "demand " + request.demand_id(),
      "has a count of " + FormatWithCommas(reply.demand().spec().count()));
}

void DefineDemandAdjust(Command& command) {
  command.SetHelp({"allot demand adjust ci builds --by 2"});
  v1::AdjustDemandRequest& request = command.SetHandler(AdjustDemand);
  command
      .AddOption("--by", "N", {&request, &v1::AdjustDemandRequest::set_count_change},
                 "The number to add to the count, which may be negative.")
      .MarkAsRequired()
      .SetRequestField("count_change");
  AddRequestIdOption(command, request.mutable_request_id());
  AddDemandArguments(command, request);
  AddPreconditionOptions(command, request.mutable_precondition());
}

absl::Status RemoveDemand(Invocation& invocation, const v1::RemoveDemandRequest& request) {
  return ShowOutcome(invocation, CallRpc(invocation, &Client::RemoveDemand, request),
                     "demand " + request.demand_id(), "removed", MutationKind::kRemoval);
}

void DefineDemandRemove(Command& command) {
  command.SetHelp({"allot demand remove ci builds"});
  v1::RemoveDemandRequest& request = command.SetHandler(RemoveDemand);
  AddDemandArguments(command, request);
  AddPreconditionOptions(command, request.mutable_precondition());
}

std::string FormatDemandHold(const v1::Demand& demand) {
  if (!demand.has_hold()) return "";
  return absl::StrCat("for ", FormatCount(demand.hold().units(), "unit"),
                      demand.hold().for_guarantee() ? " of its guarantee" : "");
}

std::string FormatPlacementPolicy(const v1::DemandSpec& spec) {
  if (spec.placement() != v1::PLACEMENT_SPREAD) return "pack";
  return "spread over " + (spec.spread_over().empty() ? "agents" : spec.spread_over());
}

std::string FormatPayloadSummary(const v1::Demand& demand) {
  if (demand.payload_bytes() == 0) return "";
  return FormatCount(demand.payload_bytes(), "byte") +
         (demand.payload_principal().empty() ? "" : ", from " + demand.payload_principal());
}

void PrintDemand(const v1::Demand& demand, const std::optional<v1::ExpectedStart>& start,
                 Console& console) {
  const v1::DemandSpec& spec = demand.spec();
  PrintFields(
      {{"Demand", demand.id()},
       {"Uid", absl::StrCat(demand.uid())},
       {"Version", absl::StrCat(demand.version())},
       {"Framework", demand.framework_id()},
       {"Role", spec.role()},
       {spec.parts().empty() ? "Unit" : "Parts", FormatDemandUnits(spec)},
       {"Count", FormatWithCommas(spec.count())},
       {"Duration", frontend::FormatExactDuration(spec.duration(), demand.effective_duration())},
       {"Gang size", spec.gang_size() > 1 ? FormatWithCommas(spec.gang_size()) : ""},
       {"Grows by", frontend::FormatNonZeroCount(spec.grow_step())},
       {"One per agent", spec.one_per_agent() ? "yes" : ""},
       {"Within", spec.within()},
       {"Prefers within", spec.prefer_within()},
       {"Priority", spec.priority() == 0 ? "" : absl::StrCat(spec.priority())},
       {"Placement", FormatPlacementPolicy(spec)},
       {"Constraints", FormatConstraintGroups(spec.constraints())},
       {"Of parts", FormatPartConstraints(spec)},
       {"Agent", spec.agent_id()},
       {"Revocable", spec.revocable() ? "yes" : ""},
       {"Auto-accept", spec.auto_accept() ? "yes" : ""},
       {"Labels", frontend::FormatPairs(spec.labels())},
       {"Run-once", FormatRunOnceSpec(spec)},
       {"After", FormatDependencies(demand)},
       {"Payload", FormatPayloadSummary(demand)},
       {"State", frontend::FormatDemandState(demand.state())},
       {"Runs", FormatRunProgress(demand.progress())},
       {"Finished", frontend::FormatRelativeTime(demand.progress().finish_time())},
       {"Allocated", FormatWithCommas(demand.allocated_units())},
       {"Offered", FormatWithCommas(demand.offered_units())},
       {"Waiting", FormatWithCommas(demand.waiting_units())},
       {"Waiting since", frontend::FormatRelativeTime(demand.waiting_since())},
       {"Expected start", start ? frontend::FormatExpectedStart(*start) : ""},
       {"Planned start", frontend::FormatTimestamp(demand.hold().planned_start_time())},
       {"Hold", FormatDemandHold(demand)},
       {"Hold on", absl::StrJoin(demand.hold().agent_ids(), ",")},
       {"Hold expires", frontend::FormatRelativeTime(demand.hold().expire_time())}},
      console);
}

absl::Status GetDemand(Invocation& invocation, const v1::ListDemandsRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const auto reply,
                         FetchAllPages(invocation, &Client::ListDemands, request));
  if (reply.demands().empty() || request.demand_id().empty()) {
    return absl::NotFoundError(absl::StrCat("framework ", QuoteText(request.framework_id()),
                                            " has no demand ", QuoteText(request.demand_id()),
                                            "; `allot demand list` shows the demands"));
  }
  const v1::Demand& demand = reply.demands(0);
  std::optional<v1::ExpectedStart> start;
  if (frontend::HasPendingStart(demand)) {
    ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
    const auto forecast = frontend::FetchExpectedStart(*server, demand.framework_id(), demand.id());
    WarnIfNoForecast(forecast.status(), invocation.console());
    start = forecast.value_or(std::nullopt);
  }
  if (!invocation.IsJsonOutput()) {
    PrintDemand(demand, start, invocation.console());
    return absl::OkStatus();
  }
  frontend::Json json = {{"revision", absl::StrCat(reply.revision())},
                         {"demand", frontend::ToJsonValue(demand)}};
  if (start) json["forecast"] = frontend::ToJsonValue(*start);
  invocation.console().PrintJson(json);
  return absl::OkStatus();
}

void DefineDemandGet(Command& command) {
  command.SetHelp({"allot demand get ci builds"});
  AddDemandArguments(command, command.SetHandler(GetDemand));
}

void PrintDemands(const v1::ListDemandsResponse& reply, Console& console) {
  Table table({"FRAMEWORK", "DEMAND", "ROLE", "UNIT", ">COUNT", ">GANG?", ">ALLOCATED", ">OFFERED",
               ">WAITING", "SINCE?", "STATE?", "HOLD?", "STARTS?", "RUNS?"});
  for (const v1::Demand& demand : reply.demands()) {
    const v1::DemandSpec& spec = demand.spec();
    table.AddRow(
        {demand.framework_id(), demand.id(), spec.role(), FormatDemandUnits(spec),
         FormatWithCommas(spec.count()),
         spec.gang_size() > 1 ? FormatWithCommas(spec.gang_size()) : "",
         FormatWithCommas(demand.allocated_units()), FormatWithCommas(demand.offered_units()),
         FormatWithCommas(demand.waiting_units()),
         frontend::FormatRelativeTime(demand.waiting_since()),
         demand.state() != v1::DEMAND_STATE_SATISFIED ? frontend::FormatDemandState(demand.state())
                                                      : "",
         FormatDemandHold(demand), frontend::FormatRelativeTime(demand.hold().planned_start_time()),
         FormatRunProgress(demand.progress())});
  }
  PrintList(table, "demand", console);
}

void DefineDemandList(Command& command) {
  command.SetHelp({"allot demand list --waiting"});
  v1::ListDemandsRequest& request = SetListHandler(command, &Client::ListDemands, PrintDemands);
  command.AddOptionalArgument("FRAMEWORK", request.mutable_framework_id(),
                              "List only this framework's demands.");
  command.AddOption("--role", "ROLE", request.mutable_role(),
                    "List only demands in this role and its descendants.");
  command.AddFlag("--waiting", {&request, &v1::ListDemandsRequest::set_waiting_only},
                  "List only demands that have waiting units.");
}

void PrintRuns(const v1::ListRunsResponse& reply, Console& console) {
  Table table({">RUN", "STATE", ">TRIES", "AGENT", "STARTED", "ENDED", ">EXIT", "MESSAGE?"});
  for (const v1::Run& run : reply.runs()) table.AddRow(BuildRunRow(absl::StrCat(run.index()), run));
  PrintList(table, "started run", console);
}

void DefineDemandRuns(Command& command) {
  command.SetHelp({"allot demand runs ci builds"});
  AddDemandArguments(command, SetListHandler(command, &Client::ListRuns, PrintRuns));
}

absl::Status CancelDemand(Invocation& invocation, const v1::CancelDemandRequest& request) {
  return ShowOutcome(invocation, CallRpc(invocation, &Client::CancelDemand, request),
                     "demand " + request.demand_id(), "cancelled");
}

void DefineDemandCancel(Command& command) {
  command.SetHelp({"allot demand cancel ci builds"});
  v1::CancelDemandRequest& request = command.SetHandler(CancelDemand);
  AddDemandArguments(command, request);
  command.AddOption("--grace", "DURATION", {&request, &v1::CancelDemandRequest::mutable_grace},
                    "The grace period for active runs. Default: the server's setting.");
  AddPreconditionOptions(command, request.mutable_precondition());
}

void PrintPayload(const v1::GetPayloadResponse& reply, Console& console) {
  reply.payload().empty() ? console.PrintInfo("No payload.") : console.PrintLines(reply.payload());
}

void DefineDemandPayload(Command& command) {
  command.SetHelp({"allot demand payload ci builds"},
                  "Control characters are escaped. `-o json` prints the exact bytes in Base64.");
  v1::GetPayloadRequest& request = SetRpcHandler(command, &Client::GetPayload, PrintPayload);
  AddDemandArguments(command, request);
  command.AddOption(
      "--agent", "AGENT", request.mutable_agent_id(),
      "Read the payload on behalf of this agent, which must have a unit of the demand.");
}

}  // namespace

void DefineDemandGroup(Command& group) {
  group.AddSubcommands({
      {"set", "Create a demand, or update its specified fields.", DefineDemandSet},
      {"set-many", "Create or replace several demands atomically.", DefineDemandSetMany},
      {"adjust", "Increment or decrement a demand's count.", DefineDemandAdjust},
      {"list", "List demands with their allocated and waiting units.", DefineDemandList},
      {"get", "Show a demand.", DefineDemandGet},
      {"remove", "Remove a demand and rescind its offers. Its allocations remain.",
       DefineDemandRemove},
      {"runs", "List the started runs of a run-once demand, with their outcomes.",
       DefineDemandRuns},
      {"cancel", "Cancel a run-once demand's pending runs, and reclaim its active runs.",
       DefineDemandCancel},
      {"payload", "Print a demand's payload.", DefineDemandPayload},
  });
}

}  // namespace allot::cli
