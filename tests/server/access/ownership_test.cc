#include <string>

#include "allot/tests/server/access/authenticated_test_server.h"

namespace allot::testing {
namespace {

class AccessOwnershipTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(AddFrameworkAs("alice", "a")); }

  absl::StatusOr<std::string> AddFrameworkAs(const std::string& principal, const std::string& id) {
    return server_.Call(principal, "AddFramework",
                        "framework_id: '" + id + "' spec {roles: 'eng/ml'}");
  }

  AuthenticatedTestServer server_{{{"ops", "operator: true"},
                                   {"alice", "scheduler: {roles: eng}"},
                                   {"bob", "scheduler: {roles: eng}"}}};
};

TEST_F(AccessOwnershipTest, SchedulerListsOnlyItsOwnFrameworks) {
  ASSERT_OK(AddFrameworkAs("bob", "b"));
  EXPECT_THAT(server_.Call("bob", "ListFrameworks"),
              ::testing::AllOf(IsOkAndContains(R"(owner: "bob")"),
                               ::testing::Not(IsOkAndContains("alice"))));
  EXPECT_THAT(
      server_.Call("ops", "ListFrameworks"),
      ::testing::AllOf(IsOkAndContains(R"(owner: "bob")"), IsOkAndContains(R"(owner: "alice")")));
}

TEST_F(AccessOwnershipTest, OwnerSurvivesRestartAndRepeatedAddByOperator) {
  ASSERT_OK(AddFrameworkAs("ops", "a"));
  server_.server().Restart();
  ASSERT_TRUE(WaitUntil([&] { return server_.Call("alice", "ListFrameworks").ok(); }));
  EXPECT_THAT(AddFrameworkAs("bob", "a"), IsDenied("does not own framework 'a'"));
  EXPECT_OK(AddFrameworkAs("alice", "a"));
}

TEST_F(AccessOwnershipTest, OnlyOperatorCanTransferOwnership) {
  const std::string transfer_to_bob = "framework_id: 'a' owner: 'bob'";
  EXPECT_THAT(server_.Call("alice", "UpdateFramework", transfer_to_bob),
              IsDenied("cannot change a framework's owner"));
  ASSERT_OK(server_.Call("ops", "UpdateFramework", transfer_to_bob));
  EXPECT_OK(server_.Call("bob", "Offer", "framework_id: 'a'"));
  EXPECT_THAT(server_.Call("alice", "Offer", "framework_id: 'a'"), IsDenied("does not own"));
}

TEST_F(AccessOwnershipTest, FeedDoesNotFollowRecreatedFramework) {
  const auto feed = server_.StartCall("alice", "Subscribe", "framework_id: 'a'");
  ASSERT_OK(feed->ReadReply());
  ASSERT_OK(server_.Call("ops", "RemoveFramework", "framework_id: 'a'"));
  ASSERT_OK(AddFrameworkAs("bob", "a"));
  ASSERT_OK(server_.Call("bob", "Offer", "framework_id: 'a'"));
  ASSERT_OK(server_.Call("ops", "AddAgent", "agent_id: 'n1' resources {text: 'cpus:1'}"));
  absl::StatusOr<std::string> message;
  while ((message = feed->ReadReply()).ok())
    EXPECT_THAT(message, ::testing::Not(IsOkAndContains("n1")));
  EXPECT_NE(message.status().code(), absl::StatusCode::kDeadlineExceeded);
}

TEST_F(AccessOwnershipTest, OwnerWithoutRoleCanOnlyReleaseAndChangeRoles) {
  server_.SetPermissions({{"alice", "scheduler: {roles: eng/web}"}});
  for (const char* method : {"Offer", "Subscribe", "Accept", "Revive"}) {
    EXPECT_THAT(server_.Call("alice", method, "framework_id: 'a'"), IsDenied("role 'eng/ml'"));
  }
  EXPECT_OK(server_.Call("alice", "Release", "framework_id: 'a' allocations {allocation_id: 'x'}"));
  EXPECT_OK(
      server_.Call("alice", "UpdateFramework", "framework_id: 'a' roles {values: 'eng/web'}"));
  EXPECT_OK(server_.Call("alice", "Offer", "framework_id: 'a'"));
}

}  // namespace
}  // namespace allot::testing
