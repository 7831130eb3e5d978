#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

// Eight GPUs that a continuous stream of one-GPU units keeps fully allocated.
class HoldTest : public ScenarioTest {
 protected:
  HoldTest() {
    options().hold_after = 60s;
    AddAgent("n1", "gpus:4");
    AddAgent("n2", "gpus:4");
    SetDemand("stream", "a", "gpus:1", 1000);
    RunCycle();
  }

  // Advances the clock by `duration`, releasing one stream unit and running a cycle every 10 s.
  void RunStream(Duration duration) {
    for (; duration > Duration(); duration -= 10s) {
      AdvanceTime(10s);
      if (CountAllocations("stream") > 0) ReleaseOldestAllocation("stream");
      RunCycle();
    }
  }

  void SubmitGang(const std::string& name, uint32_t size) {
    SetDemand(name, name, "gpus:1", size, {.gang = size, .auto_accept = true});
  }
};

TEST_F(HoldTest, GangStartsDespiteContinuousSmallUnits) {
  SubmitGang("gang", 8);
  RunStream(50s);
  EXPECT_FALSE(GetDemand("gang").hold);
  EXPECT_EQ(CountAllocations("stream"), 8);
  RunStream(40s);
  EXPECT_THAT(GetDemand("gang").hold.value().agents, SizeIs(2));
  EXPECT_THAT(ExplainFramework("stream").summary, ::testing::ContainsRegex("held|hold|kept"));
  RunStream(70s);
  EXPECT_EQ(CountAllocations("gang"), 8);
  EXPECT_EQ(allocator().GetCluster().hold_count, 0);
}

TEST_F(HoldTest, ConcurrentHoldsUseDisjointAgents) {
  for (const char* name : {"first", "second", "third"}) SetDemand(name, name, "gpus:4", 1);
  RunStream(70s);
  EXPECT_THAT(GetDemand("first").hold.value().agents, SizeIs(1));
  EXPECT_THAT(GetDemand("second").hold.value().agents, SizeIs(1));
  EXPECT_NE(GetDemand("first").hold.value().agents, GetDemand("second").hold.value().agents);
  EXPECT_FALSE(GetDemand("third").hold);
}

TEST_F(HoldTest, TimedOutHoldMovesToAnotherAgent) {
  // `first` is allocated n1 indefinitely. For `second`, a hold on n1 scores the same as a hold on
  // n2.
  SetDemand("first", "first", "gpus:4", 1);
  SetDemand("second", "second", "gpus:4", 1);
  RunStream(15min);
  EXPECT_EQ(CountAllocations("first"), 1);
  EXPECT_EQ(CountAllocations("second"), 1);
}

TEST_F(HoldTest, InfeasibleDemandGetsNoHold) {
  SubmitGang("huge", 9);
  SetDemand("wide", "wide", "gpus:5", 1);
  SetRole("limited", {.limit = MakeLimits("gpus:3")});
  SubmitGang("limited", 4);
  RunStream(3min);
  EXPECT_EQ(allocator().GetCluster().hold_count, 0);
  EXPECT_EQ(CountAllocations("stream"), 8);
}

TEST_F(HoldTest, RetainsAccumulatedResourcesAtTimeout) {
  SubmitGang("gang", 8);
  RunStream(90s);
  const size_t remaining_count = CountAllocations("stream");
  ASSERT_LT(remaining_count, 8);
  AdvanceTime(GetDemand("gang").hold.value().expires.value() - audited().now());
  RunUntilIdle();
  EXPECT_EQ(CountAllocations("stream"), remaining_count);
  EXPECT_EQ(GetDemand("stream").state, DemandState::kBehindHold);
}

TEST_F(HoldTest, StalledHoldIsReleasedWithExponentialBackoff) {
  const auto has_hold_after = [&](Duration duration) {
    AdvanceTime(duration);
    RunUntilIdle();
    return GetDemand("gang").hold.has_value();
  };
  SubmitGang("gang", 8);
  RunStream(90s);
  EXPECT_TRUE(has_hold_after(23h));
  EXPECT_FALSE(has_hold_after(1h));
  EXPECT_EQ(CountAllocations("stream"), 8);
  EXPECT_FALSE(has_hold_after(23h));
  EXPECT_TRUE(has_hold_after(1h));
  EXPECT_TRUE(has_hold_after(47h));
  EXPECT_FALSE(has_hold_after(1h));
}

TEST_F(HoldTest, EndsWhenDemandIsRemoved) {
  SubmitGang("gang", 8);
  RunStream(90s);
  EXPECT_LT(CountAllocations("stream"), 8);
  EXPECT_EQ(AuditResult(allocator().RemoveDemand(MakeCaller("gang"), DemandId("d"))), "changed");
  RunCycle();
  EXPECT_EQ(CountAllocations("stream"), 8);
}

}  // namespace
}  // namespace allot::testing
