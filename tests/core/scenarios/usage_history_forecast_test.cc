// Tests of decayed fair share, usage accounting, history and forecasts.

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "allot/core/simulation/forecast.h"
#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class HalfLifeTest : public ScenarioTest {
 protected:
  // Framework `hog` uses the whole cluster for an hour, and then submits a new demand before `idle`
  // does.
  void UseClusterThenSubmitBoth() {
    AddAgent("n", "gpus:4");
    SetDemand("hog", "a", "gpus:4", 1);
    RunUntilIdle();
    AdvanceTime(1h);
    RequireOk(allocator().RemoveFramework(MakeCaller("hog")));
    SetDemand("hog", "a", "gpus:4", 1);
    SetDemand("idle", "b", "gpus:4", 1);
  }
};

TEST_F(HalfLifeTest, IgnoresPastUsageWithoutHalfLife) {
  UseClusterThenSubmitBoth();
  EXPECT_EQ(GetRole("a").average_share, std::nullopt);
  EXPECT_EQ(RunCycle(), "hog@n gpus:4");
}

TEST_F(HalfLifeTest, RanksUnusedRoleFirstAcrossRestartAndFailover) {
  options().usage_half_life = 1h;
  UseClusterThenSubmitBoth();
  audited().Restart();
  audited().FailOver();
  EXPECT_EQ(GetRole("a").average_share, 0.5);
  EXPECT_THAT(ExplainFramework("hog").summary,
              HasSubstr("`b` ranks higher because of past usage: it has averaged "
                        "0% of the cluster, and `a` 50%"));
  EXPECT_THAT(ExplainFramework("idle").gates, IsEmpty());
  EXPECT_EQ(RunCycle(), "idle@n gpus:4");
  AdvanceTime(1h);
  EXPECT_EQ(GetRole("a").average_share, 0.25);
}

TEST_F(HalfLifeTest, RanksUnusedRoleFirstUnderHdrf) {
  options().policy = "hdrf";
  options().usage_half_life = 1h;
  UseClusterThenSubmitBoth();
  EXPECT_EQ(RunCycle(), "idle@n gpus:4");
}

TEST_F(HalfLifeTest, PastUsageDoesNotAffectGuarantee) {
  options().usage_half_life = 1h;
  SetRole("a", {.guarantee = MakeQuantities("gpus:4"), .lend = true});
  UseClusterThenSubmitBoth();
  EXPECT_EQ(RunCycle(), "hog@n gpus:4");
}

TEST_F(HalfLifeTest, ErasesDecayedAveragesOfRemovedRoles) {
  options().usage_half_life = 1min;
  AddAgent("n", "gpus:4");
  for (const std::string name : {"old", "new"}) {
    AdvanceTime(1h);
    SetDemand(name, name, "gpus:4", 1);
    RunUntilIdle();
    AdvanceTime(1min);
    EXPECT_EQ(AuditResult(allocator().RemoveFramework(MakeCaller(name))), "changed");
  }
  for (const DecayedUsageRecord& record : audited().ReadRecords().decayed_usage)
    EXPECT_EQ(record.key.role.str(), "new");
  EXPECT_THAT(audited().ReadRecords().decayed_usage, SizeIs(2));
}

class UsageTest : public ScenarioTest {
 protected:
  // Returns each usage row as "[DAY ]ROLE USER NAME:HOURS...".
  std::vector<std::string> FormatUsageRows(const UsageQuery& query = {}) {
    std::vector<std::string> rows;
    for (const auto& [account, day, used] : ListAllUsage(allocator(), query)) {
      std::string& row = rows.emplace_back();
      if (day) absl::StrAppend(&row, day->time_since_epoch().count(), " ");
      absl::StrAppend(&row, account.role.str(), " ", account.user);
      for (const auto& [name, product] : used)
        absl::StrAppend(&row, " ", name, ":", ResourceTime::ToSeconds(product) / 3600);
    }
    return rows;
  }

  void StartUnit(const std::string& framework, const std::string& role, const std::string& unit) {
    SetDemand(framework, role, unit, 1);
    RunUntilIdle();
  }
};

TEST_F(UsageTest, CountsByModelAndTracksOwnerAndModelChanges) {
  options().count_by = {{"gpus", "model"}};
  AddAgentWithAttributes("n", "cpus:2;gpus:2", {{"model", "A10"}});
  StartUnit("allot-jobs/ann", "ml", "cpus:0.5");
  StartUnit("f", "ml/x", "gpus:2");
  AdvanceTime(1h);
  EXPECT_EQ(AuditResult(allocator().UpdateFramework(MakeCaller("f"), {.owner = "bob"})), "changed");
  AdvanceTime(2h);
  EXPECT_EQ(AuditResult(allocator().UpdateAgent(
                {.id = AgentId("n"), .attributes = Labels{{"model", "T4"}}})),
            "changed");
  AdvanceTime(1h);
  audited().FailOver();
  EXPECT_THAT(FormatUsageRows(), ElementsAre("ml ann cpus:2", "ml/x  gpus:2 gpus/A10:2",
                                             "ml/x bob gpus:6 gpus/A10:4 gpus/T4:2"));
  EXPECT_THAT(FormatUsageRows({.role = MakeRole("ml/x"), .user = "bob"}), SizeIs(1));

  AdvanceTime(30min);
  EXPECT_THAT(FormatUsageRows({.span = UsageQuery::Span::kSinceResume}),
              ElementsAre("ml ann cpus:0.25", "ml/x bob gpus:1 gpus/T4:1"));
}

TEST_F(UsageTest, WritesNothingInSteadyStateAndExpiresOldDays) {
  options().keep_usage = 48h;
  AddAgent("n", "cpus:2");
  StartUnit("f", "a", "cpus:1");
  AdvanceTime(30h);
  EXPECT_THAT(audited().ReadRecords().usage, IsEmpty());
  StartUnit("g", "a", "cpus:1");
  EXPECT_EQ(AuditResult(allocator().RemoveFramework(MakeCaller("g"))), "changed");
  AdvanceTime(72h);
  RequireOk(allocator().RemoveFramework(MakeCaller("f")));
  audited().VerifyState();
  EXPECT_THAT(FormatUsageRows({.span = UsageQuery::Span::kEachDay}),
              ElementsAre("2 a  cpus:24", "3 a  cpus:24", "4 a  cpus:6"));
  EXPECT_THAT(audited().ReadRecords().usage, SizeIs(3));
  EXPECT_THAT(
      FormatUsageRows({.first = Day(std::chrono::days(3)), .last = Day(std::chrono::days(3))}),
      ElementsAre("a  cpus:24"));
}

TEST_F(UsageTest, AggregatesAccountsBeyondDailyLimit) {
  options().object_limits.max_accounts_per_day = 1;
  AddAgent("n", "cpus:3");
  for (const std::string name : {"a", "b", "c"}) StartUnit(name, name, "cpus:1");
  AdvanceTime(1h);
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n")})), "changed");
  EXPECT_THAT(FormatUsageRows(), ElementsAre("* (others) cpus:2", "a  cpus:1"));
}

TEST_F(UsageTest, PageTokenDoesNotExposeOtherUsers) {
  AddAgent("n", "cpus:2");
  for (const std::string user : {"ann", "bob"}) StartUnit("allot-jobs/" + user, "a", "cpus:1");
  AdvanceTime(1h);
  const UsagePage page = allocator().ListUsage({.user = "ann"}, std::nullopt, 1);
  EXPECT_THAT(page.items, SizeIs(1));
  EXPECT_FALSE(page.next);
}

TEST_F(UsageTest, ClockRollbackDoesNotDoubleCount) {
  AdvanceTime(5h);
  AddAgent("n", "cpus:1");
  StartUnit("f", "a", "cpus:1");
  AdvanceTime(2h);
  audited().Restart(-1h);
  AdvanceTime(1h);
  EXPECT_THAT(FormatUsageRows(), ElementsAre("a  cpus:2"));
}

class HistoryTest : public ScenarioTest {
 protected:
  void SubmitJob(const std::string& id, DemandSpec spec) {
    if (!allocator().FindFrameworkIdentity(FrameworkId("f")))
      AddFramework("f", "a", {.on_demand = true});
    spec.unit = MakeResources("cpus:1");
    spec.role = MakeRole("a");
    spec.auto_accept = true;
    spec.once = spec.once.value_or(RunOnce{.max_tries = 1});
    RequireOk(allocator().SetDemand(MakeCaller("f"), DemandId(id), spec));
    RunUntilIdle();
  }

  void EndOldestRun(const std::optional<RunOutcome>& outcome) {
    RequireOk(allocator().Release(
        MakeCaller("f"), {.id = ListAllAllocations(allocator()).at(0).id, .outcome = outcome}));
    RunUntilIdle();
  }
};

TEST_F(HistoryTest, RecordsWaitTimeRunTimeAndEnding) {
  AddAgent("n", "cpus:1");
  SubmitJob("array", {.count = 3, .labels = {{"name", "sweep"}}, .duration = 1h});
  SubmitJob("after", {.count = 2, .once = RunOnce{.after = {{DemandId("array")}}}});
  for (const int32_t exit_code : {0, 3}) {
    AdvanceTime(10min);
    EndOldestRun(RunOutcome{exit_code});
  }
  AdvanceTime(1h);
  EndOldestRun(RunOutcome{124});
  SubmitJob("cancelled", {.count = 2});
  RequireOk(allocator().CancelDemand(MakeCaller("f"), DemandId("cancelled")));
  EndOldestRun(std::nullopt);
  SubmitJob("asked", {});
  RequireOk(allocator().DrainAgent({.id = AgentId("n")}));
  EndOldestRun(RunOutcome{143});
  RequireOk(allocator().DrainAgent({.id = AgentId("n"), .cancel = true}));
  SubmitJob("lost", {});
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n")})), "changed");
  audited().FailOver();

  using enum Ending;
  std::vector<std::tuple<std::string, int, int, Ending, uint32_t>> actual;
  for (const HistoryEntry& entry : ListAllHistory(allocator())) {
    actual.emplace(actual.begin(), entry.demand.str() + entry.name, entry.wait_time / 1min,
                   entry.run_time / 1min, entry.ending, entry.unstarted_runs);
  }
  EXPECT_EQ(actual, (decltype(actual){{"arraysweep", 0, 10, kSucceeded, 0},
                                      {"arraysweep", 10, 10, kFailed, 0},
                                      {"arraysweep", 20, 60, kTimedOut, 0},
                                      {"after", 80, 0, kDependencyFailed, 2},
                                      {"cancelled", 0, 0, kCancelled, 0},
                                      {"cancelled", 0, 0, kCancelled, 1},
                                      {"asked", 0, 0, kReclaimed, 0},
                                      {"lost", 0, 0, kLost, 0}}));
}

TEST_F(HistoryTest, EnforcesEntryCountAndAgeLimits) {
  options().object_limits.max_history_entries = 300;
  options().keep_history = 1h;
  AddAgent("n", "cpus:700");
  SubmitJob("many", {.count = 700});
  EXPECT_EQ(AuditResult(allocator().RemoveFramework(MakeCaller("f"))), "changed");
  audited().Restart();
  const std::vector<HistoryEntry> entries = ListAllHistory(allocator());
  ASSERT_THAT(entries, SizeIs(300));
  EXPECT_EQ(entries.back().run.index, 400U);
  EXPECT_THAT(audited().ReadRecords().history, SizeIs(19));

  AdvanceTime(61min);
  EXPECT_THAT(ListAllHistory(allocator()), IsEmpty());
  SubmitJob("last", {});
  EndOldestRun(std::nullopt);
  EXPECT_THAT(audited().ReadRecords().history, SizeIs(1));
}

TEST_F(HistoryTest, EnforcesByteLimit) {
  options().object_limits.max_history_bytes = 4'000;
  AddAgent("n", "cpus:1");
  SubmitJob("many", {.count = 30});
  for (int i = 0; i < 30; ++i) EndOldestRun(RunOutcome{0, std::string(256, 'x')});
  EXPECT_THAT(ListAllHistory(allocator()).size(),
              ::testing::AllOf(::testing::Gt(2), ::testing::Lt(15)));
}

using ForecastTest = ScenarioTest;

TEST_F(ForecastTest, PredictsBackfillOfOfferedUnit) {
  options().offer_timeout = 30s;
  AddAgent("n", "gpus:4");
  SetDemand("held", "a", "gpus:2", 1, {.auto_accept = true, .duration = 2h});
  RunUntilIdle();
  SetDemand("gang", "b", "gpus:4", 1, {.auto_accept = true, .duration = 1h});
  RunUntilIdle();
  SetDemand("short", "c", "gpus:2", 1, {.duration = 10min});

  const simulation::AllocatorSnapshot snapshot{
      options(), audited().now(), {audited().ReadRecords()}};
  Allocator copy = RequireOk(simulation::CreateAllocatorFromSnapshot(snapshot));
  const simulation::Forecast forecast = simulation::RunForecast(copy, snapshot, {});
  EXPECT_EQ(forecast.starts.at(0).time, audited().now() + 2h);
  EXPECT_EQ(forecast.starts.at(1).time, audited().now());
  EXPECT_EQ(RunCycle(), "short@n gpus:2");
}

TEST_F(ForecastTest, PredictsLenderStartWhenBlockingHoldStalls) {
  options().hold_after = 1min;
  options().max_wait = 10min;
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:2");
  SetRole("owner", {.guarantee = MakeQuantities("gpus:1")});
  SetRole("busy", {.guarantee = MakeQuantities("gpus:4"), .lend = true});
  SetRole("lender", {.guarantee = MakeQuantities("gpus:2"), .lend = true});
  for (const char* agent : {"n1", "n2"})
    SetDemand(agent, "busy", "gpus:2", 1, {.agent = AgentId(agent), .auto_accept = true});
  SetDemand("large", "lender", "gpus:3", 1);
  RunUntilIdle();
  AdvanceTime(10min);
  RunUntilIdle();
  SetDemand("small", "lender", "gpus:2", 1);
  RunUntilIdle();
  ASSERT_EQ(GetDemand("small").state, DemandState::kWaitingForQuota);

  const simulation::AllocatorSnapshot snapshot{
      options(), audited().now(), {audited().ReadRecords()}};
  Allocator copy = RequireOk(simulation::CreateAllocatorFromSnapshot(snapshot));
  EXPECT_EQ(simulation::RunForecast(copy, snapshot, {}).starts.at(1).time, audited().now() + 10min);
  AdvanceTime(10min);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("small"), 1);
}

}  // namespace
}  // namespace allot::testing
