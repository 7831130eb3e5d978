#pragma once

// The interfaces through which offer generation interacts with demand scheduling.

#include <cstdint>
#include <string>

#include "allot/core/fairness/quota_headroom.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

enum class AllocationPass : uint8_t { kGuarantees, kEveryone };

// The capacity that holds withhold from open framework roles.
class HeldCapacity {
 public:
  virtual ~HeldCapacity() = default;

  virtual bool empty() const = 0;
  // Returns null unless the entire agent is held. Otherwise returns a description such as "demand
  // `d` of `ml`".
  virtual const std::string* FindAgentHolder(const Agent& agent) const = 0;
  // Removes from `grant` the resources that a planned start needs. Returns a description of that
  // demand if anything was removed, otherwise null.
  virtual const std::string* TrimForPlannedStart(const Agent& agent,
                                                 ResourceSlices& grant) const = 0;
  virtual QuotaHeadroom GetRemainingHeadroom(const Role& role, NameId name) const = 0;
};

enum class DemandPlacementStatus : uint8_t { kNonePlaced, kSomePlaced, kInterrupted };

// Schedules the demands that rank ahead of an open framework role.
class DemandSchedulerHook {
 public:
  virtual ~DemandSchedulerHook() = default;

  // A framework role with any of the returned flags must be scheduled before a lower-ranked role
  // receives a grant.
  virtual SubtreeFlags GetCompetingFlags() = 0;
  // Places the units that fit for the framework roles ranked ahead of `open_role`, or plans a start
  // for one, which counts as placing. If nothing is placed, the caller offers `grant` to
  // `open_role`.
  virtual DemandPlacementStatus PlaceHigherRankedDemands(FrameworkRole& open_role, Agent& agent,
                                                         const ResourceSlices& grant) = 0;
};

}  // namespace allot::core
