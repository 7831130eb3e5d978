#include "allot/core/resources/notation.h"
#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class ReclaimTest : public ScenarioTest {
 protected:
  // Adds a suppressed `framework`, and an agent of the same name that is filled by its one-CPU
  // allocations t0, t1, and so on.
  void AddFullAgent(const std::string& framework, int allocation_count) {
    AddFramework(framework, framework);
    RequireOk(allocator().Suppress(MakeCaller(framework), {}));
    std::vector<AdoptedAllocation> running;
    running.reserve(allocation_count);
    for (int i = 0; i < allocation_count; ++i) {
      running.push_back(MakeRunningAllocation(framework, absl::StrCat("t", i), "cpus:1"));
    }
    AddAgent(framework, absl::StrCat("cpus:", allocation_count), running);
  }

  void AddGuaranteedDemand(const std::string& role, uint32_t cpu_count) {
    SetRole(role, {.guarantee = MakeQuantities(absl::StrCat("cpus:", cpu_count))});
    SetDemand(role, role, "cpus:1", cpu_count);
  }

  uint64_t CountNoticesSent() { return allocator().GetCluster().counters.notices_sent; }
};

TEST_F(ReclaimTest, RoleAboveGuaranteeReclaimsNothing) {
  SetRole("A", {.guarantee = MakeQuantities("cpus:3")});
  AddAgent("n", "cpus:6");
  SetDemand("C", "C", "cpus:1", 1);
  SetDemand("A", "A", "cpus:1", 6);
  for (int i = 0; i < 5; ++i) {
    RunUntilIdle();
    AdvanceTime(10min);
  }
  EXPECT_EQ(CountAllocations("A"), 5);
  EXPECT_EQ(CountNoticesSent(), 0);
}

TEST_F(ReclaimTest, PreemptsNewestAllocationForOneCpuShortfall) {
  AddFullAgent("hog", 11);
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t10"));
  AdvanceTime(30s);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("hog"), 11);
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("owed"), 1);
  EXPECT_EQ(CountNoticesSent(), 1);
}

TEST_F(ReclaimTest, UnsatisfiableClaimsDoNotStarveLaterClaim) {
  AddFullAgent("hog", 2'000);
  SetRole("first", {.guarantee = MakeQuantities("cpus:30")});
  AddFramework("first", "first", {.on_demand = true});
  const DemandSpec infeasible_spec{.role = MakeRole("first"),
                                   .unit = MakeResources("cpus:1"),
                                   .agent = AgentId("gone"),
                                   .auto_accept = true};
  for (int i = 0; i < 30; ++i) {
    RequireOk(
        allocator().SetDemand(MakeCaller("first"), DemandId(absl::StrCat(i)), infeasible_spec));
  }
  AddGuaranteedDemand("later", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t1999"));
}

TEST_F(ReclaimTest, ClaimsOnceAgentMatchesConstraints) {
  AddFullAgent("hog", 3);
  SetRole("owed", {.guarantee = MakeQuantities("cpus:1")});
  SetDemand("owed", "owed", "cpus:1", 1,
            {.constraints = {{{"zone", AttributeTest::Op::kExists}}}, .auto_accept = true});
  RunUntilIdle();
  EXPECT_EQ(CountNoticesSent(), 0);
  RequireOk(allocator().UpdateAgent({.id = AgentId("hog"), .attributes = Labels{{"zone", "a"}}}));
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t2"));
}

TEST_F(ReclaimTest, RevokesLentQuotaRegardlessOfBorrowerWeight) {
  SetRole("A", {.guarantee = MakeQuantities("cpus:4"), .lend = true});
  SetRole("B", {.weight = 10'000'000});
  AddAgent("n", "cpus:4");
  SetDemand("B", "B", "cpus:1", 100);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("B"), 4);
  SetDemand("A", "A", "cpus:1", 4);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(4));
  while (!ListNoticedAllocations().empty()) {
    ReleaseOldestAllocation("B");
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("A"), 4);
  EXPECT_EQ(CountNoticesSent(), 4);
}

TEST_F(ReclaimTest, LendingAllowsLargeJobOnIdleCluster) {
  for (const char* id : {"n1", "n2", "n3"}) AddAgent(id, "gpus:8");
  for (const char* team : {"a", "b", "c", "d"})
    SetRole(team, {.guarantee = MakeQuantities("gpus:6")});
  SetDemand("job", "a", "gpus:8", 1);
  EXPECT_EQ(RunCycle(), "");
  for (const char* team : {"a", "b", "c", "d"}) SetRole(team, {.lend = true});
  RunCycle();
  EXPECT_EQ(CountAllocations("job"), 1);
}

TEST_F(ReclaimTest, RescindsOffersBeforeSendingNotices) {
  SetRole("owed", {.guarantee = MakeQuantities("cpus:1"), .lend = true});
  AddFramework("open", "open");
  AddAgent("n", "cpus:2", {MakeRunningAllocation("open", "t", "cpus:1")});
  RunCycle();
  SetDemand("owed", "owed", "cpus:1", 1);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("owed"), 1);
  EXPECT_EQ(CountNoticesSent(), 0);
}

TEST_F(ReclaimTest, NoVictimFallsBelowItsGuarantee) {
  AddFullAgent("big", 4);
  AddFullAgent("small", 2);
  SetRole("big", {.guarantee = MakeQuantities("cpus:3")});
  SetRole("small", {.guarantee = MakeQuantities("cpus:2")});
  AddGuaranteedDemand("owed", 3);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("big/t3"));
}

TEST_F(ReclaimTest, SelectsVictimsFromRoleFurthestAboveShare) {
  AddFullAgent("a", 2);
  AddFullAgent("b", 6);
  AddFullAgent("c", 2);
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("b/t5"));
}

TEST_F(ReclaimTest, PreemptsLowerPriorityBeforeNewest) {
  AddAgent("n", "cpus:2");
  AddFramework("hog", "hog", {.on_demand = true});
  for (const int32_t priority : {-100, 100}) {
    RequireOk(allocator().SetDemand(MakeCaller("hog"), DemandId(absl::StrCat("p", priority)),
                                    {.role = MakeRole("hog"),
                                     .unit = MakeResources("cpus:1"),
                                     .priority = priority,
                                     .auto_accept = true}));
    RunUntilIdle();
  }
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  const std::vector<AllocationView> noticed =
      ListAllAllocations(allocator(), {.noticed_only = true});
  ASSERT_THAT(noticed, SizeIs(1));
  EXPECT_EQ(noticed[0].demand.str(), "p-100");
}

TEST_F(ReclaimTest, UnusedMemoryGuaranteeDoesNotProtectBorrowedGpus) {
  AddAgent("n", "gpus:4;mem:64G");
  for (const char* team : {"a", "b"})
    SetRole(team, {.guarantee = MakeQuantities("gpus:2;mem:32G"), .lend = true});
  SetDemand("a", "a", "gpus:1;mem:2G", 4);
  RunUntilIdle();
  ASSERT_EQ(CountAllocations("a"), 4);
  SetDemand("b", "b", "gpus:1;mem:2G", 2);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(2));
}

TEST_F(ReclaimTest, OfferedGpusDoNotJustifyViolatingMemoryGuarantee) {
  SetRole("a", {.guarantee = MakeQuantities("gpus:1")});
  SetRole("b", {.guarantee = MakeQuantities("gpus:2;mem:8")});
  AddFramework("b", "b");
  RequireOk(allocator().Suppress(MakeCaller("b"), {}));
  AddAgent("n", "cpus:4;gpus:5;mem:64",
           {MakeRunningAllocation("b", "t0", "gpus:2"),
            MakeRunningAllocation("b", "t1", "cpus:4;gpus:1;mem:1")});
  AddAgent("no-cpus", "gpus:1");
  SetDemand("c", "c", "gpus:2", 1, {});
  ASSERT_EQ(RunCycle(), "c@n gpus:2");
  SetDemand("a", "a", "cpus:1;gpus:1", 1);
  for (int i = 0; i < 6; ++i) RunCycle();
  EXPECT_EQ(CountNoticesSent(), 0);
  EXPECT_EQ(allocator().GetCluster().counters.offers_made, 1);
}

TEST_F(ReclaimTest, PreemptsAndRestartsGangAtomically) {
  AddAgent("n", "gpus:4");
  SetRole("owed", {.guarantee = MakeQuantities("gpus:1"), .lend = true});
  SetDemand("gang", "gang", "gpus:1", 4, {.gang = 4, .auto_accept = true});
  RunUntilIdle();
  SetDemand("owed", "owed", "gpus:1", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(4));
  ReleaseOldestAllocation("gang");
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("owed"), 1);
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(3));
  ReleaseNoticedAllocations();
  RequireOk(allocator().RemoveFramework(MakeCaller("owed")));
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("gang"), 4);
}

TEST_F(ReclaimTest, CancelledDrainRetainsNoticeOfPartiallyReleasedGang) {
  AddAgent("n1", "cpus:1");
  AddAgent("n2", "cpus:1");
  SetDemand("gang", "gang", "cpus:1", 2, {.gang = 2, .auto_accept = true});
  RunUntilIdle();
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  ReleaseOldestAllocation("gang");
  EXPECT_EQ(GetDemand("gang").state, DemandState::kWaitingForFramework);
  const AgentId other = ListAllAllocations(allocator()).at(0).agent->id;
  RequireOk(allocator().DrainAgent({.id = other}));
  RequireOk(allocator().DrainAgent({.id = other, .cancel = true}));
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
}

TEST_F(ReclaimTest, RetainsClaimWhileFrameworkIsAtOfferLimit) {
  AddFullAgent("hog", 1);
  AddAgent("other", "mem:1");
  AddFramework("owed", "owed", {.on_demand = true, .max_offers = 1});
  SetRole("owed", {.guarantee = MakeQuantities("cpus:1")});
  SetDemand("owed", "owed", "cpus:1", 1, {});
  RunUntilIdle();
  RequireOk(allocator().SetDemand(MakeCaller("owed"), DemandId("small"),
                                  {.role = MakeRole("owed"), .unit = MakeResources("mem:1")}));
  RunUntilIdle();
  EXPECT_EQ(GetFramework("owed").offer_count, 1);
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
  EXPECT_EQ(CountNoticesSent(), 1);
}

TEST_F(ReclaimTest, SendsNoticesForAnyNumberOfClaims) {
  AddFullAgent("hog", 1'008);
  SetRole("many", {.guarantee = MakeQuantities("cpus:1000")});
  AddFramework("many", "many", {.on_demand = true});
  for (int i = 0; i < 1'000; ++i) {
    RequireOk(allocator().SetDemand(
        MakeCaller("many"), DemandId(absl::StrCat(i)),
        {.role = MakeRole("many"), .unit = MakeResources("cpus:1"), .auto_accept = true}));
  }
  AddGuaranteedDemand("few", 8);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1'008));
  EXPECT_EQ(GetDemand("few").hold.value().units, 8);
}

TEST_F(ReclaimTest, NoticesOfTwoClaimantsSurviveRestartAndFailover) {
  AddFullAgent("a", 3);
  AddFullAgent("b", 4);
  AddGuaranteedDemand("second", 2);
  RunUntilIdle();
  AdvanceTime(10s);
  AddGuaranteedDemand("first", 3);
  RunUntilIdle();
  const std::vector<std::string> expected = ListNoticedAllocations();
  ASSERT_THAT(expected, SizeIs(5));
  audited().Restart();
  RunUntilIdle();
  EXPECT_EQ(ListNoticedAllocations(), expected);
  audited().FailOver();
  RunUntilIdle();
  EXPECT_EQ(ListNoticedAllocations(), expected);
  EXPECT_EQ(CountNoticesSent(), 0);
}

TEST_F(ReclaimTest, DropsUnnecessaryVictim) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:5",
           {MakeRunningAllocation("f", "large", "cpus:4"),
            MakeRunningAllocation("f", "small", "cpus:1")});
  SetRole("owed", {.guarantee = MakeQuantities("cpus:4")});
  SetDemand("owed", "owed", "cpus:4", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("f/large"));
}

TEST_F(ReclaimTest, WithdrawsUnnecessaryNotice) {
  AddFullAgent("hog", 2);
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
  AddAgent("more", "cpus:1");
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("owed"), 1);
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  EXPECT_EQ(allocator().GetCluster().counters.notices_withdrawn, 1);
}

TEST_F(ReclaimTest, OverdueNoticeBlocksFrameworkAndSelectsAnotherVictim) {
  AddFullAgent("hog", 3);
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  AdvanceTime(60s);
  RunUntilIdle();
  EXPECT_EQ(allocator().GetCluster().overdue_notice_count, 1);
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t1", "hog/t2"));
  RequireOk(allocator().Revive(MakeCaller("hog"), {}));
  AddAgent("other", "mem:1");
  EXPECT_EQ(RunCycle(), "");
  ReleaseNoticedAllocations();
  EXPECT_THAT(RunCycle(), HasSubstr("hog@other"));
}

TEST_F(ReclaimTest, NoticeSurvivesRestartWithoutDuplicate) {
  AddFullAgent("hog", 3);
  AddGuaranteedDemand("owed", 1);
  RunUntilIdle();
  const Notice notice =
      ListAllAllocations(allocator(), {.noticed_only = true}).at(0).notice.value();
  AdvanceTime(10s);
  audited().Restart();
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t2"));
  EXPECT_EQ(ListAllAllocations(allocator(), {.noticed_only = true}).at(0).notice, notice);
}

TEST_F(ReclaimTest, StartsAfterClaimantIsRevived) {
  AddFullAgent("hog", 3);
  AddGuaranteedDemand("owed", 1);
  RequireOk(allocator().Suppress(MakeCaller("owed"), {}));
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  RequireOk(allocator().Revive(MakeCaller("owed"), {}));
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("hog/t2"));
}

TEST(ReclaimAfterRestartTest, RetainsNoticeDuringClaimantReconnectPeriod) {
  Allocator original(MakeTestOptions());
  RequireOk(original.SetRoles({{.role = MakeRole("owed"), .guarantee = MakeQuantities("cpus:1")}}));
  RequireOk(original.AddFramework({FrameworkId("hog"), {.roles = {MakeRole("hog")}}}));
  RequireOk(original.AddFramework(
      {FrameworkId("owed"), {.roles = {MakeRole("owed")}, .on_demand = true}}));
  RequireOk(original.AddAgent({.profile = {AgentId("n")},
                               .resources = MakeResources("cpus:1"),
                               .allocations = {MakeRunningAllocation("hog", "t", "cpus:1")}}));
  RequireOk(original.SetDemand(MakeCaller("owed"), DemandId("d"),
                               {.role = MakeRole("owed"), .unit = MakeResources("cpus:1")}));
  original.RunCycle();
  EXPECT_EQ(original.GetCluster().notice_count, 0);
  RequireOk(original.AttachReader(MakeCaller("owed")));
  original.RunCycle();
  ASSERT_EQ(original.GetCluster().notice_count, 1);

  Allocator restarted(MakeTestOptions());
  RequireOk(restarted.ApplyChanges(original.TakeChanges()));
  restarted.Resume(1, Time());
  restarted.RunCycle();
  EXPECT_EQ(restarted.GetCluster().notice_count, 1);
  restarted.AdvanceTo(Time() + 30s);
  restarted.RunCycle();
  EXPECT_EQ(restarted.GetCluster().notice_count, 0);
}

TEST_F(ReclaimTest, MountDiskAboveLimitGetsNoHoldUntilLimitIsRaised) {
  SetRole("db",
          {.guarantee = MakeQuantities("disk:50"), .limit = RequireOk(ParseLimits("disk:60"))});
  AddAgent("n", "disk[MOUNT:/a]:100");
  SetDemand("db", "db", "disk:50", 1);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("db"), 0);
  EXPECT_EQ(allocator().GetCluster().hold_count, 0);
  SetRole("db", {.limit = RequireOk(ParseLimits("disk:200"))});
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("db"), 1);
}

TEST_F(ReclaimTest, CancellingOverdueDrainReclaimsOnlyDeficit) {
  AddFramework("f", "r", {.revocable = true});
  AddAgent("n", "cpus{REV}:2",
           {MakeRunningAllocation("f", "t1", "cpus{REV}:1"),
            MakeRunningAllocation("f", "t2", "cpus{REV}:1")});
  RequireOk(
      allocator().UpdateAgent({.id = AgentId("n"), .revocable = MakeResources("cpus{REV}:1")}));
  RequireOk(allocator().DrainAgent({.id = AgentId("n"), .grace = 1s}));
  AdvanceTime(2s);
  RequireOk(allocator().DrainAgent({.id = AgentId("n"), .cancel = true}));
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("f/t2"));
}

TEST_F(ReclaimTest, DrainWithoutGracePreservesDeadline) {
  AddFullAgent("hog", 1);
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("hog"), .grace = 120min})),
            "changed");
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("hog")})), "unchanged");
}

TEST_F(ReclaimTest, FinishedUnitDoesNotResetWaitTime) {
  AddAgent("n", "cpus:1");
  SetDemand("f", "r", "cpus:1", 2);
  RunUntilIdle();
  const auto waiting_since = GetDemand("f").waiting_since;
  AdvanceTime(10s);
  RequireOk(allocator().Release(
      MakeCaller("f"), {.id = ListAllAllocations(allocator(), {}).at(0).id, .lower_count = true}));
  EXPECT_EQ(GetDemand("f").waiting_since, waiting_since);
}

TEST_F(ReclaimTest, DeficitBlocksGrantsAndReclaimsMinimum) {
  AddFramework("f", "r", {.revocable = true});
  AddAgent("n", "cpus{REV}:4",
           {MakeRunningAllocation("f", "t1", "cpus{REV}:2"),
            MakeRunningAllocation("f", "t2", "cpus{REV}:2")});
  const auto set_revocable = [&](const char* text) {
    return AuditResult(
        allocator().UpdateAgent({.id = AgentId("n"), .revocable = MakeResources(text)}));
  };
  EXPECT_EQ(set_revocable("cpus{REV}:3"), "changed");
  EXPECT_EQ(RunCycle(), "");
  EXPECT_EQ(ToString(GetAgent("n").deficit), "cpus{REV}:1");
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre("f/t2"));
  EXPECT_EQ(set_revocable("cpus{REV}:4"), "changed");
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  EXPECT_EQ(set_revocable("cpus{REV}:3"), "changed");
  ReleaseAllocation("f", "t1");
  EXPECT_EQ(RunCycle(), "f@n cpus{REV}:1");
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
}

TEST_F(ReclaimTest, DrainReclaimsAllocationsAndAllowsGrantsOnOtherAgents) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:2", {MakeRunningAllocation("f", "t", "cpus:1")});
  RunCycle();
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .grace = 5s})), "changed");
  EXPECT_EQ(TakeEvents<Reclaim>().at(0).notice,
            (Notice{Notice::Cause::kDrain, audited().now() + 5s}));
  EXPECT_EQ(GetAgent("n").drain, DrainState::kDraining);
  EXPECT_EQ(GetAgent("n").offer_count, 0);
  AdvanceTime(10s);
  AddAgent("other", "cpus:1");
  EXPECT_EQ(RunCycle(), "f@other cpus:1");
  ReleaseAllocation("f", "t");
  EXPECT_EQ(GetAgent("n").drain, DrainState::kDrained);

  EXPECT_EQ(AuditResult(allocator().AddAgent(
                {.profile = {AgentId("n")}, .resources = MakeResources("cpus:2"), .boot_id = "2"})),
            "changed");
  EXPECT_EQ(RunCycle(), "");
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .cancel = true})), "changed");
  EXPECT_EQ(RunCycle(), "f@n cpus:2");
}

TEST_F(ReclaimTest, CancellingDrainWithdrawsNotices) {
  AddFullAgent("n", 2);
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n")})), "changed");
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(2));
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .cancel = true})), "changed");
  EXPECT_THAT(TakeEvents<Withdrawn>(), SizeIs(2));
}

}  // namespace
}  // namespace allot::testing
