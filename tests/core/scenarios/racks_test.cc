// Tests of gangs with topology constraints.

#include <map>

#include "absl/strings/str_join.h"

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class TopologyTest : public ScenarioTest {
 protected:
  void SetUp() override { options().topology = {"pod", "rack"}; }

  void AddRack(const std::string& pod, const std::string& rack, int machine_count) {
    for (int i = 0; i < machine_count; ++i) {
      AddAgentWithAttributes(absl::StrCat(pod, rack, "-", i), "gpus:8",
                             {{"pod", pod}, {"rack", rack}});
    }
  }
  // Submits a gang of `machine_count` 8-GPU units, runs until idle, and returns FormatRacks() of
  // its allocations.
  std::string SubmitGang(const std::string& framework, uint32_t machine_count, DemandSpec spec,
                         const std::string& role = "r") {
    spec.gang = machine_count;
    spec.auto_accept = true;
    SetDemand(framework, role, "gpus:8", spec.IsElastic() ? spec.count : machine_count, spec);
    RunUntilIdle();
    return FormatRacks({.framework = FrameworkId(framework)});
  }
  // Returns the number of matching allocations in each rack, such as "2 p/a, 1 p/b".
  std::string FormatRacks(const AllocationFilter& filter) {
    std::map<std::string, int> counts;
    for (const AllocationView& allocation : ListAllAllocations(allocator(), filter))
      ++counts[absl::StrJoin(allocation.agent->domain, "/")];
    return absl::StrJoin(counts, ", ", [](std::string* out, const auto& entry) {
      absl::StrAppend(out, entry.second, " ", entry.first);
    });
  }
};

TEST_F(TopologyTest, SelectsBestFitRackAndDistinguishesRacksByPod) {
  AddRack("p", "a", 3);
  AddRack("q", "a", 3);
  AddRack("q", "b", 5);
  AddRack("q", "c", 4);
  EXPECT_EQ(SubmitGang("first", 4, {.within = "rack"}), "4 q/c");
  EXPECT_EQ(SubmitGang("second", 4, {.within = "rack"}), "4 q/b");
  EXPECT_EQ(SubmitGang("third", 4, {.within = "rack"}), "");
  EXPECT_THAT(ExplainFramework("third").summary,
              HasSubstr("the best rack has room on only 3 of the 4 agents"));
  EXPECT_EQ(SubmitGang("never", 6, {.within = "rack"}), "");
  EXPECT_THAT(ExplainFramework("never").summary,
              HasSubstr("empty cluster, where the best rack has room on only 5 of the 6 agents"));
  EXPECT_EQ(SubmitGang("wider", 4, {.within = "pod"}), "3 q/a, 1 q/b");
}

TEST_F(TopologyTest, AgentWithoutTopologyLevelIsItsOwnDomain) {
  for (const char* agent : {"a", "b"}) AddAgentWithAttributes(agent, "gpus:8", {{"rack", "r"}});
  EXPECT_EQ(SubmitGang("f", 2, {.within = "rack"}), "");
  const DemandSpec unknown{.role = MakeRole("r"), .unit = MakeResources("gpus:1"), .within = "row"};
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), DemandId("e"), unknown)),
            "INVALID_ARGUMENT");
}

TEST_F(TopologyTest, PreferenceFallsBackByLevelThenToFewestDomains) {
  AddRack("p", "a", 4);
  AddRack("p", "b", 3);
  AddRack("p", "c", 2);
  AddRack("q", "a", 5);
  AddRack("s", "a", 1);
  AddRack("t", "a", 3);
  EXPECT_EQ(SubmitGang("pod", 6, {.prefer_within = "rack"}), "4 p/a, 2 p/c");
  EXPECT_EQ(SubmitGang("anywhere", 6, {.prefer_within = "rack"}), "5 q/a, 1 s/a");
}

TEST_F(TopologyTest, PreemptsInOneRackOnly) {
  AddRack("p", "a", 3);
  AddRack("q", "a", 3);
  SetRole("owner", {.guarantee = MakeQuantities("gpus:16"), .lend = true});
  SetDemand("borrower", "r", "gpus:8", 6,
            {.placement = Placement::kSpread, .spread_over = "pod", .auto_accept = true});
  RunUntilIdle();
  SubmitGang("f", 2, {.within = "rack"}, "owner");
  const std::string noticed = FormatRacks({.noticed_only = true});
  EXPECT_THAT(noticed, ::testing::AnyOf("2 p/a", "2 q/a"));
  audited().Restart();
  RunUntilIdle();
  ReleaseNoticedAllocations();
  RunUntilIdle();
  EXPECT_EQ(FormatRacks({.framework = FrameworkId("f")}), noticed);
}

TEST_F(TopologyTest, PlansStartWhenOneRackHasCapacity) {
  AddRack("p", "a", 2);
  AddRack("p", "b", 2);
  for (const auto& [agent, duration] : {std::pair("pa-0", 3h), {"pb-0", 1h}, {"pb-1", 2h}})
    SubmitGang(agent, 1, {.agent = AgentId(agent), .duration = duration});
  SubmitGang("f", 2, {.within = "rack"});
  EXPECT_EQ(GetDemand("f").hold->planned_start, Time(2h));
  EXPECT_EQ(SubmitGang("endless", 1, {}), "1 p/a");
}

TEST_F(TopologyTest, ReplacesMembersAndGrowsWithinSameRack) {
  AddRack("p", "a", 2);
  AddRack("p", "b", 4);
  EXPECT_EQ(SubmitGang("f", 2, {.count = 6, .grow_step = 1, .within = "rack"}), "4 p/b");
  RequireOk(allocator().RemoveAgent({.id = ListAllAllocations(allocator()).at(0).agent->id}));
  RunUntilIdle();
  EXPECT_EQ(FormatRacks({}), "3 p/b");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("not in the rack of its gang"));
}

}  // namespace
}  // namespace allot::testing
