#include "allot/client/cli/commands/cluster_file/live_cluster.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::cli {
namespace {

absl::Status AddLiveRoles(const v1::ListRolesResponse& page, LiveCluster& live) {
  for (const v1::Role& message : page.roles()) {
    RoleConfig role{.weight = message.weight(), .lend = message.lend()};
    ALLOT_ASSIGN_OR_RETURN(role.guarantee, FromMessage(message.guarantee(), "guarantee"));
    ALLOT_ASSIGN_OR_RETURN(role.limit, FromMessage(message.limit(), "limit"));
    ALLOT_ASSIGN_OR_RETURN(role.default_duration,
                           FromMessage(message.default_duration(), "default_duration"));
    ALLOT_ASSIGN_OR_RETURN(role.max_duration, FromMessage(message.max_duration(), "max_duration"));
    if (role != RoleConfig()) live.roles[message.name()] = std::move(role);
  }
  return absl::OkStatus();
}

absl::Status AddLiveAgents(const v1::ListAgentsResponse& page, LiveCluster& live) {
  for (const v1::Agent& agent : page.agents()) {
    if (agent.total().omitted_entries() > 0) {
      return absl::OutOfRangeError(absl::StrCat(
          "cannot read all resources of agent ", QuoteText(agent.id()),
          ": the ListAgents response reached its size limit and omits ",
          FormatWithCommas(agent.total().omitted_entries()),
          " of the entries; reduce the number of reservations and volumes on the agent"));
    }
    ALLOT_ASSIGN_OR_RETURN(Resources total, FromMessage(agent.total(), "total"));
    live.agents[agent.id()] = {.uid = agent.uid(),
                               .version = agent.version(),
                               .hostname = agent.hostname(),
                               .total = std::move(total),
                               .attributes = {agent.attributes().begin(), agent.attributes().end()},
                               .active = agent.active(),
                               .allocation_count = agent.allocation_count()};
  }
  return absl::OkStatus();
}

template <typename T>
std::optional<T> OmitIfDefault(const T& default_value, const T& value) {
  return value == default_value ? std::nullopt : std::optional(value);
}

}  // namespace

absl::StatusOr<LiveCluster> FetchLiveCluster(const client::Client& server) {
  LiveCluster live;
  ALLOT_RETURN_IF_ERROR(
      client::ForEachPage(server, &client::Client::ListRoles, v1::ListRolesRequest(),
                          [&](const auto& page) { return AddLiveRoles(page, live); }));
  ALLOT_RETURN_IF_ERROR(
      client::ForEachPage(server, &client::Client::ListAgents, v1::ListAgentsRequest(),
                          [&](const auto& page) { return AddLiveAgents(page, live); }));
  return live;
}

ClusterFile ToClusterFile(const LiveCluster& live) {
  std::vector<RoleEntry> roles;
  roles.reserve(live.roles.size());
  for (const auto& [name, role] : live.roles) {
    roles.push_back({.name = name,
                     .weight = OmitIfDefault(1.0, role.weight),
                     .guarantee = OmitIfDefault(Quantities(), role.guarantee),
                     .limit = OmitIfDefault(Limits(), role.limit),
                     .lend = OmitIfDefault(false, role.lend),
                     .default_duration = OmitIfDefault(Duration(), role.default_duration),
                     .max_duration = OmitIfDefault(Duration(), role.max_duration)});
  }
  std::vector<AgentEntry> agents;
  agents.reserve(live.agents.size());
  for (const auto& [id, agent] : live.agents) {
    agents.push_back({.id = id,
                      .hostname = OmitIfDefault(id, agent.hostname),
                      .resources = agent.total,
                      .attributes = OmitIfDefault(Labels(), agent.attributes),
                      .active = OmitIfDefault(true, agent.active)});
  }
  return {.roles = std::move(roles), .agents = std::move(agents)};
}

}  // namespace allot::cli
