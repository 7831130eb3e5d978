#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "allot/core/changed_objects.h"
#include "allot/core/scheduler/demand_scheduler.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Records changed objects for the allocator's owner and for frameworks that subscribe to all
// events. It observes the cluster state only once either is enabled, so it has no overhead before
// that.
class ChangeTracker final : public ClusterStateObserver {
 public:
  ChangeTracker(ClusterState& state, DemandScheduler& demand_scheduler)
      : state_(state), demand_scheduler_(demand_scheduler) {}

  void SetTrackingOptions(std::optional<ChangeTrackingOptions> options);
  ChangedObjects TakeChangedObjects(const Changes& changes);

  void EnableAllEvents(Framework& framework);
  // Emits one event per changed demand, coalescing repeated changes.
  void EmitDemandEvents();

 private:
  void OnAgentChanged(Agent& agent, AgentChange change) override;
  void OnAgentAvailabilityIncreased(Agent& agent) override { OnAgentResourcesGranted(agent); }
  void OnAgentResourcesGranted(Agent& agent) override;
  void OnAgentRemoving(Agent& agent) override;
  void OnFrameworkChanging(Framework& framework) override { previous_owner_ = framework.owner; }
  void OnFrameworkChanged(Framework& framework) override;
  void OnFrameworkRoleChanged(FrameworkRole& framework_role) override;
  void OnRoleConfigured(const RolePath& role) override;
  void OnAllocationEnded(Allocation& allocation, Lost::Cause cause) override;
  void OnDemandChanged(const Framework& framework, Uid demand) override;

  ClusterState& state_;
  DemandScheduler& demand_scheduler_;
  std::optional<ChangeTrackingOptions> options_;
  ChangedObjects changed_objects_;
  std::string previous_owner_;
  std::vector<Uid> pending_demand_events_;
};

}  // namespace allot::core
