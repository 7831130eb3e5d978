#include <cmath>
#include <map>

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using FairnessTest = ScenarioTest;

TEST_F(FairnessTest, TracksSamePortsOnTwoAgentsSeparately) {
  AddFramework("f", "r");
  AddAgent("a1", "cpus:2;ports:[31000-32000]",
           {MakeRunningAllocation("f", "t1", "cpus:2;ports:[31000-32000]")});
  AddAgent("a2", "cpus:2;ports:[31000-32000]",
           {MakeRunningAllocation("f", "t2", "cpus:2;ports:[31000-32000]")});
  const auto list_grants = [&] {
    std::vector<std::string> lines;
    for (const HoldingView& grant : allocator().ListHoldings(FrameworkId("f"), {}).items) {
      lines.push_back(grant.agent.str() + " " + ToString(grant.allocated));
    }
    return lines;
  };
  EXPECT_THAT(list_grants(),
              ElementsAre("a1 cpus:2;ports:[31000-32000]", "a2 cpus:2;ports:[31000-32000]"));
  EXPECT_EQ(ToString(GetFramework("f").allocated.regular), "cpus:4");

  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("a1")})), "changed");
  EXPECT_THAT(list_grants(), ElementsAre("a2 cpus:2;ports:[31000-32000]"));
  EXPECT_EQ(ToString(GetFramework("f").allocated.regular), "cpus:2");
}

TEST_F(FairnessTest, ReportsRevocableAmountsSeparately) {
  const Amounts expected{.regular = MakeQuantities("cpus:24"),
                         .revocable = MakeQuantities("cpus:1")};
  AddAgent("a", "cpus:24;cpus{REV}:1");
  AddFramework("f", "r", {.revocable = true});
  EXPECT_EQ(allocator().GetCluster().total, expected);
  EXPECT_EQ(RunCycle(), "f@a cpus:24;cpus{REV}:1");
  EXPECT_EQ(allocator().GetCluster().offered, expected);
  EXPECT_EQ(GetRole("r").offered, expected);
  AcceptOffer("f", "t");
  EXPECT_EQ(allocator().GetCluster().allocated, expected);
  EXPECT_EQ(GetRole("r").allocated, expected);
  EXPECT_EQ(GetFramework("f").allocated, expected);
}

TEST_F(FairnessTest, CountsVolumesAndPlainDiskAsOneResource) {
  // B would win a tie by role name. B's share is 10/105, and A's is 9/100.
  AddFramework("A", "z");
  AddFramework("B", "b");
  AddAgent("a", "cpus:100;mem:100;disk:95;disk(b)[v1:data]:5;disk(b)[v2:data]:5",
           {MakeRunningAllocation("A", "t", "cpus:9;mem:9;disk:9"),
            MakeRunningAllocation("B", "t", "cpus:9;mem:9;disk(b)[v1:data]:5;disk(b)[v2:data]:5")});
  EXPECT_EQ(FormatRanking(), "A B");
  EXPECT_EQ(GetRole("b").dominant_resource, "disk");
  EXPECT_DOUBLE_EQ(GetRole("b").dominant_share, 10.0 / 105);
}

TEST_F(FairnessTest, LimitOnOneResourceDoesNotTrimOthers) {
  AddAgent("a", "cpus:8;mem:32768");
  SetRole("r", {.limit = MakeLimits("cpus:2")});
  AddFramework("f", "r");
  EXPECT_EQ(RunCycle(), "f@a cpus:2;mem:32768");
}

TEST_F(FairnessTest, BreaksTiesByFullName) {
  AddFramework("a-long-shared-stem-20", "r");
  AddFramework("a-long-shared-stem-2", "r");
  AddFramework("a-long-shared-stem-1", "r");
  AddFramework("b", "r");
  AddFramework("a-long", "r");
  EXPECT_EQ(FormatRanking(),
            "a-long a-long-shared-stem-1 a-long-shared-stem-2 a-long-shared-stem-20 b");
}

// There are enough constrained frameworks that candidates are looked up by attribute value, except
// for the value "crowded", which matches too many frameworks to be selective.
TEST_F(FairnessTest, OffersAgentToBestRankedOfManyConstrainedFrameworks) {
  const auto make_rack_constraint = [](const std::string& rack) -> Constraints {
    return {{{"rack", AttributeTest::Op::kEquals, rack}}};
  };
  for (int i = 100; i < 400; ++i) {
    const Caller caller = MakeCaller(absl::StrCat("f", i));
    const std::string rack = i < 150 ? "crowded" : absl::StrCat(i / 2);
    RequireOk(allocator().AddFramework(
        {caller.framework, {.roles = {MakeRole("r")}, .constraints = make_rack_constraint(rack)}}));
    RequireOk(allocator().AttachReader(caller));
  }
  AddFramework("f300-free", "r");
  const auto add_agent_and_run_cycle = [&](const std::string& agent, const std::string& rack) {
    AddAgentWithAttributes(agent, "cpus:1", {{"rack", rack}});
    return RunCycle();
  };
  EXPECT_EQ(add_agent_and_run_cycle("a", "100"), "f200@a cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("b", "100"), "f201@b cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("c", "190"), "f300-free@c cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("d", "190"), "f380@d cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("e", "crowded"), "f100@e cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("f", "120"), "f240@f cpus:1");

  RequireOk(allocator().RemoveFramework(MakeCaller("f241")));
  RequireOk(allocator().UpdateFramework(MakeCaller("f399"),
                                        {.constraints = make_rack_constraint("120")}));
  EXPECT_EQ(add_agent_and_run_cycle("g", "120"), "f399@g cpus:1");
  EXPECT_EQ(add_agent_and_run_cycle("h", "unwanted"), "f300-free@h cpus:1");
}

TEST_F(FairnessTest, WeightsDivideSharesAmongSiblings) {
  AddFramework("web", "eng/web");
  AddFramework("ci", "eng/ci");
  AddFramework("ml", "ml");
  AddAgent("a", "cpus:100;mem:400",
           {MakeRunningAllocation("web", "t", "cpus:30;mem:40"),
            MakeRunningAllocation("ci", "t", "cpus:10;mem:80"),
            MakeRunningAllocation("ml", "t", "cpus:10;mem:100")});
  EXPECT_EQ(FormatRanking(), "ml ci web");  // ml 0.25, eng 0.4; ci 0.2, web 0.3.
  SetRole("eng", {.weight = 2});
  EXPECT_EQ(FormatRanking(), "ci web ml");  // eng 0.2.
}

TEST_F(FairnessTest, RejectsOutOfRangeWeights) {
  for (const double weight : {0.0, -1.0, std::nan(""), HUGE_VAL, kMinWeight / 2, kMaxWeight * 2}) {
    EXPECT_EQ(AuditResult(allocator().SetRoles({{.role = MakeRole("r"), .weight = weight}})),
              "INVALID_ARGUMENT");
  }
}

TEST_F(FairnessTest, CountedItemsAffectSharesAndQuota) {
  options().count_items = {"gpus"};
  SetRole("r", {.limit = MakeLimits("gpus:3")});
  AddAgent("a", "gpus:{0,1,2,3}");
  SetDemand("f", "r", "gpus:2", 2);
  EXPECT_EQ(RunCycle(), "f@a gpus:{0,1}");
  EXPECT_DOUBLE_EQ(GetRole("r").dominant_share, 0.5);
  AddFramework("open", "r");
  EXPECT_EQ(RunCycle(), "open@a gpus:{2}");
}

TEST_F(FairnessTest, RandomPolicyRanksSiblingsInProportionToWeights) {
  options().policy = "random";
  options().seed = 7;
  SetRole("b", {.weight = 3});
  SetRole("b/y", {.weight = 2});
  AddFramework("a", "a");
  AddFramework("x", "b/x");
  AddFramework("y", "b/y");
  AddAgent("n", "cpus:1");
  constexpr int kRounds = 4000;
  std::map<std::string, double> first_frequency;
  for (int round = 0; round < kRounds; ++round) {
    allocator().RunCycle();
    const OfferView offer = std::get<Offered>(allocator().TakeEvents().at(0).payload).offer;
    first_frequency[offer.framework.str()] += 1.0 / kRounds;
    RequireOk(allocator().Decline({offer.framework}, {offer.id, Duration()}));
  }
  // The tolerance is four standard deviations.
  EXPECT_NEAR(first_frequency["a"], 1.0 / 4, 0.032);
  EXPECT_NEAR(first_frequency["x"], 3.0 / 4 * 1 / 3, 0.032);
  EXPECT_NEAR(first_frequency["y"], 3.0 / 4 * 2 / 3, 0.032);
}

TEST(AgentOrderTest, IsDeterministicForSeed) {
  const auto get_offer_order = [](uint64_t seed) {
    Allocator allocator({.seed = seed});
    RequireOk(allocator.AddFramework({.id = FrameworkId("f"), .spec = {.roles = {MakeRole("r")}}}));
    RequireOk(allocator.AttachReader(MakeCaller("f")));
    for (char id = 'a'; id <= 'z'; ++id) {
      RequireOk(
          allocator.AddAgent({.profile = {AgentId({id})}, .resources = MakeResources("cpus:1")}));
    }
    allocator.RunCycle();
    std::string order;
    for (const OfferView& offer : ListAllOffers(allocator)) order += offer.agent->id.str();
    return order;
  };
  EXPECT_THAT(get_offer_order(1), SizeIs(26));
  EXPECT_EQ(get_offer_order(1), get_offer_order(1));
  EXPECT_NE(get_offer_order(1), get_offer_order(2));
}

}  // namespace
}  // namespace allot::testing
