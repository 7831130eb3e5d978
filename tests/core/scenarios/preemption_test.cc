// Tests of preemption for lent guarantees: victim selection, and which demands may start during the
// grace period.

#include <set>

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class PreemptionTest : public ScenarioTest {
 protected:
  void SetLentGuarantee(const std::string& role, const std::string& guarantee) {
    SetRole(role, {.guarantee = MakeQuantities(guarantee), .lend = true});
  }

  // Starts `count` units of the new framework `framework` on `agent`.
  void StartUnitsOnAgent(const std::string& agent, const std::string& framework,
                         const std::string& role, const std::string& unit, uint32_t count = 1) {
    SetDemand(framework, role, unit, count, {.agent = AgentId(agent), .auto_accept = true});
    RunUntilIdle();
    ASSERT_EQ(CountAllocations(framework), count);
  }

  void SubmitMultiMachineJob(const std::string& role, const std::string& unit,
                             uint32_t machine_count, uint32_t run_count = 1) {
    SetDemand(
        "job", role, unit, machine_count * run_count,
        {.gang = machine_count, .auto_accept = true, .once = RunOnce(), .one_per_agent = true});
  }

  std::multiset<std::string> ListAllocationAgents(const AllocationFilter& filter) {
    std::multiset<std::string> agents;
    for (const AllocationView& allocation : ListAllAllocations(allocator(), filter))
      agents.insert(allocation.agent->id.str());
    return agents;
  }

  // Fills two 8-GPU agents with four units of `borrower`. Both roles lend a guarantee of 8 GPUs.
  void FillTwoMachines() {
    AddAgent("n1", "gpus:8");
    AddAgent("n2", "gpus:8");
    SetLentGuarantee("borrower", "gpus:8");
    SetLentGuarantee("owner", "gpus:8");
    SetDemand("borrower", "borrower", "gpus:4", 4);
    RunUntilIdle();
  }

  // `owner` waits for a whole agent, but `other` uses one GPU on each agent within its guarantee.
  void BlockGangWithGuaranteedWork() {
    AddAgent("n1", "gpus:4");
    AddAgent("n2", "gpus:4");
    SetLentGuarantee("owner", "gpus:4");
    SetLentGuarantee("other", "gpus:4");
    StartUnitsOnAgent("n1", "other1", "other", "gpus:1");
    StartUnitsOnAgent("n2", "other2", "other", "gpus:1");
    SetDemand("owner", "owner", "gpus:4", 1);
  }

  // Only n1 is large enough for the gang of `owner`, and the pack policy would also place `small`
  // on n1.
  void SubmitGuaranteedGangAndBorrower() {
    AddAgent("n1", "gpus:4");
    AddAgent("n2", "gpus:3");
    AddAgent("n3", "gpus:3");
    SetLentGuarantee("owner", "gpus:4");
    StartUnitsOnAgent("n1", "old", "borrower", "gpus:2");
    SetDemand("owner", "owner", "gpus:4", 1);
    SetDemand("small", "borrower", "gpus:1", 1);
    RunUntilIdle();
  }
};

TEST_F(PreemptionTest, PreemptsOneVictimPerMachineOfMultiMachineJob) {
  FillTwoMachines();
  SubmitMultiMachineJob("owner", "gpus:2", 2);
  RunUntilIdle();
  EXPECT_THAT(ListAllocationAgents({.noticed_only = true}), ElementsAre("n1", "n2"));
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_THAT(ListAllocationAgents({.framework = FrameworkId("job")}), ElementsAre("n1", "n2"));
}

TEST_F(PreemptionTest, StartsSeveralMultiMachineRunsOnTheSameVictims) {
  FillTwoMachines();
  SubmitMultiMachineJob("owner", "gpus:1", 2, /*run_count=*/4);
  RunUntilIdle();
  EXPECT_THAT(ListAllocationAgents({.noticed_only = true}), ElementsAre("n1", "n2"));
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("job"), 8);
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
}

TEST_F(PreemptionTest, ReplansStoredClaimThatViolatesOnePerAgent) {
  FillTwoMachines();
  SubmitMultiMachineJob("owner", "gpus:2", 2);
  RunUntilIdle();
  Changes records = audited().ReadRecords();
  auto& assignments = records.demands.back().hold.value().agent_assignments;
  assignments.resize(1);
  assignments.front().units = 2;

  Allocator restored(options());
  RequireOk(restored.ApplyChanges(records));
  restored.Resume(1, audited().now());
  for (int cycle = 0; cycle < 10; ++cycle) restored.RunCycle();
  EXPECT_THAT(RequireOk(restored.GetDemand(FrameworkId("job"), DemandId("d"))).hold.value().agents,
              SizeIs(2));
}

TEST_F(PreemptionTest, WithdrawsUnnecessaryNoticeWhenGpusCountByModel) {
  options().count_by = {{"gpus", "model"}};
  AddAgentWithAttributes("n", "gpus:4", {{"model", "A"}});
  StartUnitsOnAgent("n", "borrower", "borrower", "gpus:1", 4);
  SetLentGuarantee("owner", "gpus:2");
  SetDemand("owner", "owner", "gpus:2", 1);
  RunUntilIdle();
  ASSERT_THAT(ListNoticedAllocations(), SizeIs(2));
  ReleaseOldestAllocation("borrower");
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
}

TEST_F(PreemptionTest, LendsGpusThatAGangWithoutAClaimCannotUse) {
  BlockGangWithGuaranteedWork();
  SetDemand("borrower", "borrower", "gpus:1", 6);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("borrower"), 6);
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
}

TEST_F(PreemptionTest, RevokesLentQuotaOnceGangCanClaim) {
  BlockGangWithGuaranteedWork();
  SetDemand("borrower", "borrower", "gpus:1", 6);
  RunUntilIdle();
  RequireOk(allocator().RemoveFramework(MakeCaller("other1")));
  RunUntilIdle();
  EXPECT_THAT(ListAllocationAgents({.noticed_only = true}), ElementsAre("n1", "n1", "n1"));
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("owner"), 1);
}

TEST_F(PreemptionTest, ExplainNamesClaimThatRevokesLentGpus) {
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:2");
  SetLentGuarantee("owner", "gpus:4");
  StartUnitsOnAgent("n1", "old", "borrower", "gpus:4");
  SetDemand("owner", "owner", "gpus:4", 1);
  SetDemand("small", "borrower", "gpus:1", 1);
  RunUntilIdle();
  ASSERT_EQ(CountAllocations("small"), 0);
  EXPECT_THAT(ExplainFramework("small").summary,
              HasSubstr("free resources are held for demand `d` of `owner`"));
}

TEST_F(PreemptionTest, MakesNoClaimForWorkThatFitsWithinGuaranteesOfParentRoles) {
  AddAgent("n1", "cpus:16");
  for (const std::string organization : {"a", "b"}) {
    SetRole(organization, {.guarantee = MakeQuantities("cpus:8")});
    SetDemand(organization, organization + "/team", "cpus:2", 4);
  }
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("a"), 4);
  EXPECT_EQ(CountAllocations("b"), 4);
  EXPECT_EQ(allocator().GetCluster().counters.claims_made, 0);
}

TEST_F(PreemptionTest, PlansClaimsBeforeStartingBorrower) {
  SubmitGuaranteedGangAndBorrower();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre(HasSubstr("old/")));
  EXPECT_EQ(ListAllocationAgents({.framework = FrameworkId("small")}).count("n1"), 0);
  EXPECT_EQ(CountAllocations("small"), 1);
}

TEST_F(PreemptionTest, PlansClaimsBeforeStartingBorrowerWithinReclaimInterval) {
  options().reclaim_interval = 1min;
  SubmitGuaranteedGangAndBorrower();
  AdvanceTime(1min);
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre(HasSubstr("old/")));
  EXPECT_EQ(CountAllocations("small"), 1);
}

TEST_F(PreemptionTest, StartsClaimantBeforeOtherWorkExhaustsItsGuarantee) {
  AddAgent("n1", "gpus:2");
  SetRole("team",
          {.guarantee = MakeQuantities("gpus:2"), .limit = MakeLimits("gpus:2"), .lend = true});
  StartUnitsOnAgent("n1", "borrower", "borrower", "gpus:2");
  SetDemand("claimant", "team", "gpus:2", 1);
  RunUntilIdle();
  ReleaseNoticedAllocations();
  AddAgent("n2", "gpus:1");
  AddFramework("open", "team/a");
  RequireOk(allocator().SetDemand(MakeCaller("claimant"), DemandId("urgent"),
                                  {.role = MakeRole("team"),
                                   .unit = MakeResources("gpus:1"),
                                   .priority = 1,
                                   .auto_accept = true}));
  RunUntilIdle();
  EXPECT_EQ(GetDemand("claimant").allocated, 1);
}

TEST_F(PreemptionTest, UsesRevocableResourcesFreedByDeficitVictim) {
  AddAgent("n", "cpus:2;gpus:1");
  RequireOk(
      allocator().UpdateAgent({.id = AgentId("n"), .revocable = MakeResources("cpus{REV}:2")}));
  StartUnitsOnAgent("n", "regular", "borrower", "cpus:2");
  SetDemand("revocable", "borrower", "cpus:2", 1, {.revocable = true, .auto_accept = true});
  RunUntilIdle();
  RequireOk(
      allocator().UpdateAgent({.id = AgentId("n"), .revocable = MakeResources("cpus{REV}:1")}));
  SetLentGuarantee("owner", "gpus:1");
  SetDemand("owner", "owner", "cpus:1;gpus:1", 1, {.revocable = true, .auto_accept = true});
  RunUntilIdle();
  EXPECT_THAT(ListNoticedAllocations(), ElementsAre(HasSubstr("revocable/")));
}

}  // namespace
}  // namespace allot::testing
