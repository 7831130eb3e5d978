#include "allot/core/fairness/shares.h"

#include <bit>
#include <cstdint>

namespace allot::core {

double RoundShare(double share) {
  constexpr unsigned kDroppedBits = 23;
  const uint64_t rounded = std::bit_cast<uint64_t>(share) + (uint64_t{1} << (kDroppedBits - 1));
  return std::bit_cast<double>(rounded >> kDroppedBits << kDroppedBits);
}

std::optional<NameId> FindDominantResource(const Node& node, const ResourceNameTable& names) {
  const double share = ComputeDominantShare(node, names);
  std::optional<NameId> dominant;
  for (const SubtreeUsage& usage : node.usage) {
    if (share == 0 || ComputeClusterFraction(usage.GetTotal(), names[usage.name]) != share)
      continue;
    if (!dominant || names[usage.name].text < names[*dominant].text) dominant = usage.name;
  }
  return dominant;
}

}  // namespace allot::core
