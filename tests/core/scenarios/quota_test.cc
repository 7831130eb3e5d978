#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using QuotaTest = ScenarioTest;
using ::testing::Field;

TEST_F(QuotaTest, ExcessReservationsDoNotSatisfyAnotherGuarantee) {
  SetRole("A", {.guarantee = MakeQuantities("cpus:2")});
  SetRole("B", {.guarantee = MakeQuantities("cpus:4")});
  AddAgent("n", "cpus:6;cpus(A):5");
  AddFramework("c", "C");
  EXPECT_EQ(RunCycle(), "c@n cpus:2");
  EXPECT_EQ(RunCycle(), "");
}

TEST_F(QuotaTest, ChildReservationCountsAgainstParentLimit) {
  SetRole("a", {.limit = MakeLimits("cpus:2")});
  AddAgent("n", "cpus:8;cpus(a/b):1");
  AddFramework("f", "a");
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
}

TEST_F(QuotaTest, ChildAllocationsSatisfyParentGuarantee) {
  SetRole("a", {.guarantee = MakeQuantities("cpus:3")});
  AddFramework("parent", "a");
  AddFramework("child", "a/b");
  AddFramework("outside", "z");
  AddAgent("n1", "cpus:3",
           {MakeRunningAllocation("parent", "t", "cpus:2"),
            MakeRunningAllocation("child", "t", "cpus:1")});
  AddAgent("n2", "cpus:1");
  EXPECT_EQ(RunCycle(), "outside@n2 cpus:1");
}

TEST_F(QuotaTest, OffersPlainAndMountDiskTogether) {
  SetRole("a", {.guarantee = MakeQuantities("disk:100"), .limit = MakeLimits("disk:100")});
  AddAgent("n", "disk:50;disk[MOUNT:/m]:50");
  AddFramework("f", "a");
  EXPECT_EQ(RunCycle(), "f@n disk:50;disk[MOUNT:/m]:50");
}

TEST_F(QuotaTest, GrantTrimmedBelowMinOfferGoesToAnotherRole) {
  options().min_offer = {MakeQuantities("cpus:1;mem:32")};
  SetRole("a", {.guarantee = MakeQuantities("cpus:2"), .limit = MakeLimits("mem:0")});
  AddAgent("n1", "cpus:2;mem:64");
  AddAgent("n2", "cpus:2");
  AddFramework("limited", "a");
  AddFramework("other", "b");
  EXPECT_EQ(RunCycle(), "other@n1 cpus:2;mem:64");
}

TEST_F(QuotaTest, GuaranteeAboveCapacityReportsWarningAndShortfall) {
  const auto outcome =
      allocator().SetRoles({{.role = MakeRole("a"), .guarantee = MakeQuantities("cpus:8")}});
  EXPECT_EQ(AuditResult(outcome), "changed");
  EXPECT_THAT(outcome->warnings, ElementsAre(Field(&Warning::message, HasSubstr("cpus"))));
  AddFramework("f", "a");
  EXPECT_EQ(RunCycle(), "");
  EXPECT_EQ(ToString(allocator().GetCluster().shortfall), "cpus:8");
  EXPECT_EQ(ToString(GetRole("a").shortfall), "cpus:8");
}

TEST_F(QuotaTest, ReservesHeadroomInClusterAndUnderLimit) {
  SetRole("eng", {.limit = MakeLimits("cpus:60")});
  SetRole("eng/web", {.guarantee = MakeQuantities("cpus:40")});
  SetRole("ml", {.guarantee = MakeQuantities("cpus:30")});
  AddAgent("n", "cpus:100");
  AddFramework("ci", "eng/ci");
  EXPECT_EQ(RunCycle(), "ci@n cpus:20");
  AddFramework("ops", "ops");
  EXPECT_EQ(RunCycle(), "ops@n cpus:10");
  AddFramework("web", "eng/web");
  EXPECT_EQ(RunCycle(), "web@n cpus:40");
}

TEST_F(QuotaTest, ValidatesAndUpdatesRoleTreeAtomically) {
  SetRole("a", {.guarantee = MakeQuantities("cpus:4")});
  const RoleUpdate nested_update{.role = MakeRole("a/b/c"), .guarantee = MakeQuantities("cpus:5")};
  EXPECT_EQ(
      AuditResult(allocator().SetRoles({{.role = MakeRole("z"), .weight = 2}, nested_update})),
      "INVALID_QUOTA");
  EXPECT_EQ(AuditResult(allocator().SetRoles(
                {nested_update, {.role = MakeRole("a"), .guarantee = MakeQuantities("cpus:5")}})),
            "changed");
  EXPECT_EQ(
      AuditResult(allocator().SetRoles({{.role = MakeRole("a/b"), .limit = MakeLimits("cpus:4")}})),
      "INVALID_QUOTA");
  EXPECT_FALSE(allocator().SetRoles({{.role = MakeRole("*"), .limit = MakeLimits("cpus:4")}}).ok());
}

TEST_F(QuotaTest, LowerLimitRescindsNewestOffersButNoAllocation) {
  AddFramework("f", "a");
  AddAgent("n0", "cpus:2", {MakeRunningAllocation("f", "t", "cpus:2")});
  for (const char* id : {"n1", "n2", "n3"}) {
    AddAgent(id, "cpus:2");
    RunCycle();
  }
  const RoleUpdate lower_limit{.role = MakeRole("a"), .limit = MakeLimits("cpus:5")};
  EXPECT_THAT(RequireOk(allocator().SetRoles({lower_limit}, /*validate_only=*/true)).changed,
              SizeIs(1));
  audited().VerifyUnchanged();

  EXPECT_EQ(RequireOk(allocator().SetRoles({lower_limit})).rescinded_offers, 2);
  EXPECT_EQ(GetOldestOffer("f").agent->id.str(), "n1");
  SetRole("a", {.limit = MakeLimits("cpus:0")});
  EXPECT_EQ(GetFramework("f").offer_count, 0);
  EXPECT_EQ(CountAllocations("f"), 1);
}

TEST_F(QuotaTest, HigherGuaranteeRescindsOnlyConflictingOffers) {
  AddFramework("f", "other");
  for (const char* id : {"n1", "n2", "n3"}) {
    AddAgent(id, "cpus:2");
    RunCycle();
  }
  SetRole("a", {.guarantee = MakeQuantities("cpus:2")});
  const std::vector<Rescinded> rescinded = TakeEvents<Rescinded>();
  ASSERT_THAT(rescinded, SizeIs(1));
  EXPECT_EQ(rescinded[0].cause, Rescinded::Cause::kQuotaChanged);
  AddFramework("owed", "a");
  EXPECT_EQ(RunCycle(), "owed@n3 cpus:2");
}

TEST_F(QuotaTest, WarnsOfLimitOnUnknownResource) {
  AddAgent("n", "cpus:4");
  const SetRolesResult outcome = RequireOk(
      allocator().SetRoles({{.role = MakeRole("a"), .limit = RequireOk(ParseLimits("cpu:1"))}}));
  EXPECT_THAT(outcome.warnings,
              ElementsAre(Field(&Warning::message, HasSubstr("no agent has resource 'cpu'"))));
}

}  // namespace
}  // namespace allot::testing
