#include "allot/core/state/topology.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/state/constraints.h"

namespace allot::core {

TopologyPath::TopologyPath(const std::vector<std::string>& path, Uid agent)
    : agent_domain_(static_cast<DomainId>(agent)) {
  Fingerprint prefix_fingerprint;
  for (const std::string& value : path)
    domains_.push_back(DomainId{prefix_fingerprint.Add(value).value()});
}

absl::Status ValidateTopology(const std::vector<std::string>& topology) {
  if (topology.size() > kMaxTopologyLevels) {
    return absl::InvalidArgumentError(absl::StrCat("the topology has ", topology.size(),
                                                   " levels; the maximum is ", kMaxTopologyLevels,
                                                   "; remove levels from --topology"));
  }
  for (const std::string& level : topology) {
    ALLOT_RETURN_IF_ERROR(ValidateName("topology level", level));
    if (level == kAgentLevel) {
      return absl::InvalidArgumentError(
          "topology level 'agent' is always the implicit last level; remove it from --topology");
    }
    if (std::ranges::count(topology, level) > 1) {
      return absl::InvalidArgumentError(
          "topology level " + QuoteText(level) +
          " is specified more than once; remove the duplicate from --topology");
    }
  }
  return absl::OkStatus();
}

std::optional<TopologyLevel> FindTopologyLevel(const std::vector<std::string>& topology,
                                               const std::string& name) {
  const auto it = std::ranges::find(topology, name);
  if (it == topology.end() && name != kAgentLevel) return std::nullopt;
  return static_cast<TopologyLevel>(it - topology.begin());
}

std::optional<TopologyLevel> ResolveTopologyLevel(const std::vector<std::string>& topology,
                                                  const std::string& name) {
  if (name.empty()) return std::nullopt;
  return FindTopologyLevel(topology, name).value_or(static_cast<TopologyLevel>(topology.size()));
}

std::vector<std::string> ComputeDomainPath(const std::vector<std::string>& topology,
                                           const AgentProfile& agent) {
  std::vector<std::string> path;
  for (const std::string& level : topology) {
    const std::string* value = FindAttribute(agent, level);
    if (value == nullptr || value->empty()) break;
    path.push_back(*value);
  }
  return path;
}

}  // namespace allot::core
