#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/forecast/forecast_warnings.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/input/host_info.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/time_parser.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"

namespace allot::cli {
namespace {

// --attribute, --remove-attribute and --attributes.
struct AttributeOptions {
  void RegisterReplacementOption(Command& command) {
    command.AddOption("--attributes", "KEY:VALUE;...", &replacement,
                      "Set all attributes, in Mesos format or from file://PATH.");
  }

  absl::Status ApplyTo(frontend::StringMap& attributes) const {
    if (replacement) {
      ALLOT_ASSIGN_OR_RETURN(const Labels parsed_attributes,
                             PrefixError("--attributes", ReadAttributes(*replacement)));
      attributes = frontend::StringMap(parsed_attributes.begin(), parsed_attributes.end());
    }
    return edits.ApplyTo(attributes);
  }

  PairOptions edits;
  std::optional<std::string> replacement;
};

// Adds the options of every command that modifies an existing agent, except for --dry-run.
template <typename Request>
PreconditionOptions AddAgentMutationOptions(Command& command, Request& request) {
  command.AddArgument("AGENT", request.mutable_agent_id(), "The agent id.");
  return AddPreconditionOptions(command, request.mutable_precondition());
}

absl::StatusOr<v1::AdoptedAllocation> ParseAdoption(const std::string& text) {
  const size_t equals_index = text.find('=');
  const std::vector<std::string> names = absl::StrSplit(text.substr(0, equals_index), ',');
  if (equals_index == std::string::npos || names.size() < 2 || names.size() > 3) {
    return MakeValueError("FRAMEWORK,ID[,ROLE]=RESOURCES", text);
  }
  v1::AdoptedAllocation adoption;
  adoption.set_framework_id(names[0]);
  adoption.set_id(names[1]);
  if (names.size() == 3) adoption.set_role(names[2]);
  ALLOT_ASSIGN_OR_RETURN(const Resources resources, ReadResources(text.substr(equals_index + 1)));
  ToMessageWithoutText(resources, adoption.mutable_resources());
  return adoption;
}

template <typename Request, typename Method>
absl::Status SendAgentMutation(Invocation& invocation, Method method, Request& request,
                               absl::string_view outcome_text,
                               MutationKind kind = MutationKind::kUpdate) {
  request.set_validate_only(invocation.is_dry_run());
  ALLOT_RETURN_IF_ERROR(ShowOutcome(invocation, CallRpc(invocation, method, request),
                                    "agent " + request.agent_id(), outcome_text, kind));
  if (invocation.is_dry_run()) WarnAboutNotices(invocation, request);
  return absl::OkStatus();
}

struct AgentAddOptions {
  v1::AddAgentRequest request;
  std::optional<std::string> agent_id;
  std::optional<std::string> resources;
  std::optional<std::string> hostname;
  bool detect = false;
  AttributeOptions attributes;
};

absl::Status AddAgent(Invocation& invocation, AgentAddOptions& options) {
  if (!options.detect && !(options.agent_id && options.resources)) {
    return absl::InvalidArgumentError(
        "AGENT and --resources are required unless --detect is specified");
  }
  v1::AddAgentRequest& request = options.request;
  request.set_agent_id(options.agent_id.value_or(GetHostname()));
  request.set_hostname(options.hostname.value_or(options.detect ? GetHostname() : ""));
  ALLOT_ASSIGN_OR_RETURN(
      Resources resources,
      PrefixError("--resources", ReadAgentResources(options.resources.value_or(""))));
  for (const std::string& warning : LintResources(resources))
    invocation.console().PrintWarning(warning);
  if (options.detect) {
    ALLOT_ASSIGN_OR_RETURN(resources, AddHostCapacity(resources));
  }
  ToMessageWithoutText(resources, request.mutable_resources());
  ALLOT_RETURN_IF_ERROR(options.attributes.ApplyTo(*request.mutable_attributes()));
  return SendAgentMutation(invocation, &Client::AddAgent, request,
                           options.detect
                               ? "added with " + frontend::FormatResourceTotals(request.resources())
                               : "added");
}

void DefineAgentAdd(Command& command) {
  using Request = v1::AddAgentRequest;
  command.SetHelp({"allot agent add node1 --resources 'cpus:9;mem:18G' --attribute rack=r1",
                   "allot agent add --detect --resources 'gpus[DEVICES]:2'"},
                  "The command is idempotent. A different --boot-id reports a restart: the agent's "
                  "resources are replaced, allocations that --adopt does not list are lost, and "
                  "reservations and volumes are kept.");
  AgentAddOptions& options = command.SetHandler(AddAgent);
  Request& request = options.request;
  command.AddOptionalArgument("AGENT", &options.agent_id,
                              "The agent id. Default with --detect: this machine's hostname.");
  AddResourcesOption(command, "--resources", &options.resources, "The agent's total resources.");
  command.AddFlag("--detect", &options.detect,
                  "Detect this machine's CPUs and memory, unless --resources specifies them.");
  options.attributes.edits.RegisterOptions(command, "attribute");
  options.attributes.RegisterReplacementOption(command);
  command.AddOption("--hostname", "NAME", &options.hostname,
                    "The hostname. Default: the agent id.");
  command.AddOption("--boot-id", "TEXT", request.mutable_boot_id(),
                    "An identifier that changes each time the machine boots.");
  const auto add_adoption = [&request](const std::string& text) -> absl::Status {
    ALLOT_ASSIGN_OR_RETURN(*request.add_allocations(), ParseAdoption(text));
    return absl::OkStatus();
  };
  command
      .AddOption("--adopt", "FRAMEWORK,ID[,ROLE]=RESOURCES", add_adoption,
                 "An allocation that is already running on the agent.")
      .MarkAsRepeated()
      .SetRequestField("allocations");
  command.AddFlag("--force", {&request, &Request::set_force},
                  "On a restart, remove reservations and volumes that no longer fit.");
  AddMustBeNewOption(command, {&request, &Request::set_must_be_new});
  AddDryRunOption(command);
}

struct AgentUpdateOptions {
  v1::UpdateAgentRequest request;
  PreconditionOptions precondition;
  std::optional<std::string> resources;
  std::optional<std::string> revocable;
  AttributeOptions attributes;
};

absl::Status UpdateAgent(Invocation& invocation, AgentUpdateOptions& options) {
  v1::UpdateAgentRequest& request = options.request;
  if (options.resources) {
    ALLOT_ASSIGN_OR_RETURN(
        *request.mutable_declared(),
        ReadAgentResourcesOption("--resources", *options.resources, invocation.console()));
  }
  if (options.revocable) {
    ALLOT_ASSIGN_OR_RETURN(
        *request.mutable_revocable(),
        ReadAgentResourcesOption("--revocable", *options.revocable, invocation.console()));
  }
  const AttributeOptions& attributes = options.attributes;
  if (!attributes.edits.empty() && !attributes.replacement) {
    ALLOT_ASSIGN_OR_RETURN(const auto current, FetchAgent(invocation, request.agent_id()));
    *request.mutable_attributes()->mutable_values() = current.agent().attributes();
    options.precondition.SetDefaultsFrom(current.agent());
  }
  if (!attributes.edits.empty() || attributes.replacement)
    ALLOT_RETURN_IF_ERROR(attributes.ApplyTo(*request.mutable_attributes()->mutable_values()));
  return SendAgentMutation(invocation, &Client::UpdateAgent, request, "updated");
}

void DefineAgentUpdate(Command& command) {
  using Request = v1::UpdateAgentRequest;
  command.SetHelp({"allot agent update node1 --attribute rack=r2 --revocable 'cpus{REV}:2'",
                   "allot agent update node1 --active=false"});
  AgentUpdateOptions& options = command.SetHandler(UpdateAgent);
  Request& request = options.request;
  AddResourcesOption(command, "--resources", &options.resources, "Replace the declared resources.")
      .SetRequestField("declared");
  AddResourcesOption(command, "--revocable", &options.revocable,
                     "Replace the revocable resources, each marked {REV}.");
  command.AddBoolFlag("--active", {&request, &Request::set_active},
                      "Whether the agent's resources are offered. Its allocations are unaffected.");
  command.AddOption("--heartbeat-timeout", "DURATION",
                    {&request, &Request::mutable_heartbeat_timeout},
                    "The maximum time between heartbeats. 0 disables the timeout.");
  command.AddOption("--health-problem", "TEXT", {&request, &Request::mutable_health_problem},
                    "Mark the agent as unhealthy, with this reason. '' marks it as healthy.");
  options.attributes.edits.RegisterOptionsWithRemoval(command, "attribute");
  options.attributes.RegisterReplacementOption(command);
  command.AddOption("--hostname", "NAME", {&request, &Request::mutable_hostname}, "The hostname.");
  options.precondition = AddAgentMutationOptions(command, request);
  AddDryRunOption(command);
}

absl::Status RemoveAgent(Invocation& invocation, v1::RemoveAgentRequest& request) {
  return SendAgentMutation(invocation, &Client::RemoveAgent, request, "removed",
                           MutationKind::kRemoval);
}

void DefineAgentRemove(Command& command) {
  using Request = v1::RemoveAgentRequest;
  command.SetHelp({"allot agent remove node1"});
  Request& request = command.SetHandler(RemoveAgent);
  command.AddFlag("--force", {&request, &Request::set_force},
                  "Remove the agent even if it has volumes.");
  command.AddFlag("--must-be-empty", {&request, &Request::set_must_be_empty},
                  "Fail if the agent has allocations.");
  AddAgentMutationOptions(command, request);
  AddDryRunOption(command);
}

struct AgentConvertOptions {
  v1::ConvertResourcesRequest request;
  OperationOptions operations;
};

absl::Status ConvertAgentResources(Invocation& invocation, AgentConvertOptions& options) {
  v1::ConvertResourcesRequest& request = options.request;
  ALLOT_ASSIGN_OR_RETURN(*request.mutable_operations(), options.operations.BuildMessage());
  if (request.operations().empty()) {
    return absl::InvalidArgumentError(
        "an operation is required, such as --reserve or --create-volume");
  }
  return SendAgentMutation(invocation, &Client::ConvertResources, request, "updated");
}

void DefineAgentConvert(Command& command) {
  command.SetHelp({"allot agent convert node1 --reserve 'cpus(eng dynamic):2'"},
                  "The operations are applied atomically, in command-line order.");
  AgentConvertOptions& options = command.SetHandler(ConvertAgentResources);
  options.operations.RegisterOptions(command);
  AddRequestIdOption(command, options.request.mutable_request_id());
  AddAgentMutationOptions(command, options.request);
  AddDryRunOption(command);
}

absl::Status WaitForAgentDrain(Invocation& invocation, const std::string& agent_id,
                               absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const v1::GetAgentResponse current, FetchAgent(invocation, agent_id));
    const v1::Agent& agent = current.agent();
    if (agent.drain_state() == v1::DRAIN_STATE_DRAINED) return absl::OkStatus();
    if (agent.drain_state() != v1::DRAIN_STATE_DRAINING && !agent.has_drain_start_time()) {
      return absl::AbortedError(
          "the drain of agent " + QuoteText(agent_id) +
          " was cancelled during --wait; run `allot agent drain` again to restart the drain");
    }
    const std::string remaining_allocations = FormatCount(agent.allocation_count(), "allocation");
    if (absl::Now() >= deadline && agent.has_drain_start_time()) {
      return absl::FailedPreconditionError(
          absl::StrCat("--wait timed out: the drain of agent ", QuoteText(agent_id), " begins ",
                       frontend::FormatRelativeTime(agent.drain_start_time()),
                       "; increase --wait from ", absl::FormatDuration(timeout)));
    }
    if (absl::Now() >= deadline) {
      return absl::FailedPreconditionError(
          absl::StrCat("--wait timed out: agent ", QuoteText(agent_id), " is still draining, with ",
                       remaining_allocations,
                       "; see `allot allocation list --noticed`, or increase --wait from ",
                       absl::FormatDuration(timeout)));
    }
    invocation.console().ShowProgress("waiting for " + remaining_allocations);
    absl::SleepFor(absl::Milliseconds(250));
  }
}

struct AgentDrainOptions {
  v1::DrainAgentRequest request;
  std::optional<std::string> start_time;
  std::optional<absl::Duration> wait_timeout;
};

absl::Status DrainAgent(Invocation& invocation, AgentDrainOptions& options) {
  v1::DrainAgentRequest& request = options.request;
  std::string outcome_text = request.cancel() ? "back in service" : "draining";
  if (options.start_time) {
    ALLOT_ASSIGN_OR_RETURN(
        const absl::Time start,
        PrefixError("--at", frontend::ParseFutureTime(*options.start_time, absl::Now(),
                                                      absl::LocalTimeZone())));
    request.mutable_start_time()->set_seconds(absl::ToUnixSeconds(start + absl::Milliseconds(999)));
    outcome_text = "set to drain at " + frontend::FormatTimestamp(request.start_time());
  }
  ALLOT_RETURN_IF_ERROR(SendAgentMutation(invocation, &Client::DrainAgent, request, outcome_text));
  if (!options.wait_timeout) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(invocation.console().Flush());
  ALLOT_RETURN_IF_ERROR(WaitForAgentDrain(invocation, request.agent_id(), *options.wait_timeout));
  if (!invocation.IsJsonOutput())
    invocation.console().Print("agent " + request.agent_id() + " drained");
  return absl::OkStatus();
}

void DefineAgentDrain(Command& command) {
  using Request = v1::DrainAgentRequest;
  command.SetHelp(
      {"allot agent drain node1 --at +1d --reason 'new disks'",
       "allot agent drain node1 --grace 10m", "allot agent drain node1 --cancel"},
      "Notices are sent as soon as the drain begins, regardless of --grace, and "
      "`allot run` signals its command immediately. To let work continue until a later "
      "time, use --at; until then, the agent accepts only units that end before the drain.");
  AgentDrainOptions& options = command.SetHandler(DrainAgent);
  Request& request = options.request;
  command
      .AddOption("--at", "TIME", &options.start_time,
                 "Schedule the drain for a local time ('2027-01-09 08:00'), a time with a UTC "
                 "offset, or a relative time (+2h).")
      .SetRequestField("start_time");
  command.AddOption("--reason", "TEXT", request.mutable_reason(),
                    "The reason for the drain, shown by `allot agent get`.");
  command.AddOption("--grace", "DURATION", {&request, &Request::mutable_grace},
                    "The grace period of the notices. Default: the server's setting.");
  Option& wait = command.AddOption("--wait", "DURATION", &options.wait_timeout,
                                   "Wait until the agent is drained, and fail after this timeout.");
  wait.ExcludeOption(
      command.AddFlag("--cancel", {&request, &Request::set_cancel},
                      "Cancel an active or scheduled drain, and withdraw its notices."));
  AddAgentMutationOptions(command, request);
  wait.ExcludeOption(AddDryRunOption(command));
}

Table::Cell FormatAgentState(const v1::Agent& agent) {
  const std::string state = absl::StrJoin(frontend::ListAgentConditions(agent), ",");
  if (state.empty()) return {"active"};
  return {state, agent.has_silent_since() || !agent.health_problem().empty() ? Style::kRed
                                                                             : Style::kYellow};
}

void PrintAgent(const v1::GetAgentResponse& reply, Console& console) {
  const v1::Agent& agent = reply.agent();
  PrintFields({{"Agent", agent.id()},
               {"Uid", absl::StrCat(agent.uid())},
               {"Version", absl::StrCat(agent.version())},
               {"Hostname", agent.hostname()},
               {"Boot id", agent.boot_id()},
               {"State", FormatAgentState(agent).span.text},
               {"Problem", agent.health_problem()},
               {"Last heard", frontend::FormatRelativeTime(agent.silent_since())},
               {"Heartbeat timeout", frontend::FormatExactDuration(agent.heartbeat_timeout())},
               {"Runs jobs for", absl::StrJoin(agent.runs_jobs_for(), ", ")},
               {"Drain due", frontend::FormatRelativeTime(agent.drain_deadline())},
               {"Drain begins", frontend::FormatTimestamp(agent.drain_start_time())},
               {"Drain reason", agent.drain_reason()},
               {"Attributes", frontend::FormatPairs(agent.attributes())},
               {"Domain", absl::StrJoin(agent.domain(), "/")},
               {"Total", frontend::FormatResources(agent.total())},
               {"Free", frontend::FormatResources(agent.free())},
               {"Offered", frontend::FormatResources(agent.offered())},
               {"Allocated", frontend::FormatResources(agent.allocated())},
               {"Deficit", frontend::FormatResources(agent.deficit())},
               {"Offers", frontend::FormatNonZeroCount(agent.offer_count())},
               {"Allocations", frontend::FormatNonZeroCount(agent.allocation_count())}},
              console);
}

void DefineAgentGet(Command& command) {
  command.SetHelp({"allot agent get node1"});
  command.AddArgument("AGENT",
                      SetRpcHandler(command, &Client::GetAgent, PrintAgent).mutable_agent_id(),
                      "The agent id.");
}

void PrintAgents(const v1::ListAgentsResponse& reply, Console& console) {
  Table table({"AGENT", "STATE", "TOTAL", "FREE", ">ALLOCATIONS", "ATTRIBUTES?", "PROBLEM?"});
  for (const v1::Agent& agent : reply.agents()) {
    table.AddRow(
        {agent.id(), FormatAgentState(agent), frontend::FormatResourceTotals(agent.total()),
         frontend::FormatResourceTotals(agent.free()), FormatWithCommas(agent.allocation_count()),
         frontend::FormatPairs(agent.attributes()), agent.health_problem()});
  }
  PrintList(table, "agent", console);
}

void DefineAgentList(Command& command) {
  command.SetHelp({"allot agent list --attribute rack=r1"});
  v1::ListAgentsRequest& request = SetListHandler(command, &Client::ListAgents, PrintAgents);
  AddPairOption(command, "attribute", request.mutable_attributes(),
                "List only agents with this attribute.");
  command.AddBoolFlag("--active", {&request, &v1::ListAgentsRequest::set_active},
                      "List only active agents.");
  command.AddBoolFlag("--drained", {&request, &v1::ListAgentsRequest::set_drained},
                      "List only agents that are draining or drained.");
}

}  // namespace

void DefineAgentGroup(Command& group) {
  AddAgentServeCommand(group);
  group.AddSubcommands({
      {"add", "Add an agent, or report that it has restarted.", DefineAgentAdd},
      {"list", "List agents with their resource totals.", DefineAgentList},
      {"get", "Show an agent and its resources.", DefineAgentGet},
      {"update", "Update the specified fields of an agent.", DefineAgentUpdate},
      {"convert", "Change the reservations and volumes of unallocated resources.",
       DefineAgentConvert},
      {"drain", "Stop offering an agent's resources, and reclaim its allocations.",
       DefineAgentDrain},
      {"remove", "Remove an agent, including its offers and allocations.", DefineAgentRemove},
  });
}

}  // namespace allot::cli
