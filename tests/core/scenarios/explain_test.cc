#include <algorithm>

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class ExplainTest : public ScenarioTest {
 protected:
  bool IsBlockedBy(const std::string& framework, const std::string& gate) {
    const Finding finding = ExplainFramework(framework);
    return !finding.would_be_offered && std::ranges::any_of(finding.gates, [&](const Gate& found) {
      return found.name == gate && found.blocks;
    });
  }

  // Returns "CHECK:AGENT_COUNT" for each failed check.
  std::vector<std::string> ListFailedChecks(const std::string& framework) {
    std::vector<std::string> lines;
    for (const FailedCheck& failure : ExplainFramework(framework).failures) {
      lines.push_back(absl::StrCat(failure.check, ":", failure.agent_count));
    }
    return lines;
  }
};

TEST_F(ExplainTest, ReportsConstraintLimitAndConsumers) {
  SetRole("eng", {.limit = MakeLimits("gpus:16")});
  AddFramework("ci", "eng/ci");
  AddFramework("web", "eng/web", {.constraints = {{{"model", AttributeTest::Op::kEquals, "A10"}}}});
  AddAgent(
      "n1", "gpus:16",
      {MakeRunningAllocation("ci", "t", "gpus:12"), MakeRunningAllocation("web", "t", "gpus:4")});
  AddAgentWithAttributes("n2", "gpus:8", {{"model", "T4"}});
  AddAgentWithAttributes("n3", "gpus:8", {{"model", "A10"}});
  const Finding finding = ExplainFramework("web");
  EXPECT_FALSE(finding.would_be_offered);
  EXPECT_THAT(ListFailedChecks("web"), ElementsAre("constraints:2", "quota:1"));
  for (const char* substring :
       {"2 of 3 agents", "model = A10", "`eng`", "16 of 16", "12 by `eng/ci`"}) {
    EXPECT_THAT(finding.summary, HasSubstr(substring));
  }
}

TEST_F(ExplainTest, CountsEachAgentUnderFirstFailedCheck) {
  options().scarce = {"gpus"};
  AddFramework("f", "r", {.min_offer = {MakeQuantities("cpus:2")}});
  AddAgent("declined", "cpus:4");
  RunCycle();
  RequireOk(allocator().Decline(MakeCaller("f"), {GetOldestOffer("f").id, 1min, "too few ports"}));
  AddAgent("small", "cpus:1");
  AddAgent("reserved", "cpus(other):4");
  AddAgent("scarce", "cpus:4;gpus:1");
  AddAgent("off", "cpus:4");
  RequireOk(allocator().UpdateAgent({.id = AgentId("off"), .active = false}));
  EXPECT_THAT(ListFailedChecks("f"),
              ::testing::UnorderedElementsAre("active:1", "scarce:1", "usable:1", "min_offer:1",
                                              "filter:1"));
  EXPECT_EQ(ExplainFramework("f").declines.at(0).reason, "too few ports");

  AddAgent("good", "cpus:4");
  EXPECT_TRUE(ExplainFramework("f").would_be_offered);
  const ExplainRequest single_agent_request{.framework = FrameworkId("f"),
                                            .agent = AgentId("small")};
  EXPECT_FALSE(RequireOk(allocator().Explain(single_agent_request)).would_be_offered);
}

TEST_F(ExplainTest, ReportsBlockingGate) {
  AddAgent("n1", "cpus:1");
  AddAgent("n2", "cpus:1");
  RequireOk(
      allocator().AddFramework({.id = FrameworkId("deaf"), .spec = {.roles = {MakeRole("r")}}}));
  EXPECT_TRUE(IsBlockedBy("deaf", "not_listening"));
  AddFramework("idle", "r", {.on_demand = true});
  EXPECT_TRUE(IsBlockedBy("idle", "no_demand"));
  AddFramework("capped", "r", {.max_offers = 1});
  EXPECT_EQ(RunCycle(), "capped@n1 cpus:1");
  EXPECT_TRUE(IsBlockedBy("capped", "offer_cap"));
  EXPECT_THAT(
      ExplainFramework("capped").summary,
      ::testing::EndsWith(": the framework has 1 unanswered offer, and its offer cap is 1."));
  RequireOk(allocator().Suppress(MakeCaller("capped"), {}));
  EXPECT_TRUE(IsBlockedBy("capped", "suppressed"));
}

TEST_F(ExplainTest, DistinguishesFragmentationFromShortage) {
  AddAgent("n1", "cpus:2");
  AddAgent("n2", "cpus:2");
  SetDemand("f", "r", "cpus:3", 1);
  EXPECT_EQ(RunCycle(), "");
  EXPECT_FALSE(ExplainFramework("f").would_be_offered);
  EXPECT_THAT(ExplainFramework("f").summary,
              HasSubstr("4 is free in total, and one unit can get at most 2"));
}

TEST_F(ExplainTest, PluralizesAgentCounts) {
  SetDemand("f", "r", "cpus:3", 1);
  AddAgent("n1", "cpus:2");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("the agent has too little"));
  AddAgent("n2", "cpus:2");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("; both agents have too little"));
  AddAgent("n3", "cpus:2");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("; all 3 agents have too little"));
  RequireOk(allocator().UpdateAgent({.id = AgentId("n3"), .active = false}));
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("; 2 of 3 agents have too little"));
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("; the other one is inactive."));
  AddAgent("n4", "cpus:3");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr(": 1 of 4 agents passes every check."));
  RunCycle();
  EXPECT_THAT(ExplainFramework("f").summary,
              HasSubstr("it already has the 1 unit that it requested"));
}

TEST_F(ExplainTest, RejectsEmptyOrUnknownTarget) {
  EXPECT_EQ(GetErrorReason(allocator().Explain({}).status()), "INVALID_ARGUMENT");
  EXPECT_EQ(GetErrorReason(allocator().Explain({.framework = FrameworkId("f")}).status()),
            "FRAMEWORK_NOT_FOUND");
}

}  // namespace
}  // namespace allot::testing
