#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/demands/run_once.h"
#include "allot/client/cli/commands/stream_helpers.h"
#include "allot/client/frontend/format.h"

namespace allot::cli {
namespace {

struct WatchOptions {
  std::vector<std::string> kinds;
  std::optional<std::string> framework_id;
  std::optional<std::string> agent_id;
  std::optional<std::string> role;
  bool snapshot_only = false;
  absl::Duration duration = absl::InfiniteDuration();
};

struct ObjectSummary {
  std::string name;
  std::string state;
};

std::string FormatAmountsOrPlaceholder(const std::string& amounts) {
  return amounts.empty() ? "nothing" : amounts;
}

ObjectSummary SummarizeObject(const v1::Agent& agent) {
  std::string state_text =
      FormatAmountsOrPlaceholder(frontend::FormatResourceTotals(agent.free())) + " free";
  for (const std::string& state : frontend::ListAgentConditions(agent))
    absl::StrAppend(&state_text, "; ", state);
  return {"agent " + agent.id(), state_text};
}

ObjectSummary SummarizeObject(const v1::Role& role) {
  const std::string waiting = frontend::FormatWaitingQuantities(role.waiting_for());
  return {
      "role " + role.name(),
      absl::StrCat("holds ", FormatAmountsOrPlaceholder(frontend::FormatAmounts(role.allocated())),
                   ", a share of ", frontend::FormatPercent(role.dominant_share()),
                   waiting.empty() ? "" : "; waits with ", waiting)};
}

ObjectSummary SummarizeObject(const v1::Framework& framework) {
  return {"framework " + framework.id(),
          absl::StrCat("holds ",
                       FormatAmountsOrPlaceholder(frontend::FormatAmounts(framework.allocated())),
                       " in ", absl::StrJoin(framework.spec().roles(), ","),
                       framework.active() ? "" : "; inactive")};
}

ObjectSummary SummarizeObject(const v1::Allocation& allocation) {
  return {absl::StrCat("allocation ", allocation.framework_id(), "/", allocation.id()),
          absl::StrCat(frontend::FormatResourceTotals(allocation.resources()), " on ",
                       allocation.agent_id(), allocation.has_notice() ? "; being reclaimed: " : "",
                       frontend::FormatNotice(allocation.notice()))};
}

ObjectSummary SummarizeObject(const v1::Change& change) {
  if (change.has_agent()) return SummarizeObject(change.agent());
  if (change.has_role()) return SummarizeObject(change.role());
  if (change.has_framework()) return SummarizeObject(change.framework());
  if (change.has_allocation()) return SummarizeObject(change.allocation());
  const v1::Demand& demand = change.demand();
  return {absl::StrCat("demand ", demand.framework_id(), "/", demand.id()),
          FormatDemandStatus(demand)};
}

std::string FormatWatchChange(const v1::Change& change) {
  if (change.type() == v1::Change::TYPE_SNAPSHOT_BEGIN) return "snapshot begins";
  if (change.type() == v1::Change::TYPE_SNAPSHOT_END)
    return absl::StrCat("snapshot ends, at revision ", change.revision());
  if (change.object_case() == v1::Change::OBJECT_NOT_SET)
    return "unknown change type; upgrade allot to display it";
  const ObjectSummary object = SummarizeObject(change);
  return absl::StrCat(object.name, ": ",
                      change.type() == v1::Change::TYPE_REMOVED ? "gone" : object.state);
}

// Without --kind, returns the object kinds to which all given filters apply. An empty list means
// all kinds.
std::vector<std::string> SelectWatchKinds(const WatchOptions& options) {
  if (!options.kinds.empty()) return options.kinds;
  const bool filters_by_owner = options.framework_id || options.role;
  if (options.agent_id) {
    return filters_by_owner ? std::vector<std::string>{"allocation"}
                            : std::vector<std::string>{"agent", "allocation"};
  }
  if (options.framework_id) return {"framework", "demand", "allocation"};
  if (filters_by_owner) return {"role", "framework", "demand", "allocation"};
  return {};
}

absl::Status WatchCluster(Invocation& invocation, const WatchOptions& options) {
  v1::WatchRequest request;
  for (const std::string& kind_name : SelectWatchKinds(options)) {
    v1::ObjectKind kind = v1::OBJECT_KIND_UNSPECIFIED;
    v1::ObjectKind_Parse("OBJECT_KIND_" + absl::AsciiStrToUpper(kind_name), &kind);
    request.add_kinds(kind);
  }
  request.set_framework_id(options.framework_id.value_or(""));
  request.set_agent_id(options.agent_id.value_or(""));
  request.set_role(options.role.value_or(""));
  return FollowStream(invocation, &Client::Watch, request, options.duration,
                      [&](const v1::WatchResponse& message) {
                        for (const v1::Change& change : message.changes())
                          PrintStreamItem(invocation, change, FormatWatchChange);
                        return !options.snapshot_only || !message.consistent();
                      });
}

}  // namespace

void DefineWatch(Command& command) {
  command.SetHelp(
      {"allot watch --for 1s", "allot watch --role eng --kind demand --snapshot -o json"},
      "Shows the objects that you have permission to list, and reconnects "
      "automatically. With `-o json`, each line is one change with the complete object.");
  WatchOptions& options = command.SetHandler(WatchCluster);
  command
      .AddOption("--kind", "", &options.kinds,
                 "Show objects of this kind. Default: all kinds to which the filters apply.")
      .SetChoices({"agent", "role", "framework", "demand", "allocation"})
      .MarkAsRepeated();
  command.AddOption("--framework", "FRAMEWORK", &options.framework_id,
                    "Show only this framework and its demands and allocations.");
  command.AddOption("--agent", "AGENT", &options.agent_id,
                    "Show only this agent and its allocations.");
  command.AddOption("--role", "ROLE", &options.role,
                    "Show only objects in this role and its descendants.");
  command.AddFlag("--snapshot", &options.snapshot_only, "Exit after the first snapshot.");
  command.AddOption("--for", "DURATION", &options.duration,
                    "Exit after this duration. Default: never.");
}

}  // namespace allot::cli
