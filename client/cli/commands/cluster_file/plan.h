#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/client/cli/commands/cluster_file/live_cluster.h"
#include "allot/v1/agents.pb.h"
#include "allot/v1/roles.pb.h"

namespace allot::cli {

// A human-readable diff of one role or agent.
struct Difference {
  enum class Action : uint8_t { kAdd, kChange, kRemove };
  struct Field {
    std::string name;
    // Empty if the field is unset.
    std::string from;
    std::string to;
  };

  Action action = Action::kChange;
  // "role" or "agent", followed by the object's name or id.
  std::string object_kind;
  std::string name;
  std::vector<Field> fields;
  // "FILE:LINE". Empty for a removal.
  std::string location;
};

struct RoleStep {
  Difference difference;
  v1::RoleUpdate update;
};

// The requests for one agent, in execution order.
struct AgentStep {
  Difference difference;
  std::optional<v1::AddAgentRequest> add;
  std::optional<v1::UpdateAgentRequest> update;
  std::optional<v1::ConvertResourcesRequest> convert;
  std::optional<v1::RemoveAgentRequest> remove;
};

// The changes that make a live cluster match a cluster file.
struct Plan {
  // Sorted by name, so that parents precede their descendants.
  std::vector<RoleStep> roles;
  // Sent before `roles` if `roles` needs several requests. See ComputeGuaranteeReductions().
  std::vector<v1::RoleUpdate> guarantee_reductions;
  std::vector<AgentStep> agents;
  std::vector<AgentStep> removals;
  // The number of file entries that already match the live cluster.
  size_t unchanged_count = 0;
  std::vector<std::string> warnings;
  // The amount by which guarantees would exceed cluster capacity after the plan, assuming that the
  // server counts all range and set items. An error if the resulting quota is inconsistent.
  absl::StatusOr<Quantities> shortfall = Quantities();
};

struct PlanOptions {
  // For each list that the file specifies, removes unlisted objects and resets unspecified fields.
  bool prune = false;
  // Also prunes agents that have allocations or volumes, instead of failing.
  bool force = false;
};

absl::StatusOr<Plan> MakePlan(const ClusterFile& file, const LiveCluster& live,
                              PlanOptions options);

}  // namespace allot::cli
