// Checks usage and history against the allocations of random workloads.

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "gtest/gtest.h"

#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/properties/random_workload.h"

namespace allot::reference {
namespace {

using DailySums = std::map<std::tuple<Day, RolePath, std::string>, ResourceTime::Product>;

bool IsComparedResource(const std::string& name) {
  return name == "cpus" || name == "mem" || name == "gpus";
}

// Computes the expected usage independently, by sampling the allocation list after each step.
class UsageOracle {
 public:
  explicit UsageOracle(RandomWorkload& workload)
      : workload_(workload), now_(workload.audited().now()) {
    SampleAllocations();
  }

  void SampleAllocations() {
    const Time now = workload_.audited().now();
    for (const AllocationView& allocation : running_allocations_)
      AddUsage(allocation, now_, now, 1);
    now_ = now;
    for (const AllocationView& allocation : running_allocations_) {
      if (!workload_.allocator().FindAllocation(allocation.object_version.uid))
        end_times_[allocation.object_version.uid] = now;
    }
    running_allocations_ = testing::ListAllAllocations(workload_.allocator());
  }

  // Restarts the allocator with its clock moved back by `duration`. Usage in that interval that was
  // not yet persisted is lost, so it is subtracted from the expected sums.
  void RestartWithEarlierClock(Duration duration) {
    for (const OpenUsageRecord& open_usage : workload_.audited().ReadRecords().open_usage) {
      for (const AllocationView& allocation : running_allocations_) {
        if (allocation.role == open_usage.account.role)
          AddUsage(allocation, std::max(open_usage.since, now_ - duration), now_, -1);
      }
    }
    std::erase_if(sums_, [](const auto& sum) { return sum.second == 0; });
    workload_.audited().Restart(-duration);
  }

  const DailySums& sums() const { return sums_; }
  const std::map<Uid, Time>& end_times() const { return end_times_; }

 private:
  void AddUsage(const AllocationView& allocation, Time from, Time until, int sign) {
    if (from >= until) return;
    const Time midnight = ToDay(from) + std::chrono::days(1);
    for (const Resource& entry : allocation.resources) {
      if (!IsComparedResource(entry.kind.name())) continue;
      sums_[{ToDay(from), allocation.role, entry.kind.name()}] +=
          ResourceTime::Product(entry.value.GetAmount().thousandths()) * sign *
          (std::min(until, midnight) - from).count();
    }
    AddUsage(allocation, midnight, until, sign);
  }

  RandomWorkload& workload_;
  Time now_;
  std::vector<AllocationView> running_allocations_;
  DailySums sums_;
  std::map<Uid, Time> end_times_;
};

DailySums ListDailySums(const Allocator& allocator) {
  DailySums sums;
  for (const UsageRow& row :
       testing::ListAllUsage(allocator, {.span = UsageQuery::Span::kEachDay})) {
    for (const auto& [name, product] : row.used) {
      if (IsComparedResource(name)) sums[{*row.day, row.account.role, name}] += product;
    }
  }
  return sums;
}

void RunAccountingStep(RandomWorkload& workload, UsageOracle& oracle, int step) {
  if (step == 0)
    return workload.audited().AdvanceTime(std::chrono::hours(48) - std::chrono::minutes(5));
  if (step == 30)
    return oracle.RestartWithEarlierClock(std::chrono::minutes(workload.random().Pick({1, 7, 60})));
  if (step == 45)
    return workload.audited().Restart(std::chrono::minutes(workload.random().Pick({1, 60})));
  if (workload.random().SampleOneIn(8)) return workload.RestartOrFailOver();
  step % 3 == 0 ? workload.RunUntilIdle() : workload.RunRandomAction();
}

TEST(AccountingPropertyTest, UsageMatchesAllocationsAcrossRestartsMidnightAndClockChanges) {
  size_t ended_count = 0;
  std::set<Day> days;
  testing::ForEachSeed(12, [&](uint64_t seed) {
    RandomWorkload workload(seed, {.timed = true, .hardware = seed % 2 == 0, .once = true});
    UsageOracle oracle(workload);
    for (int step = 0; step < 70; ++step) {
      RunAccountingStep(workload, oracle, step);
      oracle.SampleAllocations();
      ASSERT_TRUE(ListDailySums(workload.allocator()) == oracle.sums()) << workload.log();
    }
    std::map<Uid, Time> history;
    for (const HistoryEntry& entry : testing::ListAllHistory(workload.allocator())) {
      EXPECT_TRUE(!entry.HasStarted() || history.emplace(entry.uid, entry.ended).second);
    }
    EXPECT_TRUE(history == oracle.end_times()) << workload.log();
    ended_count += history.size();
    for (const auto& [key, sum] : oracle.sums()) days.insert(std::get<Day>(key));
  });
  EXPECT_GT(ended_count, 0U);
  EXPECT_EQ(days.size(), 3U);
}

}  // namespace
}  // namespace allot::reference
