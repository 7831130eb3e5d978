#include "absl/strings/str_join.h"

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class RunOnceTest : public ScenarioTest {
 protected:
  static DemandSpec MakeRunOnceSpec(uint32_t count, RunOnce once = {}, uint32_t gang = 1) {
    return {.role = MakeRole("ci"),
            .unit = MakeResources("cpus:1"),
            .count = count,
            .gang = gang,
            .auto_accept = true,
            .once = std::move(once)};
  }
  void AddAgentAndFramework(const std::string& resources = "cpus:4") {
    AddAgent("n", resources);
    AddFramework("f", "ci", {.on_demand = true});
  }
  std::string SetJob(const std::string& id, const DemandSpec& spec) {
    return AuditResult(allocator().SetDemand(MakeCaller("f"), DemandId(id), spec));
  }
  DemandView GetJob(const std::string& id) {
    return RequireOk(allocator().GetDemand(FrameworkId("f"), DemandId(id)));
  }

  // Runs until idle, and returns "DEMAND:INDEX.TRY" for each allocation.
  std::string RunAndFormatAllocations() {
    RunUntilIdle();
    return absl::StrJoin(ListAllAllocations(allocator()), " ",
                         [](std::string* out, const AllocationView& allocation) {
                           absl::StrAppend(out, allocation.demand.str(), ":", allocation.run.index,
                                           ".", allocation.run.try_number);
                         });
  }
  // Releases the oldest allocation with `outcome`.
  void EndOldestRun(std::optional<RunOutcome> outcome) {
    ASSERT_EQ(AuditResult(allocator().Release(
                  MakeCaller("f"),
                  {.id = ListAllAllocations(allocator()).at(0).id, .outcome = std::move(outcome)})),
              "changed");
  }
  void ExitOldestRun(int32_t exit_code) { EndOldestRun(RunOutcome{exit_code}); }
  void InterruptOldestRun() { EndOldestRun(std::nullopt); }
};

TEST_F(RunOnceTest, GrantsEachRunOnceWithinMaxRunningAndStoresOutcome) {
  AddAgentAndFramework();
  SetJob("d", MakeRunOnceSpec(3, {.max_running = 2}));
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.1 d:1.1");
  EXPECT_THAT(ExplainFramework("f").summary, HasSubstr("limit of 2 runs at a time"));
  ExitOldestRun(0);
  EXPECT_EQ(RunAndFormatAllocations(), "d:1.1 d:2.1");
  EndOldestRun(RunOutcome{3, "no such file"});
  audited().Restart();
  ExitOldestRun(0);
  EXPECT_EQ(RunAndFormatAllocations(), "");
  EXPECT_EQ(GetJob("d").state, DemandState::kFailed);
  EXPECT_EQ(GetJob("d").progress,
            (RunProgress{.succeeded = 2, .failed = 1, .finished = audited().now()}));
  EXPECT_EQ(ListAllRuns(allocator(), FrameworkId("f"), DemandId("d")).at(1).outcome,
            (RunOutcome{3, "no such file"}));
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(3, {.max_running = 2})), "unchanged");
}

TEST_F(RunOnceTest, RetriesInterruptedRunFirstUntilMaxTries) {
  AddAgentAndFramework("cpus:1");
  SetJob("d", MakeRunOnceSpec(2, {.max_tries = 3}));
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.1");
  InterruptOldestRun();
  audited().FailOver();
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.2");
  AuditResult(allocator().RemoveAgent({.id = AgentId("n")}));
  AddAgent("n", "cpus:1");
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.3");
  InterruptOldestRun();
  EXPECT_EQ(RunAndFormatAllocations(), "d:1.1");
  EXPECT_EQ(GetJob("d").progress, (RunProgress{.running = 1, .lost = 1}));
}

TEST_F(RunOnceTest, DeclinedOrLostOfferDoesNotConsumeTry) {
  AddAgentAndFramework("cpus:1");
  DemandSpec spec = MakeRunOnceSpec(2, {.max_tries = 1});
  spec.auto_accept = false;
  SetJob("d", spec);
  RunCycle();
  DeclineOffer("f");
  RunCycle();
  audited().Restart();
  RunCycle();
  EXPECT_EQ(GetOldestOffer("f").run, (RunTry{0, 1}));
  AcceptOffer("f", "a");
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.1");
}

TEST_F(RunOnceTest, ReclaimsAndRetriesWholeGangAfterMemberLoss) {
  AddAgentAndFramework();
  SetJob("d", MakeRunOnceSpec(3, {}, /*gang=*/3));
  RunAndFormatAllocations();
  InterruptOldestRun();
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.1 d:0.1");
  audited().Restart();
  EXPECT_EQ(ListAllAllocations(allocator()).at(1).notice->cause, Notice::Cause::kGangBroken);
  ExitOldestRun(1);  // Exiting after a peer was lost does not count as a failure.
  ExitOldestRun(0);
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.2 d:0.2 d:0.2");
  ExitOldestRun(0);
  EXPECT_THAT(ListNoticedAllocations(), IsEmpty());
  ExitOldestRun(7);
  EXPECT_THAT(ListNoticedAllocations(), SizeIs(1));
  InterruptOldestRun();
  EXPECT_EQ(RunAndFormatAllocations(), "");
  EXPECT_EQ(ListAllRuns(allocator(), FrameworkId("f"), DemandId("d")).at(0).outcome->exit_code, 7);
}

TEST_F(RunOnceTest, WaitsForDependenciesToSucceedOrEnd) {
  AddAgentAndFramework();
  SetJob("build", MakeRunOnceSpec(1));
  SetJob("test", MakeRunOnceSpec(1, {.after = {{DemandId("build")}}}));
  SetJob("ship", MakeRunOnceSpec(1, {.after = {{DemandId("build")}, {DemandId("test")}}}));
  SetJob("tell", MakeRunOnceSpec(1, {.after = {{DemandId("ship"), /*any_end=*/true}}}));
  EXPECT_EQ(RunAndFormatAllocations(), "build:0.1");
  EXPECT_EQ(GetJob("test").state, DemandState::kWaitingForDependency);
  EXPECT_EQ(allocator().GetCluster().waiting_units, 0);
  ExitOldestRun(0);
  audited().FailOver();
  EXPECT_EQ(RunAndFormatAllocations(), "test:0.1");
  ExitOldestRun(1);
  EXPECT_EQ(RunAndFormatAllocations(), "tell:0.1");
  EXPECT_EQ(GetJob("ship").progress->failed_dependency, DemandId("test"));
  SetJob("late", MakeRunOnceSpec(1, {.after = {{DemandId("test")}}}));
  EXPECT_EQ(GetJob("late").state, DemandState::kFailed);
}

TEST_F(RunOnceTest, RemovingDependencyFailsLongChainOfDependents) {
  AddAgentAndFramework("mem:1");
  std::vector<DemandUpdate> chain = {{DemandId("0"), MakeRunOnceSpec(1)}};
  for (int i = 1; i < 1'000; ++i) {
    chain.push_back(
        {DemandId(absl::StrCat(i)), MakeRunOnceSpec(1, {.after = {{chain.back().id}}})});
  }
  EXPECT_EQ(AuditResult(allocator().SetDemands(MakeCaller("f"), chain)), "changed");
  AuditResult(allocator().RemoveDemand(MakeCaller("f"), DemandId("0")));
  EXPECT_EQ(GetJob("999").state, DemandState::kFailed);
}

TEST_F(RunOnceTest, RetainsFinishedDemandForOneDayUnlessExtended) {
  AddAgentAndFramework();
  AuditResult(allocator().SetDemand(
      MakeCaller("f"), {.id = DemandId("d"), .spec = MakeRunOnceSpec(1), .payload = "make"}));
  RunAndFormatAllocations();
  ExitOldestRun(0);
  AdvanceTime(23h);
  EXPECT_EQ(AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("d"), 1)), "changed");
  AdvanceTime(2h);
  EXPECT_EQ(RunAndFormatAllocations(), "d:1.1");
  ExitOldestRun(0);
  AdvanceTime(23h);
  audited().Restart();
  EXPECT_EQ(GetJob("d").state, DemandState::kSucceeded);
  AdvanceTime(1h);
  EXPECT_THAT(ListAllDemands(allocator()), IsEmpty());
  EXPECT_THAT(audited().ReadRecords().runs, IsEmpty());
  EXPECT_THAT(audited().ReadRecords().payloads, IsEmpty());
}

TEST_F(RunOnceTest, CancelledDemandStartsNoRunsAndFinishesWithLastRun) {
  AddAgentAndFramework("cpus:3");
  SetJob("d", MakeRunOnceSpec(5));
  SetJob("tidy", MakeRunOnceSpec(1, {.after = {{DemandId("d"), /*any_end=*/true}}}));
  RunAndFormatAllocations();
  InterruptOldestRun();
  const auto cancel_demand = [&](std::optional<Duration> grace) {
    return AuditResult(allocator().CancelDemand(MakeCaller("f"), DemandId("d"), grace));
  };
  EXPECT_EQ(cancel_demand(1h), "changed");
  EXPECT_EQ(cancel_demand({}), "unchanged");
  EXPECT_EQ(cancel_demand(5s), "changed");
  audited().FailOver();
  EXPECT_EQ(RunAndFormatAllocations(), "d:1.1 d:2.1");
  EXPECT_EQ(ListAllAllocations(allocator()).at(1).notice,
            (Notice{Notice::Cause::kCancelled, audited().now() + 5s}));
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(6)), "FAILED_PRECONDITION");
  ExitOldestRun(0);
  InterruptOldestRun();
  EXPECT_EQ(RunAndFormatAllocations(), "tidy:0.1");
  EXPECT_EQ(GetJob("d").state, DemandState::kCancelled);
  EXPECT_EQ(GetJob("d").progress, (RunProgress{.succeeded = 1,
                                               .cancelled = 4,
                                               .finished = audited().now(),
                                               .cancelled_at = audited().now()}));
}

TEST_F(RunOnceTest, RejectsEmptyJobAndPayloadChangeAfterStart) {
  AddAgentAndFramework();
  const auto set_payload = [&](const char* payload) {
    return AuditResult(allocator().SetDemand(
        MakeCaller("f"), {.id = DemandId("d"), .spec = MakeRunOnceSpec(1), .payload = payload}));
  };
  EXPECT_EQ(set_payload("first"), "changed");
  EXPECT_EQ(set_payload("second"), "changed");
  SetJob("later", MakeRunOnceSpec(1, {.after = {{DemandId("d")}}}));
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(0)), "INVALID_ARGUMENT");
  RunAndFormatAllocations();
  EXPECT_EQ(set_payload("second"), "unchanged");
  EXPECT_EQ(set_payload("third"), "FAILED_PRECONDITION");
  AuditResult(allocator().RemoveDemand(MakeCaller("f"), DemandId("d")));
  EXPECT_EQ(AuditResult(allocator().AdjustDemand(MakeCaller("f"), DemandId("later"), 1)),
            "FAILED_PRECONDITION");
  DemandSpec standing = MakeRunOnceSpec(1);
  standing.once.reset();
  EXPECT_EQ(SetJob("d", standing), "RESOURCES_IN_USE");
}

TEST_F(RunOnceTest, RejectsSpecThatOrphansRunsOrHasInvalidDependency) {
  AddAgentAndFramework();
  DemandSpec standing = MakeRunOnceSpec(2);
  standing.once.reset();
  SetJob("standing", standing);
  SetJob("d", MakeRunOnceSpec(2));
  RunAndFormatAllocations();
  EXPECT_EQ(SetJob("d", standing), "FAILED_PRECONDITION");
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(1)), "FAILED_PRECONDITION");
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(4, {}, /*gang=*/2)), "FAILED_PRECONDITION");
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(2, {.after = {{DemandId("d")}}})), "FAILED_PRECONDITION");
  EXPECT_EQ(SetJob("e", MakeRunOnceSpec(3, {}, /*gang=*/2)), "INVALID_ARGUMENT");
  EXPECT_EQ(SetJob("e", MakeRunOnceSpec(1, {.after = {{DemandId("e")}}})), "DEMAND_NOT_FOUND");
  EXPECT_EQ(SetJob("e", MakeRunOnceSpec(1, {.after = {{DemandId("standing")}}})),
            "INVALID_ARGUMENT");
  AuditResult(allocator().RemoveDemand(MakeCaller("f"), DemandId("d")));
  EXPECT_EQ(SetJob("d", MakeRunOnceSpec(2)), "RESOURCES_IN_USE");
}

TEST_F(RunOnceTest, LimitsRunsAndPayloads) {
  options().object_limits.max_runs = 10;
  options().object_limits.max_runs_per_demand = 8;
  options().object_limits.max_payload_bytes = 100'000;
  AddAgentAndFramework();
  EXPECT_EQ(SetJob("a", MakeRunOnceSpec(9)), "LIMIT_EXCEEDED");
  EXPECT_EQ(
      AuditResult(allocator().SetDemands(MakeCaller("f"), {{DemandId("a"), MakeRunOnceSpec(6)},
                                                           {DemandId("b"), MakeRunOnceSpec(5)}})),
      "LIMIT_EXCEEDED");
  const auto set_payload = [&](const char* id, size_t bytes) {
    return AuditResult(allocator().SetDemand(
        MakeCaller("f"),
        {.id = DemandId(id), .spec = MakeRunOnceSpec(1), .payload = std::string(bytes, 'x')}));
  };
  EXPECT_EQ(set_payload("a", 65'537), "LIMIT_EXCEEDED");
  EXPECT_EQ(set_payload("a", 65'536), "changed");
  EXPECT_EQ(set_payload("b", 65'536), "LIMIT_EXCEEDED");
  EXPECT_EQ(set_payload("a", 0), "changed");
  EXPECT_EQ(set_payload("b", 65'536), "changed");
}

TEST_F(RunOnceTest, PreemptedTriesDoNotCountWhenExempt) {
  AddAgentAndFramework("cpus:1");
  SetRole("owner", {.guarantee = MakeQuantities("cpus:1"), .lend = true});
  SetJob("d", MakeRunOnceSpec(1, {.max_tries = 2, .exempts_preempted_tries = true}));
  RunUntilIdle();
  for (int round = 0; round < 22; ++round) {
    SetDemand("owner", "owner", "cpus:1", 1);
    RunUntilIdle();
    audited().Restart();
    ReleaseNoticedAllocations();
    RunUntilIdle();
    RequireOk(allocator().RemoveFramework(MakeCaller("owner")));
    RunUntilIdle();
  }
  RequireOk(allocator().DrainAgent({.id = AgentId("n")}));
  InterruptOldestRun();
  RequireOk(allocator().DrainAgent({.id = AgentId("n"), .cancel = true}));
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.24");
  EXPECT_EQ(ListAllRuns(allocator(), FrameworkId("f"), DemandId("d")).at(0).preempted_tries, 23);

  InterruptOldestRun();
  EXPECT_EQ(RunAndFormatAllocations(), "d:0.25");
  InterruptOldestRun();
  EXPECT_EQ(GetJob("d").progress->lost, 1);
}

TEST_F(RunOnceTest, PreemptedTriesCountUnlessExempt) {
  AddAgentAndFramework();
  SetJob("d", MakeRunOnceSpec(1, {.max_tries = 1}));
  RunUntilIdle();
  RequireOk(allocator().DrainAgent({.id = AgentId("n")}));
  InterruptOldestRun();
  EXPECT_EQ(GetJob("d").progress->lost, 1);
}

}  // namespace
}  // namespace allot::testing
