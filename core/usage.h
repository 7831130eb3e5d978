#pragma once

// Resource usage per account.

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"

#include "allot/core/ids.h"
#include "allot/core/resources/role_path.h"
#include "allot/core/resources/scalar.h"

namespace allot {

// In UTC.
using Day = std::chrono::sys_days;

inline Day ToDay(Time time) { return std::chrono::floor<std::chrono::days>(time); }

// Maps each resource name to the exact product of amount and duration.
class ResourceTime {
 public:
  // Thousandths of a unit, times nanoseconds.
  using Product = absl::int128;

  static double ToSeconds(Product product) { return static_cast<double>(product) / 1e12; }

  void Add(absl::string_view name, Scalar amount, Duration duration) {
    Add(name, Product(amount.thousandths()) * duration.count());
  }

  void Add(absl::string_view name, Product product) {
    if (product == 0) return;
    auto it = std::ranges::partition_point(
        products_, [&](const auto& entry) { return absl::string_view(entry.first) < name; });
    if (it == products_.end() || it->first != name) it = products_.emplace(it, name, 0);
    it->second += product;
  }

  ResourceTime& operator+=(const ResourceTime& other) {
    for (const auto& [name, product] : other.products_) Add(name, product);
    return *this;
  }

  bool empty() const { return products_.empty(); }
  size_t size() const { return products_.size(); }
  // Iterates in name order. There are no zero entries.
  auto begin() const { return products_.begin(); }
  auto end() const { return products_.end(); }

  friend bool operator==(const ResourceTime&, const ResourceTime&) = default;

 private:
  std::vector<std::pair<std::string, Product>> products_;
};

// The key that usage is accounted under: a user and a role, excluding the role's descendants.
struct Account {
  RolePath role;
  std::string user;

  friend auto operator<=>(const Account&, const Account&) = default;
};

// The user, in role `*`, that aggregates the accounts beyond ObjectLimits::max_accounts_per_day.
inline constexpr const char* kOtherUsers = "(others)";

struct UsageQuery {
  enum class Span : uint8_t {
    kAllDays,  // One row for each account.
    kEachDay,
    kSinceResume,  // One row per account, with the usage since Allocator::Resume().
  };

  Span span = Span::kAllDays;
  Day first = Day::min();
  Day last = Day::max();
  std::optional<RolePath> role;  // Matches this role and its descendants.
  std::optional<std::string> user;
};

struct UsageRow {
  Account account;
  std::optional<Day> day;
  ResourceTime used;
};

// Rows are ordered by account, then by day. An account's rows are never split across pages.
struct UsagePage {
  std::vector<UsageRow> items;
  std::optional<Account> next;
};

}  // namespace allot
