#pragma once

// Sets of agents, sorted by packing tier, then by ascending free amount.

#include <algorithm>
#include <cstdint>

#include "allot/core/containers/summarized_set.h"
#include "allot/core/scheduler/placement/resource_vector_summary.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Placement always treats `gpus` as scarce.
inline bool IsScarce(const ResourceNameTable::Entry& name) { return name.scarce || name.is_gpus; }

// Returns the amount by which agents are sorted: the sum of the scarce resources in `amounts` if
// `scarce` is true, otherwise the CPUs.
inline Scalar SumPackingAmount(const ResourceNameTable& names, const ResourceQuantities& amounts,
                               bool scarce) {
  Scalar sum;
  for (const auto& [name, amount] : amounts) {
    if (scarce ? IsScarce(names[name]) : names[name].is_cpus)
      sum = std::min(sum + amount, kMaxTotal);
  }
  return sum;
}

// Classes of agents, in the order in which the pack strategy fills them.
enum class PackingTier : uint8_t { kPlainInUse, kPlainIdle, kScarceInUse, kScarceIdle };

struct AgentKey {
  PackingTier tier = PackingTier::kPlainInUse;
  Scalar free;  // SumPackingAmount() of the free resources.
  uint32_t slot = 0;
  Agent* agent = nullptr;

  friend bool operator==(const AgentKey& a, const AgentKey& b) {
    return a.slot == b.slot && a.tier == b.tier && a.free == b.free;
  }
  friend bool operator<(const AgentKey& a, const AgentKey& b) {
    if (a.tier != b.tier) return a.tier < b.tier;
    return a.free != b.free ? a.free < b.free : a.slot < b.slot;
  }
};

using AgentList = SummarizedSet<AgentKey, ResourceVectorSummary>;

}  // namespace allot::core
