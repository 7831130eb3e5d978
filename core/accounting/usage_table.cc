#include "allot/core/accounting/usage_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace allot::core {

void UsageTable::Add(UsageKey key, const ResourceTime& used, bool is_since_resume, Time now) {
  const auto account_usage = accounts_.find(key.account);
  const bool is_new =
      account_usage == accounts_.end() || !account_usage->second.days.contains(key.day);
  if (is_new && IsDayFull(key.day)) key.account = {RolePath(), kOtherUsers};
  Insert(key) += used;
  if (is_since_resume) accounts_.at(key.account).since_resume += used;
  dirty_keys_.insert(std::move(key));
  if (is_new) EvictExpiredRows(GetFirstRetainedDay(now));
}

bool UsageTable::IsDayFull(Day day) const {
  const auto it = accounts_by_day_.find(day);
  return it != accounts_by_day_.end() &&
         it->second.size() >= options_.object_limits.max_accounts_per_day;
}

ResourceTime& UsageTable::Insert(const UsageKey& key) {
  auto& [account, account_usage] = *accounts_.try_emplace(key.account).first;
  const auto [row, is_new] = account_usage.days.try_emplace(key.day);
  if (is_new) accounts_by_day_[key.day].push_back(&account);
  return row->second;
}

void UsageTable::Erase(const UsageKey& key) {
  const auto account_usage = accounts_.find(key.account);
  if (account_usage == accounts_.end() || account_usage->second.days.erase(key.day) == 0) return;
  std::vector<const Account*>& accounts = accounts_by_day_.at(key.day);
  *std::find(accounts.rbegin(), accounts.rend(), &account_usage->first) = accounts.back();
  accounts.pop_back();
  if (accounts.empty()) accounts_by_day_.erase(key.day);
  if (account_usage->second.days.empty()) accounts_.erase(account_usage);
}

// Each new row evicts up to kMaxEvictedRows expired rows, so there is no latency spike at midnight
// and an idle server writes nothing.
void UsageTable::EvictExpiredRows(Day first_retained_day) {
  constexpr int kMaxEvictedRows = 16;
  for (int evicted_count = 0; evicted_count < kMaxEvictedRows && !accounts_by_day_.empty();
       ++evicted_count) {
    const auto& [day, accounts] = *accounts_by_day_.begin();
    if (day >= first_retained_day) return;
    Erase(*dirty_keys_.insert({day, *accounts.back()}).first);
  }
}

void UsageTable::TakeChanges(Changes& changes) {
  for (const UsageKey& key : std::exchange(dirty_keys_, {})) {
    const auto account_usage = accounts_.find(key.account);
    if (account_usage != accounts_.end() && account_usage->second.days.contains(key.day)) {
      changes.usage.push_back({key, account_usage->second.days.at(key.day)});
    } else {
      changes.removed_usage.push_back(key);
    }
  }
}

void UsageTable::ApplyChanges(const Changes& changes) {
  for (const UsageKey& key : changes.removed_usage) Erase(key);
  for (const auto& [key, used] : changes.usage) Insert(key) = used;
}

}  // namespace allot::core
