#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"

#include "allot/core/containers/map_lookup.h"
#include "allot/core/scheduler/placement/agent_list.h"

namespace allot::core {

// The domains of one topology level, sorted by the free resources of their agents.
class DomainIndex {
 public:
  struct Entry {
    AgentList agents;
    ResourceQuantities free;  // Only resource names that count toward quota.
  };

  DomainIndex(const ResourceNameTable& names, TopologyLevel level) : names_(names), level_(level) {}

  void Add(const AgentKey& key, ResourceQuantities free);
  void Remove(uint32_t slot);

  // Returns null if the domain has no free resources.
  const Entry* Find(DomainId id) const { return FindValue(domains_, id); }
  // Calls `visit` for the domains whose total free resources may cover `required`, until it returns
  // false. Domains without scarce resources come first. Returns true if the scan completed.
  bool Scan(ResourceQuantities required, bool tightest_first,
            absl::FunctionRef<bool(Domain)> visit) const;

 private:
  struct Key {
    bool scarce = false;
    Scalar free;
    DomainId id{};

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct IndexedDomain : Entry {
    Key key;
  };
  struct Member {
    DomainId domain{};
    AgentKey key;
    ResourceQuantities free;
  };

  void UpdateDomainTotals(const Member& member, int sign);

  const ResourceNameTable& names_;
  const TopologyLevel level_;
  std::vector<std::optional<Member>> members_;  // Indexed by agent slot.
  absl::node_hash_map<DomainId, IndexedDomain> domains_;
  SummarizedSet<Key, ResourceVectorSummary> sorted_domains_;
};

}  // namespace allot::core
