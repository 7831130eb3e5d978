#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/errors.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

absl::StatusOr<v1::GetAllocationResponse> FetchAllocation(Invocation& invocation,
                                                          const std::string& framework_id,
                                                          const std::string& allocation_id) {
  v1::GetAllocationRequest request;
  request.set_framework_id(framework_id);
  request.set_allocation_id(allocation_id);
  return CallRpc(invocation, &Client::GetAllocation, request);
}

// Adds FRAMEWORK and ALLOCATION.
template <typename Request>
void AddAllocationArguments(Command& command, Request& request) {
  AddFrameworkArgument(command, request);
  command.AddArgument("ALLOCATION", request.mutable_allocation_id(), "The allocation id.");
}

std::string FormatGangMember(const v1::Allocation& allocation) {
  if (!allocation.has_gang_member()) return "";
  const v1::GangMember& member = allocation.gang_member();
  return absl::StrCat(member.gang_uid(), "/", member.index());
}

std::string FormatRunTry(const v1::Allocation& allocation) {
  if (!allocation.has_run()) return "";
  const v1::RunTry& run_try = allocation.run();
  return absl::StrCat(run_try.index(),
                      run_try.try_number() > 1 ? absl::StrCat(", try ", run_try.try_number()) : "");
}

std::string FormatGangPart(const v1::GangMember& member) {
  return member.part().empty() ? "" : absl::StrCat(member.part(), "/", member.part_index());
}

void PrintAllocation(const v1::GetAllocationResponse& reply, Console& console) {
  const v1::Allocation& allocation = reply.allocation();
  PrintFields(
      {{"Allocation", allocation.id()},
       {"Uid", absl::StrCat(allocation.uid())},
       {"Version", absl::StrCat(allocation.version())},
       {"Framework", allocation.framework_id()},
       {"Role", allocation.role()},
       {"Demand", allocation.demand_id()},
       {"Run", FormatRunTry(allocation)},
       {"Gang/index", FormatGangMember(allocation)},
       {"Part/index", FormatGangPart(allocation.gang_member())},
       {"Growth step", frontend::FormatNonZeroCount(allocation.gang_member().growth_step())},
       {"Agent", allocation.agent_id()},
       {"Domain", absl::StrJoin(allocation.domain(), "/")},
       {"Hostname", allocation.hostname()},
       {"Resources", frontend::FormatResources(allocation.resources())},
       {"Labels", frontend::FormatPairs(allocation.labels())},
       {"Made", frontend::FormatRelativeTime(allocation.create_time())},
       {"Ends", frontend::FormatTimestamp(allocation.end_time())},
       {"Notice", frontend::FormatNotice(allocation.notice())}},
      console);
}

void DefineAllocationGet(Command& command) {
  command.SetHelp({"allot allocation get spark task1"});
  AddAllocationArguments(command, SetRpcHandler(command, &Client::GetAllocation, PrintAllocation));
}

void PrintAllocations(const v1::ListAllocationsResponse& reply, Console& console) {
  Table table({"FRAMEWORK", "ALLOCATION", "ROLE", "AGENT", "DOMAIN?", "DEMAND?", "RUN?", "GANG?",
               "PART?", "MADE", "ENDS?", "NOTICE?", "RESOURCES", "LABELS?"});
  for (const v1::Allocation& allocation : reply.allocations()) {
    table.AddRow({allocation.framework_id(),
                  allocation.id(),
                  allocation.role(),
                  allocation.agent_id(),
                  absl::StrJoin(allocation.domain(), "/"),
                  allocation.demand_id(),
                  FormatRunTry(allocation),
                  FormatGangMember(allocation),
                  FormatGangPart(allocation.gang_member()),
                  frontend::FormatRelativeTime(allocation.create_time()),
                  frontend::FormatRelativeTime(allocation.end_time()),
                  {frontend::FormatNotice(allocation.notice()), Style::kYellow},
                  frontend::FormatResources(allocation.resources()),
                  frontend::FormatPairs(allocation.labels())});
  }
  PrintList(table, "allocation", console);
}

void DefineAllocationList(Command& command) {
  command.SetHelp({"allot allocation list spark", "allot allocation list --agent node1 --noticed"});
  v1::ListAllocationsRequest& request =
      SetListHandler(command, &Client::ListAllocations, PrintAllocations);
  command.AddOptionalArgument("FRAMEWORK", request.mutable_framework_id(),
                              "List only this framework's allocations.");
  command.AddOption("--agent", "AGENT", request.mutable_agent_id(),
                    "List only allocations on this agent.");
  command.AddOption("--role", "ROLE", request.mutable_role(),
                    "List only allocations in this role and its descendants.");
  command.AddOption("--demand", "DEMAND", request.mutable_demand_id(),
                    "List only the units of demands with this id.");
  AddPairOption(command, "label", request.mutable_labels(),
                "List only allocations with this label.");
  command.AddFlag("--noticed", {&request, &v1::ListAllocationsRequest::set_noticed_only},
                  "List only allocations that have a reclaim notice.");
}

struct AllocationUpdateOptions {
  v1::UpdateAllocationRequest request;
  OperationOptions operations;
  PairOptions labels;
  std::optional<absl::Duration> duration;
  // Whether `duration` is relative to the current end time instead of the start time.
  bool is_extension = false;
  PreconditionOptions precondition;
};

// Completes `options.request` with the changes that are relative to the current allocation.
absl::Status ApplyRelativeChanges(Invocation& invocation, AllocationUpdateOptions& options) {
  v1::UpdateAllocationRequest& request = options.request;
  ALLOT_ASSIGN_OR_RETURN(const auto current, FetchAllocation(invocation, request.framework_id(),
                                                             request.allocation_id()));
  const v1::Allocation& allocation = current.allocation();
  options.precondition.SetDefaultsFrom(allocation);
  if (options.is_extension) {
    if (!allocation.has_end_time()) {
      return absl::FailedPreconditionError(
          "allocation " + QuoteText(allocation.id()) +
          " has no end_time to extend; specify --duration without '+' to set one");
    }
    *options.duration +=
        absl::Seconds(allocation.end_time().seconds() - allocation.create_time().seconds()) +
        absl::Nanoseconds(allocation.end_time().nanos() - allocation.create_time().nanos());
  }
  if (options.labels.empty()) return absl::OkStatus();
  *request.mutable_labels()->mutable_values() = allocation.labels();
  return options.labels.ApplyTo(*request.mutable_labels()->mutable_values());
}

absl::Status UpdateAllocation(Invocation& invocation, AllocationUpdateOptions& options) {
  v1::UpdateAllocationRequest& request = options.request;
  ALLOT_ASSIGN_OR_RETURN(*request.mutable_operations(), options.operations.BuildMessage());
  if (options.is_extension || !options.labels.empty())
    ALLOT_RETURN_IF_ERROR(ApplyRelativeChanges(invocation, options));
  if (options.duration) *request.mutable_duration() = ToDurationMessage(*options.duration);
  ALLOT_ASSIGN_OR_RETURN(const auto reply, CallRpc(invocation, &Client::UpdateAllocation, request));
  const std::string end_time_text = frontend::FormatRelativeTime(reply.allocation().end_time());
  return ShowOutcome<v1::UpdateAllocationResponse>(
      invocation, reply, "allocation " + request.allocation_id(),
      "updated: " + frontend::FormatResources(reply.allocation().resources()) +
          (end_time_text.empty() ? "" : ", ends " + end_time_text));
}

void DefineAllocationUpdate(Command& command) {
  using Request = v1::UpdateAllocationRequest;
  command.SetHelp({"allot allocation update spark task1 --reserve 'cpus(eng/batch dynamic):1'",
                   "allot allocation update spark task1 --give-back 'mem:1G'"},
                  "The update is atomic. The operations are applied in command-line order, "
                  "followed by --give-back.");
  AllocationUpdateOptions& options = command.SetHandler(UpdateAllocation);
  Request& request = options.request;
  AddAllocationArguments(command, request);
  options.operations.RegisterOptions(command);
  AddResourcesOption(command, "--give-back", {&request, &Request::mutable_give_back},
                     "Release this part of the allocation.");
  options.labels.RegisterOptionsWithRemoval(command, "label");
  const auto store_duration = [&options](const std::string& text) {
    options.is_extension = text.starts_with('+');
    return ParseValue(text, &options.duration);
  };
  const Option& duration = command.AddOption(
      "--duration", "DURATION", store_duration,
      "The new time limit, measured from the allocation's start, or an extension such as +30m.");
  command.AddFlag("--no-end", {&request, &Request::set_no_end}, "Remove the end time.")
      .ExcludeOption(duration);
  command.AddFlag("--force", {&request, &Request::set_force},
                  "Extend the end time despite a maximum duration, a planned start or a drain. "
                  "Operators only.");
  AddRequestIdOption(command, request.mutable_request_id());
  options.precondition = AddPreconditionOptions(command, request.mutable_precondition());
}

struct AllocationReleaseOptions {
  v1::ReleaseRequest request;
  std::vector<std::string> allocation_ids;
  // The fields that all released allocations share.
  v1::ReleaseItem item;
  std::optional<int32_t> exit_code;
  std::string message;
  PreconditionOptions precondition;
};

absl::Status ReleaseAllocations(Invocation& invocation, AllocationReleaseOptions& options) {
  for (const std::string& id : options.allocation_ids) {
    v1::ReleaseItem& item = *options.request.add_allocations() = options.item;
    item.set_allocation_id(id);
    if (options.exit_code) {
      item.mutable_outcome()->set_exit_code(*options.exit_code);
      item.mutable_outcome()->set_message(options.message);
    }
    if (options.precondition.uid->has_value()) continue;
    // The uid precondition prevents a retry from releasing a newer allocation with the same id.
    const auto current = FetchAllocation(invocation, options.request.framework_id(), id);
    if (!current.ok() && client::ReasonOf(current.status()) != "ALLOCATION_NOT_FOUND")
      return current.status();
    if (current.ok()) item.mutable_precondition()->set_uid(current->allocation().uid());
  }
  return ShowBatchRemovals(
      invocation, CallRpc(invocation, &Client::Release, options.request), "released",
      [](const v1::ReleaseResult& result) { return "allocation " + result.allocation_id(); });
}

void DefineAllocationRelease(Command& command) {
  command.SetHelp({"allot allocation release spark task1"});
  AllocationReleaseOptions& options = command.SetHandler(ReleaseAllocations);
  AddFrameworkArgument(command, options.request);
  command.AddArgument("ALLOCATION", &options.allocation_ids, "The allocation id.").MarkAsRepeated();
  command.AddFlag("--lower-count", {&options.item, &v1::ReleaseItem::set_lower_count},
                  "Mark the work as finished, which decrements the count of its demand.");
  const Option& exit_code =
      command.AddOption("--exit-code", "N", &options.exit_code,
                        "Mark the work as finished with this exit code. 0 is success.");
  command.AddOption("--message", "TEXT", &options.message, "A short description of the outcome.")
      .RequireOption(exit_code);
  options.precondition = AddPreconditionOptions(command, options.item.mutable_precondition());
}

absl::Status ReclaimAllocation(Invocation& invocation,
                               const v1::ReclaimAllocationRequest& request) {
  return ShowOutcome(invocation, CallRpc(invocation, &Client::ReclaimAllocation, request),
                     "allocation " + request.allocation_id(),
                     request.cancel() ? "is no longer being reclaimed" : "is being reclaimed");
}

void DefineAllocationReclaim(Command& command) {
  using Request = v1::ReclaimAllocationRequest;
  command.SetHelp({"allot allocation reclaim spark task1 --grace 10m"},
                  "The framework is expected to release the allocation by the notice's deadline. "
                  "To end the allocation immediately, use `allot allocation release`.");
  Request& request = command.SetHandler(ReclaimAllocation);
  AddAllocationArguments(command, request);
  command.AddOption("--grace", "DURATION", {&request, &Request::mutable_grace},
                    "The grace period of the notice. Default: the server's setting.");
  command.AddFlag("--cancel", {&request, &Request::set_cancel}, "Withdraw the notice.");
  AddPreconditionOptions(command, request.mutable_precondition());
}

}  // namespace

void DefineAllocationGroup(Command& group) {
  group.AddSubcommands({
      {"list", "List allocations.", DefineAllocationList},
      {"get", "Show an allocation.", DefineAllocationGet},
      {"update", "Change an allocation's reservations, volumes, labels or end time, or shrink it.",
       DefineAllocationUpdate},
      {"release", "Release allocations. Their reservations and volumes remain on the agent.",
       DefineAllocationRelease},
      {"reclaim", "Send a reclaim (preemption) notice for an allocation. Operators only.",
       DefineAllocationReclaim},
  });
}

}  // namespace allot::cli
