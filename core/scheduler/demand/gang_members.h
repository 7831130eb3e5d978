#pragma once

// Maps gang member indexes to parts and growth steps, and finds the members that a gang lacks.

#include <cstdint>
#include <optional>
#include <vector>

#include "allot/core/scheduler/demand/demand.h"

namespace allot::core {

// Whether all units of `spec` are identical and interchangeable: no parts, growth or topology.
inline bool HasInterchangeableUnits(const DemandSpec& spec) {
  return spec.parts.empty() && !spec.IsElastic() && spec.within.empty() &&
         spec.prefer_within.empty();
}

// Member indexes are assigned to the parts in order, and then to the growth steps.
uint32_t GetPartOfMember(const DemandSpec& spec, uint32_t index);
MemberDetails GetMemberDetails(const DemandSpec& spec, uint32_t index);

// Returns the gang of the demand's newest allocation, or zero if there is none.
Uid GetElasticGang(const Demand& demand);
// Returns the members that join an existing gang of `demand` next: one replacement, or the missing
// members of the lowest growth step. Empty if the demand requests a whole gang, or no units.
std::vector<GangMember> GetNextJoiningMembers(const ClusterState& state, const Demand& demand);
// Returns the kind and size of the next request of `demand`. `joining` is the result of
// GetNextJoiningMembers().
NextRequest MakeNextRequest(const ClusterState& state, const Demand& demand,
                            const std::vector<GangMember>& joining);

// Returns the total resources of an elastic gang at its full count.
ResourceQuantities ComputeFullGangResources(const Demand& demand);

}  // namespace allot::core
