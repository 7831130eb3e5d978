#include "allot/core/accounting/usage_accumulator.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "allot/core/accounting/user.h"
#include "allot/core/containers/sort_unique.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

UsageAccumulator::UsageAccumulator(ClusterState& state) : state_(state), table_(state.options()) {
  if (state.options().keep_usage > Duration::zero()) state.AddObserver(this);
}

UsageAccumulator::IntervalMap::iterator UsageAccumulator::GetOrCreateInterval(
    const FrameworkRole& framework_role) {
  const auto [it, is_new] = by_framework_role_.try_emplace(&framework_role);
  if (is_new) {
    it->second =
        intervals_
            .try_emplace({framework_role.role->path, GetAccountingUser(framework_role.framework)})
            .first;
    ++it->second->second.framework_role_count;
  }
  return it->second;
}

void UsageAccumulator::DetachFrameworkRole(const FrameworkRole& framework_role) {
  const IntervalMap::iterator interval = by_framework_role_.extract(&framework_role).mapped();
  if (--interval->second.framework_role_count > 0 ||
      (is_loading_ && interval->second.since != kNever))
    return;
  if (!is_loading_) MarkRecordDirty(interval);
  intervals_.erase(interval);
}

void UsageAccumulator::ForEachUnflushedDay(const OpenUsageInterval& interval, auto visit) const {
  if (interval.allocated.empty()) return;
  const Time now = state_.now();
  for (Time from = std::max<Time>(interval.since, table_.GetFirstRetainedDay(now)); from < now;) {
    const Day day = ToDay(from);
    const bool is_since_resume = from >= resume_time_;
    const Time until =
        std::min<Time>(is_since_resume ? now : resume_time_, day + std::chrono::days(1));
    ResourceTime used;
    for (const auto& [name, amount] : interval.allocated)
      used.Add(state_.resource_names()[name].text, amount, until - from);
    visit(day, used, is_since_resume);
    from = until;
  }
}

void UsageAccumulator::FlushInterval(IntervalMap::iterator interval) {
  if (is_loading_ || interval->second.since == state_.now()) return;
  ForEachUnflushedDay(interval->second,
                      [&](Day day, const ResourceTime& used, bool is_since_resume) {
                        table_.Add({day, interval->first}, used, is_since_resume, state_.now());
                      });
  interval->second.since = state_.now();
  MarkRecordDirty(interval);
}

void UsageAccumulator::MarkRecordDirty(IntervalMap::iterator interval) {
  if (!std::exchange(interval->second.is_dirty, true)) dirty_keys_.push_back(interval->first);
}

void UsageAccumulator::OnAllocatedUsageChanging(const FrameworkRole& framework_role,
                                                const ResourceQuantities& amounts, int sign) {
  const auto interval = GetOrCreateInterval(framework_role);
  FlushInterval(interval);
  ResourceQuantities& allocated = interval->second.allocated;
  for (const auto& [name, amount] : amounts) {
    NamedAmount& sum = allocated[name];
    sum.amount += amount * sign;
    if (sum.amount.is_zero()) allocated.Erase(sum);
  }
}

void UsageAccumulator::OnAllocationEnded(Allocation& allocation, Lost::Cause /*cause*/) {
  if (allocation.framework_role->allocation_count == 1)
    DetachFrameworkRole(*allocation.framework_role);
}

// If the framework's user changed, subsequent usage is charged to the new user.
void UsageAccumulator::OnFrameworkChanged(Framework& framework) {
  if (framework.allocations.empty() ||
      by_framework_role_.at(framework.allocations.front()->framework_role)->first.user ==
          GetAccountingUser(framework)) {
    return;
  }
  const auto charge_allocations = [&](int sign) {
    for (const Allocation& allocation : framework.allocations) {
      OnAllocatedUsageChanging(
          *allocation.framework_role,
          SumCountedQuantities(ToResourceSlices(state_, *allocation.agent, allocation.resources)),
          sign);
    }
  };
  charge_allocations(-1);
  for (const auto& [role, framework_role] : framework.framework_roles) {
    if (framework_role->allocation_count > 0) DetachFrameworkRole(*framework_role);
  }
  charge_allocations(1);
}

UsagePage UsageAccumulator::ListUsage(const UsageQuery& query, const std::optional<Account>& from,
                                      size_t size) const {
  constexpr size_t kMaxCostPerPage = 6'000;
  const auto& accounts = table_.accounts();
  auto usage_it = from ? accounts.lower_bound(*from) : accounts.begin();
  auto interval = from ? intervals_.lower_bound(*from) : intervals_.begin();
  UsagePage page;
  for (size_t cost = 0; usage_it != accounts.end() || interval != intervals_.end();) {
    const bool is_usage_first = interval == intervals_.end() ||
                                (usage_it != accounts.end() && usage_it->first < interval->first);
    const Account& account = is_usage_first ? usage_it->first : interval->first;
    // `page.next` is never another user's account, which would disclose that user's name.
    if (!query.user || account.user == *query.user) {
      if (cost > 0 && (page.items.size() >= size || cost >= kMaxCostPerPage)) {
        page.next = account;
        break;
      }
      ++cost;
      if (!query.role || account.role.IsWithin(*query.role))
        cost += AppendUsageRows(account, query, page);
    }
    if (usage_it != accounts.end() && usage_it->first == account) ++usage_it;
    if (!is_usage_first) ++interval;
  }
  return page;
}

size_t UsageAccumulator::AppendUsageRows(const Account& account, const UsageQuery& query,
                                         UsagePage& page) const {
  using Span = UsageQuery::Span;
  std::map<std::optional<Day>, ResourceTime> sums;
  size_t cost = 0;
  const Day first_day = std::max(query.first, table_.GetFirstRetainedDay(state_.now()));
  const auto add_usage = [&](Day day, const ResourceTime& used) {
    cost += used.size();
    if (day < first_day || day > query.last) return;
    sums[query.span == Span::kEachDay ? std::optional(day) : std::nullopt] += used;
  };

  if (const auto it = table_.accounts().find(account); it != table_.accounts().end()) {
    const UsageTable::AccountUsage& account_usage = it->second;
    if (query.span == Span::kSinceResume) {
      sums[std::nullopt] = account_usage.since_resume;
      cost += account_usage.since_resume.size();
    } else {
      for (auto day_it = account_usage.days.lower_bound(first_day);
           day_it != account_usage.days.end(); ++day_it)
        add_usage(day_it->first, day_it->second);
    }
  }
  if (const auto interval = intervals_.find(account); interval != intervals_.end()) {
    ForEachUnflushedDay(interval->second,
                        [&](Day day, const ResourceTime& used, bool is_since_resume) {
                          if (is_since_resume || query.span != Span::kSinceResume)
                            add_usage(day, used);
                        });
  }

  for (auto& [day, used] : sums) {
    if (!used.empty()) page.items.push_back({account, day, std::move(used)});
  }
  return cost;
}

void UsageAccumulator::TakeChanges(Changes& changes) {
  table_.TakeChanges(changes);
  for (Account& account : SortAndDeduplicate(std::exchange(dirty_keys_, {}))) {
    if (const auto it = intervals_.find(account); it != intervals_.end()) {
      it->second.is_dirty = false;
      changes.open_usage.push_back({std::move(account), it->second.since});
    } else {
      changes.removed_open_usage.push_back(std::move(account));
    }
  }
}

void UsageAccumulator::ApplyChanges(const Changes& changes) {
  is_loading_ = true;
  table_.ApplyChanges(changes);
  for (const Account& account : changes.removed_open_usage) {
    const auto it = intervals_.find(account);
    if (it == intervals_.end()) continue;
    it->second.since = kNever;
    if (it->second.framework_role_count == 0) intervals_.erase(it);
  }
  for (const auto& [account, since] : changes.open_usage) intervals_[account].since = since;
}

// An interval restarts at the current time if it starts in the future (the clock was set back) or
// has no record (as after an upgrade).
void UsageAccumulator::Resume() {
  if (!std::exchange(is_loading_, false)) return;
  resume_time_ = state_.now();
  for (auto interval = intervals_.begin(); interval != intervals_.end();) {
    if (interval->second.framework_role_count > 0) {
      if (interval->second.since > state_.now()) FlushInterval(interval);
      ++interval;
    } else {
      MarkRecordDirty(interval);
      interval = intervals_.erase(interval);
    }
  }
}

}  // namespace allot::core
