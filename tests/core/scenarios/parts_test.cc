// Tests of gangs with parts and of elastic gangs.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class HeterogeneousGangTest : public ScenarioTest {
 protected:
  void AddGpuAgents(int count) {
    for (int i = 0; i < count; ++i) AddAgent(absl::StrCat("g", i), "gpus:8");
  }
  // Submits a gang of one head and four workers, which may grow by `extra_workers`.
  void SubmitTrainingJob(const std::string& framework, const std::string& role,
                         uint32_t extra_workers = 0, const std::string& head = "cpus:4") {
    SetDemand(framework, role, "", 5 + extra_workers,
              {.gang = 5,
               .auto_accept = true,
               .parts = {{"head", MakeResources(head)}, {"workers", MakeResources("gpus:8"), 4}},
               .grow_step = extra_workers > 0 ? 2U : 0U});
    RunUntilIdle();
  }
  // Returns the part initial and part index of each member, such as "h0 w0 w1".
  std::string FormatMembers(const std::string& framework, bool noticed_only = false) {
    std::string text;
    for (const AllocationView& allocation : ListAllAllocations(
             allocator(), {.framework = FrameworkId(framework), .noticed_only = noticed_only})) {
      const MemberDetails& details = allocation.member_details;
      absl::StrAppend(&text, text.empty() ? "" : " ", details.part.substr(0, 1),
                      details.part_index);
    }
    return text;
  }
};

TEST_F(HeterogeneousGangTest, StartsOneOfTwoGangsThatEachNeedWholeCluster) {
  AddAgent("c", "cpus:8");
  AddGpuAgents(4);
  SubmitTrainingJob("a", "a");
  SubmitTrainingJob("b", "b");
  EXPECT_EQ(FormatMembers("a"), "h0 w0 w1 w2 w3");
  EXPECT_EQ(CountAllocations("b"), 0U);
  EXPECT_THAT(ExplainFramework("b").summary, HasSubstr("no agent has room for its part `workers`"));
  EXPECT_EQ(GetRole("b").waiting, MakeQuantities("cpus:4;gpus:32"));
  audited().Restart();
  ReleaseOldestAllocation("a");
  EXPECT_EQ(RunCycle(), "a@c cpus:4");
  EXPECT_EQ(FormatMembers("a"), "w0 w1 w2 w3 h0");
}

TEST_F(HeterogeneousGangTest, SendsNoNoticeUnlessWholeGangFits) {
  AddAgent("c", "cpus:8");
  AddGpuAgents(4);
  SetRole("owner", {.guarantee = MakeQuantities("gpus:32"), .lend = true});
  SetRole("keeper", {.guarantee = MakeQuantities("cpus:6")});
  SetDemand("borrower", "r", "gpus:8", 4);
  SetDemand("kept", "keeper", "cpus:6", 1);
  SubmitTrainingJob("never", "owner", 0, "cpus:64");
  SubmitTrainingJob("blocked", "owner");
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  EXPECT_THAT(ExplainFramework("never").summary,
              HasSubstr("a unit of its part `head`; all 5 agents have too little free `cpus`"));
  SubmitTrainingJob("fits", "owner", 0, "cpus:2");
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(4));
}

TEST_F(HeterogeneousGangTest, BacktracksToFitAllParts) {
  AddAgent("a", "cpus:6");
  AddAgent("b", "cpus:7");
  SetDemand(
      "f", "r", "", 5,
      {.gang = 5,
       .auto_accept = true,
       .parts = {{"large", MakeResources("cpus:3"), 3}, {"small", MakeResources("cpus:2"), 2}}});
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("f"), 5U);
}

TEST_F(HeterogeneousGangTest, ElasticGangGrowsInStepsAndIsPreemptedByStepFirst) {
  AddAgent("c", "cpus:8");
  AddGpuAgents(7);
  SubmitTrainingJob("f", "r", 4);
  EXPECT_EQ(FormatMembers("f"), "h0 w0 w1 w2 w3 w4 w5");
  SetDemand("newer", "r", "gpus:8", 1, {.priority = -9, .auto_accept = true});
  RunUntilIdle();
  SetRole("owner", {.guarantee = MakeQuantities("gpus:56"), .lend = true});
  SetDemand("claimant", "owner", "gpus:8", 1);
  RunUntilIdle();
  EXPECT_EQ(FormatMembers("f", /*noticed_only=*/true), "w4 w5");
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(2));
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(FormatMembers("f"), "h0 w0 w1 w2 w3");
  RequireOk(allocator().RemoveFramework(MakeCaller("claimant")));
  RunUntilIdle();
  EXPECT_EQ(FormatMembers("f"), "h0 w0 w1 w2 w3 w4 w5");

  SetDemand("large", "owner", "gpus:8", 4, {.gang = 4, .auto_accept = true});
  RunUntilIdle();
  EXPECT_EQ(FormatMembers("f", /*noticed_only=*/true), FormatMembers("f"));
}

TEST_F(HeterogeneousGangTest, FinishedElasticGangDoesNotRestart) {
  AddGpuAgents(2);
  SetDemand("f", "r", "gpus:8", 8, {.gang = 2, .auto_accept = true, .grow_step = 1});
  RunUntilIdle();
  for (const AllocationView& allocation : ListAllAllocations(allocator())) {
    RequireOk(allocator().Release(MakeCaller("f"), {.id = allocation.id, .lower_count = true}));
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("f"), 0U);
  EXPECT_EQ(GetDemand("f").state, DemandState::kSatisfied);
}

TEST_F(HeterogeneousGangTest, ReplacesLostMemberButNotFinishedMember) {
  AddAgent("c", "cpus:4");
  AddGpuAgents(4);
  SubmitTrainingJob("f", "r", 2);
  const std::vector<AllocationView> allocations = ListAllAllocations(allocator());
  RequireOk(allocator().Release(MakeCaller("f"), {.id = allocations[0].id, .lower_count = true}));
  ReleaseAllocation("f", allocations[2].id.str());
  RunUntilIdle();
  EXPECT_EQ(FormatMembers("f"), "w0 w2 w3 w1");
}

TEST_F(HeterogeneousGangTest, RejectsSpecThatOrphansRunningMember) {
  AddAgent("c", "cpus:8");
  AddGpuAgents(4);
  SubmitTrainingJob("f", "r", 2);
  const DemandId id("d");
  DemandSpec spec = GetDemand("f").spec;
  spec.parts[0].unit = MakeResources("cpus:2");
  spec.count += 2;
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), id, spec)), "changed");
  spec.parts = {{"workers", MakeResources("gpus:8"), 5}};
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), id, spec)), "RESOURCES_IN_USE");
  EXPECT_EQ(AuditResult(allocator().RemoveDemand(MakeCaller("f"), id)), "changed");
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), id, spec)), "RESOURCES_IN_USE");

  SetDemand("loose", "r", "cpus:1", 2);
  RunUntilIdle();
  spec = GetDemand("loose").spec;
  spec.grow_step = 1;
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("loose"), id, spec)), "RESOURCES_IN_USE");
}

}  // namespace
}  // namespace allot::testing
