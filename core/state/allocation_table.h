#pragma once

#include <memory>
#include <utility>

#include "allot/core/state/object_table.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Owns the allocations, and maintains the lists and counts of allocations in each agent,
// framework, framework role and principal.
class AllocationTable : public ObjectTable<Allocation> {
 public:
  Allocation& Insert(std::unique_ptr<Allocation> owned) {
    const Uid uid = owned->object_version.uid;
    Allocation& allocation = InsertObject(uid, std::move(owned));
    Framework& framework = allocation.framework_role->framework;
    allocation.agent->allocations.PushBack(allocation);
    framework.allocations.PushBack(allocation);
    framework.allocations_by_id.emplace(allocation.id.str(), &allocation);
    UpdateCounts(*allocation.framework_role, 1);
    return allocation;
  }

  // Unlinks `allocation` from its agent and framework, calls `on_unlinked()`, and destroys it.
  void Erase(Allocation& allocation, auto on_unlinked) {
    Framework& framework = allocation.framework_role->framework;
    allocation.agent->allocations.Erase(allocation);
    framework.allocations.Erase(allocation);
    framework.allocations_by_id.erase(allocation.id.str());
    on_unlinked();
    UpdateCounts(*allocation.framework_role, -1);
    EraseObject(allocation.object_version.uid);
  }

 private:
  static void UpdateCounts(FrameworkRole& framework_role, int sign) {
    framework_role.allocation_count += sign;
    if (PrincipalUsage* usage = framework_role.framework.principal_usage)
      usage->allocation_count += sign;
  }
};

}  // namespace allot::core
