#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "allot/v1/roles.pb.h"

namespace allot::web {

// `v1` refers to the web UI's own messages, in allot::web::v1.
namespace api = allot::v1;

// Amounts by resource name. Only used for display, so floating point suffices.
using Amounts = std::map<std::string, double>;

// Smaller values are rounding errors: the API's amounts are multiples of 0.001.
inline constexpr double kAmountEpsilon = 0.0005;

// Returns true for a name such as gpus/A100, whose amount is also counted under gpus.
inline bool IsModelResourceName(const std::string& name) {
  return name.find('/') != std::string::npos;
}

// The following templates accept either Amounts or the equivalent protobuf map.

double GetAmount(const auto& amounts, const std::string& name) {
  const auto found = amounts.find(name);
  return found == amounts.end() ? 0 : found->second;
}

void AddAmounts(Amounts& sum, const auto& addend) {
  for (const auto& [name, amount] : addend) sum[name] += amount;
}

// Erases the entries that fall below kAmountEpsilon.
void SubtractAmounts(Amounts& minuend, const auto& subtrahend) {
  for (const auto& [name, amount] : subtrahend) {
    minuend[name] -= amount;
    if (minuend[name] < kAmountEpsilon) minuend.erase(name);
  }
}

// Returns the largest fraction of `total` over all resources. Model names are skipped, since their
// base resource includes them.
double ComputeDominantShare(const auto& amounts, const auto& total) {
  double share = 0;
  for (const auto& [name, amount] : amounts) {
    const double total_amount = GetAmount(total, name);
    if (total_amount > 0 && !IsModelResourceName(name))
      share = std::max(share, amount / total_amount);
  }
  return share;
}

// Returns the role's allocated plus offered amounts, which both count toward its share.
inline Amounts GetGrantedAmounts(const api::Role& role) {
  Amounts granted(role.allocated().regular().begin(), role.allocated().regular().end());
  AddAmounts(granted, role.offered().regular());
  return granted;
}

// Returns the amounts that the role waits for, excluding demands that are infeasible or blocked by
// their framework.
inline Amounts GetPendingAmounts(const api::Role& role) {
  Amounts pending(role.waiting().amounts().begin(), role.waiting().amounts().end());
  SubtractAmounts(pending, role.waiting_for().infeasible().amounts());
  SubtractAmounts(pending, role.waiting_for().framework().amounts());
  return pending;
}

// Returns the minimum of the guarantee shortfall and the pending amount of `role`, by resource.
inline Amounts GetUnmetGuarantee(const api::Role& role) {
  Amounts unmet;
  for (const auto& [name, amount] : GetPendingAmounts(role)) {
    const double shortfall = GetAmount(role.shortfall().amounts(), name);
    if (shortfall > 0) unmet[name] = std::min(amount, shortfall);
  }
  return unmet;
}

// Returns an empty string for a top-level role.
inline std::string GetParentRole(const std::string& role) {
  const size_t slash = role.rfind('/');
  return role.substr(0, slash == std::string::npos ? 0 : slash);
}

}  // namespace allot::web
