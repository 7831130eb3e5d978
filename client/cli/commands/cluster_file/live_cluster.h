#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/core/specs.h"

namespace allot::client {
class Client;
}  // namespace allot::client

namespace allot::cli {

struct LiveAgent {
  uint64_t uid = 0;
  uint64_t version = 0;
  std::string hostname;
  Resources total;
  Labels attributes;
  bool active = true;
  uint32_t allocation_count = 0;
};

// The part of the server's state that a cluster file can describe.
struct LiveCluster {
  // Only roles with non-default settings.
  std::map<std::string, RoleConfig> roles;
  std::map<std::string, LiveAgent> agents;
};

absl::StatusOr<LiveCluster> FetchLiveCluster(const client::Client& server);

// Sorts roles by name and agents by id, and omits fields that have their default values.
ClusterFile ToClusterFile(const LiveCluster& live);

}  // namespace allot::cli
