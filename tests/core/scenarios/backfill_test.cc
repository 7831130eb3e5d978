// Tests of planned starts and backfill.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class BackfillTest : public ScenarioTest {
 protected:
  // Submits one gang for `framework` and runs until idle. An empty `role` defaults to the
  // framework's name. Returns whether the gang started.
  bool SubmitGang(const std::string& framework, const std::string& unit, Duration duration,
                  DemandSpec spec = {}, const std::string& role = "") {
    spec.auto_accept = true;
    spec.duration = duration;
    SetDemand(framework, role.empty() ? framework : role, unit, spec.gang, spec);
    RunUntilIdle();
    return CountAllocations(framework) > 0;
  }
  void RemoveFramework(const std::string& framework) {
    RequireOk(allocator().RemoveFramework(MakeCaller(framework)));
    audited().VerifyState();
    RunUntilIdle();
  }
  std::optional<Time> GetPlannedStart(const std::string& framework) {
    const std::optional<HoldView> hold = GetDemand(framework).hold;
    return hold ? hold->planned_start : std::nullopt;
  }
};

TEST_F(BackfillTest, BackfillsOnlyWorkThatEndsBeforePlannedStart) {
  AddAgent("n", "gpus:{0,1,2,3}");
  SubmitGang("running", "gpus:2", 1h);
  EXPECT_FALSE(SubmitGang("gang", "gpus:1", {}, {.gang = 4}));
  EXPECT_EQ(GetPlannedStart("gang"), Time(1h));
  EXPECT_THAT(ExplainFramework("gang").summary, HasSubstr("planned to start on 1 agent in 1h"));
  audited().Restart();
  EXPECT_FALSE(SubmitGang("long", "gpus:2", 1h + 1s));
  EXPECT_FALSE(SubmitGang("endless", "gpus:2", {}));
  EXPECT_EQ(GetDemand("long").state, DemandState::kBehindHold);
  EXPECT_THAT(ExplainFramework("long").summary,
              HasSubstr("before the planned start of demand `d` of `gang`"));
  EXPECT_TRUE(SubmitGang("short", "gpus:2", 1h));
  AdvanceTime(1h);
  RemoveFramework("running");
  RemoveFramework("short");
  EXPECT_EQ(CountAllocations("gang"), 4U);
}

TEST_F(BackfillTest, GrantsSurplusResourcesWithoutTimeLimit) {
  AddAgent("n", "gpus:{0,1,2,3,4,5}");
  SubmitGang("running", "gpus:3", 1h);
  SubmitGang("big", "gpus:4", 1h);
  EXPECT_TRUE(SubmitGang("endless", "gpus:1", {}));
  AddFramework("open", "r");
  EXPECT_EQ(RunCycle(), "open@n gpus:{4}");
  EXPECT_FALSE(SubmitGang("other", "gpus:1", {}));
  EXPECT_EQ(GetPlannedStart("big"), Time(1h));
}

TEST_F(BackfillTest, MovesPlannedStartToFreeAgentForPinnedUnit) {
  for (const std::string agent : {"a", "b"}) {
    AddAgent(agent, "gpus:4");
    SubmitGang("on-" + agent, "gpus:2", 1h, {.agent = AgentId(agent)});
  }
  SubmitGang("big", "gpus:4", 1h);
  EXPECT_THAT(GetDemand("big").hold->agents, ElementsAre(AgentId("a")));
  EXPECT_TRUE(SubmitGang("first", "gpus:2", {}, {.agent = AgentId("a")}));
  EXPECT_FALSE(SubmitGang("second", "gpus:2", {}, {.agent = AgentId("b")}));
  EXPECT_EQ(GetPlannedStart("big"), Time(1h));
}

TEST_F(BackfillTest, ReservesQuotaHeadroomForPlannedStart) {
  AddAgent("a", "gpus:8");
  AddAgent("b", "gpus:8");
  SetRole("r", {.limit = MakeLimits("gpus:4")});
  SubmitGang("running", "gpus:2", 1h, {}, "r");
  SubmitGang("big", "gpus:4", 1h, {}, "r");
  EXPECT_EQ(GetPlannedStart("big"), Time(1h));
  EXPECT_FALSE(SubmitGang("long", "gpus:1", 2h, {}, "r"));
  EXPECT_TRUE(SubmitGang("short", "gpus:1", 30min, {}, "r"));
  EXPECT_TRUE(SubmitGang("elsewhere", "gpus:8", {}));
}

TEST_F(BackfillTest, IncludesOfferTimeoutInDuration) {
  options().offer_timeout = 30s;
  AddAgent("n", "gpus:4");
  SubmitGang("running", "gpus:2", 1h);
  SubmitGang("big", "gpus:4", 1h);
  SetDemand("tight", "r", "gpus:1", 1, {.duration = 1h - 29s});
  SetDemand("safe", "r", "gpus:1", 1, {.duration = 1h - 30s});
  EXPECT_EQ(RunCycle(), "safe@n gpus:1");
  AdvanceTime(29s);
  AcceptOffer("safe", "t");
  RunUntilIdle();
  EXPECT_EQ(GetPlannedStart("big"), Time(1h));
}

TEST_F(BackfillTest, MovesPlannedStartEarlierAndProtectsItFromHigherRanks) {
  options().hold_after = 1s;
  options().max_wait = 1min;
  AddAgent("n", "gpus:4");
  SubmitGang("first", "gpus:1", 1h, {}, "r");
  SubmitGang("second", "gpus:2", 3h, {}, "r");
  SubmitGang("big", "gpus:3", 1h, {}, "r");
  SubmitGang("newcomer", "gpus:4", 1h);
  AdvanceTime(20min);
  RunUntilIdle();
  EXPECT_EQ(GetPlannedStart("big"), Time(3h));
  EXPECT_FALSE(GetDemand("newcomer").hold);
  RemoveFramework("second");
  EXPECT_EQ(CountAllocations("big"), 1U);
  EXPECT_EQ(GetPlannedStart("newcomer"), Time(80min));
}

TEST_F(BackfillTest, FarFuturePlannedStartDoesNotBlockHoldsOnOtherAgents) {
  options().hold_after = 1s;
  options().max_wait = 1min;
  for (const std::string agent : {"a", "b"}) AddAgent(agent, "gpus:4");
  SubmitGang("slow", "gpus:1", 9000h, {.agent = AgentId("a")});
  SubmitGang("pinned", "gpus:4", 1h, {.agent = AgentId("a")});
  SubmitGang("small", "gpus:1", 1h, {.agent = AgentId("b")});
  SubmitGang("big", "gpus:4", 1h);
  AdvanceTime(1min);
  RunUntilIdle();
  EXPECT_EQ(GetPlannedStart("pinned"), Time(9000h));
  EXPECT_THAT(GetDemand("big").hold.value().agents, ElementsAre(AgentId("b")));
}

TEST_F(BackfillTest, WaitsOneMinuteForOverdueAllocation) {
  AddAgent("a", "gpus:4");
  AddAgent("b", "gpus:4");
  SubmitGang("stuck", "gpus:4", 1h);
  SubmitGang("punctual", "gpus:4", 2h);
  SubmitGang("big", "gpus:4", 1h);
  AdvanceTime(1h + 59s);
  RunUntilIdle();
  EXPECT_EQ(GetPlannedStart("big"), Time(1h));
  AdvanceTime(1s);
  RunUntilIdle();
  EXPECT_EQ(GetPlannedStart("big"), Time(2h));
}

TEST_F(BackfillTest, SkipsGangBlockedByWorkWithoutEndTime) {
  AddAgent("n", "gpus:4");
  SubmitGang("endless", "gpus:1", {});
  SubmitGang("timed", "gpus:2", 1h);
  SubmitGang("all", "gpus:4", 1h);
  SubmitGang("most", "gpus:3", 1h);
  EXPECT_EQ(GetPlannedStart("all"), std::nullopt);
  EXPECT_EQ(GetPlannedStart("most"), Time(1h));
}

TEST_F(BackfillTest, PreservesPlannedStartWhenEarlierGangOfSameDemandEnds) {
  AddAgent("n", "gpus:3");
  SetDemand("gangs", "r", "gpus:1", 4, {.gang = 2, .auto_accept = true, .duration = 1h});
  RunUntilIdle();
  SubmitGang("rival", "gpus:3", 1h);
  AdvanceTime(1h);
  ReleaseOldestAllocation("gangs");
  ReleaseOldestAllocation("gangs");
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("gangs"), 2U);
}

}  // namespace
}  // namespace allot::testing
