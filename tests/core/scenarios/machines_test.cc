// Tests of agents that send heartbeats and run jobs.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class MachinesTest : public ScenarioTest {
 protected:
  void AddAgentWithHeartbeat(const std::string& id, std::vector<std::string> users = {}) {
    RequireOk(
        allocator().AddAgent({.profile = {.id = AgentId(id), .runs_jobs_for = std::move(users)},
                              .resources = MakeResources("cpus:4"),
                              .boot_id = "first",
                              .heartbeat_timeout = 30s}));
    audited().VerifyState();
  }

  HeartbeatResult SendHeartbeat(const std::string& id, std::vector<Uid> running_allocations = {}) {
    return RequireOk(allocator().Heartbeat({AgentId(id), "first", std::move(running_allocations)}));
  }

  static DemandSpec MakeJobSpec(const std::string& unit, uint32_t machine_count = 1) {
    return {.role = MakeRole("r"),
            .unit = MakeResources(unit),
            .count = machine_count,
            .gang = machine_count,
            .auto_accept = true,
            .once = RunOnce(),
            .one_per_agent = true};
  }

  absl::StatusOr<MutationResult> SubmitJob(const DemandSpec& spec) {
    return allocator().AddNumberedDemand(MakeCaller("f"), {.spec = spec, .must_be_feasible = true});
  }
};

TEST_F(MachinesTest, NotifiesFrameworkWhenAgentBecomesUnreachableOrLost) {
  AddAgentWithHeartbeat("a");
  AddFramework("f", "r");
  allocator().EnableAllEvents(GetFramework("f").object_version.uid);
  RunCycle();
  AcceptOffer("f", "work", "cpus:1");
  EXPECT_EQ(RunCycle(), "f@a cpus:3");
  const Uid allocation_uid = ListAllAllocations(allocator()).at(0).object_version.uid;

  AdvanceTime(30s);
  EXPECT_THAT(TakeEvents<Rescinded>(), SizeIs(1));
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("unreachable"));
  EXPECT_THAT(SendHeartbeat("a", {allocation_uid}).ended, IsEmpty());
  audited().VerifyState();
  EXPECT_FALSE(TakeEvents<AllocationSet>().at(0).allocation.agent_unreachable);

  AdvanceTime(10min - 1ms);
  EXPECT_TRUE(TakeEvents<AllocationSet>().at(0).allocation.agent_unreachable);
  AdvanceTime(1ms);
  EXPECT_EQ(TakeEvents<Lost>().at(0).cause, Lost::Cause::kAgentLost);
  const HeartbeatResult response = SendHeartbeat("a", {allocation_uid});
  EXPECT_THAT(response.ended, ElementsAre(allocation_uid));
  EXPECT_EQ(response.lost_after, 10min);
  EXPECT_EQ(RunCycle(), "f@a cpus:4");
}

TEST_F(MachinesTest, DelaysLossByHeartbeatTimeoutAfterOutage) {
  for (const char* id : {"a", "b", "c"}) AddAgentWithHeartbeat(id);
  SetDemand("f", "r", "cpus:4", 3);
  RunUntilIdle();
  AdvanceTime(1h);
  SendHeartbeat("a");
  SendHeartbeat("b");
  AdvanceTime(29s);
  EXPECT_EQ(CountAllocations("f"), 3);
  SendHeartbeat("a");
  SendHeartbeat("b");
  AdvanceTime(1s);
  EXPECT_EQ(CountAllocations("f"), 2);
}

TEST_F(MachinesTest, AgentLossCanBeDisabled) {
  options().lost_after = {};
  AddAgentWithHeartbeat("a");
  SetDemand("f", "r", "cpus:4", 1);
  RunUntilIdle();
  AdvanceTime(1'000h);
  EXPECT_EQ(CountAllocations("f"), 1);
  EXPECT_EQ(SendHeartbeat("a").lost_after, Duration());
}

TEST_F(MachinesTest, RejectsHeartbeatWithStaleBootId) {
  AddAgentWithHeartbeat("a");
  AdvanceTime(30s);
  EXPECT_EQ(GetErrorReason(allocator().Heartbeat({AgentId("a"), "other"}).status()), "STALE_BOOT");
  EXPECT_TRUE(GetAgent("a").silent_since.has_value());
  RequireOk(allocator().AddAgent(
      {.profile = {AgentId("a")}, .boot_id = "other", .heartbeat_timeout = 30s}));
  EXPECT_FALSE(GetAgent("a").silent_since.has_value());
}

TEST_F(MachinesTest, HealthProblemIsIndependentOfActiveFlag) {
  AddAgentWithHeartbeat("a");
  const AgentId a("a");
  RequireOk(allocator().UpdateAgent(
      {.id = a, .machine = "m", .health_problem = "GPU 3 fell off the bus"}));
  SetDemand("f", "r", "cpus:1", 1);
  audited().Restart();
  EXPECT_EQ(RunCycle(), "");
  EXPECT_EQ(GetAgent("a").health_problem, "GPU 3 fell off the bus");
  RequireOk(allocator().UpdateAgent({.id = a, .active = false}));
  RequireOk(allocator().UpdateAgent({.id = a, .machine = "m", .health_problem = ""}));
  EXPECT_EQ(RunCycle(), "");
  RequireOk(allocator().UpdateAgent({.id = a, .active = true}));
  EXPECT_EQ(RunCycle(), "f@a cpus:1");
}

TEST_F(MachinesTest, PlacesJobsOnlyOnAgentsThatAllowTheUser) {
  AddAgentWithHeartbeat("a", {"zoe", "ann"});
  AddAgentWithHeartbeat("b", {"an", "bob"});
  AddAgentWithHeartbeat("c", {"*"});
  AddAgentWithHeartbeat("d");
  SetDemand("f", "r", "cpus:4", 4,
            {.constraints = {{{"allot.runs-jobs-for/ann"}}}, .auto_accept = true});
  EXPECT_EQ(RunCycle(), "f@a cpus:4 | f@c cpus:4");
}

TEST_F(MachinesTest, OnePerAgentGangUsesDistinctAgents) {
  AddAgentWithHeartbeat("a");
  AddAgentWithHeartbeat("b");
  SetDemand("busy", "r", "cpus:4", 1, {.agent = AgentId("b"), .auto_accept = true});
  RunUntilIdle();
  SetDemand("f", "r", "cpus:1", 2, MakeJobSpec("cpus:1", 2));
  EXPECT_EQ(RunCycle(), "");
  RequireOk(allocator().RemoveFramework(MakeCaller("busy")));
  EXPECT_EQ(RunCycle(), "f@a cpus:1 | f@b cpus:1");
  EXPECT_EQ(AuditResult(SubmitJob(MakeJobSpec("cpus:1", 3))), "INFEASIBLE");
}

TEST_F(MachinesTest, MemberFailureCausedByPeerLossDoesNotFailRun) {
  for (const char* id : {"a", "b", "c", "d"}) AddAgentWithHeartbeat(id);
  SetDemand("f", "r", "cpus:1", 2, MakeJobSpec("cpus:1", 2));
  const auto fail_first_member = [&](auto before_failure, auto after_failure) {
    RunUntilIdle();
    const std::vector<AllocationView> members = ListAllAllocations(allocator());
    before_failure(members.at(1));
    RequireOk(
        allocator().Release(MakeCaller("f"), {.id = members.at(0).id, .outcome = RunOutcome{1}}));
    after_failure(members.at(1));
    return GetDemand("f").progress->failed;
  };
  const auto ignore_allocation = [](const AllocationView&) {};
  const auto release_allocation = [&](const AllocationView& other) {
    ReleaseAllocation("f", other.id.str());
  };
  EXPECT_EQ(fail_first_member(
                ignore_allocation,
                [&](const auto& other) { RequireOk(allocator().RemoveAgent({other.agent->id})); }),
            0);
  EXPECT_EQ(fail_first_member(
                [&](const auto& other) { RequireOk(allocator().DrainAgent({other.agent->id})); },
                release_allocation),
            0);
  EXPECT_EQ(fail_first_member(ignore_allocation, release_allocation), 1);
}

TEST_F(MachinesTest, RejectsPartialReleaseOfJobAllocation) {
  AddAgentWithHeartbeat("a");
  SetDemand("allot-jobs/ann", "r", "cpus:2", 1, MakeJobSpec("cpus:2"));
  RunUntilIdle();
  const AllocationView job = ListAllAllocations(allocator()).at(0);
  EXPECT_EQ(AuditResult(allocator().UpdateAllocation(
                {job.framework}, {.id = job.id, .give_back = MakeResources("cpus:1")})),
            "FAILED_PRECONDITION");
}

TEST_F(MachinesTest, RejectsInfeasibleJobsAndNumbersAcceptedJobs) {
  AddAgentWithHeartbeat("a");
  AddFramework("f", "r", {.on_demand = true});
  SetRole("r", {.limit = MakeLimits("cpus:3")});
  EXPECT_EQ(AuditResult(SubmitJob(MakeJobSpec("cpu:1"))), "INFEASIBLE");
  EXPECT_EQ(AuditResult(SubmitJob(MakeJobSpec("cpus:4"))), "QUOTA_EXCEEDED");

  const auto last_uid = static_cast<uint64_t>(allocator().last_uid());
  RequireOk(allocator().SetDemand(MakeCaller("f"), MakeNumberedDemandId(Uid{last_uid + 2}),
                                  MakeJobSpec("cpus:1")));
  const Uid uid = RequireOk(SubmitJob(MakeJobSpec("cpus:3"))).object_version.uid;
  EXPECT_EQ(uid, Uid{last_uid + 3});
  EXPECT_EQ(allocator().FindDemand(uid)->id.str(), std::to_string(last_uid + 3));
}

TEST_F(MachinesTest, MachineReleasesOnlyItsOwnRuns) {
  AddAgentWithHeartbeat("a");
  SetDemand("f", "r", "cpus:1", 1, MakeJobSpec("cpus:1"));
  RunUntilIdle();
  SetDemand("plain", "r", "cpus:1", 1);
  RunUntilIdle();
  const std::vector<AllocationView> allocations = ListAllAllocations(allocator());
  const auto release_as_agent = [&](const AllocationView& allocation, const char* agent) {
    return AuditResult(
        allocator().Release({allocation.framework},
                            {.id = allocation.id, .lower_count = true, .agent = AgentId(agent)}));
  };
  EXPECT_EQ(release_as_agent(allocations.at(1), "a"), "PERMISSION_DENIED");
  EXPECT_EQ(release_as_agent(allocations.at(0), "b"), "unchanged");
  EXPECT_EQ(release_as_agent(allocations.at(0), "a"), "changed");
  EXPECT_EQ(GetDemand("f").state, DemandState::kSucceeded);
}

}  // namespace
}  // namespace allot::testing
