// Tests of fractional and whole device allocation.

#include "allot/core/resources/devices.h"

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using DeviceTest = ScenarioTest;

TEST_F(DeviceTest, FractionUsesBestFitDevice) {
  AddAgent("n", "gpus[DEVICES]:2");
  SetDemand("a", "r", "gpus:0.6", 3);
  EXPECT_EQ(RunCycle(), "a@n gpus[DEVICE:0]:0.6 | a@n gpus[DEVICE:1]:0.6");
  EXPECT_THAT(ExplainFramework("a").summary, HasSubstr("one unit can get at most 0.4"));
  ReleaseOldestAllocation("a");
  SetDemand("a", "r", "gpus:0.6", 1);
  SetDemand("b", "r", "gpus:0.4", 1);
  EXPECT_EQ(RunCycle(), "b@n gpus[DEVICE:1]:0.4");
  EXPECT_EQ(GetRole("r").consumed, MakeQuantities("gpus:1"));
}

TEST_F(DeviceTest, IntegerSelectsWholeDevicesInOrderAndMixedAmountIsInfeasible) {
  AddAgent("n", "gpus[DEVICES]:11;gpus(r)[DEVICE:x]:1");
  SetDemand("half", "other", "gpus:0.5", 1);
  RunUntilIdle();
  SetDemand("whole", "r", "gpus:3", 1);
  SetDemand("odd", "r", "gpus:1.5", 1);
  EXPECT_EQ(RunCycle(), "whole@n gpus(r)[DEVICE:x]:1;gpus[DEVICE:1]:1;gpus[DEVICE:2]:1");
  EXPECT_EQ(GetDemand("odd").state, DemandState::kInfeasible);
  EXPECT_THAT(ExplainFramework("odd").summary,
              HasSubstr("a fraction of one device or a whole number, not 1.5"));
}

TEST_F(DeviceTest, OpenOffersRequireOptInAndDevicesCanBeReserved) {
  AddAgent("n", "cpus:1;gpus[DEVICES]:1");
  AddFramework("old", "r");
  EXPECT_EQ(RunCycle(), "old@n cpus:1");
  AddFramework("new", "r", {.devices = true});
  EXPECT_EQ(RunCycle(), "new@n gpus[DEVICE:0]:1");
  AcceptOffer("new", "t");
  EXPECT_EQ(ApplyOperation("new", "t", Operation::Type::kReserve, "gpus(r dynamic)[DEVICE:0]:1"),
            "changed");
  ReleaseAllocation("new", "t");
  audited().Restart();
  EXPECT_EQ(GetAgent("n").total, MakeResources("cpus:1;gpus(r dynamic)[DEVICE:0]:1"));
}

TEST_F(DeviceTest, HoldAccumulatesWholeDeviceFromFractions) {
  options().hold_after = 1s;
  AddAgent("n", "gpus[DEVICES]:1");
  SetDemand("shares", "r", "gpus:0.5", 2);
  RunUntilIdle();
  SetDemand("whole", "r", "gpus:1", 1);
  AdvanceTime(24h);
  RunUntilIdle();
  for (int i = 0; i < 2; ++i) {
    ReleaseOldestAllocation("shares");
    RunUntilIdle();
  }
  EXPECT_EQ(CountAllocations("whole"), 1U);
}

TEST_F(DeviceTest, RejectsInvalidDeviceDeclarations) {
  for (const char* resources : {"gpus[DEVICE:0]:8", "gpus:1;gpus[DEVICE:0]:1",
                                "gpus[DEVICE:0]:1;gpus(r)[DEVICE:0]:1", "gpus[DEVICES]:257"}) {
    EXPECT_EQ(AuditResult(allocator().AddAgent(
                  {.profile = {AgentId("n")}, .resources = MakeResources(resources)})),
              "INVALID_ARGUMENT");
  }
  for (const char* text :
       {"gpus[DEVICES]:1.5", "gpus[DEVICES]:1e9", "gpus[DEVICE:0]:{a}", "gpus[0]:1"})
    EXPECT_FALSE(ParseAgentResources(text).ok()) << text;
  EXPECT_THAT(ParseResources("gpus[DEVICES]:2").status().ToString(), HasSubstr("a plain amount"));
  EXPECT_EQ(MakeResources("disk(r)[DEVICE:data]:1").begin()->kind.spec().volume->id, "DEVICE");
}

TEST_F(DeviceTest, HintsToNameDevicesWhenAcceptUsesScalar) {
  EXPECT_THAT(
      std::string(GetDeviceErrorHint(MakeResources("gpus:1"), MakeResources("gpus[DEVICES]:2"))),
      HasSubstr("specify each device id"));
  EXPECT_EQ(GetDeviceErrorHint(MakeResources("cpus:1"), MakeResources("gpus[DEVICES]:2")), "");
}

}  // namespace
}  // namespace allot::testing
