#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/output/table.h"
#include "allot/client/frontend/json.h"
#include "allot/client/options.h"
#include "allot/v1/cluster.pb.h"

// The status of the servers that share a store: the leader, and the replication lag of each
// standby.
namespace allot::cli {

struct ReplicaStatus {
  std::string address;
  absl::StatusOr<v1::Server> server;
};

// Queries all addresses in `options` concurrently, with a timeout of at most 3 seconds.
std::vector<ReplicaStatus> QueryReplicas(const client::ClientOptions& options);

Table BuildReplicaTable(const std::vector<ReplicaStatus>& replicas);
frontend::Json ConvertReplicasToJson(const std::vector<ReplicaStatus>& replicas);

}  // namespace allot::cli
