#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/feed.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"

namespace allot::cli {
namespace {

// An empty `text` adds nothing, so that '' alone yields an empty list.
absl::Status AddMinOfferAlternative(const std::string& text, v1::MinOffer& min_offer) {
  if (text.empty()) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(const Quantities amounts, ParseQuantities(text));
  ToMessage(amounts, min_offer.add_alternatives());
  return absl::OkStatus();
}

// The options for the fields that FrameworkSpec and UpdateFrameworkRequest have in common.
struct FrameworkSettingOptions {
  template <typename Settings>
  void RegisterOptions(Command& command, Settings& settings) {
    command.AddBoolFlag("--revocable", {&settings, &Settings::set_revocable},
                        "Allow revocable resources in open offers.");
    command.AddBoolFlag("--shared", {&settings, &Settings::set_shared},
                        "Allow shared volumes in open offers.");
    command.AddBoolFlag("--devices", {&settings, &Settings::set_devices},
                        "Allow devices, such as individual GPUs, in open offers.");
    command
        .AddOption("--scarce", "NAME,...", &scarce_names,
                   "The scarce resources that the framework uses. '' clears the list.")
        .MarkAsRepeated();
    const auto add_min_offer = [&settings](const std::string& text) {
      return AddMinOfferAlternative(text, *settings.mutable_min_offer());
    };
    command
        .AddOption("--min-offer", "AMOUNTS", add_min_offer,
                   "A minimum offer size; an offer must satisfy at least one. '' selects the "
                   "server's default.")
        .MarkAsRepeated();
    constraints.RegisterOptions(command);
    command.AddOption("--max-offers", "N", {&settings, &Settings::set_max_offers},
                      "The maximum number of outstanding offers. 0 selects the server's default.");
    command.AddOption(
        "--release-after", "DURATION", {&settings, &Settings::mutable_release_after},
        "Remove the framework after this period without activity. 0 disables removal.");
    command.AddBoolFlag("--only-calls-count", {&settings, &Settings::set_only_calls_count},
                        "Count only calls as activity, and not an open stream.");
  }

  // Also accepts comma-separated names, like the --scarce flag of allotd.
  google::protobuf::RepeatedPtrField<std::string> SplitScarceNames() const {
    return ToNonEmptyList(absl::StrSplit(absl::StrJoin(scarce_names, ","), ','));
  }

  std::vector<std::string> scarce_names;
  ConstraintOptions constraints;
};

// The options of `framework add` and `framework update`.
template <typename Request>
struct FrameworkEditOptions {
  // Returns the --role option.
  Option& RegisterOptions(Command& command) {
    command.AddArgument("FRAMEWORK", request.mutable_framework_id(), "The framework id.");
    command.AddOption("--epoch", "N", {&request, &Request::set_epoch},
                      "Claim this epoch. Calls with an earlier epoch are then rejected.");
    return command.AddOption("--role", "ROLE", &roles, "A role of the framework.").MarkAsRepeated();
  }

  Request request;
  std::vector<std::string> roles;
  FrameworkSettingOptions settings;
};

using FrameworkAddOptions = FrameworkEditOptions<v1::AddFrameworkRequest>;

absl::Status AddFramework(Invocation& invocation, FrameworkAddOptions& options) {
  v1::FrameworkSpec& spec = *options.request.mutable_spec();
  *spec.mutable_roles() = ToNonEmptyList(options.roles);
  *spec.mutable_scarce() = options.settings.SplitScarceNames();
  if (!options.settings.constraints.empty()) {
    ALLOT_ASSIGN_OR_RETURN(*spec.mutable_constraints(),
                           options.settings.constraints.BuildMessage());
  }
  return ShowOutcome(invocation, CallRpc(invocation, &Client::AddFramework, options.request),
                     "framework " + options.request.framework_id(), "added");
}

void DefineFrameworkAdd(Command& command) {
  command.SetHelp(
      {"allot framework add spark --role eng/batch",
       "allot framework add ci --role eng/ci --on-demand",
       "allot framework add train --role ml --constraint model=A10 --constraint 'rack!~r1.*'"},
      "The framework receives offers after it first reads its event feed.");
  FrameworkAddOptions& options = command.SetHandler(AddFramework);
  v1::FrameworkSpec& spec = *options.request.mutable_spec();
  options.RegisterOptions(command).MarkAsRequired();
  command.AddFlag("--on-demand", {&spec, &v1::FrameworkSpec::set_on_demand},
                  "Offer the framework only what its demands request.");
  AddMustBeNewOption(command, {&options.request, &v1::AddFrameworkRequest::set_must_be_new});
  options.settings.RegisterOptions(command, spec);
  AddPairOption(command, "label", spec.mutable_labels());
}

struct FrameworkUpdateOptions : FrameworkEditOptions<v1::UpdateFrameworkRequest> {
  PairOptions labels;
  PreconditionOptions precondition;
};

absl::Status UpdateFramework(Invocation& invocation, FrameworkUpdateOptions& options) {
  v1::UpdateFrameworkRequest& request = options.request;
  const FrameworkSettingOptions& settings = options.settings;
  if (!options.roles.empty())
    *request.mutable_roles()->mutable_values() = ToNonEmptyList(options.roles);
  if (!settings.scarce_names.empty())
    *request.mutable_scarce()->mutable_values() = settings.SplitScarceNames();
  if (!settings.constraints.empty()) {
    ALLOT_ASSIGN_OR_RETURN(*request.mutable_constraints(), settings.constraints.BuildMessage());
  }
  if (!options.labels.empty()) {
    v1::GetFrameworkRequest get_request;
    get_request.set_framework_id(request.framework_id());
    ALLOT_ASSIGN_OR_RETURN(const auto current,
                           CallRpc(invocation, &Client::GetFramework, get_request));
    frontend::StringMap& labels = *request.mutable_labels()->mutable_values();
    labels = current.framework().spec().labels();
    ALLOT_RETURN_IF_ERROR(options.labels.ApplyTo(labels));
    options.precondition.SetDefaultsFrom(current.framework());
  }
  return ShowOutcome(invocation, CallRpc(invocation, &Client::UpdateFramework, request),
                     "framework " + request.framework_id(), "updated");
}

void DefineFrameworkUpdate(Command& command) {
  command.SetHelp({"allot framework update spark --revocable --min-offer 'cpus:1;mem:1G'"},
                  "--role, --scarce, --min-offer and --constraint each replace the entire list.");
  FrameworkUpdateOptions& options = command.SetHandler(UpdateFramework);
  options.RegisterOptions(command);
  options.settings.RegisterOptions(command, options.request);
  options.labels.RegisterOptionsWithRemoval(command, "label");
  command.AddOption("--owner", "PRINCIPAL",
                    {&options.request, &v1::UpdateFrameworkRequest::mutable_owner},
                    "Transfer ownership to this principal. Operators only.");
  options.precondition = AddPreconditionOptions(command, options.request.mutable_precondition());
}

absl::Status RemoveFramework(Invocation& invocation, const v1::RemoveFrameworkRequest& request) {
  return ShowOutcome(invocation, CallRpc(invocation, &Client::RemoveFramework, request),
                     "framework " + request.framework_id(), "removed", MutationKind::kRemoval);
}

void DefineFrameworkRemove(Command& command) {
  command.SetHelp({"allot framework remove spark"});
  v1::RemoveFrameworkRequest& request = command.SetHandler(RemoveFramework);
  AddFrameworkArgument(command, request);
  AddPreconditionOptions(command, request.mutable_precondition());
}

// Adds the options of `framework suppress` and `framework revive`.
template <typename Request>
void AddRoleScopedOptions(Command& command, Request& request) {
  AddFrameworkArgument(command, request);
  const auto add_role = [&request](const std::string& role) {
    if (!role.empty()) request.add_roles(role);
    return absl::OkStatus();
  };
  command
      .AddOption("--role", "ROLE", add_role,
                 "Apply only to this role. Default: all of the framework's roles.")
      .MarkAsRepeated();
}

absl::Status SuppressFramework(Invocation& invocation, const v1::SuppressRequest& request) {
  return ShowOutcome(invocation, CallRpc(invocation, &Client::Suppress, request),
                     "framework " + request.framework_id(), "suppressed");
}

void DefineFrameworkSuppress(Command& command) {
  command.SetHelp({"allot framework suppress spark"});
  AddRoleScopedOptions(command, command.SetHandler(SuppressFramework));
}

absl::Status ReviveFramework(Invocation& invocation, const v1::ReviveRequest& request) {
  // Revive clears the framework's filters even if `changed` is false.
  return ShowResponse(invocation, CallRpc(invocation, &Client::Revive, request),
                      [&](const auto&, Console& console) {
                        console.Print("framework " + request.framework_id() + " revived");
                      });
}

void DefineFrameworkRevive(Command& command) {
  command.SetHelp({"allot framework revive spark"});
  AddRoleScopedOptions(command, command.SetHandler(ReviveFramework));
}

void DefineFrameworkKeepAlive(Command& command) {
  command.SetHelp({"allot framework keep-alive spark"});
  AddFrameworkArgument(command,
                       SetRpcHandler(command, &Client::KeepAlive, [](const auto&, Console&) {}));
}

struct FrameworkWatchOptions {
  v1::SubscribeRequest request;
  absl::Duration duration = absl::InfiniteDuration();
};

absl::Status WatchFramework(Invocation& invocation, const FrameworkWatchOptions& options) {
  return WatchFeed(invocation, options.request, options.duration);
}

void DefineFrameworkWatch(Command& command) {
  command.SetHelp({"allot framework watch spark --for 1s"},
                  "The stream counts as activity of the framework, and reconnects automatically.");
  FrameworkWatchOptions& options = command.SetHandler(WatchFramework);
  AddFrameworkArgument(command, options.request);
  command.AddOption("--for", "DURATION", &options.duration,
                    "Exit after this duration. Default: never.");
  command.AddFlag("--all-events", {&options.request, &v1::SubscribeRequest::set_all_events},
                  "Include every change to the framework's allocations and demands.");
}

std::string FormatFrameworkRoleState(const v1::FrameworkRole& role) {
  if (role.dropped()) return "dropped";
  if (role.suppressed()) return "suppressed";
  return role.has_backed_off_until() ? "backed off" : "";
}

Table::Cell FormatFrameworkState(const v1::Framework& framework) {
  if (!framework.active()) return {"inactive", Style::kYellow};
  return framework.listening() ? "active" : "not listening";
}

void PrintFrameworkFields(const v1::Framework& framework, Console& console) {
  const v1::FrameworkSpec& spec = framework.spec();
  const auto append_minimum = [](std::string* out, const v1::Quantities& minimum) {
    *out += minimum.amounts().empty() ? "anything" : frontend::FormatAmounts(minimum.amounts());
  };
  const absl::Duration release_after = frontend::ToAbslDuration(spec.release_after());
  PrintFields(
      {{"Framework", framework.id()},
       {"Uid", absl::StrCat(framework.uid())},
       {"Version", absl::StrCat(framework.version())},
       {"Owner", framework.owner()},
       {"Epoch", framework.epoch() == 0 ? "" : absl::StrCat(framework.epoch())},
       {"State", FormatFrameworkState(framework).span.text},
       {"Mode", spec.on_demand() ? "on demand" : "open"},
       {"Revocable", spec.revocable() ? "yes" : ""},
       {"Shared", spec.shared() ? "yes" : ""},
       {"Devices", spec.devices() ? "yes" : ""},
       {"Scarce", absl::StrJoin(spec.scarce(), ",")},
       {"Min offer", absl::StrJoin(spec.min_offer().alternatives(), " or ", append_minimum)},
       {"Constraints", FormatConstraintGroups(spec.constraints())},
       {"Max offers", frontend::FormatNonZeroCount(spec.max_offers())},
       {"Release after",
        release_after == absl::ZeroDuration() ? "" : absl::FormatDuration(release_after)},
       {"Only calls count", spec.only_calls_count() ? "yes" : ""},
       {"Labels", frontend::FormatPairs(spec.labels())},
       {"Offered", frontend::FormatAmounts(framework.offered())},
       {"Allocated", frontend::FormatAmounts(framework.allocated())},
       {"Offers", frontend::FormatNonZeroCount(framework.offer_count())},
       {"Allocations", frontend::FormatNonZeroCount(framework.allocation_count())},
       {"Demands", frontend::FormatNonZeroCount(framework.demand_count())},
       {"Filters", frontend::FormatNonZeroCount(framework.filter_count())}},
      console);
}

void PrintFramework(const v1::GetFrameworkResponse& reply, Console& console) {
  PrintFrameworkFields(reply.framework(), console);
  Table role_table({"ROLE", "STATE?", ">SHARE", "ALLOCATED", "OFFERED"});
  for (const v1::FrameworkRole& role : reply.framework().roles()) {
    role_table.AddRow({role.role(), FormatFrameworkRoleState(role),
                       frontend::FormatPercent(role.dominant_share()),
                       frontend::FormatAmounts(role.allocated()),
                       frontend::FormatAmounts(role.offered())});
  }
  console.Print();
  role_table.Print(console);
  Table grant_table({"AGENT", "ALLOCATED", "OFFERED"});
  for (const v1::Holding& grant : reply.holdings()) {
    grant_table.AddRow({grant.agent_id(), frontend::FormatResources(grant.allocated()),
                        frontend::FormatResources(grant.offered())});
  }
  if (grant_table.empty()) return;
  console.Print();
  grant_table.Print(console);
}

absl::Status GetFramework(Invocation& invocation, const v1::GetFrameworkRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  v1::GetFrameworkResponse merged;
  // Every page repeats the framework, whose repeated fields MergeFrom() would duplicate.
  ALLOT_RETURN_IF_ERROR(
      client::ForEachPage(*server, &Client::GetFramework, request, [&](const auto& page) {
        merged.clear_framework();
        merged.clear_next_page_token();
        merged.MergeFrom(page);
        return absl::OkStatus();
      }));
  return ShowResponse<v1::GetFrameworkResponse>(invocation, merged, PrintFramework);
}

void DefineFrameworkGet(Command& command) {
  command.SetHelp({"allot framework get spark"});
  AddFrameworkArgument(command, command.SetHandler(GetFramework));
}

void PrintFrameworks(const v1::ListFrameworksResponse& reply, Console& console) {
  const auto append_role = [](std::string* out, const v1::FrameworkRole& role) {
    const std::string state = FormatFrameworkRoleState(role);
    *out += state.empty() ? role.role() : absl::StrCat(role.role(), " (", state, ")");
  };
  Table table(
      {"FRAMEWORK", "ROLES", "MODE", "STATE", "OWNER?", ">OFFERS", ">ALLOCATIONS", "ALLOCATED"});
  for (const v1::Framework& framework : reply.frameworks()) {
    table.AddRow({framework.id(), absl::StrJoin(framework.roles(), ",", append_role),
                  framework.spec().on_demand() ? "on demand" : "open",
                  FormatFrameworkState(framework), framework.owner(),
                  FormatWithCommas(framework.offer_count()),
                  FormatWithCommas(framework.allocation_count()),
                  frontend::FormatAmounts(framework.allocated())});
  }
  PrintList(table, "framework", console);
}

void DefineFrameworkList(Command& command) {
  command.SetHelp({"allot framework list --role eng"});
  command.AddOption(
      "--role", "ROLE",
      SetListHandler(command, &Client::ListFrameworks, PrintFrameworks).mutable_role(),
      "List only frameworks in this role and its descendants.");
}

}  // namespace

void DefineFrameworkGroup(Command& group) {
  group.AddSubcommands({
      {"add", "Add a framework.", DefineFrameworkAdd},
      {"list", "List frameworks.", DefineFrameworkList},
      {"get", "Show a framework and its resources on each agent.", DefineFrameworkGet},
      {"update", "Update the specified fields of a framework.", DefineFrameworkUpdate},
      {"suppress", "Stop sending offers to a framework. Its outstanding offers remain.",
       DefineFrameworkSuppress},
      {"revive", "Resume sending offers to a framework, and clear its decline filters.",
       DefineFrameworkRevive},
      {"keep-alive", "Send a heartbeat, which restarts the framework's --release-after timer.",
       DefineFrameworkKeepAlive},
      {"watch", "Print a snapshot of a framework's state, and then each event.",
       DefineFrameworkWatch},
      {"remove", "Remove a framework, including its offers, allocations and demands.",
       DefineFrameworkRemove},
  });
}

}  // namespace allot::cli
