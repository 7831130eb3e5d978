#include "allot/server/stream/watch/watch_filter.h"

#include <algorithm>

#include "allot/core/base/fingerprint.h"

namespace allot::server {
namespace {

class WatchFilterMatcher {
 public:
  WatchFilterMatcher(const WatchFilter& filter, const std::string& owner)
      : filter_(filter), owner_(owner) {}

  bool Matches(const AgentView& agent) const { return Matches(agent.profile->id); }
  bool Matches(const RoleView& role) const { return Matches(role.role); }
  bool Matches(const FrameworkView& framework) const {
    return Matches(framework.id) && (!filter_.owner || *filter_.owner == framework.owner) &&
           std::ranges::any_of(framework.spec.roles,
                               [&](const RolePath& role) { return Matches(role); });
  }
  bool Matches(const DemandView& demand) const {
    return Matches(demand.framework) && Matches(demand.spec.role) && MatchesOwner();
  }
  bool Matches(const AllocationView& allocation) const {
    return Matches(allocation.framework) && Matches(allocation.agent->id) &&
           Matches(allocation.role) && (filter_.has_agent_access || MatchesOwner());
  }

 private:
  bool MatchesOwner() const { return !filter_.owner || *filter_.owner == owner_; }
  bool Matches(const AgentId& id) const { return filter_.agent.empty() || id == filter_.agent; }
  bool Matches(const FrameworkId& id) const {
    return filter_.framework.empty() || id == filter_.framework;
  }
  bool Matches(const RolePath& role) const { return !filter_.role || role.IsWithin(*filter_.role); }

  const WatchFilter& filter_;
  const std::string& owner_;
};

}  // namespace

bool WatchFilter::Matches(const WatchedObject& object, const std::string& framework_owner) const {
  const WatchFilterMatcher matcher(*this, framework_owner);
  return kinds.Contains(GetObjectKind(object)) &&
         std::visit([&](const auto& view) { return matcher.Matches(*view); }, object);
}

uint64_t WatchFilter::ComputeFingerprint() const {
  Fingerprint fingerprint;
  fingerprint.Add(kinds.ToBitmask())
      .Add(framework.str())
      .Add(agent.str())
      .Add(role ? role->str() : "");
  return fingerprint.Add(owner.value_or("")).Add(has_agent_access ? 1 : 0).value();
}

}  // namespace allot::server
