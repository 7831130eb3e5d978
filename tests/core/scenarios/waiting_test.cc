// Tests of waiting demands: their states, pending reasons and start order.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class WaitingDemandTest : public ScenarioTest {
 protected:
  void SetTwoLendingRoles() {
    for (const char* team : {"a", "b"})
      SetRole(team, {.guarantee = MakeQuantities("gpus:2"), .lend = true});
  }

  void SetNamedDemand(const std::string& framework, const std::string& id, const std::string& unit,
                      uint32_t count = 1, int32_t priority = 0) {
    RequireOk(allocator().SetDemand(MakeCaller(framework), DemandId(id),
                                    {.role = *GetFramework(framework).spec.roles.begin(),
                                     .unit = MakeResources(unit),
                                     .count = count,
                                     .priority = priority,
                                     .auto_accept = true}));
  }

  std::vector<AllocationView> ListDemandAllocations(const std::string& framework,
                                                    const std::string& demand) {
    return ListAllAllocations(allocator(),
                              {.framework = FrameworkId(framework), .demand = DemandId(demand)});
  }
};

TEST_F(WaitingDemandTest, InfeasibleDemandDoesNotDelayOtherDemands) {
  AddAgent("n", "gpus:2");
  AddFramework("f", "r", {.on_demand = true});
  SetNamedDemand("f", "d", "gpus:4");
  RunUntilIdle();
  SetNamedDemand("f", "small", "gpus:1");
  EXPECT_EQ(RunCycle(), "f@n gpus:1");
  EXPECT_EQ(GetDemand("f").state, DemandState::kInfeasible);
}

TEST_F(WaitingDemandTest, InfeasibleDemandDoesNotRevokeLentQuota) {
  AddAgent("n", "gpus:4");
  SetTwoLendingRoles();
  SetDemand("a", "a", "gpus:40", 1);
  SetDemand("b", "b", "gpus:3", 1);
  EXPECT_EQ(RunCycle(), "b@n gpus:3");
}

TEST_F(WaitingDemandTest, LendersAboveTheirGuaranteesDoNotDeadlock) {
  SetTwoLendingRoles();
  SetDemand("b", "b", "gpus:3", 1);
  SetDemand("a", "a", "gpus:3", 1);
  RunUntilIdle();
  AddAgent("n", "gpus:4");
  EXPECT_EQ(RunCycle(), "b@n gpus:3");
}

TEST_F(WaitingDemandTest, LendersOfComplementaryResourcesDoNotDeadlock) {
  SetRole("a", {.guarantee = MakeQuantities("cpus:4"), .lend = true});
  SetRole("b", {.guarantee = MakeQuantities("gpus:4"), .lend = true});
  SetDemand("a", "a", "cpus:4;gpus:1", 1);
  SetDemand("b", "b", "cpus:1;gpus:4", 1);
  AddAgent("n", "cpus:4;gpus:4");
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("a") + CountAllocations("b"), 1);
}

TEST_F(WaitingDemandTest, ReplacesLostGangMemberWithSameIndex) {
  for (const char* id : {"n1", "n2", "n3"}) AddAgent(id, "gpus:1");
  SetDemand("f", "r", "gpus:1", 3, {.gang = 3, .auto_accept = true});
  RunUntilIdle();
  const auto get_member_on_n2 = [&] {
    return ListAllAllocations(allocator(), {.agent = AgentId("n2")}).at(0).member;
  };
  const GangMember lost = get_member_on_n2();
  RequireOk(allocator().DrainAgent({.id = AgentId("n2")}));
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(GetDemand("f").waiting, 1);
  EXPECT_EQ(GetRole("r").waiting, MakeQuantities("gpus:1"));
  EXPECT_EQ(allocator().GetCluster().waiting_units, 1);
  audited().Restart();
  RequireOk(allocator().DrainAgent({.id = AgentId("n2"), .cancel = true}));
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("f"), 3);
  EXPECT_NE(lost.gang, Uid{});
  EXPECT_EQ(get_member_on_n2(), lost);
}

TEST_F(WaitingDemandTest, AcceptsSpecWhoseCountWasLoweredBelowGangSize) {
  AddAgent("n", "gpus:2");
  SetDemand("f", "r", "gpus:1", 2, {.gang = 2, .auto_accept = true});
  RunUntilIdle();
  RequireOk(allocator().Release(
      MakeCaller("f"), {.id = ListDemandAllocations("f", "d").at(0).id, .lower_count = true}));
  DemandSpec spec = GetDemand("f").spec;
  spec.priority = 3;
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), DemandId("d"), spec)), "changed");
  EXPECT_EQ(GetDemand("f").spec.priority, 3);
  EXPECT_EQ(RunCycle(), "");
}

TEST_F(WaitingDemandTest, RepeatedlyOvertakenGangGetsHoldAndStarts) {
  options().hold_after = 60s;
  AddAgent("n", "gpus:4");
  SetDemand("run-0", "r", "gpus:1", 1);
  RunUntilIdle();
  SetDemand("gang", "r", "gpus:1", 4, {.gang = 4, .auto_accept = true});
  for (int i = 1; i <= 4; ++i) {
    AdvanceTime(30s);
    SetDemand(absl::StrCat("run-", i), "r", "gpus:1", 1);
    RunUntilIdle();
    RequireOk(allocator().RemoveFramework(MakeCaller(absl::StrCat("run-", i - 1))));
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("gang"), 4);
}

TEST_F(WaitingDemandTest, LowestRankedLargeDemandStartsAfterMaxWait) {
  options().hold_after = 60s;
  AddAgentWithAttributes("elsewhere", "gpus:8", {});
  SetDemand("colleague", "team", "gpus:8", 1);
  RunUntilIdle();
  AddAgent("n", "gpus:4");
  SetDemand("small", "other", "gpus:1", 1'000);
  RunUntilIdle();
  SetDemand("large", "team", "gpus:4", 1, {.agent = AgentId("n"), .auto_accept = true});
  // `large` ranks last, so no lower-ranked demand starts before it, and only `max_wait` triggers
  // its hold.
  for (int hour = 0; hour < 30 && CountAllocations("large") == 0; ++hour) {
    AdvanceTime(1h);
    RunUntilIdle();
    ReleaseOldestAllocation("small");
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("large"), 1);
}

TEST_F(WaitingDemandTest, HoldAccumulatesHeadroomUnderLimit) {
  options().hold_after = 60s;
  AddAgent("n", "gpus:16");
  SetRole("r", {.limit = MakeLimits("gpus:4")});
  AddFramework("f", "r", {.on_demand = true});
  SetNamedDemand("f", "small", "gpus:1", 1'000, 1);
  RunUntilIdle();
  SetNamedDemand("f", "d", "gpus:3", 1, 9);
  RunUntilIdle();
  EXPECT_EQ(GetDemand("f").state, DemandState::kWaitingForQuota);
  for (int i = 0; i < 4; ++i) {
    AdvanceTime(1min);
    ReleaseAllocation("f", ListDemandAllocations("f", "small").at(0).id.str());
    RunUntilIdle();
  }
  EXPECT_THAT(ListDemandAllocations("f", "d"), SizeIs(1));
}

TEST_F(WaitingDemandTest, ExcludesDrainedAgentFromHeadroom) {
  AddAgent("n1", "cpus:6");
  AddAgent("n2", "cpus:6");
  RequireOk(allocator().DrainAgent({.id = AgentId("n2")}));
  SetRole("owed", {.guarantee = MakeQuantities("cpus:4")});
  SetDemand("greedy", "greedy", "cpus:1", 12);
  RunUntilIdle();
  AddFramework("owed", "owed");
  EXPECT_EQ(RunCycle(), "owed@n1 cpus:4");
  SetRole("owed", {.guarantee = MakeQuantities("cpus:7")});
  EXPECT_EQ(allocator().GetCluster().shortfall, MakeQuantities("cpus:1"));
}

TEST_F(WaitingDemandTest, SelectsNamedItemFromRoleReservation) {
  AddAgent("n", "ports(proxy):[443-443]");
  SetDemand("f", "proxy", "ports:[443]", 1);
  EXPECT_EQ(RunCycle(), "f@n ports(proxy):[443-443]");
}

TEST_F(WaitingDemandTest, EqualDemandsStartInArrivalOrderAcrossRestarts) {
  AddAgent("n", "gpus:1");
  const std::vector<std::pair<std::string, std::string>> runs = {
      {"run-9", "z"}, {"run-80", "z"}, {"run-700", "y"}, {"run-6", "z"}, {"run-50", "x"}};
  for (const auto& [run, role] : runs) {
    SetDemand(run, role, "gpus:1", 1);
    RunUntilIdle();
    AdvanceTime(1s);
  }
  const std::optional<Time> waiting_since = GetDemand("run-50").waiting_since;
  for (const auto& [run, role] : runs) {
    ASSERT_EQ(CountAllocations(run), 1) << run;
    if (run == "run-50") break;
    audited().Restart();
    EXPECT_EQ(GetDemand("run-50").waiting_since, waiting_since);
    RequireOk(allocator().RemoveFramework(MakeCaller(run)));
    RunUntilIdle();
  }
}

TEST_F(WaitingDemandTest, ExplainReportsLimitWhenAgentIsAlsoFull) {
  AddAgent("n", "cpus:8");
  SetRole("r", {.limit = MakeLimits("cpus:8")});
  SetDemand("f", "r", "cpus:4", 100);
  RunUntilIdle();
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("now: it is blocked by the limit on `r`"));
  EXPECT_EQ(GetDemand("f").state, DemandState::kWaitingForQuota);
}

TEST_F(WaitingDemandTest, CountsOnlyDemandWithinLimitAsWaitingForCapacity) {
  AddAgent("n", "cpus:8");
  SetRole("r", {.limit = MakeLimits("cpus:32")});
  SetDemand("f", "r", "cpus:8", 53);
  SetDemand("huge", "other", "cpus:9", 2);
  SetDemand("asleep", "other", "cpus:1", 5);
  RequireOk(allocator().Suppress(MakeCaller("asleep"), {}));
  RunUntilIdle();
  EXPECT_EQ(GetDemand("f").state, DemandState::kWaitingForCapacity);
  EXPECT_EQ(GetDemand("asleep").state, DemandState::kWaitingForFramework);
  EXPECT_EQ(GetRole("r").waiting, MakeQuantities("cpus:416"));
  const WaitingQuantities waiting = allocator().GetCluster().waiting_for;
  EXPECT_EQ(waiting.capacity, MakeQuantities("cpus:24"));
  EXPECT_EQ(waiting.quota, MakeQuantities("cpus:392"));
  EXPECT_EQ(waiting.infeasible, MakeQuantities("cpus:18"));
  EXPECT_EQ(waiting.framework, MakeQuantities("cpus:5"));
}

TEST_F(WaitingDemandTest, CountsDemandBlockedByHeadroomOrBeyondHoldAsWaitingForCapacity) {
  options().hold_after = 60s;
  AddAgent("n", "gpus:4;cpus:4");
  SetRole("idle", {.guarantee = MakeQuantities("cpus:2")});
  SetDemand("barred", "barred", "cpus:1", 4);
  SetDemand("small", "small", "gpus:1", 100);
  RunUntilIdle();
  SetDemand("large", "large", "gpus:4", 1);
  for (int i = 0; i < 2; ++i) {
    AdvanceTime(1min);
    ReleaseOldestAllocation("small");
    RunUntilIdle();
  }
  EXPECT_EQ(GetDemand("barred").state, DemandState::kWaitingForQuota);
  EXPECT_EQ(GetRole("barred").waiting_for.capacity, MakeQuantities("cpus:2"));
  EXPECT_EQ(GetRole("small").waiting_for.hold, MakeQuantities("gpus:1"));
  EXPECT_EQ(GetRole("small").waiting_for.capacity, MakeQuantities("gpus:96"));
}

}  // namespace
}  // namespace allot::testing
