#include "allot/core/api/change_tracker.h"

#include <algorithm>
#include <utility>

#include "allot/core/containers/sort_unique.h"
#include "allot/core/state/allocations.h"

namespace allot::core {
namespace {

void MergeRecordUids(const auto& records, std::vector<Uid>& uids) {
  for (const auto& record : records) uids.push_back(record.object_version.uid);
  uids = SortAndDeduplicate(std::move(uids));
}

}  // namespace

void ChangeTracker::SetTrackingOptions(std::optional<ChangeTrackingOptions> options) {
  options_ = options;
  if (options) return state_.AddObserver(this);
  changed_objects_ = {};
}

ChangedObjects ChangeTracker::TakeChangedObjects(const Changes& changes) {
  ChangedObjects changed_objects = std::exchange(changed_objects_, {});
  if (!options_) return changed_objects;
  changed_objects.roles = SortAndDeduplicate(std::move(changed_objects.roles));
  MergeRecordUids(changes.frameworks, changed_objects.frameworks);
  changed_objects.removed_frameworks = changes.removed_frameworks;
  changed_objects.removed_demands = changes.removed_demands;
  if (options_->agents) MergeRecordUids(changes.agents, changed_objects.agents);
  if (options_->demands) MergeRecordUids(changes.demands, changed_objects.demands);
  if (options_->allocations) MergeRecordUids(changes.allocations, changed_objects.allocations);
  return changed_objects;
}

void ChangeTracker::EnableAllEvents(Framework& framework) {
  framework.receives_all_events = true;
  state_.AddObserver(this);
}

void ChangeTracker::EmitDemandEvents() {
  for (const Uid uid : SortAndDeduplicate(std::exchange(pending_demand_events_, {}))) {
    if (const Demand* demand = demand_scheduler_.registry().Find(uid)) {
      state_.EmitEvent(
          demand->framework_role()->framework,
          DemandSet{std::make_shared<const DemandView>(demand_scheduler_.MakeDemandView(*demand))});
    }
  }
}

// An AllocationView includes its agent's hostname, domain and reachability, so it changes with
// them.
void ChangeTracker::OnAgentChanged(Agent& agent, AgentChange change) {
  if (!(change.profile || change.reachability) || !options_ || !options_->allocations) return;
  for (const Allocation& allocation : agent.allocations)
    changed_objects_.allocations.push_back(allocation.object_version.uid);
}

void ChangeTracker::OnAgentResourcesGranted(Agent& agent) {
  if (options_ && options_->agents) changed_objects_.agents.push_back(agent.object_version.uid);
}

void ChangeTracker::OnAgentRemoving(Agent& agent) {
  if (!options_ || !options_->agents) return;
  changed_objects_.removed_agents.push_back(
      {agent.object_version, agent.profile, agent.boot_id, agent.active});
}

void ChangeTracker::OnFrameworkChanged(Framework& framework) {
  const bool is_new = framework.object_version.version == 1;
  if (options_ && !is_new && framework.owner != previous_owner_)
    changed_objects_.has_new_owner = true;
}

void ChangeTracker::OnFrameworkRoleChanged(FrameworkRole& framework_role) {
  if (options_) changed_objects_.frameworks.push_back(framework_role.framework.object_version.uid);
}

void ChangeTracker::OnRoleConfigured(const RolePath& role) {
  for (std::optional<RolePath> ancestor = role; ancestor && options_;
       ancestor = ancestor->GetParent())
    changed_objects_.roles.push_back(*ancestor);
}

void ChangeTracker::OnAllocationEnded(Allocation& allocation, Lost::Cause /*cause*/) {
  if (!options_ || !options_->allocations) return;
  changed_objects_.ended_allocations.push_back(
      {ToView(allocation), allocation.framework_role->framework.owner});
}

void ChangeTracker::OnDemandChanged(const Framework& framework, Uid demand) {
  if (framework.receives_all_events) pending_demand_events_.push_back(demand);
  if (options_ && options_->demands) changed_objects_.demands.push_back(demand);
}

}  // namespace allot::core
