#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

using OfferTest = ScenarioTest;

TEST_F(OfferTest, MakesNoOfferBeforeFirstReader) {
  AddAgent("n", "cpus:1");
  RequireOk(allocator().AddFramework({.id = FrameworkId("f"), .spec = {.roles = {MakeRole("r")}}}));
  EXPECT_EQ(RunCycle(), "");
  allocator().DetachReader({RequireOk(allocator().AttachReader(MakeCaller("f")))});
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
}

TEST_F(OfferTest, AcceptCreatesSeveralAllocationsAtomically) {
  AddAgent("n", "cpus:4");
  AddFramework("f", "r");
  RunCycle();
  const OfferId offer = GetOldestOffer("f").id;
  AcceptRequest request{.allocations = {{AllocationId("t1"), {offer}, MakeResources("cpus:3")},
                                        {AllocationId("t2"), {offer}, MakeResources("cpus:2")},
                                        {AllocationId("t3"), {{0, 99}}, MakeResources("cpus:1")}}};
  const auto result = allocator().Accept(MakeCaller("f"), request);
  EXPECT_EQ(AuditResult(result), "INSUFFICIENT_RESOURCES");
  EXPECT_THAT(GetFailedItems(result.status()),
              ElementsAre(::testing::Pair(1, "INSUFFICIENT_RESOURCES"),
                          ::testing::Pair(2, "OFFER_NOT_FOUND")));

  request.allocations.pop_back();
  request.allocations[1].resources = MakeResources("cpus:0.5");
  EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("f"), request)), "changed");
  EXPECT_EQ(RunCycle(), "f@n cpus:0.5");
}

TEST_F(OfferTest, AcceptCombinesOffersOfSameAgent) {
  AddFramework("f", "r");
  AddAgent("n", "cpus:4", {MakeRunningAllocation("f", "old", "cpus:1")});
  AddAgent("other", "cpus:1");
  RunCycle();
  ReleaseAllocation("f", "old");
  RunCycle();
  const std::vector<OfferView> offers = ListAllOffers(allocator());
  const auto accept_offers = [&](const OfferView& a, const OfferView& b) {
    return AuditResult(
        allocator().Accept(MakeCaller("f"), {.allocations = {{AllocationId("t"), {a.id, b.id}}}}));
  };
  EXPECT_EQ(accept_offers(offers[0], offers[1]), "INVALID_ARGUMENT");
  EXPECT_EQ(accept_offers(offers[0], offers[2]), "changed");
  EXPECT_EQ(ToString(GetAgent("n").allocated), "cpus:4");
}

TEST_F(OfferTest, IgnoresResponseToAnotherFrameworksOffer) {
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  RunCycle();
  AddFramework("g", "r");
  const OfferId offer = GetOldestOffer("f").id;
  EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("g"),
                                           {.allocations = {{AllocationId("t"), {offer}}}})),
            "OFFER_NOT_FOUND");
  EXPECT_EQ(AuditResult(allocator().Decline(MakeCaller("g"), {offer})), "unchanged");
}

TEST_F(OfferTest, ExpiredOfferCountsAsDeclined) {
  options().offer_timeout = 30s;
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  RunCycle();
  const OfferId offer = GetOldestOffer("f").id;
  AdvanceTime(29s);
  EXPECT_THAT(TakeEvents<Rescinded>(), IsEmpty());
  AdvanceTime(1s);
  EXPECT_EQ(TakeEvents<Rescinded>().at(0).cause, Rescinded::Cause::kExpired);
  EXPECT_EQ(AuditResult(allocator().Accept(MakeCaller("f"),
                                           {.allocations = {{AllocationId("t"), {offer}}}})),
            "OFFER_EXPIRED");
  EXPECT_EQ(RunCycle(), "");
  AdvanceTime(5s);
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
}

TEST_F(OfferTest, UnresponsiveFrameworkIsInactiveUntilItReconnects) {
  options().offer_timeout = 30s;
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  allocator().DetachReader({GetFramework("f").object_version.uid});
  RunCycle();
  AdvanceTime(30s);
  AdvanceTime(10min);
  EXPECT_FALSE(GetFramework("f").active);
  EXPECT_EQ(RunCycle(), "");
  RequireOk(allocator().AttachReader(MakeCaller("f")));
  EXPECT_EQ(RunCycle(), "f@n cpus:1");
}

TEST_F(OfferTest, FilterDurationDoublesToMaximumAndReviveResetsIt) {
  options().max_refusal = 20s;
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  RunCycle();
  const auto measure_filter_seconds = [&] {
    DeclineOffer("f", std::nullopt);
    int seconds = 0;
    for (; seconds < 100 && RunCycle().empty(); ++seconds) AdvanceTime(1s);
    return seconds;
  };
  for (const int expected : {5, 10, 20, 20}) EXPECT_EQ(measure_filter_seconds(), expected);
  RequireOk(allocator().Revive(MakeCaller("f"), {}));
  EXPECT_EQ(measure_filter_seconds(), 5);
}

TEST_F(OfferTest, RepeatedDeclinesBackOffFromNewAgents) {
  options().back_off = 1s;
  AddFramework("f", "r");
  for (int i = 0; i < 10 && !GetFramework("f").roles[0].backed_off_until; ++i) {
    AdvanceTime(2s);
    AddAgent(absl::StrCat("n", i), "cpus:1");
    RunCycle();
    while (GetFramework("f").offer_count > 0) DeclineOffer("f", std::nullopt);
  }
  AddAgent("new", "cpus:1");
  EXPECT_EQ(RunCycle(), "");
  RequireOk(allocator().Revive(MakeCaller("f"), {}));
  EXPECT_THAT(RunCycle(), HasSubstr("f@new"));
}

TEST_F(OfferTest, RateLimitsDeclineAndReviveLoop) {
  options().min_refusal = 1s;
  options().revive_interval = 1s;
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  int offer_count = 0;
  for (int tick = 0; tick < 100; ++tick) {
    if (!RunCycle().empty()) {
      ++offer_count;
      DeclineOffer("f");
    }
    RequireOk(allocator().Revive(MakeCaller("f"), {}));
    AdvanceTime(50ms);
  }
  EXPECT_GE(offer_count, 5);
  // In each of 5 seconds, one offer for the filter's expiry and one for a revive.
  EXPECT_LE(offer_count, 11);
}

TEST_F(OfferTest, EmptyAcceptIsDecline) {
  AddAgent("n", "cpus:1");
  AddFramework("f", "r");
  RunCycle();
  RequireOk(allocator().Accept(MakeCaller("f"), {.declined = {GetOldestOffer("f").id}}));
  EXPECT_EQ(GetFramework("f").offer_count, 0);
  EXPECT_EQ(RunCycle(), "");
}

TEST_F(OfferTest, EvictsOldestFilterAtLimit) {
  options().max_filters_per_framework = 2;
  AddFramework("f", "r");
  for (const char* id : {"n1", "n2", "n3"}) AddAgent(id, "cpus:1");
  RunCycle();
  for (const Duration refuse_for : {9min, 2min, 1min}) DeclineOffer("f", refuse_for);
  EXPECT_EQ(RunCycle(), "f@n1 cpus:1");
}

TEST_F(OfferTest, MakesNextOfferAfterResponseAtOfferLimit) {
  options().max_offers_per_framework = 1;
  AddFramework("f", "r");
  AddAgent("n1", "cpus:1");
  AddAgent("n2", "cpus:1");
  EXPECT_EQ(RunCycle(), "f@n1 cpus:1");
  AcceptOffer("f", "t");
  EXPECT_EQ(RunCycle(), "f@n2 cpus:1");
}

TEST_F(OfferTest, RemovedRoleLosesOffersAndRetainsAllocations) {
  AddFramework("f", "old");
  AddAgent("n", "cpus:3", {MakeRunningAllocation("f", "t", "cpus:1")});
  RunCycle();
  EXPECT_EQ(AuditResult(
                allocator().UpdateFramework(MakeCaller("f"), {.roles = std::set{MakeRole("new")}})),
            "changed");
  EXPECT_EQ(RunCycle(), "f@n cpus:2");
  EXPECT_EQ(GetOldestOffer("f").role.str(), "new");
  EXPECT_EQ(ToString(GetRole("old").allocated.regular), "cpus:1");
  audited().Restart();
  ReleaseAllocation("f", "t");
  EXPECT_EQ(allocator().GetCluster().role_count, 1);
}

TEST_F(OfferTest, ReleaseAfterTimerResetsOnRestart) {
  AddFramework("f", "r", {.release_after = 60s});
  AddAgent("n", "cpus:1", {MakeRunningAllocation("f", "t", "cpus:1")});
  AdvanceTime(10min);
  const Uid uid = GetFramework("f").object_version.uid;
  allocator().DetachReader({uid});
  AdvanceTime(59s);
  audited().Restart();
  allocator().DetachReader({uid});
  AdvanceTime(59s);
  EXPECT_EQ(CountAllocations("f"), 1);
  AdvanceTime(1s);
  EXPECT_THAT(TakeEvents<FrameworkRemoved>(), SizeIs(1));
  EXPECT_EQ(ToString(GetAgent("n").free), "cpus:1");
}

TEST_F(OfferTest, CycleResumesAfterBudgetIsExhausted) {
  AddFramework("f", "r");
  for (int i = 0; i < 40; ++i) AddAgent(absl::StrCat("n", i), "cpus:1");
  EXPECT_LT(audited().RunCycle(/*budget=*/1).offer_count, 40);
  for (int slice = 0; slice < 1000 && allocator().HasWork(); ++slice)
    allocator().RunCycle(/*budget=*/1);
  EXPECT_FALSE(allocator().HasWork());
  EXPECT_EQ(GetFramework("f").offer_count, 40);
}

}  // namespace
}  // namespace allot::testing
