#include "allot/core/simulation/what_if.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <utility>

#include "allot/core/base/status_macros.h"

namespace allot::simulation {
namespace {

// Smaller differences may be caused by review timing alone.
constexpr Duration kMinTimeShift = std::chrono::seconds(1);

bool IsStartKnown(const std::optional<ExpectedStart>& start) {
  return !start || start->time || start->obstacle != Obstacle::kTooFar;
}

bool HasStartMoved(const WhatIfResult::MovedStart& start) {
  const auto& [before, after] = start;
  if (!before || !after) return true;
  if (before->time && after->time)
    return std::chrono::abs(*before->time - *after->time) >= kMinTimeShift;
  return IsStartKnown(before) && IsStartKnown(after) &&
         (before->time || after->time || before->obstacle != after->obstacle);
}

// Pairs the items of `before` and `after` that have the same `key`, in key order.
template <typename Diff, typename Item, typename Key>
std::vector<Diff> PairItemsByKey(const std::vector<Item>& before, const std::vector<Item>& after,
                                 Key Item::* key) {
  std::map<Key, Diff> by_key;
  for (const Item& item : before) by_key[item.*key].before = item;
  for (const Item& item : after) by_key[item.*key].after = item;
  std::vector<Diff> diffs;
  diffs.reserve(by_key.size());
  for (auto& [item_key, diff] : by_key) diffs.push_back(std::move(diff));
  return diffs;
}

std::vector<WhatIfResult::MovedStart> FindMovedStarts(const Forecast& baseline,
                                                      const Forecast& changed) {
  auto moved = PairItemsByKey<WhatIfResult::MovedStart>(baseline.starts, changed.starts,
                                                        &ExpectedStart::uid);
  std::erase_if(moved, std::not_fn(HasStartMoved));
  std::ranges::stable_partition(moved, [](const auto& start) { return !start.before; });
  return moved;
}

bool IsEndedEarlyInBaseline(const WhatIfResult::EarlyEnd& early_end, const Forecast& baseline) {
  const auto found = baseline.ended_early.find(early_end.allocation.view.object_version.uid);
  return found != baseline.ended_early.end() && early_end.notice && found->second &&
         found->second->deadline < early_end.notice->deadline + kMinTimeShift;
}

absl::StatusOr<Forecast> RunForecastWithChange(const AllocatorSnapshot& snapshot,
                                               absl::FunctionRef<absl::Status(Allocator&)> change,
                                               const ForecastRunLimits& limits) {
  ALLOT_ASSIGN_OR_RETURN(Allocator allocator, CreateAllocatorFromSnapshot(snapshot));
  ALLOT_RETURN_IF_ERROR(change(allocator));
  return RunForecast(allocator, snapshot, limits);
}

}  // namespace

absl::StatusOr<WhatIfResult> RunWhatIf(const AllocatorSnapshot& snapshot,
                                       absl::FunctionRef<absl::Status(Allocator&)> apply_change,
                                       const std::function<ForecastRunLimits()>& make_limits) {
  WhatIfResult result;
  const auto apply_and_record_shortfall = [&](Allocator& allocator) {
    ALLOT_RETURN_IF_ERROR(apply_change(allocator));
    result.shortfall = allocator.GetCluster().shortfall;
    return absl::OkStatus();
  };
  ALLOT_ASSIGN_OR_RETURN(
      const Forecast changed,
      RunForecastWithChange(snapshot, apply_and_record_shortfall, make_limits()));

  const auto look_up_victims = [&](const Allocator& allocator) {
    for (const auto& [uid, notice] : changed.ended_early) {
      if (const std::optional<AllocationView> allocation = allocator.FindAllocation(uid)) {
        result.ended_early.push_back(
            {{*allocation, allocator.FindFrameworkIdentity(allocation->framework)->owner}, notice});
      }
    }
    return absl::OkStatus();
  };
  // Simulates the baseline until at least `changed.end_time`, so that a late notice that occurs in
  // both forecasts is not attributed to the change.
  ForecastRunLimits limits = make_limits();
  limits.min_end_time = changed.end_time;
  ALLOT_ASSIGN_OR_RETURN(const Forecast baseline,
                         RunForecastWithChange(snapshot, look_up_victims, limits));

  std::erase_if(result.ended_early,
                [&](const auto& early_end) { return IsEndedEarlyInBaseline(early_end, baseline); });
  result.moved_starts = FindMovedStarts(baseline, changed);
  result.roles =
      PairItemsByKey<WhatIfResult::RoleDiff>(baseline.roles, changed.roles, &RoleView::role);
  result.complete = changed.complete && baseline.complete;
  return result;
}

}  // namespace allot::simulation
