// Get and List methods for agents, frameworks, allocations, demands, runs, volumes and offers.

#include <algorithm>
#include <set>
#include <utility>

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/cluster_summary.h"
#include "allot/core/api/lookup.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/fairness/shares.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

// A page ends once the objects scanned plus the resource entries copied reach this count.
constexpr size_t kMaxPageCost = 10'000;

uint64_t GetPageKey(const Offer& offer) { return offer.serial; }
uint64_t GetPageKey(const Demand& demand) { return static_cast<uint64_t>(demand.uid()); }
uint64_t GetPageKey(const auto& object) { return static_cast<uint64_t>(object.object_version.uid); }

size_t EstimateCopyCost(const AgentView& view) {
  return (2 * view.total.size()) + view.allocation_count;
}
size_t EstimateCopyCost(const AllocationView& view) { return view.resources.size(); }
size_t EstimateCopyCost(const OfferView& view) { return view.resources.size(); }
size_t EstimateCopyCost(const FrameworkView& view) { return 8 * view.roles.size(); }
size_t EstimateCopyCost(const HoldingView& view) {
  return view.offered.size() + view.allocated.size();
}
size_t EstimateCopyCost(const DemandView& view) { return view.spec.unit.size(); }
size_t EstimateCopyCost(const VolumesView& view) { return 2 * view.volumes.size(); }

// `get_next()` returns successive objects, and null at the end.
template <typename View>
Page<View> FillPage(size_t size, auto get_next, auto matches_filter, auto make_view) {
  Page<View> page;
  PagePosition last;
  for (size_t cost = 0; const auto* object = get_next(); ++cost) {
    if (cost > 0 && (page.items.size() >= size || cost >= kMaxPageCost)) {
      page.next = last;
      break;
    }
    last.item = GetPageKey(*object);
    if (matches_filter(*object))
      cost += EstimateCopyCost(page.items.emplace_back(make_view(*object)));
  }
  return page;
}

// Returns a `get_next` function for FillPage() that iterates over `objects`, a map keyed by uid,
// starting after `position`.
auto MakeCursorAfter(PagePosition position, const auto& objects) {
  return [it = objects.upper_bound(Uid{position.item}), end = objects.end()]() mutable {
    return it == end ? nullptr : std::to_address((it++)->second);
  };
}

// Overload for a list sorted by key. `last` is the object at `position`, or null if it was removed.
template <typename T, ListLink<T> T::* kLink>
auto MakeCursorAfter(PagePosition position, const IntrusiveList<T, kLink>& list, const T* last) {
  const T* it = last != nullptr ? last : list.front();
  while (it != nullptr && GetPageKey(*it) <= position.item) it = (it->*kLink).next;
  return [it]() mutable { return it == nullptr ? nullptr : std::exchange(it, (it->*kLink).next); };
}

// Sums the resources of `grants`, which are on one agent. If `owner` is not null, only its grants
// count. Each shared volume is counted once.
Resources SumGrantedResources(const auto& grants, const Framework* owner = nullptr) {
  std::vector<Resource> entries;
  std::set<Kind> shared;
  for (const ResourceGrant& grant : grants) {
    if (owner != nullptr && &grant.framework_role->framework != owner) continue;
    for (const Resource& entry : grant.resources) {
      if (!entry.kind.shared() || shared.insert(entry.kind).second) entries.push_back(entry);
    }
  }
  return Resources::FromValidEntries(std::move(entries));
}

Page<HoldingView> ListGrantsByAgent(const auto& agents, const Framework& owner, PageRequest page) {
  const auto is_owned = [&](const ResourceGrant& grant) {
    return &grant.framework_role->framework == &owner;
  };
  const auto has_owned_grant = [&](const Agent& agent) {
    return std::any_of(agent.offers.begin(), agent.offers.end(), is_owned) ||
           std::any_of(agent.allocations.begin(), agent.allocations.end(), is_owned);
  };
  return FillPage<HoldingView>(
      page.size, MakeCursorAfter(page.after, agents), has_owned_grant, [&](const Agent& agent) {
        return HoldingView{agent.id, SumGrantedResources(agent.offers, &owner),
                           SumGrantedResources(agent.allocations, &owner)};
      });
}

AgentView MakeAgentView(const Agent& agent) {
  DrainState drain = agent.allocations.empty() ? DrainState::kDrained : DrainState::kDraining;
  if (!agent.drain_deadline) drain = DrainState::kNone;
  return {
      .object_version = agent.object_version,
      .profile = agent.profile,
      .boot_id = agent.boot_id,
      .active = agent.active,
      .drain = drain,
      .drain_deadline = agent.drain_deadline,
      .total = agent.resources.GetTotal(),
      .free = agent.resources.GetFree(),
      .offered = SumGrantedResources(agent.offers),
      .allocated = SumGrantedResources(agent.allocations),
      .deficit = agent.resources.GetDeficit(),
      .offer_count = agent.offers.size(),
      .allocation_count = agent.allocations.size(),
      .drain_start_time =
          agent.scheduled_drain ? std::optional(agent.scheduled_drain->start) : std::nullopt,
      .drain_reason = agent.drain_reason,
      .heartbeat_timeout = agent.heartbeat_timeout,
      .silent_since = agent.unreachable ? std::optional(agent.last_heartbeat_time) : std::nullopt,
      .health_problem = agent.health_problem};
}

FrameworkView MakeFrameworkView(const AllocatorImpl& impl, const Framework& framework) {
  const ClusterState& state = impl.state;
  FrameworkView view{
      .object_version = framework.object_version,
      .id = framework.id,
      .spec = framework.spec,
      .owner = framework.owner,
      .epoch = framework.epoch,
      .active = framework.active,
      .listening = framework.listening,
      .offer_count = framework.offers.size(),
      .allocation_count = framework.allocations.size(),
      .demand_count = impl.demand_scheduler.registry().GetFrameworkDemands(framework).size(),
      .filter_count = framework.active_filter_count};
  for (const auto& [role, framework_role] : framework.framework_roles) {
    FrameworkRoleView& role_view =
        view.roles.emplace_back(role, framework_role->subscribed, framework_role->suppressed);
    if (framework_role->IsBackedOff())
      role_view.backed_off_until = impl.open_offers.filters().GetBackoffEndTime(*framework_role);
    role_view.share = ComputeDominantShare(*framework_role, state.resource_names());
    AddGrantedAmounts(state, *framework_role, role_view.offered, role_view.allocated);
    AddGrantedAmounts(state, *framework_role, view.offered, view.allocated);
  }
  return view;
}

absl::StatusOr<Demand*> RequireFrameworkDemand(const AllocatorImpl& impl,
                                               const FrameworkId& framework, const DemandId& id) {
  ALLOT_ASSIGN_OR_RETURN(const Framework* owner, RequireFramework(impl.state, framework));
  return RequireDemand(impl.demand_scheduler.registry(), *owner, id);
}

// If `user` is null, any volume matches.
bool IsUsableVolume(const Framework* user, const Resource& entry) {
  const auto can_use = [&](const RolePath& role) {
    return role.IsWithin(entry.kind.reserved_for());
  };
  return entry.kind.spec().volume &&
         (user == nullptr || std::ranges::any_of(user->spec.roles, can_use));
}

bool MatchesAllocationFilter(const AllocationFilter& filter, const Allocation& allocation) {
  return (filter.framework.empty() ||
          allocation.framework_role->framework.id == filter.framework) &&
         (filter.agent.empty() || allocation.agent->id == filter.agent) &&
         (!filter.role || allocation.framework_role->role->path.IsWithin(*filter.role)) &&
         (filter.demand.empty() || allocation.demand == filter.demand) &&
         (!filter.noticed_only || allocation.notice) &&
         (!filter.owner || allocation.framework_role->framework.owner == *filter.owner) &&
         std::ranges::includes(allocation.labels, filter.labels);
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<AgentView> Allocator::GetAgent(const AgentId& id) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Agent* agent, core::RequireAgent(impl_->state, id));
  return core::MakeAgentView(*agent);
}

absl::StatusOr<FrameworkView> Allocator::GetFramework(const FrameworkId& id) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework,
                         core::RequireFramework(impl_->state, id));
  return core::MakeFrameworkView(*impl_, *framework);
}

std::optional<FrameworkIdentity> Allocator::FindFrameworkIdentity(const FrameworkId& id) const {
  const core::Framework* framework = impl_->state.frameworks().Find(id);
  if (framework == nullptr) return std::nullopt;
  return FrameworkIdentity{framework->object_version.uid, framework->owner, framework->epoch};
}

absl::StatusOr<AllocationView> Allocator::GetAllocation(const FrameworkId& framework,
                                                        const AllocationId& id) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* owner,
                         core::RequireFramework(impl_->state, framework));
  ALLOT_ASSIGN_OR_RETURN(const core::Allocation* allocation, core::RequireAllocation(*owner, id));
  return core::ToView(*allocation);
}

absl::StatusOr<DemandView> Allocator::GetDemand(const FrameworkId& framework,
                                                const DemandId& id) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Demand* demand,
                         core::RequireFrameworkDemand(*impl_, framework, id));
  return impl_->demand_scheduler.MakeDemandView(*demand);
}

absl::StatusOr<PayloadRecord> Allocator::GetPayload(const FrameworkId& framework,
                                                    const DemandId& id) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Demand* demand,
                         core::RequireFrameworkDemand(*impl_, framework, id));
  return PayloadRecord{demand->uid(),
                       demand->payload() != nullptr ? *demand->payload() : Payload()};
}

std::string Allocator::GetFirstHostname(const FrameworkId& framework, const DemandId& id,
                                        uint32_t run) const {
  const core::Framework* owner = impl_->state.frameworks().Find(framework);
  const core::Demand* demand =
      owner != nullptr ? impl_->demand_scheduler.registry().Find(*owner, id) : nullptr;
  if (demand == nullptr || demand->job() == nullptr) return "";
  const auto found = demand->job()->runs().started().find(run);
  if (found == demand->job()->runs().started().end()) return "";
  const core::Agent* agent = impl_->state.agents().Find(found->second.agent);
  return agent != nullptr ? agent->profile->hostname : "";
}

bool Allocator::HasDemandUnitOnAgent(const AgentId& agent, const FrameworkId& framework,
                                     const DemandId& id) const {
  const core::Agent* found = impl_->state.agents().Find(agent);
  return found != nullptr && std::any_of(found->allocations.begin(), found->allocations.end(),
                                         [&](const core::Allocation& unit) {
                                           return unit.demand == id &&
                                                  unit.framework_role->framework.id == framework;
                                         });
}

std::optional<AgentView> Allocator::FindAgent(Uid uid) const {
  const core::Agent* agent = impl_->state.agents().Find(uid);
  return agent != nullptr ? std::optional(core::MakeAgentView(*agent)) : std::nullopt;
}

std::optional<FrameworkView> Allocator::FindFramework(Uid uid) const {
  const core::Framework* framework = impl_->state.frameworks().Find(uid);
  return framework != nullptr ? std::optional(core::MakeFrameworkView(*impl_, *framework))
                              : std::nullopt;
}

std::optional<DemandView> Allocator::FindDemand(Uid uid) const {
  const core::Demand* demand = impl_->demand_scheduler.registry().Find(uid);
  return demand != nullptr ? std::optional(impl_->demand_scheduler.MakeDemandView(*demand))
                           : std::nullopt;
}

std::optional<AllocationView> Allocator::FindAllocation(Uid uid) const {
  const core::Allocation* allocation = impl_->state.allocations().Find(uid);
  return allocation != nullptr ? std::optional(core::ToView(*allocation)) : std::nullopt;
}

Page<AgentView> Allocator::ListAgents(const AgentFilter& filter, PageRequest page) const {
  const auto matches_filter = [&](const core::Agent& agent) {
    return filter.active.value_or(agent.active) == agent.active &&
           (!filter.drained || *filter.drained == agent.drain_deadline.has_value()) &&
           std::ranges::all_of(filter.attributes, [&](const auto& attribute) {
             const std::string* value = core::FindAttribute(*agent.profile, attribute.first);
             return value != nullptr && *value == attribute.second;
           });
  };
  return core::FillPage<AgentView>(page.size,
                                   core::MakeCursorAfter(page.after, impl_->state.agents()),
                                   matches_filter, core::MakeAgentView);
}

Page<FrameworkView> Allocator::ListFrameworks(const FrameworkFilter& filter,
                                              PageRequest page) const {
  const auto matches_filter = [&](const core::Framework& framework) {
    const auto is_within = [&](const RolePath& role) { return role.IsWithin(*filter.role); };
    return (!filter.owner || framework.owner == *filter.owner) &&
           (!filter.role || std::ranges::any_of(framework.spec.roles, is_within));
  };
  return core::FillPage<FrameworkView>(
      page.size, core::MakeCursorAfter(page.after, impl_->state.frameworks()), matches_filter,
      [&](const core::Framework& framework) { return core::MakeFrameworkView(*impl_, framework); });
}

Page<AllocationView> Allocator::ListAllocations(const AllocationFilter& filter,
                                                PageRequest page) const {
  const core::ClusterState& state = impl_->state;
  const auto fill_page = [&](auto get_next) {
    return core::FillPage<AllocationView>(
        page.size, get_next,
        [&](const core::Allocation& allocation) {
          return core::MatchesAllocationFilter(filter, allocation);
        },
        [](const core::Allocation& allocation) { return core::ToView(allocation); });
  };
  const core::Allocation* last = state.allocations().Find(Uid{page.after.item});
  if (!filter.agent.empty()) {
    const core::Agent* agent = state.agents().Find(filter.agent);
    if (agent == nullptr) return {};
    if (last != nullptr && last->agent != agent) last = nullptr;
    return fill_page(core::MakeCursorAfter(page.after, agent->allocations, last));
  }
  if (filter.noticed_only)
    return fill_page(core::MakeCursorAfter(page.after, state.notices().allocations()));
  if (filter.framework.empty())
    return fill_page(core::MakeCursorAfter(page.after, state.allocations()));
  const core::Framework* framework = state.frameworks().Find(filter.framework);
  if (framework == nullptr) return {};
  if (last != nullptr && &last->framework_role->framework != framework) last = nullptr;
  return fill_page(core::MakeCursorAfter(page.after, framework->allocations, last));
}

Page<DemandView> Allocator::ListDemands(const DemandFilter& filter, PageRequest page) const {
  const core::ClusterState& state = impl_->state;
  const auto matches_filter = [&](const core::Demand& demand) {
    return (!filter.role || demand.spec().role.IsWithin(*filter.role)) &&
           (!filter.waiting_only || demand.CountMissingUnits() > 0) &&
           (!filter.owner || demand.framework_role()->framework.owner == *filter.owner);
  };
  const auto fill_page = [&](auto get_next) {
    return core::FillPage<DemandView>(
        page.size, get_next, matches_filter,
        [&](const core::Demand& demand) { return impl_->demand_scheduler.MakeDemandView(demand); });
  };
  if (filter.framework.empty()) {
    return fill_page(
        core::MakeCursorAfter(page.after, impl_->demand_scheduler.registry().demands()));
  }
  const core::Framework* framework = state.frameworks().Find(filter.framework);
  if (framework == nullptr) return {};
  const core::Demand* last =
      core::FindOrNull(impl_->demand_scheduler.registry().demands(), Uid{page.after.item});
  if (last != nullptr && &last->framework_role()->framework != framework) last = nullptr;
  return fill_page(core::MakeCursorAfter(
      page.after, impl_->demand_scheduler.registry().GetFrameworkDemands(*framework), last));
}

Page<OfferView> Allocator::ListOffers(const FrameworkId& framework, PageRequest page) const {
  const core::ClusterState& state = impl_->state;
  const core::Framework* owner = state.frameworks().Find(framework);
  if (owner == nullptr) return {};
  const core::Offer* last =
      core::FindOffer(state, *owner, {state.offers().term(), page.after.item});
  return core::FillPage<OfferView>(
      page.size, core::MakeCursorAfter(page.after, owner->offers, last),
      [](const core::Offer&) { return true; },
      [&](const core::Offer& offer) { return core::ToView(state, offer); });
}

// The page position is the index of the next run.
absl::StatusOr<Page<Run>> Allocator::ListRuns(const FrameworkId& framework, const DemandId& id,
                                              PageRequest page) const {
  ALLOT_ASSIGN_OR_RETURN(const core::Demand* demand,
                         core::RequireFrameworkDemand(*impl_, framework, id));
  Page<Run> runs;
  if (demand->job() == nullptr || page.after.item >= demand->job()->runs().GetStartedIndexEnd())
    return runs;
  const auto& started = demand->job()->runs().started();
  auto it = started.lower_bound(static_cast<uint32_t>(page.after.item));
  for (; it != started.end() && runs.items.size() < page.size; ++it)
    runs.items.push_back(it->second);
  if (it != started.end()) runs.next = PagePosition{it->first};
  return runs;
}

UsagePage Allocator::ListUsage(const UsageQuery& query, const std::optional<Account>& from,
                               size_t size) const {
  return impl_->usage_accumulator.ListUsage(query, from, size);
}

Page<HistoryEntry> Allocator::ListHistory(const HistoryFilter& filter, PageRequest page) const {
  return impl_->history.ListEntries(filter, page);
}

Page<VolumesView> Allocator::ListVolumes(const FrameworkId& framework, PageRequest page) const {
  const core::Framework* user = impl_->state.frameworks().Find(framework);
  if (user == nullptr && !framework.empty()) return {};
  const auto is_usable_volume = [&](const Resource& entry) {
    return core::IsUsableVolume(user, entry);
  };
  Page<VolumesView> found = core::FillPage<VolumesView>(
      page.size, core::MakeCursorAfter(page.after, impl_->state.agents()),
      [](const core::Agent& agent) { return agent.resources.HasVolumes(); },
      [&](const core::Agent& agent) {
        return VolumesView{
            agent.profile, agent.resources.GetTotal().FilterEntries(is_usable_volume),
            core::SumGrantedResources(agent.allocations).FilterEntries(is_usable_volume)};
      });
  std::erase_if(found.items, [](const VolumesView& view) { return view.volumes.empty(); });
  return found;
}

Page<HoldingView> Allocator::ListHoldings(const FrameworkId& framework, PageRequest page) const {
  const core::Framework* owner = impl_->state.frameworks().Find(framework);
  if (owner == nullptr) return {};
  // A framework with many grants is on most agents, so all agents are scanned. With few grants,
  // collecting their agents first is faster.
  constexpr size_t kFullScanThreshold = 1'000;
  if (owner->offers.size() + owner->allocations.size() > kFullScanThreshold) {
    return core::ListGrantsByAgent(impl_->state.agents(), *owner, page);
  }
  absl::btree_map<Uid, const core::Agent*> agents;
  for (const core::ResourceGrant& grant : owner->offers)
    agents[grant.agent->object_version.uid] = grant.agent;
  for (const core::ResourceGrant& grant : owner->allocations)
    agents[grant.agent->object_version.uid] = grant.agent;
  return core::ListGrantsByAgent(agents, *owner, page);
}

}  // namespace allot
