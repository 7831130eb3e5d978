#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class ResourceOperationTest : public ScenarioTest {
 protected:
  using enum Operation::Type;

  std::string ConvertAgentResources(Operation::Type type, const std::string& resources) {
    return AuditResult(allocator().ConvertResources(
        {.id = AgentId("n"), .operations = {{type, MakeResources(resources)}}}));
  }
};

TEST_F(ResourceOperationTest, FractionalReservationsSumExactlyAndOutliveAllocation) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:1", {MakeRunningAllocation("f", "t", "cpus:0.3")});
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(r dynamic):0.1"), "changed");
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(r dynamic):0.1"), "changed");
  ReleaseAllocation("f", "t");
  EXPECT_EQ(ToString(GetAgent("n").free), "cpus:0.8;cpus(r dynamic):0.2");
}

TEST_F(ResourceOperationTest, AppliesOperationsInOrderAndAtomically) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:2;disk:10", {MakeRunningAllocation("f", "t", "cpus:2;disk:10")});
  AllocationUpdate update{
      .id = AllocationId("t"),
      .operations = {{kReserve, MakeResources("disk(r dynamic):8")},
                     {kCreateVolume, MakeResources("disk(r dynamic)[v:p]:5")},
                     {kGrowVolume, MakeResources("disk(r dynamic)[v:p]:5"), Scalar::FromUnits(3)}},
      .give_back = MakeResources("cpus:3")};
  EXPECT_EQ(AuditResult(allocator().UpdateAllocation(MakeCaller("f"), update)),
            "INSUFFICIENT_RESOURCES");
  update.give_back = MakeResources("cpus:1;disk:2");
  EXPECT_EQ(AuditResult(allocator().UpdateAllocation(MakeCaller("f"), update)), "changed");
  EXPECT_EQ(ToString(GetAgent("n").allocated), "cpus:1;disk(r dynamic)[v:p]:8");
  EXPECT_EQ(RunCycle(), "f@n cpus:1;disk:2");
}

TEST_F(ResourceOperationTest, RejectsOperationsOnAnotherRolesReservations) {
  const std::string allocated = "cpus:1;cpus(a dynamic):1;disk(a):5;disk(a)[v:p]:5";
  AddFramework("f", "a/b");
  AddAgent("n", allocated, {MakeRunningAllocation("f", "t", allocated)});
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(z dynamic):1"), "ROLE_MISMATCH");
  EXPECT_EQ(ApplyOperation("f", "t", kUnreserve, "cpus(a dynamic):1"), "ROLE_MISMATCH");
  EXPECT_EQ(ApplyOperation("f", "t", kCreateVolume, "disk(a)[w:p]:5"), "ROLE_MISMATCH");
  EXPECT_EQ(ApplyOperation("f", "t", kDestroyVolume, "disk(a)[v:p]:5"), "ROLE_MISMATCH");
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(a dynamic,a/b dynamic):1"), "changed");
}

TEST_F(ResourceOperationTest, RejectsInvalidOperations) {
  const std::string allocated = "cpus(r):1;cpus{REV}:1;disk(r):5;disk(r dynamic)[v:p]:5";
  AddFramework("f", "r", {.revocable = true});
  AddAgent("n", allocated + ";mem:8", {MakeRunningAllocation("f", "t", allocated)});
  EXPECT_EQ(ApplyOperation("f", "t", kUnreserve, "cpus(r):1"), "INVALID_ARGUMENT");
  EXPECT_EQ(ApplyOperation("f", "t", kUnreserve, "disk(r dynamic)[v:p]:5"), "INVALID_ARGUMENT");
  EXPECT_EQ(ApplyOperation("f", "t", kUnreserve, "disk(r dynamic):5"), "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(r dynamic){REV}:1"), "INVALID_ARGUMENT");
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "mem(r dynamic):1"), "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(ApplyOperation("f", "t", kCreateVolume, "disk(r)[v:other]:1"), "VOLUME_EXISTS");
  EXPECT_EQ(ApplyOperation("f", "gone", kReserve, "mem(r dynamic):1"), "ALLOCATION_NOT_FOUND");
  EXPECT_EQ(AuditResult(allocator().UpdateAllocation(
                MakeCaller("f"), {.id = AllocationId("t"), .give_back = MakeResources(allocated)})),
            "INVALID_ARGUMENT");
}

TEST_F(ResourceOperationTest, RejectsReservationAboveLimit) {
  SetRole("a/b", {.limit = MakeLimits("cpus:1")});
  AddFramework("f", "a/b");
  AddAgent("n", "cpus:4;cpus(a):2", {MakeRunningAllocation("f", "t", "cpus(a):2")});
  EXPECT_EQ(ApplyOperation("f", "t", kReserve, "cpus(a,a/b dynamic):2"), "QUOTA_EXCEEDED");
  EXPECT_EQ(ConvertAgentResources(kReserve, "cpus(a/b dynamic):2"), "QUOTA_EXCEEDED");
  EXPECT_EQ(ConvertAgentResources(kReserve, "cpus(a/b dynamic):1"), "changed");
}

TEST_F(ResourceOperationTest, OnlyLastHolderCanDestroySharedVolume) {
  const std::string volume = "disk(r)[v:p]<SHARED>:5";
  AddFramework("f", "r", {.shared = true});
  AddAgent("n", "cpus:1;" + volume,
           {MakeRunningAllocation("f", "t1", volume), MakeRunningAllocation("f", "t2", volume)});
  EXPECT_EQ(RunCycle(), "f@n cpus:1;" + volume);
  EXPECT_EQ(ApplyOperation("f", "t1", kDestroyVolume, volume), "RESOURCES_IN_USE");
  ReleaseAllocation("f", "t2");
  EXPECT_EQ(ApplyOperation("f", "t1", kDestroyVolume, volume), "changed");
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(1));
  EXPECT_EQ(ToString(GetAgent("n").total), "cpus:1;disk(r):5");
}

TEST_F(ResourceOperationTest, OperatorConversionRescindsOffersButNotAllocations) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:4", {MakeRunningAllocation("f", "t", "cpus:1")});
  RunCycle();
  EXPECT_EQ(ConvertAgentResources(kReserve, "cpus(db dynamic):4"), "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(ConvertAgentResources(kReserve, "cpus(db dynamic):2"), "changed");
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(1));
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
}

}  // namespace
}  // namespace allot::testing
