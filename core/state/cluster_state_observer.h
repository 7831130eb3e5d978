#pragma once

#include "allot/core/events.h"
#include "allot/core/state/objects.h"

namespace allot::core {

enum class OfferEndReason : uint8_t { kAccepted, kDeclined, kExpired, kRescinded };

// Describes a change to an agent other than to its free resources.
struct AgentChange {
  bool profile = false;
  bool capacity_increased = false;  // The total grew, or the agent became offerable.
  bool capacity_decreased = false;  // The total shrank, or the agent became unofferable.
  bool drain = false;               // A drain began or ended.
  bool models = false;              // The agent's model names changed.
  bool reachability = false;
};

// The only interface through which dependent components observe the ClusterState. The functions
// that mutate the state notify the observers themselves, so their callers need not. An observer may
// mutate the state only where the method's comment permits it.
class ClusterStateObserver {
 public:
  virtual ~ClusterStateObserver() = default;

  virtual void OnAgentAdded(Agent& /*agent*/) {}
  virtual void OnAgentChanged(Agent& /*agent*/, AgentChange /*change*/) {}
  // More of the agent's resources may be grantable to some framework role.
  virtual void OnAgentAvailabilityIncreased(Agent& /*agent*/) {}
  // Some of the agent's free resources were offered or allocated.
  virtual void OnAgentResourcesGranted(Agent& /*agent*/) {}
  // The agent has no resources left and is about to be destroyed.
  virtual void OnAgentRemoving(Agent& /*agent*/) {}

  // Called before and after a change to the framework's spec.
  virtual void OnFrameworkChanging(Framework& /*framework*/) {}
  virtual void OnFrameworkChanged(Framework& /*framework*/) {}
  // The framework has no offers left. Its allocations end next.
  virtual void OnFrameworkRemoving(Framework& /*framework*/) {}
  // The framework role's eligibility for grants, or its grant limit, changed.
  virtual void OnFrameworkRoleChanged(FrameworkRole& /*framework_role*/) {}
  // The framework dropped the role. The FrameworkRole may be destroyed next.
  virtual void OnFrameworkRoleDropped(FrameworkRole& /*framework_role*/) {}
  // The role's weight or quota changed. The role may no longer exist.
  virtual void OnRoleConfigured(const RolePath& /*role*/) {}

  // Called after OnRoleConfigured() if the role's default or maximum duration changed. The observer
  // may rescind offers.
  virtual void OnRoleDurationsChanged(const Role& /*role*/) {}

  // Called only for offers of demand units. An accepted offer is immediately followed by
  // OnAllocationCreated().
  virtual void OnUnitOffered(const Offer& /*offer*/) {}
  virtual void OnUnitOfferEnded(const Offer& /*offer*/, OfferEndReason /*end_reason*/) {}

  virtual void OnAllocationCreated(Allocation& /*allocation*/) {}
  // The allocation's resources or end time are about to change.
  virtual void OnAllocationChanging(Allocation& /*allocation*/) {}
  // The allocation's resources, end time or notice changed, or its notice became overdue.
  virtual void OnAllocationChanged(Allocation& /*allocation*/) {}
  // The framework role's allocated quantities are about to change by `sign` times `amounts`.
  virtual void OnAllocatedUsageChanging(const FrameworkRole& /*framework_role*/,
                                        const ResourceQuantities& /*amounts*/, int /*sign*/) {}
  // Called while the allocation, including its notice, is still unmodified.
  virtual void OnAllocationEnding(const Allocation& /*allocation*/, const Lost& /*end_reason*/) {}
  // The allocation's resources have been freed, and it is about to be destroyed.
  virtual void OnAllocationEnded(Allocation& /*allocation*/, Lost::Cause /*cause*/) {}

  // Sent by the DemandScheduler: the demand was created, or its spec, units, runs or hold changed.
  virtual void OnDemandChanged(const Framework& /*framework*/, Uid /*demand*/) {}
  // Sent by the DemandScheduler: a run-once demand finished with runs that never started.
  virtual void OnRunsAbandoned(const Framework& /*framework*/, const DemandRecord& /*demand*/,
                               uint32_t /*runs*/) {}
};

}  // namespace allot::core
