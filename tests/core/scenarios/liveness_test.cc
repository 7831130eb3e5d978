#include <malloc.h>

#include <cstddef>

#include "absl/base/config.h"

// Returns the heap size under AddressSanitizer. The weak symbol is null in other builds.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr int kStressRoundCount = 10'000;  // Each round is 10 times slower.
#else
constexpr int kStressRoundCount = 100'000;
#endif

size_t GetHeapBytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Uses the server's default options. `busy` has half the cluster, so it ranks behind every idle
// framework.
class LivenessTest : public ScenarioTest {
 protected:
  LivenessTest() {
    options() = Options();
    AddFramework("busy", "r");
    AddAgent("full", "cpus:1", {MakeRunningAllocation("busy", "t", "cpus:1")});
    AddAgent("n", "cpus:1");
  }

  // If `idle_frameworks_decline` is true, the idle frameworks decline each offer after one second.
  Duration MeasureTimeUntilBusyIsOffered(bool idle_frameworks_decline) {
    const Time start = audited().now();
    while (RunCycle() != "busy@n cpus:1" && audited().now() - start < 10min) {
      AdvanceTime(1s);
      for (const OfferView& offer : ListAllOffers(allocator())) {
        if (idle_frameworks_decline) DeclineOffer(offer.framework.str(), std::nullopt);
      }
    }
    return audited().now() - start;
  }
};

TEST_F(LivenessTest, DecliningFrameworksCannotStarveAnother) {
  for (int i = 0; i < 10; ++i) AddFramework(absl::StrCat("idle", i), "r");
  EXPECT_LE(MeasureTimeUntilBusyIsOffered(/*idle_frameworks_decline=*/true), 60s);
}

TEST_F(LivenessTest, UnresponsiveFrameworkCannotStarveAnother) {
  AddFramework("mute", "r");
  EXPECT_EQ(MeasureTimeUntilBusyIsOffered(/*idle_frameworks_decline=*/false), 30s);
}

TEST_F(LivenessTest, DeclinesAndRevivesLeakNoFilterOrTimer) {
  const Caller busy = MakeCaller("busy");
  Time now = audited().now();
  for (int round = 0; round < kStressRoundCount; ++round) {
    ASSERT_EQ(allocator().RunCycle().offer_count, 1);
    const OfferId offer = std::get<Offered>(allocator().TakeEvents().at(0).payload).offer.id;
    RequireOk(allocator().Decline(busy, {offer, 60min * 24 * 365}));
    RequireOk(allocator().Revive(busy, {}));
    allocator().AdvanceTo(now += 1s);
  }
  EXPECT_EQ(allocator().GetCluster().filter_count, 0);
  EXPECT_EQ(allocator().GetCluster().timer_count, 0);
  EXPECT_EQ(allocator().GetNextTimerDeadline(), std::nullopt);
}

TEST_F(LivenessTest, RemovedFrameworksAndRolesLeakNoMemory) {
  const auto add_and_remove_framework = [&](int number) {
    const std::string name = absl::StrCat("x", number);
    const RolePath role = MakeRole(name + "/child");
    RequireOk(
        allocator().SetRoles({{.role = role, .weight = 2, .limit = MakeLimits(name + ":1")}}));
    RequireOk(allocator().AddFramework({.id = FrameworkId(name), .spec = {.roles = {role}}}));
    RequireOk(allocator().AttachReader(MakeCaller(name)));
    RequireOk(allocator().AddAgent(
        {.profile = {AgentId(name)},
         .resources = MakeResources(absl::StrCat(name, "(", role.str(), "):1"))}));
    allocator().RunCycle();
    for (const OfferView& offer : allocator().ListOffers(FrameworkId(name), {}).items) {
      RequireOk(allocator().Decline(MakeCaller(name), {offer.id, std::nullopt, name}));
    }
    RequireOk(allocator().RemoveFramework(MakeCaller(name)));
    RequireOk(allocator().RemoveAgent({.id = AgentId(name)}));
    RequireOk(allocator().SetRoles({{.role = role, .weight = 1, .limit = Limits()}}));
    allocator().TakeEvents();
    allocator().TakeChanges();
  };
  RequireOk(allocator().Suppress(MakeCaller("busy"), {}));
  const ClusterView before = allocator().GetCluster();
  for (int i = 0; i < 100; ++i) add_and_remove_framework(i);
  const size_t baseline_bytes = GetHeapBytes();
  for (int i = 0; i < kStressRoundCount / 10; ++i) add_and_remove_framework(100 + i);
  EXPECT_LT(GetHeapBytes(), baseline_bytes + 4 * kStressRoundCount / 10);  // 4 bytes per round.
  const ClusterView after = allocator().GetCluster();
  EXPECT_EQ(after.role_count, before.role_count);
  EXPECT_EQ(after.resource_name_count, before.resource_name_count);
  EXPECT_EQ(after.resource_kind_count, before.resource_kind_count);
  EXPECT_EQ(after.timer_count, before.timer_count);
}

TEST_F(LivenessTest, IdleClusterHasNoWorkOrTimer) {
  RunCycle();
  AcceptOffer("busy", "t2");
  RunCycle();
  AdvanceTime(10min);
  RunCycle();
  EXPECT_FALSE(allocator().HasWork());
  EXPECT_EQ(allocator().GetNextTimerDeadline(), std::nullopt);
}

}  // namespace
}  // namespace allot::testing
