#include "allot/core/offers/filters.h"

#include <algorithm>
#include <utility>

#include "allot/core/state/framework_role.h"

namespace allot::core {
namespace {

constexpr uint32_t kDeclinesBeforeBackoff = 3;
constexpr size_t kMaxDeclineReasons = 8;

Duration ComputeExponentialBackoff(Duration duration, uint32_t doubling_count,
                                   Duration max_duration) {
  for (; doubling_count > 0 && duration < max_duration; --doubling_count) duration *= 2;
  return std::min(duration, max_duration);
}

uint32_t GetAgentDeclineCount(const FrameworkRole& framework_role, const Agent& agent) {
  const FilterChain* chain = FindFilters(framework_role, agent);
  if (chain == nullptr) return 0;
  const DeclineFilter& newest = *chain->newest;
  return newest.backoff_generation == framework_role.backoff_generation ? newest.decline_count : 0;
}

void RecordDeclineReason(FrameworkRole& framework_role, const Agent& agent,
                         const std::string& reason) {
  auto& reasons = framework_role.decline_reasons;
  const auto existing = std::ranges::find(reasons, reason, &DeclineReason::reason);
  size_t count = 1;
  if (existing != reasons.end()) {
    count += existing->count;
    reasons.erase(existing);
  } else if (reasons.size() == kMaxDeclineReasons) {
    reasons.erase(reasons.begin());
  }
  reasons.push_back({reason, count, agent.id});
}

}  // namespace

void DeclineFilterTable::AddFilter(FrameworkRole& framework_role, Agent& agent, Resources resources,
                                   std::optional<Duration> refuse_for) {
  const Options& options = state_.options();
  const uint32_t decline_count = GetAgentDeclineCount(framework_role, agent);
  const Duration filter_duration =
      refuse_for ? *refuse_for
                 : std::max(ComputeExponentialBackoff(options.default_refusal, decline_count,
                                                      options.max_refusal),
                            options.min_refusal);
  if (filter_duration <= Duration::zero() || resources.empty()) return;
  const Time expiry_time = state_.now() + filter_duration;

  FilterChain& chain = agent.filters[&framework_role];
  agent.filter_bits |= framework_role.filter_bit;
  for (std::unique_ptr<DeclineFilter>* link = &chain.newest; *link != nullptr;) {
    const DeclineFilter& existing = **link;
    if (existing.resources.empty() || (filter_timers_.GetDeadline(existing) <= expiry_time &&
                                       resources.Contains(existing.resources))) {
      UnlinkFilter(*link);
    } else {
      link = &(*link)->older;
    }
  }
  if (agent.offers.empty() && agent.resources.IsEqualToFree(resources)) {
    chain.covers_all_version = agent.supply_version;
  }
  chain.newest = std::make_unique<DeclineFilter>(
      &framework_role, &agent, std::move(resources), decline_count + (refuse_for ? 0 : 1),
      framework_role.backoff_generation, Timer(), std::move(chain.newest));
  DeclineFilter& filter = *chain.newest;
  UpdateActiveCount(filter, 1);
  filter_timers_.Set(filter, expiry_time);
  framework_role.filters.PushBack(filter);
  auto& framework_filters = framework_role.framework.filters;
  framework_filters.PushBack(filter);
  if (framework_filters.size() > options.max_filters_per_framework)
    RemoveFilter(*framework_filters.front());
}

bool IsFiltered(const FrameworkRole& framework_role, const Agent& agent,
                const ResourceSlices& grant) {
  const FilterChain* chain = FindFilters(framework_role, agent);
  if (chain == nullptr) return false;
  const Resources resources = ToResources(grant);
  for (const DeclineFilter* filter = chain->newest.get(); filter != nullptr;
       filter = filter->older.get()) {
    if (filter->resources.Contains(resources)) return true;
  }
  return false;
}

bool HasActiveFilter(const FrameworkRole& framework_role, const Agent& agent) {
  const FilterChain* chain = FindFilters(framework_role, agent);
  const DeclineFilter* filter = chain == nullptr ? nullptr : chain->newest.get();
  while (filter != nullptr && filter->resources.empty()) filter = filter->older.get();
  return filter != nullptr;
}

void DeclineFilterTable::RemoveAgentFilters(Agent& agent) {
  if (agent.filters.empty()) return;
  for (auto& [framework_role, chain] : agent.filters) {
    while (chain.newest != nullptr) UnlinkFilter(chain.newest);
  }
  agent.filters.clear();
  agent.filter_bits = 0;
  state_.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, agent);
}

void DeclineFilterTable::RecordDecline(FrameworkRole& framework_role, const Agent& agent,
                                       const std::string& reason) {
  if (!reason.empty()) RecordDeclineReason(framework_role, agent, reason);
  const Options& options = state_.options();
  if (options.back_off == Duration::zero() || framework_role.IsBackedOff()) return;
  if (framework_role.consecutive_decline_count++ == 0)
    framework_role.first_decline_time = state_.now();
  if (framework_role.consecutive_decline_count < kDeclinesBeforeBackoff ||
      state_.now() - framework_role.first_decline_time < options.default_refusal) {
    return;
  }
  framework_role.consecutive_decline_count = 0;
  const Duration max_backoff = std::max(options.back_off, options.max_refusal);
  backoff_timers_.Set(
      framework_role,
      state_.now() +
          ComputeExponentialBackoff(options.back_off, framework_role.backoff_count++, max_backoff));
  UpdateEligibility(state_, framework_role);
}

void DeclineFilterTable::ResetBackoff(FrameworkRole& framework_role) {
  ++framework_role.backoff_generation;
  framework_role.consecutive_decline_count = 0;
  framework_role.backoff_count = 0;
  if (!framework_role.IsBackedOff()) return;
  backoff_timers_.Cancel(framework_role);
  UpdateEligibility(state_, framework_role);
}

void DeclineFilterTable::ClearDeclineState(FrameworkRole& framework_role) {
  ResetBackoff(framework_role);
  framework_role.decline_reasons.clear();
  revive_timers_.Cancel(framework_role);
  while (!framework_role.filters.empty()) RemoveFilter(*framework_role.filters.front());
}

void DeclineFilterTable::ScheduleRevive(FrameworkRole& framework_role) {
  const Time earliest = framework_role.last_revive_time
                            ? *framework_role.last_revive_time + state_.options().revive_interval
                            : state_.now();
  if (earliest > state_.now()) {
    revive_timers_.Set(framework_role, earliest);
    return;
  }
  framework_role.last_revive_time = state_.now();
  ClearDeclineState(framework_role);
}

void DeclineFilterTable::RunTimers() {
  while (DeclineFilter* filter = filter_timers_.PopExpired(state_.now())) {
    if (filter->resources.empty() || filter->decline_count == 0) {
      RemoveFilter(*filter);
    } else {
      DeactivateFilter(*filter, filter->agent->filters.at(filter->framework_role));
      filter_timers_.Set(*filter, state_.now() + state_.options().max_refusal);
    }
  }
  while (FrameworkRole* framework_role = backoff_timers_.PopExpired(state_.now()))
    UpdateEligibility(state_, *framework_role);
  while (FrameworkRole* framework_role = revive_timers_.PopExpired(state_.now()))
    ScheduleRevive(*framework_role);
}

void DeclineFilterTable::UpdateActiveCount(const DeclineFilter& filter, int sign) {
  active_count_ += sign;
  filter.framework_role->framework.active_filter_count += sign;
}

void DeclineFilterTable::DeactivateFilter(DeclineFilter& filter, FilterChain& chain) {
  if (filter.resources.empty()) return;
  filter.resources = {};
  chain.covers_all_version = 0;
  UpdateActiveCount(filter, -1);
  state_.NotifyObservers(&ClusterStateObserver::OnAgentAvailabilityIncreased, *filter.agent);
}

// `link` is the chain's pointer to the filter; on return it points to the next filter.
void DeclineFilterTable::UnlinkFilter(std::unique_ptr<DeclineFilter>& link) {
  DeclineFilter& filter = *link;
  if (!filter.resources.empty()) UpdateActiveCount(filter, -1);
  filter_timers_.Cancel(filter);
  filter.framework_role->filters.Erase(filter);
  filter.framework_role->framework.filters.Erase(filter);
  link = std::move(filter.older);
}

void DeclineFilterTable::RemoveFilter(DeclineFilter& filter) {
  Agent& agent = *filter.agent;
  const auto chain = agent.filters.find(filter.framework_role);
  DeactivateFilter(filter, chain->second);
  std::unique_ptr<DeclineFilter>* link = &chain->second.newest;
  while (link->get() != &filter) link = &(*link)->older;
  UnlinkFilter(*link);
  if (chain->second.newest == nullptr) agent.filters.erase(chain);
  if (agent.filters.empty()) agent.filter_bits = 0;
}

}  // namespace allot::core
