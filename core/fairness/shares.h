#pragma once

#include <optional>

#include "allot/core/fairness/node.h"
#include "allot/core/fairness/resource_name_table.h"

namespace allot::core {

// Returns `held` as a fraction of the cluster total, or zero if `name` is excluded from shares.
inline double ComputeClusterFraction(Scalar held, const ResourceNameTable::Entry& name) {
  const Scalar total = name.GetTotal();
  if (!name.counts_for_fairness || total.is_zero()) return 0;
  return static_cast<double>(held.thousandths()) / static_cast<double>(total.thousandths());
}

// Returns the largest cluster fraction of any resource granted to `node`.
inline double ComputeDominantShare(const Node& node, const ResourceNameTable& names) {
  double share = 0;
  for (const SubtreeUsage& usage : node.usage) {
    share = std::max(share, ComputeClusterFraction(usage.GetTotal(), names[usage.name]));
  }
  return share;
}

// Rounds to 30 significant bits, so that shares that are mathematically equal tie despite
// floating-point error.
double RoundShare(double share);

// Returns the resource name with the dominant share, or nullopt if the share is zero. Ties go to
// the lexicographically smallest name.
std::optional<NameId> FindDominantResource(const Node& node, const ResourceNameTable& names);

}  // namespace allot::core
