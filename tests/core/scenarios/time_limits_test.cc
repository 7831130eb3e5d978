// Tests of durations, end times and scheduled drains.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class TimeLimitTest : public ScenarioTest {
 protected:
  void SubmitUnit(const std::string& framework, const std::string& role, Duration duration,
                  const std::string& unit = "cpus:1") {
    SetDemand(framework, role, unit, 1, {.auto_accept = true, .duration = duration});
    RunUntilIdle();
  }
  AllocationView GetFirstAllocation(const std::string& framework) {
    return ListAllAllocations(allocator(), {.framework = FrameworkId(framework)}).at(0);
  }
  std::string UpdateDuration(const std::string& framework, Duration duration, bool force = false) {
    return AuditResult(allocator().UpdateAllocation(
        MakeCaller(framework),
        {.id = GetFirstAllocation(framework).id, .duration = duration, .force = force}));
  }
};

TEST_F(TimeLimitTest, AppliesNearestDefaultAndLowestMaximum) {
  AddAgent("n", "cpus:8");
  SetRole("eng", {.default_duration = 3h, .max_duration = 4h});
  SetRole("eng/web", {.default_duration = 1h, .max_duration = 9h});
  SetRole("ml", {.max_duration = 2h});
  SubmitUnit("a", "eng/ci", {});
  SubmitUnit("b", "eng/web", {});
  SubmitUnit("c", "ml", {});
  SubmitUnit("d", "ops", {});
  EXPECT_EQ(GetFirstAllocation("a").end, Time(3h));
  EXPECT_EQ(GetFirstAllocation("b").end, Time(1h));
  EXPECT_EQ(GetFirstAllocation("c").end, Time(2h));
  EXPECT_EQ(GetFirstAllocation("d").end, std::nullopt);
  const DemandSpec too_long_spec{
      .role = MakeRole("eng/web"), .unit = MakeResources("cpus:1"), .duration = 5h};
  EXPECT_EQ(AuditResult(allocator().SetDemand(MakeCaller("b"), DemandId("e"), too_long_spec)),
            "DURATION_TOO_LONG");
  EXPECT_EQ(AuditResult(allocator().SetRoles({{.role = MakeRole("ml"), .default_duration = 3h}})),
            "INVALID_ARGUMENT");
}

TEST_F(TimeLimitTest, LoweredMaximumAffectsWaitingButNotRunningUnits) {
  AddAgent("n", "cpus:1");
  SubmitUnit("a", "r", 5h);
  SubmitUnit("b", "r", 5h);
  SetRole("r", {.max_duration = 1h});
  EXPECT_EQ(GetFirstAllocation("a").end, Time(5h));
  ReleaseOldestAllocation("a");
  RunUntilIdle();
  EXPECT_EQ(GetFirstAllocation("b").end, Time(1h));
}

TEST_F(TimeLimitTest, SendsNoticeAtGracePeriodOrHalfDuration) {
  AddAgent("n", "cpus:3");
  SubmitUnit("long", "r", 1h);
  SubmitUnit("short", "r", 40s);
  AdvanceTime(19s);
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  AdvanceTime(1s);
  EXPECT_EQ(GetFirstAllocation("short").notice, (Notice{Notice::Cause::kTimeLimit, Time(40s)}));
  audited().Restart();
  AdvanceTime(59min - 21s);
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
  EXPECT_EQ(allocator().GetCluster().expired_allocation_count, 1U);
  AdvanceTime(1s);
  EXPECT_EQ(GetFirstAllocation("long").notice, (Notice{Notice::Cause::kTimeLimit, Time(1h)}));
  SetDemand("short", "r", "cpus:1", 2);
  EXPECT_EQ(RunCycle(), "short@n cpus:1");  // Running past the end time does not block grants.
}

TEST_F(TimeLimitTest, ReportsEarliestDeadline) {
  AddAgent("n", "cpus:1");
  SubmitUnit("f", "r", 10min);
  RequireOk(allocator().DrainAgent({.id = AgentId("n"), .grace = 1h}));
  EXPECT_EQ(GetFirstAllocation("f").notice->cause, Notice::Cause::kDrain);
  AdvanceTime(9min);
  EXPECT_EQ(GetFirstAllocation("f").notice->cause, Notice::Cause::kTimeLimit);
  EXPECT_EQ(UpdateDuration("f", 2h), "END_TIME_NEEDED");
  EXPECT_EQ(UpdateDuration("f", 30min), "changed");
  EXPECT_EQ(GetFirstAllocation("f").notice, (Notice{Notice::Cause::kDrain, Time(1h)}));
}

TEST_F(TimeLimitTest, DurationDoesNotPreventPreemption) {
  AddAgent("n", "cpus:2;mem:1");
  SetRole("owner", {.guarantee = MakeQuantities("cpus:2"), .lend = true});
  SubmitUnit("late", "r", 1s);
  SubmitUnit("clever", "r", {});
  AdvanceTime(10s);
  SubmitUnit("claimant", "owner", {}, "cpus:2");
  EXPECT_EQ(GetFirstAllocation("late").notice, (Notice{Notice::Cause::kGuarantee, Time(70s)}));
  EXPECT_EQ(UpdateDuration("clever", 1s), "INVALID_ARGUMENT");
  EXPECT_EQ(UpdateDuration("clever", 20s), "changed");
  EXPECT_EQ(UpdateDuration("clever", {}), "changed");
  EXPECT_EQ(GetFirstAllocation("clever").notice, (Notice{Notice::Cause::kGuarantee, Time(20s)}));
  AdvanceTime(60s);
  RunUntilIdle();
  EXPECT_THAT(ExplainFramework("late").summary, HasSubstr("overdue"));
}

TEST_F(TimeLimitTest, ExtendsEndTimeOnlyIfNoPlannedStartIsDelayed) {
  AddAgent("n", "cpus:4");
  SetRole("r", {.max_duration = 5h});
  SubmitUnit("early", "r", 1h);
  SubmitUnit("late", "r", 2h, "cpus:2");
  SubmitUnit("big", "r", 1h, "cpus:3");
  EXPECT_EQ(UpdateDuration("late", 3h), "END_TIME_NEEDED");
  EXPECT_EQ(UpdateDuration("early", 6h), "DURATION_TOO_LONG");
  EXPECT_EQ(UpdateDuration("early", {}), "DURATION_TOO_LONG");
  EXPECT_EQ(UpdateDuration("early", 5h), "changed");
  EXPECT_EQ(UpdateDuration("late", 90min), "changed");
  RunUntilIdle();
  EXPECT_EQ(GetDemand("big").hold->planned_start, Time(90min));
  EXPECT_EQ(UpdateDuration("late", 7h, /*force=*/true), "changed");
  RunUntilIdle();
  EXPECT_EQ(GetDemand("big").hold->planned_start, Time(7h));
}

TEST_F(TimeLimitTest, AcceptDurationCannotExceedDemandDuration) {
  AddAgent("n", "cpus:2");
  SetDemand("unit", "r", "cpus:1", 1, {.duration = 1h});
  RunUntilIdle();
  AddFramework("open", "r");
  RunUntilIdle();
  AdvanceTime(10s);
  const auto accept_with_duration = [&](const std::string& framework, Duration duration) {
    return AuditResult(
        allocator().Accept(MakeCaller(framework), {{{.id = AllocationId("t"),
                                                     .offers = {GetOldestOffer(framework).id},
                                                     .duration = duration}}}));
  };
  EXPECT_EQ(accept_with_duration("unit", 2h), "DURATION_TOO_LONG");
  EXPECT_EQ(accept_with_duration("unit", {}), "changed");
  EXPECT_EQ(accept_with_duration("open", 2h), "changed");
  EXPECT_EQ(GetFirstAllocation("unit").end, Time(1h + 10s));
  EXPECT_EQ(GetFirstAllocation("open").end, Time(2h + 10s));
}

TEST_F(TimeLimitTest, ScheduledDrainAdmitsOnlyWorkThatEndsBeforeIt) {
  AddAgent("n", "cpus:8");
  SubmitUnit("old", "r", {});
  AddFramework("open", "r");
  RunUntilIdle();
  EXPECT_EQ(AuditResult(allocator().DrainAgent(
                {.id = AgentId("n"), .grace = 5min, .start = Time(2h), .reason = "disks"})),
            "changed");
  EXPECT_THAT(ListAllOffers(allocator()), IsEmpty());
  SubmitUnit("exact", "r", 2h);
  SubmitUnit("over", "r", 2h + 1s);
  SubmitUnit("endless", "r", {});
  EXPECT_EQ(CountAllocations("exact"), 1U);
  EXPECT_EQ(
      CountAllocations("over") + CountAllocations("endless") + GetFramework("open").offer_count,
      0U);
  EXPECT_THAT(ExplainFramework("over").summary, HasSubstr("ends before a scheduled drain"));
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());

  audited().FailOver();
  AdvanceTime(2h);
  EXPECT_EQ(GetAgent("n").drain, DrainState::kDraining);
  EXPECT_EQ(GetAgent("n").drain_reason, "disks");
  EXPECT_EQ(GetFirstAllocation("old").notice, (Notice{Notice::Cause::kDrain, Time(2h + 5min)}));
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .start = Time(9h)})),
            "ALREADY_DRAINING");
}

TEST_F(TimeLimitTest, OnlyOperatorCanChangeScheduledDrain) {
  AddAgent("n", "cpus:1");
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .start = Time(1h)})),
            "changed");
  EXPECT_EQ(
      AuditResult(allocator().DrainAgent({.id = AgentId("n"), .machine = "m", .start = Time(9h)})),
      "PERMISSION_DENIED");
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n"), .machine = "m"})),
            "PERMISSION_DENIED");
  EXPECT_EQ(AuditResult(allocator().AddAgent(
                {.profile = {AgentId("n")}, .resources = MakeResources("cpus:1"), .boot_id = "2"})),
            "changed");
  SubmitUnit("f", "r", {});
  EXPECT_EQ(CountAllocations("f"), 0U);
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("n"), .cancel = true})), "changed");
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
  AdvanceTime(2h);
  EXPECT_EQ(GetAgent("n").drain, DrainState::kNone);
}

TEST_F(TimeLimitTest, RescheduledDrainRetainsGraceAndMachineCanStartItEarly) {
  for (const char* agent : {"a", "b"}) {
    AddAgent(agent, "cpus:1");
    RequireOk(allocator().DrainAgent({.id = AgentId(agent), .grace = 5h, .start = Time(9h)}));
  }
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = AgentId("a"), .start = Time(1h)})),
            "changed");
  EXPECT_EQ(
      AuditResult(allocator().DrainAgent({.id = AgentId("b"), .grace = 2min, .machine = "m"})),
      "changed");
  EXPECT_EQ(
      AuditResult(allocator().DrainAgent({.id = AgentId("b"), .cancel = true, .machine = "m"})),
      "PERMISSION_DENIED");
  AdvanceTime(1h);
  EXPECT_EQ(GetAgent("a").drain_deadline, Time(6h));
  EXPECT_EQ(GetAgent("b").drain_deadline, Time(2min));
}

}  // namespace
}  // namespace allot::testing
