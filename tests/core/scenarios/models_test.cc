// Tests of quota by GPU model.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class ModelQuotaTest : public ScenarioTest {
 protected:
  void SetUp() override {
    options().count_by = {{"gpus", "model"}};
    AddAgentWithAttributes("a", "gpus:8", {{"model", "A100"}});
    AddAgentWithAttributes("t", "gpus:8", {{"model", "T4"}});
  }
};

TEST_F(ModelQuotaTest, ModelLimitAppliesToUnqualifiedGpuRequests) {
  SetRole("r", {.limit = MakeLimits("gpus/A100:4")});
  SetDemand("f", "r", "gpus:1", 16);
  AddFramework("open", "r");
  RunUntilIdle();
  EXPECT_EQ(GetRole("r").consumed, MakeQuantities("gpus:12;gpus/A100:4;gpus/T4:8"));
  EXPECT_EQ(GetRole("r").dominant_share, 0.75);
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("the limit on `r` (gpus/A100: 4 of 4"));
}

TEST_F(ModelQuotaTest, ModelRequestUsesMatchingAgentsAndRevokesLentQuota) {
  SetRole("owner", {.guarantee = MakeQuantities("gpus/A100:2"), .lend = true});
  SetDemand("borrower", "r", "gpus:2", 8);
  RunUntilIdle();
  SetDemand("f", "owner", "gpus/A100:2", 1);
  RunUntilIdle();
  ASSERT_THAT(ListNoticedAllocations(), SizeIs(1));
  ReleaseNoticedAllocations();
  EXPECT_EQ(RunCycle(), "f@a gpus:2");
  SetDemand("typo", "r", "gpus/A10:1", 1);
  EXPECT_THAT(ExplainFramework("typo").summary, HasSubstr("fail `model = A10`"));
}

TEST_F(ModelQuotaTest, ConsumedQuotaFollowsModelChange) {
  SetRole("r", {.limit = MakeLimits("gpus/A100:2")});
  SetDemand("f", "r", "gpus:2", 2, {.agent = AgentId("a"), .auto_accept = true});
  EXPECT_EQ(RunCycle(), "f@a gpus:2");
  EXPECT_EQ(AuditResult(allocator().UpdateAgent(
                {.id = AgentId("a"), .attributes = Labels{{"model", "T4"}}})),
            "changed");
  EXPECT_EQ(RunCycle(), "f@a gpus:2");
  EXPECT_EQ(GetRole("r").consumed, MakeQuantities("gpus:4;gpus/T4:4"));
  EXPECT_EQ(allocator().GetCluster().total.regular, MakeQuantities("gpus:16;gpus/T4:16"));
}

TEST_F(ModelQuotaTest, OnlyCountByResourcesHaveModels) {
  EXPECT_EQ(AuditResult(allocator().AddAgent(
                {.profile = {AgentId("x")}, .resources = MakeResources("gpus/A100:1")})),
            "INVALID_ARGUMENT");
  AddAgent("x", "example.com/gpu:1");
  SetDemand("f", "r", "example.com/gpu:1", 1);
  EXPECT_EQ(RunCycle(), "f@x example.com/gpu:1");
  SetRole("r", {.limit = MakeLimits("gpus/A100:1")});
  EXPECT_EQ(AuditResult(allocator().ConvertResources(
                {.id = AgentId("a"),
                 .operations = {{Operation::Type::kReserve, MakeResources("gpus(r dynamic):2")}}})),
            "QUOTA_EXCEEDED");
}

class ModelHoldTest : public ScenarioTest {};

TEST_F(ModelHoldTest, AccumulatesModelQuotaBeforeHoldingAgents) {
  options().count_by = {{"gpus", "model"}};
  options().hold_after = 60s;
  for (const char* id : {"a", "b", "c"}) AddAgentWithAttributes(id, "gpus:8", {{"model", "A100"}});
  SetRole("ml", {.limit = MakeLimits("gpus/A100:8")});
  SetDemand("small", "ml", "gpus:1", 8);
  RunUntilIdle();
  SetDemand("large", "ml", "gpus:8", 1);
  ReleaseOldestAllocation("small");
  RunUntilIdle();
  AdvanceTime(61s);
  RunUntilIdle();
  ASSERT_TRUE(GetDemand("large").hold);
  SetDemand("other", "o", "gpus:8", 2);
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("other"), 2U);
  for (int remaining = 8; remaining > 0; --remaining) {
    ReleaseOldestAllocation("small");
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("large"), 1U);
}

}  // namespace
}  // namespace allot::testing
