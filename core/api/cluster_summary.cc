// Builds the aggregate views of the cluster and its roles.

#include "allot/core/api/cluster_summary.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/fairness/shares.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

void AddAmountIfPositive(Quantities& quantities, const std::string& name, Scalar amount) {
  if (amount.is_positive()) quantities.Add(name, amount);
}

RoleView MakeRoleView(const ClusterState& state, PendingReasonCache& pending_reasons,
                      const Role& role) {
  PendingReasonCache::PendingTotals pending_totals = pending_reasons.GetPendingTotals(role);
  RoleView view{.object_version = role.object_version,
                .role = role.path,
                .config = role.config,
                .dominant_share = ComputeDominantShare(role, state.resource_names()),
                .waiting = std::move(pending_totals.plain),
                .framework_count = role.own_group == nullptr ? 0 : role.own_group->children.size(),
                .waiting_for = std::move(pending_totals.by_state),
                .effective_default_duration = ComputeEffectiveDuration(role, {})};
  if (const auto dominant = FindDominantResource(role, state.resource_names())) {
    view.dominant_resource = state.resource_names()[*dominant].text;
  }
  AddGrantedAmounts(state, role, view.offered, view.allocated);
  for (const QuotaEntry& row : role.quota) {
    const std::string& name = state.resource_names()[row.name].text;
    AddAmountIfPositive(view.reserved, name, row.reserved);
    AddAmountIfPositive(view.consumed, name, row.consumed);
    AddAmountIfPositive(view.shortfall, name, row.guarantee - row.consumed);
  }
  if (const Role* strictest = FindDurationLimitingRole(role))
    view.effective_max_duration = strictest->config.max_duration;
  if (state.role_tree().decayed_usage().IsEnabled()) {
    // Rounded, since the average changes continuously and each change notifies watchers.
    constexpr double kRoundingScale = 10'000;
    view.average_share =
        std::round(state.role_tree().decayed_usage().ComputeDecayedShare(role) * kRoundingScale) /
        kRoundingScale;
  }
  return view;
}

std::set<std::string> CollectItemResourceNames(const ClusterState& state) {
  std::set<std::string> items = state.options().count_items;
  for (const auto& [text, id] : state.resource_names().ids()) {
    const ResourceNameTable::Entry& name = state.resource_names()[id];
    if (name.kind_count > 0) items.erase(text);
    if (name.kind_count > 0 && name.type == ValueType::kSet) items.insert(text);
  }
  return items;
}

// Scans only allocations with notices, since every agent with a deficit has one.
ResourceQuantities SumDeficits(const ClusterState& state) {
  ResourceQuantities deficits;
  absl::flat_hash_set<const Agent*> seen;
  for (const auto& [uid, allocation] : state.notices().allocations()) {
    const Agent& agent = *allocation->agent;
    if (!agent.resources.HasDeficit() || !seen.insert(&agent).second) continue;
    agent.resources.ForEachEntry([&](const AgentResourceEntry& agent_entry) {
      if (agent_entry.deficit != nullptr && agent_entry.kind_info->counted) {
        agent_entry.AddTo(deficits, agent_entry.deficit->GetAmount());
      }
    });
  }
  return deficits;
}

void AddResourceTotals(const ClusterState& state, ClusterView& view) {
  const Role& root = state.role_tree().root();
  const ResourceQuantities deficits = SumDeficits(state);
  AddGrantedAmounts(state, root, view.offered, view.allocated);
  view.guaranteed = root.descendant_guarantees;
  for (const auto& [text, id] : state.resource_names().ids()) {
    const ResourceNameTable::Entry& name = state.resource_names()[id];
    const SubtreeUsage usage = root.usage.Get(id);
    const auto get_granted_amount = [&](bool revocable) {
      return usage.GetAmount(GrantState::kOffered, revocable) +
             usage.GetAmount(GrantState::kAllocated, revocable);
    };
    AddAmountIfPositive(view.total.regular, text, name.regular);
    AddAmountIfPositive(view.total.revocable, text, name.revocable);
    AddAmountIfPositive(view.free.regular, text, name.regular - get_granted_amount(false));
    AddAmountIfPositive(view.free.revocable, text,
                        name.revocable + deficits.Get(id).amount - get_granted_amount(true));
    AddAmountIfPositive(view.shortfall, text, view.guaranteed.Get(text) - name.GetGrantable());
  }
}

}  // namespace

void AddGrantedAmounts(const ClusterState& state, const Node& node, Amounts& offered,
                       Amounts& allocated) {
  for (const SubtreeUsage& usage : node.usage) {
    const std::string& name = state.resource_names()[usage.name].text;
    AddAmountIfPositive(offered.regular, name, usage.GetAmount(GrantState::kOffered, false));
    AddAmountIfPositive(offered.revocable, name, usage.GetAmount(GrantState::kOffered, true));
    AddAmountIfPositive(allocated.regular, name, usage.GetAmount(GrantState::kAllocated, false));
    AddAmountIfPositive(allocated.revocable, name, usage.GetAmount(GrantState::kAllocated, true));
  }
}

}  // namespace allot::core

namespace allot {

ClusterView Allocator::GetCluster() const {
  const core::ClusterState& state = impl_->state;
  core::DemandScheduler& demand_scheduler = impl_->demand_scheduler;
  const core::DeclineFilterTable& filters = impl_->open_offers.filters();
  const bool offers_expire = state.options().offer_timeout > Duration::zero();
  ClusterView view{
      .agent_count = state.agents().size(),
      .inactive_agent_count = state.agents().inactive_count(),
      .drained_agent_count = state.agents().drained_count(),
      .framework_count = state.frameworks().size(),
      .inactive_framework_count = state.frameworks().inactive_count(),
      .role_count = state.role_tree().roles().size(),
      .offer_count = state.offers().size(),
      .allocation_count = state.allocations().size(),
      .demand_count = demand_scheduler.registry().demands().size(),
      .waiting_units = demand_scheduler.registry().waiting_unit_count(),
      .hold_count = demand_scheduler.holds().size(),
      .notice_count = state.notices().allocations().size(),
      .overdue_notice_count = state.notices().overdue_count(),
      .filter_count = filters.active_count(),
      .timer_count = filters.CountTimers() + state.frameworks().timeout_timers().size() +
                     state.notices().CountTimers() + state.agents().drain_timers().size() +
                     state.heartbeats().CountTimers() + (offers_expire ? state.offers().size() : 0),
      .resource_name_count = state.resource_names().size(),
      .resource_kind_count = state.kind_registry().size(),
      .counters = state.counters(),
      .waiting_for =
          demand_scheduler.pending_reasons().GetPendingTotals(state.role_tree().root()).by_state,
      .warnings = ListWarnings(),
      .later_drain_count = state.agents().drain_timers().size(),
      .expired_allocation_count = state.notices().past_time_limit_count(),
      .topology = state.options().topology,
      .run_count = state.frameworks().demand_counts().run_count,
      .payload_bytes = state.frameworks().demand_counts().payload_bytes,
      .unreachable_agent_count = state.heartbeats().unreachable_count(),
      .unhealthy_agent_count = state.agents().unhealthy_count(),
      .loss_paused = state.heartbeats().IsLossPaused(),
      .item_names = core::CollectItemResourceNames(state)};
  if (demand_scheduler.holds().planned_demand() != nullptr)
    view.planned_start = demand_scheduler.holds().planned_start();
  core::AddResourceTotals(state, view);
  if (const core::Offer* oldest = state.offers().by_age().front())
    view.oldest_offer_age = state.now() - oldest->created;
  if (const core::Demand* longest = demand_scheduler.queue().FindLongestWaiting()) {
    view.longest_wait = state.now() - longest->pending_state().since;
  }
  return view;
}

size_t Allocator::CountObjects() const {
  const core::ClusterState& state = impl_->state;
  return state.agents().size() + state.frameworks().size() + state.allocations().size() +
         impl_->demand_scheduler.registry().demands().size() +
         impl_->demand_scheduler.registry().jobs().started_run_count();
}

HeuristicState Allocator::GetHeuristicState() const {
  return impl_->demand_scheduler.GetHeuristicState();
}

void Allocator::SetHeuristicState(const HeuristicState& heuristic_state) {
  impl_->demand_scheduler.SetHeuristicState(heuristic_state);
}

UnavailableSet Allocator::GetUnavailableSet() const {
  const core::ClusterState& state = impl_->state;
  UnavailableSet unavailable;
  for (const auto& [uid, framework] : state.frameworks()) {
    if (!framework->active) unavailable.inactive_frameworks.insert(uid);
    if (!framework->listening && framework->spec.on_demand) unavailable.not_listening.insert(uid);
  }
  if (state.heartbeats().unreachable_count() == 0) return unavailable;
  for (const auto& [uid, agent] : state.agents()) {
    if (agent->unreachable) unavailable.unreachable_agents.insert(uid);
  }
  return unavailable;
}

std::vector<RoleView> Allocator::ListRoles(const std::optional<RolePath>& within,
                                           const std::optional<RolePath>& after,
                                           size_t size) const {
  const core::RoleTree::Roles& roles = impl_->state.role_tree().roles();
  auto it = within ? roles.lower_bound(*within) : roles.begin();
  if (after && !(within && core::RolePreorderLess()(*after, *within)))
    it = roles.upper_bound(*after);
  std::vector<RoleView> views;
  for (; it != roles.end() && views.size() < size && (!within || it->first.IsWithin(*within));
       ++it) {
    views.push_back(
        core::MakeRoleView(impl_->state, impl_->demand_scheduler.pending_reasons(), *it->second));
  }
  return views;
}

}  // namespace allot
