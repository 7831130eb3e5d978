#pragma once

// The objects whose views may have changed, for a caller that publishes changes to watchers.

#include <string>
#include <vector>

#include "allot/core/views.h"

namespace allot {

// Enables tracking for the object kinds that change with every grant and are therefore expensive to
// track.
struct ChangeTrackingOptions {
  bool agents = false;
  bool demands = false;
  bool allocations = false;

  friend bool operator==(const ChangeTrackingOptions&, const ChangeTrackingOptions&) = default;
};

struct EndedAllocation {
  AllocationView view;
  std::string owner;  // The owner of the framework, which may have been removed.
};

// Each list is sorted and has no duplicates. Values that are computed on request are not tracked:
// the totals and shares of roles and frameworks, unconfigured roles, and the pending reasons of
// demands.
struct ChangedObjects {
  // These lists may include removed objects.
  std::vector<Uid> agents;
  std::vector<RolePath> roles;
  std::vector<Uid> frameworks;
  std::vector<Uid> demands;
  std::vector<Uid> allocations;

  std::vector<AgentView> removed_agents;
  std::vector<Uid> removed_frameworks;
  std::vector<Uid> removed_demands;
  std::vector<EndedAllocation> ended_allocations;
  bool has_new_owner = false;  // True if any framework's owner changed.
};

}  // namespace allot
