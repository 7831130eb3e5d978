#pragma once

// Per-principal object counts, which prevent one principal from exhausting an object limit.

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"

namespace allot::core {

struct Agent;
struct Framework;

// The amounts that a set of demands counts against the ObjectLimits.
struct DemandCounts {
  // `sign` is 1 or -1.
  void Add(const DemandCounts& other, int sign) {
    demand_count += sign * other.demand_count;
    run_count += sign * other.run_count;
    payload_bytes += sign * other.payload_bytes;
  }

  size_t demand_count = 0;
  size_t run_count = 0;
  size_t payload_bytes = 0;
};

// The objects of one named principal, as the owner of frameworks or as a machine.
struct PrincipalUsage {
  absl::flat_hash_set<const Framework*> frameworks;
  absl::flat_hash_set<const Agent*> agents;
  DemandCounts demand_counts;
  size_t allocation_count = 0;
};

// The empty principal name has no entry.
class PrincipalUsageTable {
 public:
  // Returns an empty entry for an unknown principal, and null if `name` is empty.
  const PrincipalUsage* Find(const std::string& name) const {
    if (name.empty()) return nullptr;
    const auto it = by_name_.find(name);
    return it == by_name_.end() ? &empty_usage_ : &it->second;
  }

  // Applies `update` to the entry for `name`. The returned pointer is stable while the principal
  // has a framework or agent; otherwise the entry is erased and null is returned.
  PrincipalUsage* Update(const std::string& name, auto update) {
    if (name.empty()) return nullptr;
    PrincipalUsage& usage = by_name_[name];
    update(usage);
    if (!usage.frameworks.empty() || !usage.agents.empty()) return &usage;
    by_name_.erase(name);
    return nullptr;
  }

 private:
  absl::node_hash_map<std::string, PrincipalUsage> by_name_;
  const PrincipalUsage empty_usage_;
};

// Returns whether a principal may grow a table limited to `max_count` to `count` entries. The last
// quarter is reserved for principals that would then have at most 1/64 of the limit, and the last
// 1/16 for operators. `get_own_count` is called only if needed.
bool IsWithinPrincipalLimit(size_t count, size_t max_count, auto get_own_count) {
  if (count <= max_count - (max_count / 4)) return true;
  return count <= max_count - (max_count / 16) &&
         get_own_count() <= std::max<size_t>(max_count / 64, 1);
}

}  // namespace allot::core
