#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class PreconditionTest : public ScenarioTest {
 protected:
  static DemandSpec MakeCpuDemandSpec(uint32_t count, const char* role = "a") {
    return {.role = MakeRole(role),
            .unit = MakeResources("cpus:1"),
            .count = count,
            .auto_accept = true};
  }
  std::string ReclaimFirstAllocation(AllocationReclaim request = {}) {
    const AllocationView allocation = ListAllAllocations(allocator()).at(0);
    request.framework = allocation.framework;
    request.id = allocation.id;
    return AuditResult(allocator().ReclaimAllocation(request));
  }
  std::optional<Notice> GetFirstNotice() { return ListAllAllocations(allocator()).at(0).notice; }
};

TEST_F(PreconditionTest, AdjustDemandAppliesDeltaAndChecksVersion) {
  SetDemand("f", "a", "cpus:1", 3);
  const ObjectVersion initial_version = GetDemand("f").object_version;
  EXPECT_EQ(
      AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("d"), 1, initial_version)),
      "changed");
  EXPECT_EQ(
      AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("d"), 1, initial_version)),
      "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("d"), 1)), "changed");
  EXPECT_EQ(AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("d"), -6)),
            "FAILED_PRECONDITION");
  EXPECT_EQ(GetDemand("f").spec.count, 5);
}

TEST_F(PreconditionTest, SetsSeveralDemandsAtomically) {
  options().object_limits.max_demands = 3;
  SetDemand("f", "a", "cpus:1", 1);
  const DemandUpdate raise_count{DemandId("d"), MakeCpuDemandSpec(2)};
  const auto set_demand_batch = [&](std::vector<DemandUpdate> updates) {
    updates.insert(updates.begin(), raise_count);
    return AuditResult(allocator().SetDemands(MakeCaller("f"), updates));
  };
  EXPECT_EQ(set_demand_batch({{DemandId("e"), MakeCpuDemandSpec(1, "b")}}), "ROLE_MISMATCH");
  EXPECT_EQ(set_demand_batch({raise_count}), "INVALID_ARGUMENT");
  EXPECT_EQ(set_demand_batch({{DemandId("x"), MakeCpuDemandSpec(1)},
                              {DemandId("y"), MakeCpuDemandSpec(1)},
                              {DemandId("z"), MakeCpuDemandSpec(1)}}),
            "LIMIT_EXCEEDED");
  EXPECT_EQ(set_demand_batch({{DemandId("x"), MakeCpuDemandSpec(1)}}), "changed");
  EXPECT_EQ(set_demand_batch({{DemandId("x"), MakeCpuDemandSpec(1)}}), "unchanged");
  EXPECT_EQ(allocator().GetCluster().waiting_units, 3);
}

TEST_F(PreconditionTest, MustBeNewRejectsIdenticalObject) {
  for (const char* expected : {"changed", "ALREADY_EXISTS"}) {
    EXPECT_EQ(AuditResult(allocator().AddAgent({.profile = {AgentId("n")},
                                                .resources = MakeResources("cpus:1"),
                                                .must_be_new = true})),
              expected);
    EXPECT_EQ(AuditResult(allocator().AddFramework(
                  {.id = FrameworkId("f"), .spec = {{MakeRole("a")}, true}, .must_be_new = true})),
              expected);
    EXPECT_EQ(AuditResult(allocator().SetRoles(
                  {{.role = MakeRole("a"), .weight = 2, .must_be_new = true}})),
              expected);
    EXPECT_EQ(AuditResult(allocator().SetDemand(
                  MakeCaller("f"),
                  {.id = DemandId("d"), .spec = MakeCpuDemandSpec(1), .must_be_new = true})),
              expected);
  }
}

TEST_F(PreconditionTest, MustBeEmptyRejectsAgentWithAllocations) {
  AddAgent("n", "cpus:1");
  SetDemand("f", "a", "cpus:1", 1);
  RunCycle();
  const AgentRemoval removal{.id = AgentId("n"), .must_be_empty = true};
  EXPECT_EQ(AuditResult(allocator().RemoveAgent(removal)), "RESOURCES_IN_USE");
  ReleaseOldestAllocation("f");
  EXPECT_EQ(AuditResult(allocator().RemoveAgent(removal)), "changed");
}

TEST_F(PreconditionTest, PayloadRetainsPrincipalUntilReplaced) {
  AddFramework("f", "a", {.roles = {MakeRole("b")}, .on_demand = true});
  const auto set_demand = [&](const char* principal, const DemandSpec& spec,
                              std::optional<std::string> payload = {}) {
    return AuditResult(
        allocator().SetDemand({FrameworkId("f"), 0, principal, principal == std::string("ops")},
                              {.id = DemandId("d"), .spec = spec, .payload = std::move(payload)}));
  };
  EXPECT_EQ(set_demand("ann", MakeCpuDemandSpec(1), "make"), "changed");
  EXPECT_EQ(set_demand("bob", MakeCpuDemandSpec(2)), "PERMISSION_DENIED");
  EXPECT_EQ(set_demand("ops", MakeCpuDemandSpec(2, "b")), "changed");
  audited().FailOver();
  EXPECT_EQ(GetDemand("f").payload_principal, "ann");
  EXPECT_EQ(set_demand("bob", MakeCpuDemandSpec(2, "b"), "make"), "changed");
  EXPECT_EQ(GetDemand("f").payload_principal, "bob");
}

TEST_F(PreconditionTest, OperatorNoticeSurvivesDrainAndRestart) {
  AddAgent("n", "cpus:1");
  SetDemand("f", "a", "cpus:1", 1);
  RunCycle();
  const Notice notice{Notice::Cause::kOperator, audited().now() + 10min};
  EXPECT_EQ(ReclaimFirstAllocation({.grace = 10min}), "changed");
  EXPECT_EQ(ReclaimFirstAllocation({.grace = 20min}), "unchanged");
  AuditResult(allocator().DrainAgent({.id = AgentId("n"), .grace = 1min}));
  EXPECT_EQ(GetFirstNotice()->cause, Notice::Cause::kDrain);
  audited().Restart();
  AuditResult(allocator().DrainAgent({.id = AgentId("n"), .cancel = true}));
  EXPECT_EQ(GetFirstNotice(), notice);
  EXPECT_EQ(ReclaimFirstAllocation({.cancel = true}), "changed");
  EXPECT_EQ(GetFirstNotice(), std::nullopt);
}

TEST_F(PreconditionTest, OverdueOperatorNoticeDoesNotPreventPreemption) {
  AddAgent("n", "cpus:1");
  SetDemand("f", "a", "cpus:1", 1);
  RunCycle();
  ReclaimFirstAllocation({.grace = 1s});
  AdvanceTime(2s);
  SetRole("b", {.guarantee = MakeQuantities("cpus:1")});
  SetDemand("g", "b", "cpus:1", 1);
  RunUntilIdle();
  EXPECT_EQ(GetFirstNotice()->cause, Notice::Cause::kGuarantee);
}

}  // namespace
}  // namespace allot::testing
