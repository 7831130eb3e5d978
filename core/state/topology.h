#pragma once

// The levels of Options::topology and their domains.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

#include "allot/core/specs.h"

namespace allot::core {

// An index into Options::topology. The index one past the end denotes the agent level.
enum class TopologyLevel : uint8_t {};

// A fingerprint of the domain's full path, or the agent's uid for a single-agent domain.
enum class DomainId : uint64_t {};

struct Domain {
  TopologyLevel level{};
  DomainId id{};

  friend bool operator==(const Domain&, const Domain&) = default;
};

// The domain of one agent at each topology level.
class TopologyPath {
 public:
  TopologyPath() = default;
  TopologyPath(const std::vector<std::string>& path, Uid agent);

  Domain GetDomain(TopologyLevel level) const {
    const auto index = static_cast<size_t>(level);
    return {level, index < domains_.size() ? domains_[index] : agent_domain_};
  }
  bool IsInDomain(Domain domain) const { return GetDomain(domain.level) == domain; }

  friend bool operator==(const TopologyPath&, const TopologyPath&) = default;

 private:
  absl::InlinedVector<DomainId, 2> domains_;
  DomainId agent_domain_{};
};

absl::Status ValidateTopology(const std::vector<std::string>& topology);
std::optional<TopologyLevel> FindTopologyLevel(const std::vector<std::string>& topology,
                                               const std::string& name);
// Returns nullopt if `name` is empty. A level that is no longer in `topology` resolves to the agent
// level, so that no gang is spread wider than it requested.
std::optional<TopologyLevel> ResolveTopologyLevel(const std::vector<std::string>& topology,
                                                  const std::string& name);
// Computes AgentProfile::domain.
std::vector<std::string> ComputeDomainPath(const std::vector<std::string>& topology,
                                           const AgentProfile& agent);

}  // namespace allot::core
