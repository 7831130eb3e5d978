#include "allot/core/state/cluster_state.h"

#include <utility>

namespace allot::core {

ClusterState::ClusterState(Options options, Time now)
    : options_(std::move(options)),
      now_(now),
      resource_names_(options_),
      role_tree_(options_, resource_names_),
      kind_registry_(resource_names_, role_tree_),
      min_offer_(CompileMinOffer(resource_names_, options_.min_offer)) {}

void ClusterState::ConfigureRole(const RoleRecord& record) {
  const bool is_default = record.config == RoleConfig();
  const auto get_durations = [&] {
    const Role* role = role_tree_.Find(record.role);
    return role != nullptr ? std::pair(role->config.default_duration, role->config.max_duration)
                           : std::pair<Duration, Duration>();
  };
  const auto previous_durations = get_durations();
  role_tree_.ConfigureRole(record.role, record.config,
                           is_default ? ObjectVersion{} : record.object_version);
  if (is_default) {
    configured_roles_.erase(record.object_version.uid);
  } else {
    configured_roles_.insert_or_assign(record.object_version.uid, record.role);
  }
  MarkDirty(&DirtyKeys::roles, record.object_version.uid);
  NotifyObservers(&ClusterStateObserver::OnRoleConfigured, record.role);
  const Role* role = role_tree_.Find(record.role);
  if (role != nullptr && get_durations() != previous_durations)
    NotifyObservers(&ClusterStateObserver::OnRoleDurationsChanged, *role);
}

std::vector<MinOffer> CompileMinOffer(ResourceNameTable& names,
                                      const std::vector<Quantities>& alternatives) {
  std::vector<MinOffer> compiled;
  for (const Quantities& alternative : alternatives) {
    MinOffer& min_offer = compiled.emplace_back();
    for (const auto& [name, amount] : alternative) {
      min_offer.amounts[min_offer.names.emplace_back(names, name).id()].amount = amount;
    }
  }
  return compiled;
}

}  // namespace allot::core
