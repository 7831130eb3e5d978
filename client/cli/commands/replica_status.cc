#include "allot/client/cli/commands/replica_status.h"

#include <algorithm>
#include <future>
#include <utility>

#include "allot/client/client.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

absl::StatusOr<v1::Server> QueryReplica(client::ClientOptions options, const std::string& address) {
  options.addresses = {address};
  options.timeout = std::min(options.timeout, absl::Seconds(3));
  options.connect_timeout = absl::Seconds(1);
  ALLOT_ASSIGN_OR_RETURN(const client::Client server, client::Client::Create(std::move(options)));
  v1::GetClusterRequest request;
  request.set_allow_standby(true);
  ALLOT_ASSIGN_OR_RETURN(const v1::GetClusterResponse reply, server.GetCluster(request));
  return reply.server();
}

}  // namespace

std::vector<ReplicaStatus> QueryReplicas(const client::ClientOptions& options) {
  std::vector<std::future<absl::StatusOr<v1::Server>>> futures;
  futures.reserve(options.addresses.size());
  for (const std::string& address : options.addresses) {
    futures.push_back(std::async(std::launch::async, QueryReplica, options, address));
  }
  std::vector<ReplicaStatus> replicas;
  replicas.reserve(futures.size());
  for (size_t i = 0; i < futures.size(); ++i) {
    replicas.push_back({options.addresses[i], futures[i].get()});
  }
  return replicas;
}

Table BuildReplicaTable(const std::vector<ReplicaStatus>& replicas) {
  Table table({"SERVER", "STATE", ">LAG", "RELEASE", "FOLLOWS?", "PROBLEM?"});
  for (const auto& [address, server] : replicas) {
    if (!server.ok()) {
      table.AddRow({address,
                    {"no answer", Style::kRed},
                    "",
                    "",
                    "",
                    std::string(server.status().message())});
    } else if (server->leader()) {
      table.AddRow(
          {address, {"leader", Style::kGreen}, "", server->version(), "", server->store_problem()});
    } else {
      table.AddRow({address, "standby", FormatWithCommas(server->lag()), server->version(),
                    server->leader_address(), server->store_problem()});
    }
  }
  return table;
}

frontend::Json ConvertReplicasToJson(const std::vector<ReplicaStatus>& replicas) {
  frontend::Json array = frontend::Json::array();
  for (const auto& [address, server] : replicas) {
    array.push_back({{"address", address},
                     {"server", server.ok() ? frontend::ToJsonValue(*server) : frontend::Json()},
                     {"error", std::string(server.status().message())}});
  }
  return array;
}

}  // namespace allot::cli
