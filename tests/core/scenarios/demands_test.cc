#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class DemandTest : public ScenarioTest {
 protected:
  // For `rounds` rounds, releases the oldest allocation of each of `frameworks` in turn, and runs a
  // cycle after each.
  void ReleaseAndReallocate(std::initializer_list<const char*> frameworks, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      for (const char* framework : frameworks) {
        if (CountAllocations(framework) > 0) ReleaseOldestAllocation(framework);
        RunCycle();
      }
    }
  }

  std::vector<size_t> CountUnitsByFramework(std::initializer_list<const char*> frameworks) {
    std::vector<size_t> units;
    for (const char* framework : frameworks) units.push_back(CountAllocations(framework));
    return units;
  }

  // Role n2/a is granted all CPUs, and roles n1 and n2/b share the GPUs.
  void StartSiblingsOnDifferentResources() {
    AddAgent("n", "cpus:10;gpus:10");
    SetDemand("n1", "n1", "gpus:1", 100);
    SetDemand("a", "n2/a", "cpus:1", 100);
    SetDemand("b", "n2/b", "gpus:1", 100);
    RunCycle();
  }
};

TEST_F(DemandTest, MatchesDrfPaperExample) {
  AddAgent("n", "cpus:9;mem:18G");
  SetDemand("A", "a", "cpus:1;mem:4G", 100);
  SetDemand("B", "b", "cpus:3;mem:1G", 100);
  RunCycle();
  EXPECT_THAT(CountUnitsByFramework({"A", "B"}), ElementsAre(3, 2));
}

TEST_F(DemandTest, HdrfPreservesShareWhenSiblingDominatesAnotherResource) {
  options().policy = "hdrf";
  StartSiblingsOnDifferentResources();
  for (int round = 0; round < 12; ++round) {
    ASSERT_THAT(CountUnitsByFramework({"n1", "b", "a"}), ElementsAre(5, 5, 10))
        << "round " << round;
    ReleaseAndReallocate({"n1", "b", "a"}, 1);
  }
}

TEST_F(DemandTest, DrfStarvesChildWhenSiblingDominatesAnotherResource) {
  StartSiblingsOnDifferentResources();
  ReleaseAndReallocate({"n1", "b", "a"}, 12);
  EXPECT_THAT(CountUnitsByFramework({"n1", "b", "a"}), ElementsAre(10, 0, 10));
}

TEST_F(DemandTest, HdrfIgnoresExhaustedResource) {
  options().policy = "hdrf";
  AddAgent("n", "cpus:30;gpus:30");
  for (const char* role : {"n1", "n2", "n3/a"}) SetDemand(role, role, "cpus:1", 100);
  for (const char* role : {"n3/b", "n4"}) SetDemand(role, role, "gpus:1", 100);
  RunCycle();
  EXPECT_THAT(CountUnitsByFramework({"n1", "n2", "n3/a", "n3/b", "n4"}),
              ElementsAre(10, 10, 10, 15, 15));
  ReleaseAndReallocate({"n1", "n2", "n3/a", "n3/b", "n4"}, 3);
  EXPECT_THAT(CountUnitsByFramework({"n1", "n2", "n3/a", "n3/b", "n4"}),
              ElementsAre(10, 10, 10, 15, 15));
}

class FairPolicyTest : public DemandTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(FairPolicyTest, ChildWeightsDivideOnlyParentShare) {
  options().policy = GetParam();
  SetRole("X/b", {.weight = 9});
  AddAgent("n", "cpus:20");
  for (const char* role : {"X/a", "X/b", "Y"}) SetDemand(role, role, "cpus:1", 100);
  RunCycle();
  EXPECT_THAT(CountUnitsByFramework({"X/a", "X/b", "Y"}), ElementsAre(1, 9, 10));
  AdvanceTime(10min);
  RunCycle();
  EXPECT_EQ(allocator().GetCluster().counters.notices_sent, 0);
}

INSTANTIATE_TEST_SUITE_P(Demands, FairPolicyTest, ::testing::Values("drf", "hdrf"));

TEST_F(DemandTest, PackLeavesWholeAgentFree) {
  options().agent_order = AgentOrder::kShuffled;
  AddAgent("n1", "gpus:4");
  AddAgent("n2", "gpus:4");
  for (uint32_t count = 1; count <= 4; ++count) {
    SetDemand("small", "r", "gpus:1", count);
    RunCycle();
  }
  SetDemand("large", "r", "gpus:4", 1);
  RunCycle();
  EXPECT_THAT(CountUnitsByFramework({"small", "large"}), ElementsAre(4, 1));
}

TEST_F(DemandTest, UnitsWithoutGpusAvoidGpuAgents) {
  AddAgent("gpu", "cpus:2;gpus:1");
  AddAgent("plain", "cpus:4");
  SetDemand("f", "r", "cpus:2", 2);
  EXPECT_EQ(RunCycle(), "f@plain cpus:2 | f@plain cpus:2");
  SetDemand("f", "r", "cpus:2", 3);
  EXPECT_EQ(RunCycle(), "f@gpu cpus:2");
}

TEST_F(DemandTest, SpreadsOverAgentsOrAttribute) {
  AddAgentWithAttributes("a1", "cpus:8", {{"rack", "a"}});
  AddAgentWithAttributes("a2", "cpus:8", {{"rack", "a"}});
  AddAgentWithAttributes("b1", "cpus:8", {{"rack", "b"}});
  SetDemand("f", "r", "cpus:1", 3, {.placement = Placement::kSpread});
  EXPECT_EQ(RunCycle(), "f@a1 cpus:1 | f@a2 cpus:1 | f@b1 cpus:1");
  SetDemand("g", "r", "cpus:1", 6, {.placement = Placement::kSpread, .spread_over = "rack"});
  RunCycle();
  EXPECT_EQ(ToString(GetAgent("b1").offered), "cpus:4");
}

TEST_F(DemandTest, UnitUsesUnlabeledReservationsFirstAndSelectsItems) {
  AddAgent("n", "cpus:4;cpus(a):1;cpus(a/b dynamic job=x):4;cpus(z):4;ports:[10-19]");
  SetDemand("f", "a/b", "cpus:2;ports:2", 1);
  EXPECT_EQ(RunCycle(), "f@n cpus:1;cpus(a):1;ports:[10-11]");
}

TEST_F(DemandTest, GrantsVolumeOnlyToDemandThatNamesIt) {
  const std::string volume = "disk(db dynamic)[v:data]:10";
  AddAgent("n1", "cpus:4;disk:10");
  AddAgent("n2", "cpus:4;disk:10");
  SetDemand("f", "db", "cpus:1;disk:10", 1, {});
  RunCycle();
  const std::string volume_agent = GetOldestOffer("f").agent->id.str();
  AcceptOffer("f", "t");
  EXPECT_EQ(ApplyOperation("f", "t", Operation::Type::kReserve, "disk(db dynamic):10"), "changed");
  EXPECT_EQ(ApplyOperation("f", "t", Operation::Type::kCreateVolume, volume), "changed");
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f"),
                                            {.id = AllocationId("t"), .lower_count = true})),
            "changed");

  SetDemand("other", "db", "disk:10", 2);
  EXPECT_THAT(RunCycle(), ::testing::MatchesRegex("other@n. disk:10"));
  SetDemand("f", "db", "cpus:1;" + volume, 1, {});
  EXPECT_EQ(RunCycle(), "f@" + volume_agent + " cpus:1;" + volume);
}

TEST_F(DemandTest, RevocableResourcesRequireOptIn) {
  AddAgent("n", "cpus{REV}:2");
  SetDemand("f", "r", "cpus:2", 1);
  EXPECT_EQ(RunCycle(), "");
  SetDemand("f", "r", "cpus:2", 1, {.revocable = true});
  EXPECT_EQ(RunCycle(), "f@n cpus{REV}:2");
}

TEST_F(DemandTest, ReplacesReleasedUnitUnlessCountIsLowered) {
  AddAgent("n", "cpus:4");
  SetDemand("f", "r", "cpus:1", 1);
  RunCycle();
  ReleaseOldestAllocation("f");
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
  const AllocationRelease release{.id = ListAllAllocations(allocator()).at(0).id,
                                  .lower_count = true};
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f"), release)), "changed");
  EXPECT_EQ(RunCycle(), "");
}

TEST_F(DemandTest, LoweringCountRescindsOffersButNotAllocations) {
  AddAgent("n", "cpus:4");
  SetDemand("f", "r", "cpus:1", 4, {});
  RunCycle();
  AcceptOffer("f", "t");
  SetDemand("f", "r", "cpus:1", 2, {});
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(2));
  EXPECT_EQ(AuditResult(allocator().RemoveDemand(MakeCaller("f"), DemandId("d"))), "changed");
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(1));
  EXPECT_EQ(CountAllocations("f"), 1);
}

TEST_F(DemandTest, GangIsGrantedAcceptedAndExpiredAtomically) {
  options().offer_timeout = 30s;
  AddAgent("n1", "gpus:2");
  SetDemand("f", "r", "gpus:1", 3, {.gang = 3});
  EXPECT_EQ(RunCycle(), "");
  AddAgent("n2", "gpus:1");
  EXPECT_EQ(RunCycle(), "f@n1 gpus:1 | f@n1 gpus:1 | f@n2 gpus:1");
  AdvanceTime(30s);
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(3));
  AdvanceTime(10s);
  RunCycle();

  AcceptRequest request;
  for (const OfferView& offer : ListAllOffers(allocator())) {
    request.allocations.push_back({AllocationId(offer.id.ToString()), {offer.id}});
    EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("f"), request)),
              request.allocations.size() < 3 ? "GANG_INCOMPLETE" : "changed");
  }
  EXPECT_EQ(CountAllocations("f"), 3);
}

TEST_F(DemandTest, AgentRemovalRescindsAllOffersOfGang) {
  AddAgent("n1", "gpus:1");
  AddAgent("n2", "gpus:1");
  SetDemand("f", "r", "gpus:1", 2, {.gang = 2});
  RunCycle();
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n1")})), "changed");
  EXPECT_EQ(GetFramework("f").offer_count, 0);
}

TEST_F(DemandTest, OpenAndOnDemandFrameworksShareOneRanking) {
  AddFramework("open", "open");
  AddAgent("full", "cpus:2", {MakeRunningAllocation("open", "t", "cpus:2")});
  AddAgent("n", "cpus:8");
  SetDemand("f", "units", "cpus:1", 100);
  // When both have two CPUs, `f` wins the tie because it has a waiting demand.
  EXPECT_EQ(RunCycle(), "f@n cpus:1 | f@n cpus:1 | f@n cpus:1 | open@n cpus:5");
}

TEST_F(DemandTest, RequiresOnDemandFrameworkAndSubscribedRole) {
  AddFramework("open", "r");
  AddFramework("f", "other", {.on_demand = true});
  const DemandSpec spec{.role = MakeRole("r"), .unit = MakeResources("cpus:1")};
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("open"), DemandId("d"), spec)),
            "WRONG_FRAMEWORK_MODE");
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("f"), DemandId("d"), spec)),
            "ROLE_MISMATCH");
  EXPECT_EQ(AuditResult(
                allocator().SetDemand(MakeCaller("f"), DemandId("d"), {.role = MakeRole("other")})),
            "INVALID_ARGUMENT");
}

TEST_F(DemandTest, SelectsSetItemsInNaturalOrder) {
  AddAgent("n", "gpus:{0,1,2,3,4,5,6,7,8,9,10,11};nics:{ib10,ib2,eth0}");
  SetDemand("f", "r", "gpus:4;nics:2", 1);
  EXPECT_EQ(RunCycle(), "f@n gpus:{0,1,2,3};nics:{eth0,ib2}");
}

}  // namespace
}  // namespace allot::testing
