#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

// Tests that retried calls are idempotent. Each call is also repeated after a restart, because a
// retry may span one.
class RetryIdempotencyTest : public ScenarioTest {
 protected:
  RetryIdempotencyTest() {
    AddFramework("f", "r");
    AddAgent("n", "cpus:4", {MakeRunningAllocation("f", "t", "cpus:2")});
  }

  void ExpectIdempotent(absl::FunctionRef<std::string()> call) {
    EXPECT_EQ(call(), "changed");
    EXPECT_EQ(call(), "unchanged");
    audited().Restart();
    EXPECT_EQ(call(), "unchanged");
  }

  static Operation MakeReserveOperation(const std::string& amount) {
    return {Operation::Type::kReserve, MakeResources("cpus(r dynamic):" + amount)};
  }
};

TEST_F(RetryIdempotencyTest, AddIsIdempotentEvenAfterUpdate) {
  NewAgent agent{.profile = {AgentId("m")}, .resources = MakeResources("cpus:1")};
  ExpectIdempotent([&] { return AuditResult(allocator().AddAgent(agent)); });
  ExpectIdempotent([&] {
    return AuditResult(
        allocator().UpdateAgent({.id = AgentId("m"), .declared = MakeResources("cpus:9")}));
  });
  EXPECT_EQ(AuditResult(allocator().AddAgent(agent)), "unchanged");
  agent.resources = MakeResources("cpus:2");
  EXPECT_EQ(AuditResult(allocator().AddAgent(agent)), "ALREADY_EXISTS");

  NewFramework framework{.id = FrameworkId("g"), .spec = {.roles = {MakeRole("r")}}};
  ExpectIdempotent([&] { return AuditResult(allocator().AddFramework(framework)); });
  ExpectIdempotent(
      [&] { return AuditResult(allocator().UpdateFramework(MakeCaller("g"), {.shared = true})); });
  EXPECT_EQ(AuditResult(allocator().AddFramework(framework)), "unchanged");
  framework.spec.revocable = true;
  EXPECT_EQ(AuditResult(allocator().AddFramework(framework)), "ALREADY_EXISTS");
}

TEST_F(RetryIdempotencyTest, AcceptIsIdempotentWhileAllocationExists) {
  RunCycle();
  AcceptRequest request{
      .allocations = {{AllocationId("u"), {GetOldestOffer("f").id}, MakeResources("cpus:1")}}};
  ExpectIdempotent([&] { return AuditResult(allocator().Accept(MakeCaller("f"), request)); });
  AcceptRequest other = request;
  other.allocations[0].resources = MakeResources("cpus:2");
  EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("f"), other)), "ALREADY_EXISTS");
  ReleaseAllocation("f", "u");
  RunCycle();
  EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("f"), request)), "OFFER_RESCINDED");
}

TEST_F(RetryIdempotencyTest, RemovalIsIdempotent) {
  SetDemand("g", "r", "cpus:1", 1);
  ExpectIdempotent(
      [&] { return AuditResult(allocator().RemoveDemand(MakeCaller("g"), DemandId("d"))); });
  ExpectIdempotent(
      [&] { return AuditResult(allocator().Release(MakeCaller("f"), {.id = AllocationId("t")})); });
  ExpectIdempotent([&] { return AuditResult(allocator().RemoveAgent({.id = AgentId("n")})); });
  ExpectIdempotent([&] { return AuditResult(allocator().RemoveFramework(MakeCaller("f"))); });
}

TEST_F(RetryIdempotencyTest, SettingCurrentValueCommitsNothing) {
  ExpectIdempotent(
      [&] { return AuditResult(allocator().SetRoles({{.role = MakeRole("r"), .weight = 2}})); });
  ExpectIdempotent([&] { return AuditResult(allocator().Suppress(MakeCaller("f"), {})); });
  ExpectIdempotent([&] { return AuditResult(allocator().DrainAgent({.id = AgentId("n")})); });
  AddFramework("g", "r", {.on_demand = true});
  const DemandSpec spec{.role = MakeRole("r"), .unit = MakeResources("cpus:1")};
  ExpectIdempotent(
      [&] { return AuditResult(allocator().SetDemand(MakeCaller("g"), DemandId("d"), spec)); });
}

TEST_F(RetryIdempotencyTest, DelayedReleaseIgnoresNewAllocationWithSameId) {
  const AllocationRelease delayed_release{
      AllocationId("t"),
      {RequireOk(allocator().GetAllocation(FrameworkId("f"), AllocationId("t")))
           .object_version.uid}};
  ExpectIdempotent(
      [&] { return AuditResult(allocator().Release(MakeCaller("f"), delayed_release)); });
  RunCycle();
  AcceptOffer("f", "t");
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f"), delayed_release)), "unchanged");
}

TEST_F(RetryIdempotencyTest, OperationsWithRequestIdApplyOnce) {
  AllocationUpdate update{
      .id = AllocationId("t"), .operations = {MakeReserveOperation("1")}, .request_id = "1"};
  ExpectIdempotent(
      [&] { return AuditResult(allocator().UpdateAllocation(MakeCaller("f"), update)); });
  update.operations = {MakeReserveOperation("0.5")};
  EXPECT_EQ(AuditResult(allocator().UpdateAllocation(MakeCaller("f"), update)),
            "REQUEST_ID_REUSED");

  const AgentConversion conversion{
      AgentId("n"), {MakeReserveOperation("0.25")}, "1", GetAgent("n").object_version};
  ExpectIdempotent([&] { return AuditResult(allocator().ConvertResources(conversion)); });
  EXPECT_EQ(ToString(GetAgent("n").total), "cpus:2.75;cpus(r dynamic):1.25");
}

TEST_F(RetryIdempotencyTest, RejectsStaleVersionOrUid) {
  const ObjectVersion agent = GetAgent("n").object_version;
  const AgentId id("n");
  EXPECT_EQ(
      AuditResult(allocator().UpdateAgent({.id = id, .hostname = "one", .precondition = agent})),
      "changed");
  EXPECT_EQ(
      AuditResult(allocator().UpdateAgent({.id = id, .hostname = "two", .precondition = agent})),
      "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().DrainAgent({.id = id, .precondition = agent})),
            "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = id, .precondition = agent})),
            "VERSION_MISMATCH");

  const ObjectVersion stale{.version = 9};
  EXPECT_EQ(AuditResult(allocator().UpdateFramework(MakeCaller("f"),
                                                    {.shared = true, .precondition = stale})),
            "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().UpdateFramework(MakeCaller("f"),
                                                    {.shared = true, .precondition = {agent.uid}})),
            "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().RemoveFramework(MakeCaller("f"), stale)), "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f"), {AllocationId("t"), stale})),
            "VERSION_MISMATCH");
  EXPECT_EQ(AuditResult(allocator().SetRoles(
                {{.role = MakeRole("r"), .weight = 2, .precondition = stale}})),
            "VERSION_MISMATCH");
}

TEST_F(RetryIdempotencyTest, UpdateWithPreconditionIsIdempotent) {
  const AgentUpdate update{
      .id = AgentId("n"), .hostname = "one", .precondition = GetAgent("n").object_version};
  ExpectIdempotent([&] { return AuditResult(allocator().UpdateAgent(update)); });
}

TEST_F(RetryIdempotencyTest, RejectsStaleEpoch) {
  EXPECT_EQ(AuditResult(allocator().UpdateFramework(MakeCaller("f", 2), {})), "changed");
  audited().FailOver();
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f", 1), {.id = AllocationId("t")})),
            "STALE_EPOCH");
  EXPECT_EQ(AuditResult(allocator().RemoveFramework(MakeCaller("f", 1))), "STALE_EPOCH");
  EXPECT_EQ(GetErrorReason(allocator().AttachReader(MakeCaller("f", 1)).status()), "STALE_EPOCH");
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller("f", 2), {.id = AllocationId("t")})),
            "changed");
}

TEST_F(RetryIdempotencyTest, DoesNotReuseUidOrOfferIdAfterRestart) {
  RunCycle();
  const OfferId offer = GetOldestOffer("f").id;
  AddAgent("m", "cpus:1");
  const Uid uid = GetAgent("m").object_version.uid;
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = AgentId("m")})), "changed");
  audited().Restart();
  AddAgent("m", "cpus:1");
  EXPECT_GT(GetAgent("m").object_version.uid, uid);
  RunCycle();
  EXPECT_GT(GetOldestOffer("f").id, offer);
}

}  // namespace
}  // namespace allot::testing
