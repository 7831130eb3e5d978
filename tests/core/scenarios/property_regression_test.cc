// Minimal regression tests for bugs that the property tests found.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using ExplainWithPlannedStartTest = ScenarioTest;

TEST_F(ExplainWithPlannedStartTest, CountsReservedQuotaImmediatelyAfterRestart) {
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:2");
  SetRole("team", {.limit = MakeLimits("gpus:4")});
  SetDemand("running", "team", "gpus:2", 1,
            {.agent = AgentId("n1"), .auto_accept = true, .duration = 1h});
  RunUntilIdle();
  SetDemand("gang", "team", "gpus:4", 1);
  RunUntilIdle();
  SetDemand("endless", "team", "gpus:2", 1);
  audited().Restart();
  EXPECT_FALSE(ExplainFramework("endless").would_be_offered);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("endless"), 0);
}

TEST_F(ExplainWithPlannedStartTest, DoesNotCountRevokedLentQuotaTwice) {
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:3");
  SetDemand("running", "other", "gpus:1", 1,
            {.agent = AgentId("n1"), .auto_accept = true, .duration = 1h});
  RunUntilIdle();
  SetRole("team", {.guarantee = MakeQuantities("gpus:3"), .lend = true});
  SetDemand("gang", "team", "gpus:4", 1);
  RunUntilIdle();
  SetDemand("endless", "other", "gpus:3", 1, {.agent = AgentId("n1"), .auto_accept = true});
  RunUntilIdle();
  ASSERT_TRUE(GetDemand("gang").hold.value().planned_start.has_value());
  ASSERT_FALSE(ExplainFramework("endless").would_be_offered);
  SetDemand("small", "team", "gpus:1", 3);
  EXPECT_TRUE(ExplainFramework("small").would_be_offered);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("small"), 3);
}

// The equal demands `first` and `second` have starvation holds on different agents. `blocker2` uses
// the agent of `second`, which becomes available first.
class EqualDemandHoldTest : public ScenarioTest {
 protected:
  void SetUp() override {
    options().hold_after = 1min;
    options().max_wait = 1h;
    for (const char* number : {"1", "2"}) {
      const std::string agent = absl::StrCat("n", number);
      const std::string blocker = absl::StrCat("blocker", number);
      AddAgent(agent, "cpus:2");
      SetDemand(blocker, blocker, "cpus:1", 1, {.agent = AgentId(agent), .auto_accept = true});
    }
    RunUntilIdle();
    SetDemand("first", "team", "cpus:2", 1);
    SetDemand("second", "team", "cpus:2", 1);
    RunUntilIdle();
    AdvanceTime(1h);
    RunUntilIdle();
    ASSERT_THAT(GetDemand("second").hold.value().agents, ElementsAre(AgentId("n2")));
  }

  void FinishBlockerAndExpectArrivalOrder() {
    RequireOk(allocator().RemoveFramework(MakeCaller("blocker2")));
    RunUntilIdle();
    EXPECT_EQ(CountAllocations("first"), 1);
    EXPECT_EQ(CountAllocations("second"), 0);
  }
};

TEST_F(EqualDemandHoldTest, AssignsPlannedStartToEarlierDemand) {
  const AllocationView blocker =
      ListAllAllocations(allocator(), {.framework = FrameworkId("blocker2")}).at(0);
  RequireOk(
      allocator().UpdateAllocation(MakeCaller("blocker2"), {.id = blocker.id, .duration = 2h}));
  RunUntilIdle();
  EXPECT_TRUE(GetDemand("first").hold.value().planned_start.has_value());
  FinishBlockerAndExpectArrivalOrder();
}

TEST_F(EqualDemandHoldTest, TransfersClaimToEarlierDemand) {
  SetRole("blocker1", {.guarantee = MakeQuantities("cpus:1")});
  SetRole("team", {.guarantee = MakeQuantities("cpus:2")});
  RunUntilIdle();
  ASSERT_THAT(ListNoticedAllocations(), ElementsAre(HasSubstr("blocker2/")));
  FinishBlockerAndExpectArrivalOrder();
}

using StarvationTest = ScenarioTest;

TEST_F(StarvationTest, GangWaitsWhileAnotherRoleUsesItsGuarantee) {
  options().hold_after = 1min;
  options().max_wait = 1h;
  AddAgent("n", "gpus:4");
  SetRole("owner", {.guarantee = MakeQuantities("gpus:1"), .lend = true});
  SetDemand("owner", "owner", "gpus:1", 1);
  SetDemand("gang", "borrower", "gpus:4", 1);
  for (int round = 0; round < 10; ++round) {
    RunUntilIdle();
    ASSERT_EQ(CountAllocations("gang"), 0);
    AdvanceTime(20min);
    RunUntilIdle();
    ReleaseOldestAllocation("owner");
  }
  RequireOk(allocator().RemoveFramework(MakeCaller("owner")));
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("gang"), 1);
}

TEST_F(StarvationTest, HoldAvoidsModelGuaranteedToAnotherRole) {
  options().hold_after = 1min;
  options().max_wait = 1h;
  options().count_by = {{"gpus", "model"}};
  AddAgentWithAttributes("guaranteed", "gpus:4", {{"model", "A"}});
  AddAgentWithAttributes("busy", "gpus:4", {{"model", "B"}});
  SetRole("owner", {.guarantee = MakeQuantities("gpus/A:2")});
  SetDemand("small", "small", "gpus/B:2", 1);
  RunUntilIdle();
  SetDemand("gang", "gang", "gpus:4", 1);
  RunUntilIdle();
  AdvanceTime(1h);
  RunUntilIdle();
  EXPECT_THAT(GetDemand("gang").hold.value().agents, ElementsAre(AgentId("busy")));
}

using FilteredDemandTest = ScenarioTest;

TEST_F(FilteredDemandTest, OffersRevocableResourcesAfterDeclinedResourcesAreAllocated) {
  AddAgent("n", "cpus:1;cpus{REV}:1");
  SetDemand("declining", "a", "cpus:1", 1, {.revocable = true});
  ASSERT_EQ(RunCycle(), "declining@n cpus:1");
  DeclineOffer("declining", 1h);
  AddFramework("open", "b");
  RunUntilIdle();
  EXPECT_EQ(GetOldestOffer("open").resources, MakeResources("cpus:1"));
  EXPECT_EQ(GetOldestOffer("declining").resources, MakeResources("cpus{REV}:1"));
}

using OvercommittedLenderTest = ScenarioTest;

TEST_F(OvercommittedLenderTest, RevokesLentQuotaForGangWithStarvationHold) {
  options().hold_after = 1min;
  options().max_wait = 10min;
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:1");
  SetRole("owner", {.guarantee = MakeQuantities("gpus:3")});
  SetRole("lender", {.guarantee = MakeQuantities("gpus:3"), .lend = true});
  SetDemand("small", "lender", "gpus:1", 1, {.agent = AgentId("n2"), .auto_accept = true});
  RunUntilIdle();
  SetDemand("large", "lender", "gpus:3", 1);
  RunUntilIdle();
  for (const Duration step : {Duration(10min), Duration(2min)}) {
    AdvanceTime(step);
    RunUntilIdle();
  }
  ASSERT_TRUE(GetDemand("large").hold.has_value());
  RequireOk(allocator().RemoveFramework(MakeCaller("small")));
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("large"), 1);
}

using ClaimWithOverdueVictimTest = ScenarioTest;

TEST_F(ClaimWithOverdueVictimTest, DoesNotMoveUnitToAgentClaimedByAnotherUnit) {
  AddAgent("n1", "cpus:4;gpus:1");
  AddAgent("n2", "cpus:1;gpus:1");
  SetRole("owner", {.guarantee = MakeQuantities("gpus:1"), .lend = true});
  SetDemand("overdue", "other", "cpus:1", 1, {.agent = AgentId("n1"), .auto_accept = true});
  SetDemand("borrower", "other", "gpus:1", 1, {.agent = AgentId("n2"), .auto_accept = true});
  RunUntilIdle();
  SetDemand("earlier", "owner", "cpus:4;gpus:1", 1);
  RunUntilIdle();
  AdvanceTime(1h);
  RequireOk(allocator().RemoveFramework(MakeCaller("earlier")));
  SetDemand(
      "gang", "owner", "", 2,
      {.gang = 2,
       .auto_accept = true,
       .parts = {{"driver", MakeResources("cpus:4")}, {"worker", MakeResources("cpus:1;gpus:1")}}});
  RunUntilIdle();
  EXPECT_THAT(GetDemand("gang").hold.value().agents, ElementsAre(AgentId("n1"), AgentId("n2")));
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(2));
}

using WeightedShareTest = ScenarioTest;

// 1/11 and (3/11)/3 differ as doubles.
TEST_F(WeightedShareTest, MathematicallyEqualSharesTie) {
  SetRole("a", {.weight = 3});
  SetRole("d", {.weight = 3});
  for (const char* role : {"a", "b", "c", "d"}) AddFramework(role, role);
  AddAgent("n", "cpus:11",
           {MakeRunningAllocation("a", "t", "cpus:3"), MakeRunningAllocation("b", "t", "cpus:1"),
            MakeRunningAllocation("c", "t", "cpus:1"), MakeRunningAllocation("d", "t", "cpus:3")});
  EXPECT_EQ(FormatRanking(), "a b c d");
}

}  // namespace
}  // namespace allot::testing
