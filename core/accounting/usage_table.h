#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <vector>

#include "absl/container/btree_map.h"

#include "allot/core/config/options.h"
#include "allot/core/records.h"
#include "allot/core/usage.h"

namespace allot::core {

// Flushed usage per account and day. Bounded in the number of days and of accounts per day.
class UsageTable {
 public:
  using Days = absl::btree_map<Day, ResourceTime>;

  struct AccountUsage {
    Days days;
    ResourceTime since_resume;
  };

  explicit UsageTable(const Options& options) : options_(options) {}

  const std::map<Account, AccountUsage>& accounts() const { return accounts_; }
  Day GetFirstRetainedDay(Time now) const { return ToDay(now - options_.keep_usage); }

  void Add(UsageKey key, const ResourceTime& used, bool is_since_resume, Time now);

  void TakeChanges(Changes& changes);
  void ApplyChanges(const Changes& changes);

 private:
  bool IsDayFull(Day day) const;
  ResourceTime& Insert(const UsageKey& key);
  void Erase(const UsageKey& key);
  void EvictExpiredRows(Day first_retained_day);

  const Options& options_;
  std::map<Account, AccountUsage> accounts_;
  std::map<Day, std::vector<const Account*>> accounts_by_day_;  // Points to keys of `accounts_`.
  std::set<UsageKey> dirty_keys_;
};

}  // namespace allot::core
