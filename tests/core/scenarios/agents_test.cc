#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class AgentTest : public ScenarioTest {
 protected:
  std::string SetDeclaredResources(const std::string& resources) {
    return AuditResult(
        allocator().UpdateAgent({.id = AgentId("n"), .declared = MakeResources(resources)}));
  }

  static NewAgent MakeNewAgent(const std::string& boot_id, const std::string& resources,
                               std::vector<AdoptedAllocation> running = {}) {
    return {.profile = {AgentId("n")},
            .resources = MakeResources(resources),
            .boot_id = boot_id,
            .allocations = std::move(running)};
  }
};

TEST_F(AgentTest, UpdatesDeclaredAndRevocableIndependentlyAndPreservesConversions) {
  AddAgent("n", "cpus:3;cpus(r dynamic):1;cpus{REV}:2;disk(r dynamic)[v:p]:5");
  EXPECT_EQ(SetDeclaredResources("cpus:8;disk:6"), "changed");
  EXPECT_EQ(AuditResult(allocator().UpdateAgent(
                {.id = AgentId("n"), .revocable = MakeResources("mem{REV}:1")})),
            "changed");
  EXPECT_EQ(ToString(GetAgent("n").total),
            "cpus:7;cpus(r dynamic):1;disk:1;disk(r dynamic)[v:p]:5;mem{REV}:1");
  EXPECT_EQ(SetDeclaredResources("cpus:8;disk:6"), "unchanged");
  EXPECT_EQ(SetDeclaredResources("cpus:8;disk:6;cpus{REV}:1"), "INVALID_ARGUMENT");
  EXPECT_EQ(SetDeclaredResources("cpus(r dynamic):8;disk:6"), "INVALID_ARGUMENT");
  EXPECT_EQ(AuditResult(
                allocator().UpdateAgent({.id = AgentId("n"), .revocable = MakeResources("mem:1")})),
            "INVALID_ARGUMENT");
}

TEST_F(AgentTest, ShrinkRescindsNewestOffersAndRejectsResourcesInUse) {
  AddFramework("f", "other");
  AddAgent("n", "cpus:3;cpus(r dynamic):1", {MakeRunningAllocation("f", "t", "cpus:1")});
  EXPECT_EQ(RunCycle(), "f@n cpus:2");
  EXPECT_EQ(SetDeclaredResources("cpus:7"), "changed");
  EXPECT_EQ(RunCycle(), "f@n cpus:3");
  EXPECT_EQ(SetDeclaredResources("cpus:5"), "changed");
  EXPECT_EQ(ToString(GetAgent("n").offered), "cpus:2");
  EXPECT_EQ(SetDeclaredResources("cpus:1.999"), "RESOURCES_IN_USE");
  EXPECT_EQ(SetDeclaredResources("cpus:2"), "changed");
}

TEST_F(AgentTest, RebootLosesUnlistedAllocationsAndPreservesVolumes) {
  AddFramework("f", "r");
  const AdoptedAllocation surviving = MakeRunningAllocation("f", "kept", "cpus:1");
  RequireOk(allocator().AddAgent(MakeNewAgent(
      "1", "cpus:4;disk(r dynamic)[v:p]:5",
      {surviving, MakeRunningAllocation("f", "lost", "cpus:1;disk(r dynamic)[v:p]:5")})));
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("2", "cpus:2;disk:6", {surviving}))),
            "changed");
  const std::vector<Lost> lost = TakeEvents<Lost>();
  ASSERT_THAT(lost, SizeIs(1));
  EXPECT_EQ(lost[0].allocation.str(), "lost");
  EXPECT_EQ(lost[0].cause, Lost::Cause::kAgentRestarted);
  EXPECT_EQ(ToString(GetAgent("n").free), "cpus:1;disk:1;disk(r dynamic)[v:p]:5");
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("2", "cpus:2;disk:6", {surviving}))),
            "unchanged");
}

TEST_F(AgentTest, RebootRejectsVolumesThatNoLongerFitUnlessForced) {
  EXPECT_EQ(AuditResult(allocator().AddAgent(
                MakeNewAgent("1", "cpus(r dynamic):1;disk(r dynamic)[v:p]:5"))),
            "changed");
  NewAgent smaller = MakeNewAgent("2", "cpus:1;disk:4");
  const auto result = allocator().AddAgent(smaller);
  EXPECT_EQ(AuditResult(result), "RESOURCES_IN_USE");
  EXPECT_THAT(std::string(result.status().message()), HasSubstr("[v:p]"));
  smaller.force = true;
  EXPECT_EQ(AuditResult(allocator().AddAgent(smaller)), "changed");
  EXPECT_EQ(ToString(GetAgent("n").total), "cpus(r dynamic):1;disk:4");
}

TEST_F(AgentTest, AdoptionValidatesFrameworkAndResourcesButIgnoresLimits) {
  SetRole("r", {.limit = MakeLimits("cpus:1")});
  const auto add_agent_with_allocations = [&](std::vector<AdoptedAllocation> running) {
    return AuditResult(
        allocator().AddAgent(MakeNewAgent("", "cpus:4;cpus(z):1;ports:[1-2]", std::move(running))));
  };
  EXPECT_EQ(add_agent_with_allocations({MakeRunningAllocation("f", "t", "cpus:3")}),
            "FRAMEWORK_NOT_FOUND");
  AddFramework("f", "r");
  EXPECT_EQ(add_agent_with_allocations({MakeRunningAllocation("f", "t", "cpus:5")}),
            "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(add_agent_with_allocations({MakeRunningAllocation("f", "t", "ports:[1]"),
                                        MakeRunningAllocation("f", "u", "ports:[1]")}),
            "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(add_agent_with_allocations({MakeRunningAllocation("f", "t", "cpus(z):1")}),
            "ROLE_MISMATCH");
  EXPECT_EQ(add_agent_with_allocations({MakeRunningAllocation("f", "t", "cpus:3")}), "changed");
  EXPECT_THAT(TakeEvents<Allocated>(), SizeIs(1));
}

TEST_F(AgentTest, RemovalNotifiesFrameworksAndRequiresForceForVolumes) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:2;disk(r)[v:p]:5", {MakeRunningAllocation("f", "t", "cpus:1")});
  RunCycle();
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n")})), "RESOURCES_IN_USE");
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("n"), .force = true})), "changed");
  const EventList events = audited().TakeEvents();
  ASSERT_THAT(events, SizeIs(2));
  EXPECT_EQ(std::get<Rescinded>(events[0].payload).cause, Rescinded::Cause::kAgentRemoved);
  EXPECT_EQ(std::get<Lost>(events[1].payload).cause, Lost::Cause::kAgentRemoved);
}

TEST_F(AgentTest, RejectsConflictingValueTypeWhileNameIsInUse) {
  AddAgent("other", "gpus:{a,b}");
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("", "gpus:2"))), "VALUE_TYPE_CONFLICT");
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("other")})), "changed");
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("", "gpus:2"))), "changed");
}

TEST_F(AgentTest, RejectsDuplicatePortsAndVolumes) {
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("", "ports:[1-5];ports(r):[5-9]"))),
            "INVALID_ARGUMENT");
  EXPECT_EQ(AuditResult(allocator().AddAgent(MakeNewAgent("", "disk(r)[v:p]:1;disk(r)[v:q]:2"))),
            "VOLUME_EXISTS");
  AddAgent("n", "nics:{a};nics(r):{b};nics{REV}:{a}");
  EXPECT_EQ(SetDeclaredResources("nics:{a,b};nics(r):{b}"), "INVALID_ARGUMENT");
}

TEST_F(AgentTest, DryRunChangesNothing) {
  NewAgent request = MakeNewAgent("", "cpus:1;fpgas(r):1");
  request.validate_only = true;
  EXPECT_TRUE(RequireOk(allocator().AddAgent(request)).changed);
  audited().VerifyUnchanged();
  AddFramework("f", "r");
  AddAgent("n", "cpus:2", {MakeRunningAllocation("f", "t", "cpus:1")});
  RunCycle();
  const AgentId id("n");
  const Operation reserve{Operation::Type::kReserve, MakeResources("cpus(z dynamic):1")};
  EXPECT_TRUE(RequireOk(allocator().UpdateAgent({.id = id, .active = false, .validate_only = true}))
                  .changed);
  EXPECT_TRUE(RequireOk(allocator().DrainAgent({.id = id, .validate_only = true})).changed);
  EXPECT_TRUE(RequireOk(allocator().RemoveAgent({.id = id, .validate_only = true})).changed);
  EXPECT_TRUE(RequireOk(allocator().ConvertResources(
                            {.id = id, .operations = {reserve}, .validate_only = true}))
                  .changed);
  audited().VerifyUnchanged();
}

}  // namespace
}  // namespace allot::testing
