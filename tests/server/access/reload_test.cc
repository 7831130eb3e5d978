#include <string>

#include "allot/tests/server/access/authenticated_test_server.h"

namespace allot::testing {
namespace {

class AccessReloadTest : public ::testing::Test {
 protected:
  static constexpr char kScheduler[] = "scheduler: {roles: eng}";

  void SetUp() override {
    for (const std::string principal : {"alice", "bob"}) {
      ASSERT_OK(server_.Call(principal, "AddFramework",
                             FormatFrameworkId(principal) + "spec {roles: 'eng'}"));
    }
  }

  static std::string FormatFrameworkId(const std::string& principal) {
    return "framework_id: '" + principal + "' ";
  }

  absl::Status AddAgent() {
    return server_.Call("ops", "AddAgent", "agent_id: 'n1' resources {text: 'cpus:1'}").status();
  }

  AuthenticatedTestServer server_{
      {{"ops", "operator: true"}, {"alice", kScheduler}, {"bob", kScheduler}}};
};

TEST_F(AccessReloadTest, RevocationEndsOnlyTheRevokedPrincipalsStream) {
  const auto revoked = server_.StartCall("alice", "Subscribe", FormatFrameworkId("alice"));
  const auto retained = server_.StartCall("bob", "Subscribe", FormatFrameworkId("bob"));
  ASSERT_OK(revoked->ReadReply());
  ASSERT_OK(retained->ReadReply());

  server_.SetPermissions(
      {{"ops", "operator: true"}, {"bob", kScheduler}, {"carol", "viewer: true"}});
  EXPECT_THAT(server_.Call("alice", "GetCluster"), IsUnauthenticated());
  EXPECT_OK(server_.Call("carol", "GetCluster"));
  EXPECT_THAT(revoked->ReadUntilEnd(), IsUnauthenticated());

  ASSERT_OK(server_.Call("ops", "RemoveFramework", FormatFrameworkId("alice")));
  ASSERT_OK(AddAgent());
  absl::StatusOr<std::string> message = "";
  while (message.ok() && message->find("n1") == std::string::npos) message = retained->ReadReply();
  EXPECT_OK(message);
}

TEST_F(AccessReloadTest, PendingPollOfRevokedPrincipalReceivesNoOffer) {
  ASSERT_OK_AND_ASSIGN(const std::string snapshot,
                       server_.Call("alice", "Offer", FormatFrameworkId("alice")));
  const std::string cursor = snapshot.substr(snapshot.rfind("cursor:"));
  const auto poll = server_.StartCall("alice", "Offer",
                                      FormatFrameworkId("alice") + cursor + " wait {seconds: 50}");
  server_.SetPermissions({{"ops", "operator: true"}});
  ASSERT_OK(AddAgent());
  EXPECT_THAT(poll->ReadReply(), IsUnauthenticated());
}

TEST_F(AccessReloadTest, ReauthorizesStreamWhenPermissionsChange) {
  const auto feed = server_.StartCall("alice", "Subscribe", FormatFrameworkId("alice"));
  ASSERT_OK(feed->ReadReply());
  server_.SetPermissions({{"ops", "operator: true"}, {"alice", "viewer: true"}});
  ASSERT_OK(AddAgent());
  EXPECT_THAT(feed->ReadUntilEnd(), StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_THAT(server_.Call("alice", "Subscribe", FormatFrameworkId("alice")), IsDenied());
}

TEST_F(AccessReloadTest, SchedulerWithoutRoleCannotChangeEndTime) {
  server_.SetPermissions({{"ops", "operator: true"}, {"alice", "scheduler: {roles: [other]}"}});
  const std::string allocation = FormatFrameworkId("alice") + " allocation_id: 'a' ";
  EXPECT_THAT(server_.Call("alice", "UpdateAllocation", allocation + "no_end: true"), IsDenied());
  EXPECT_THAT(server_.Call("alice", "UpdateAllocation", allocation + "labels {}"),
              StatusIs(absl::StatusCode::kNotFound));
}

TEST_F(AccessReloadTest, InvalidFileLeavesLastValidFileActive) {
  const auto wait_for_up_to_date_metric = [&](double value) {
    return WaitUntil(
        [&] { return server_.server().GetMetric("allot_access_up_to_date") == value; });
  };
  server_.ReplaceAccessFile("principals:\n  - nmae: alice\n");
  EXPECT_THAT(server_.server().log(), ::testing::HasSubstr("line 2: unknown key 'nmae'"));
  EXPECT_TRUE(wait_for_up_to_date_metric(0));
  EXPECT_OK(server_.Call("alice", "GetCluster"));

  server_.ReplaceAccessFile("principals: []");
  EXPECT_TRUE(wait_for_up_to_date_metric(1));
  EXPECT_THAT(server_.Call("ops", "GetCluster"), IsUnauthenticated());
}

}  // namespace
}  // namespace allot::testing
