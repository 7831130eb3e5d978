#pragma once

#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/state/objects.h"

namespace allot::core {

// An inverted index from attribute value to the open frameworks whose constraints require that
// value.
//
// Below kMinFrameworksForMarking such frameworks, AttributeBits alone prune a traversal. With more,
// the bits of every subtree saturate, and it is faster to mark the frameworks that match an agent
// before the traversal.
class ConstraintIndex {
 public:
  // Remove() requires `framework` to have the same spec and selector as when it was added.
  void Add(Framework& framework);
  void Remove(const Framework& framework);

  // Marks the framework roles that match `agent` if marking is cheaper than traversal, and unmarks
  // those of the previous agent. Returns the bits for a LeafPredicate that finds every framework
  // role that can use `agent`.
  AttributeBits PrepareAgentSearch(const Agent& agent) {
    return framework_count_ < kMinFrameworksForMarking ? agent.attribute_bits
                                                       : MarkMatchingFrameworks(agent);
  }

 private:
  static constexpr size_t kMinFrameworksForMarking = 256;

  AttributeBits MarkMatchingFrameworks(const Agent& agent);

  absl::flat_hash_map<AttributeHash, std::vector<Framework*>> by_value_;
  size_t framework_count_ = 0;
  std::vector<Framework*> marked_;
};

}  // namespace allot::core
