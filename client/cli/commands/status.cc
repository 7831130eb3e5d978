#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/replica_status.h"
#include "allot/client/cli/commands/roles/role_table.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

struct StatusOptions {
  v1::ListRolesRequest roles_request;
  bool watch = false;
  absl::Duration interval = absl::Seconds(2);
};

struct Overview {
  v1::GetClusterResponse totals;
  v1::ListRolesResponse roles;
};

absl::StatusOr<Overview> FetchOverview(Invocation& invocation,
                                       const v1::ListRolesRequest& request) {
  Overview overview;
  ALLOT_ASSIGN_OR_RETURN(overview.totals,
                         CallRpc(invocation, &Client::GetCluster, v1::GetClusterRequest()));
  ALLOT_ASSIGN_OR_RETURN(overview.roles, FetchAllPages(invocation, &Client::ListRoles, request));
  return overview;
}

// Returns, for example, "3 agents (1 inactive)". Details with a zero count are omitted.
std::string FormatCountWithDetails(
    uint64_t count, absl::string_view noun,
    const std::vector<std::pair<uint64_t, absl::string_view>>& details = {}) {
  std::vector<std::string> parts;
  for (const auto& [detail_count, label] : details) {
    if (detail_count > 0) parts.push_back(absl::StrCat(FormatWithCommas(detail_count), " ", label));
  }
  if (parts.empty()) return FormatCount(count, noun);
  return absl::StrCat(FormatCount(count, noun), " (", absl::StrJoin(parts, ", "), ")");
}

void PrintClusterSummary(const v1::GetClusterResponse& reply, Console& console) {
  const v1::Server& server = reply.server();
  console.Print(
      absl::StrCat("allotd ", server.version(), ", policy ", server.policy(), ", store ",
                   server.store(), ", leading", server.leader_address().empty() ? "" : " at ",
                   server.leader_address(), " for ",
                   frontend::FormatRoundedDuration(absl::Seconds(server.uptime().seconds()))),
      Style::kBold);
  const v1::Cluster& cluster = reply.cluster();
  std::vector<std::string> counts = {
      FormatCountWithDetails(cluster.agent_count(), "agent",
                             {{cluster.inactive_agent_count(), "inactive"},
                              {cluster.unreachable_agent_count(), "unreachable"},
                              {cluster.unhealthy_agent_count(), "unhealthy"},
                              {cluster.later_drain_count(), "to be drained"},
                              {cluster.drained_agent_count(), "draining or drained"}}),
      FormatCountWithDetails(cluster.framework_count(), "framework",
                             {{cluster.inactive_framework_count(), "inactive"}}),
      FormatCountWithDetails(cluster.offer_count(), "offer"),
      FormatCountWithDetails(cluster.allocation_count(), "allocation",
                             {{cluster.notice_count(), "being reclaimed"},
                              {cluster.overdue_notice_count(), "overdue"}})};
  if (cluster.demand_count() > 0) {
    const uint64_t waiting = cluster.waiting_units();
    counts.push_back(
        FormatCountWithDetails(cluster.demand_count(), "demand",
                               {{waiting, waiting == 1 ? "unit waiting" : "units waiting"},
                                {cluster.hold_count(), "with a hold"}}));
  }
  console.Print(absl::StrJoin(counts, ", "));
  if (const std::string waiting = frontend::FormatWaitingQuantities(cluster.waiting_for());
      !waiting.empty()) {
    console.Print("Waiting: " + waiting);
  }
  if (!cluster.topology().empty())
    console.Print("Topology: " + absl::StrJoin(cluster.topology(), ", "));
  if (cluster.has_planned_start_time())
    console.Print("Planned start: " + frontend::FormatTimestamp(cluster.planned_start_time()));
  for (const v1::Warning& warning : cluster.warnings()) {
    console.Print("Warning: " + warning.message(), Style::kYellow);
  }
  if (cluster.loss_paused()) {
    console.Print(
        "Warning: over a third of the agents are unreachable, so their allocations are not marked "
        "as lost",
        Style::kRed);
  }
  if (!server.store_problem().empty())
    console.Print("Store: " + server.store_problem(), Style::kRed);
}

double GetAmountOrZero(const frontend::AmountMap& amounts, const std::string& name) {
  const auto found = amounts.find(name);
  return found == amounts.end() ? 0 : found->second;
}

void AddResourceRow(const v1::Cluster& cluster, const std::string& name, bool revocable,
                    Table& table) {
  const auto get_amount = [&](const v1::Amounts& amounts) {
    return GetAmountOrZero(revocable ? amounts.revocable() : amounts.regular(), name);
  };
  const auto format_quota = [&](const v1::Quantities& quantities) {
    const double amount = revocable ? 0 : GetAmountOrZero(quantities.amounts(), name);
    return amount == 0 ? "" : frontend::FormatAmount(name, amount);
  };
  const double total = get_amount(cluster.total());
  table.AddRow({revocable ? name + " (revocable)" : name,
                frontend::FormatAmount(name, total),
                frontend::FormatAmount(name, get_amount(cluster.allocated())),
                {frontend::FormatBar(total == 0 ? 0 : get_amount(cluster.allocated()) / total, 10),
                 Style::kGreen},
                frontend::FormatAmount(name, get_amount(cluster.offered())),
                frontend::FormatAmount(name, get_amount(cluster.free())),
                format_quota(cluster.guaranteed()),
                {format_quota(cluster.shortfall()), Style::kRed}});
}

Table BuildResourceTable(const v1::Cluster& cluster) {
  std::set<std::pair<bool, std::string>> rows;  // (revocable, resource name)
  for (const v1::Amounts* amounts : {&cluster.total(), &cluster.allocated()}) {
    for (const auto& [name, amount] : amounts->regular()) rows.emplace(false, name);
    for (const auto& [name, amount] : amounts->revocable()) rows.emplace(true, name);
  }
  for (const auto& [name, amount] : cluster.guaranteed().amounts()) rows.emplace(false, name);
  Table table(
      {"RESOURCE", ">TOTAL", ">ALLOCATED", "", ">OFFERED", ">FREE", ">GUARANTEED?", ">SHORTFALL?"});
  for (const auto& [revocable, name] : rows) AddResourceRow(cluster, name, revocable, table);
  return table;
}

void PrintOverview(const Overview& overview, const std::vector<ReplicaStatus>& replicas,
                   Console& console) {
  PrintClusterSummary(overview.totals, console);
  for (const Table& table :
       {BuildReplicaTable(replicas), BuildResourceTable(overview.totals.cluster()),
        BuildRoleTreeTable(overview.roles)}) {
    if (table.empty()) continue;
    console.Print();
    table.Print(console);
  }
}

frontend::Json ConvertOverviewToJson(const Overview& overview,
                                     const std::vector<ReplicaStatus>& replicas) {
  return {{"revision", absl::StrCat(overview.totals.revision())},
          {"cluster", frontend::ToJsonValue(overview.totals.cluster())},
          {"server", frontend::ToJsonValue(overview.totals.server())},
          {"members", ConvertReplicasToJson(replicas)},
          {"roles", frontend::ToJsonArray(overview.roles.roles())}};
}

absl::Status ShowStatusOnce(Invocation& invocation, const StatusOptions& options,
                            const client::ClientOptions& client_options) {
  const absl::StatusOr<Overview> overview = FetchOverview(invocation, options.roles_request);
  // Without a leader, only each replica's own status is available.
  const bool shared_store = overview.ok() ? overview->totals.server().store() == "etcd"
                                          : client::ReasonOf(overview.status()) == "NOT_LEADER";
  std::vector<ReplicaStatus> replicas;
  if (shared_store || client_options.addresses.size() > 1) replicas = QueryReplicas(client_options);
  Console& console = invocation.console();
  if (invocation.IsJsonOutput()) {
    if (overview.ok()) {
      console.PrintJson(ConvertOverviewToJson(*overview, replicas));
    } else if (!replicas.empty()) {
      console.PrintJson(frontend::Json{{"members", ConvertReplicasToJson(replicas)}});
    }
    return overview.status();
  }
  if (options.watch) console.BeginFrame();
  if (overview.ok()) {
    PrintOverview(*overview, replicas, console);
  } else if (!replicas.empty()) {
    BuildReplicaTable(replicas).Print(console);
  }
  return overview.status();
}

absl::Status ShowStatus(Invocation& invocation, const StatusOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const client::ClientOptions client_options,
                         invocation.BuildClientOptions());
  if (options.interval < absl::Milliseconds(100)) {
    return absl::InvalidArgumentError("--interval must be at least 100ms, but is " +
                                      absl::FormatDuration(options.interval));
  }
  ALLOT_RETURN_IF_ERROR(ShowStatusOnce(invocation, options, client_options));
  while (options.watch) {
    ALLOT_RETURN_IF_ERROR(invocation.console().Flush());
    absl::SleepFor(options.interval);
    if (!invocation.IsJsonOutput() && !invocation.console().stdout_is_terminal())
      invocation.console().Print();
    // --watch continues across a server restart or a failover.
    absl::Status status = ShowStatusOnce(invocation, options, client_options);
    if (!status.ok() && !absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status))
      return status;
    if (!status.ok()) invocation.console().PrintWarning(status.message());
  }
  return absl::OkStatus();
}

}  // namespace

void DefineStatus(Command& command) {
  command.SetHelp({"allot status", "allot status --watch --role eng"},
                  "A role's share is the largest fraction of any resource that is allocated to its "
                  "subtree. With several servers, the output includes the leader and each "
                  "standby's replication lag in log entries.");
  StatusOptions& options = command.SetHandler(ShowStatus);
  command.AddOption("--role", "ROLE", options.roles_request.mutable_role(),
                    "Show only this role and its descendants.");
  command.AddFlag("-w,--watch", &options.watch, "Refresh the output until interrupted.");
  command.AddOption("--interval", "DURATION", &options.interval,
                    "The refresh interval. Default: 2s.");
}

}  // namespace allot::cli
