// Tests of `release_after`: which activity resets a framework's timeout, and which state survives
// its removal.

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class FrameworkTimeoutTest : public ScenarioTest {
 protected:
  std::string TryAddFramework(FrameworkSpec spec, uint64_t epoch = 0) {
    spec.roles = {MakeRole("r")};
    spec.release_after = 10s;
    return AuditResult(allocator().AddFramework({FrameworkId("f"), spec, "alice", epoch}));
  }

  bool IsFrameworkRegistered() {
    return allocator().FindFrameworkIdentity(FrameworkId("f")).has_value();
  }

  const Caller alice_{FrameworkId("f"), 0, "alice"};
  const Caller operator_{FrameworkId("f"), 0, "ops"};
};

TEST_F(FrameworkTimeoutTest, OperatorCallsAndReadersDoNotResetTimeout) {
  TryAddFramework({});
  AdvanceTime(6s);
  RequireOk(allocator().Revive(alice_, {}));
  AdvanceTime(6s);
  RequireOk(allocator().Revive(operator_, {}));
  RequireOk(allocator().AttachReader(operator_));
  AdvanceTime(3s);
  EXPECT_TRUE(IsFrameworkRegistered());
  AdvanceTime(1s);
  EXPECT_FALSE(IsFrameworkRegistered());
}

TEST_F(FrameworkTimeoutTest, ReaderPreventsTimeoutUnlessOnlyCallsCount) {
  TryAddFramework({});
  const SubscriptionHandle reader = RequireOk(allocator().AttachReader(alice_));
  AdvanceTime(1h);
  RequireOk(allocator().UpdateFramework(alice_, {.only_calls_count = true}));
  AdvanceTime(9s);
  RequireOk(allocator().KeepAlive(alice_));
  AdvanceTime(9s);
  allocator().DetachReader(reader);
  RequireOk(allocator().AttachReader(operator_));
  EXPECT_TRUE(IsFrameworkRegistered());
  AdvanceTime(1s);
  EXPECT_FALSE(IsFrameworkRegistered());
}

TEST_F(FrameworkTimeoutTest, RejectsStaleEpochAfterTimeout) {
  TryAddFramework({}, 5);
  AdvanceTime(10s);
  audited().Restart();
  ASSERT_FALSE(IsFrameworkRegistered());
  EXPECT_EQ(TryAddFramework({}, 4), "STALE_EPOCH");
  EXPECT_EQ(TryAddFramework({}), "changed");
  EXPECT_EQ(TryAddFramework({}, 4), "STALE_EPOCH");
  EXPECT_EQ(AuditResult(allocator().RemoveFramework(alice_)), "changed");
  audited().FailOver();
  EXPECT_EQ(TryAddFramework({}, 1), "changed");
}

}  // namespace
}  // namespace allot::testing
