#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

#include "allot/tests/server/access/authenticated_test_server.h"

namespace allot::testing {
namespace {

std::string FormatOperation(const std::string& type, const std::string& resources) {
  return absl::StrCat("operations {", type, " {text: '", resources, "'}} ");
}

// Each scheduler has a framework named after its principal, with an allocation "task" on agent n1.
// Bob's allocation consists of resources that alice reserved.
class AccessReservationsTest : public ::testing::Test {
 protected:
  static constexpr char kVolume[] = "disk(eng dynamic=alice)[db:data]:10";

  void SetUp() override {
    std::string agent =
        absl::StrCat("agent_id: 'n1' resources {text: 'cpus:3;disk:20;cpus(eng dynamic=alice):1;",
                     kVolume, "'}");
    const PermissionMap resources_by_principal = {
        {"alice", "cpus:1;disk:10"},
        {"bob", absl::StrCat("cpus(eng dynamic=alice):1;", kVolume)},
        {"carol", "cpus:1"}};
    for (const auto& [principal, resources] : resources_by_principal) {
      ASSERT_OK(server_.Call(principal, "AddFramework",
                             "spec {roles: 'eng'} framework_id: '" + principal + "'"));
      agent +=
          absl::Substitute(" allocations {framework_id: '$0' id: 'task' resources {text: '$1'}}",
                           principal, resources);
    }
    ASSERT_OK(server_.Call("ops", "AddAgent", agent));
  }

  absl::StatusOr<std::string> UpdateAllocationAs(const std::string& principal,
                                                 const std::string& framework,
                                                 const std::string& operations) {
    return server_.Call(principal, "UpdateAllocation",
                        operations + "allocation_id: 'task' framework_id: '" + framework + "'");
  }

  AuthenticatedTestServer server_{{{"ops", "operator: true"},
                                   {"alice", "scheduler: {roles: eng, reserve: true}"},
                                   {"bob", "scheduler: {roles: eng, reserve: true}"},
                                   {"carol", "scheduler: {roles: eng}"}}};
};

TEST_F(AccessReservationsTest, RecordsCallerAsPrincipalAndAllowsUndo) {
  const std::string disk = "disk(eng dynamic):10";
  const std::string volume = "disk(eng dynamic)[logs:logs]:10";
  EXPECT_THAT(UpdateAllocationAs(
                  "alice", "alice",
                  FormatOperation("reserve", disk) + FormatOperation("create_volume", volume)),
              IsOkAndContains("disk(eng dynamic=alice)[logs:logs]:10"));
  EXPECT_THAT(UpdateAllocationAs(
                  "alice", "alice",
                  FormatOperation("destroy_volume", volume) + FormatOperation("unreserve", disk)),
              IsOkAndContains("cpus:1;disk:10"));
}

TEST_F(AccessReservationsTest, ReservingRequiresPermissionAndOwnPrincipal) {
  EXPECT_THAT(
      UpdateAllocationAs("carol", "carol", FormatOperation("reserve", "cpus(eng dynamic):1")),
      IsDenied("no permission for reservation"));
  EXPECT_THAT(
      UpdateAllocationAs("alice", "alice", FormatOperation("reserve", "cpus(eng dynamic=bob):1")),
      IsDenied("on behalf of principal 'bob'"));
  EXPECT_THAT(
      UpdateAllocationAs("alice", "alice", FormatOperation("reserve", "cpus(sales dynamic):1")),
      IsDenied("role 'sales'"));
}

TEST_F(AccessReservationsTest, OnlyOperatorCanUndoAnotherPrincipalsReservation) {
  for (const std::string& operation :
       {FormatOperation("unreserve", "cpus(eng dynamic=alice):1"),
        absl::StrCat("operations {shrink_volume {amount: 1 volume {text: '", kVolume, "'}}}"),
        FormatOperation("destroy_volume", "disk(eng dynamic=alice)[db:data]:9")}) {
    EXPECT_THAT(UpdateAllocationAs("bob", "bob", operation),
                IsDenied("on behalf of principal 'alice'"));
    EXPECT_OK(UpdateAllocationAs("ops", "bob", operation));
  }
}

TEST_F(AccessReservationsTest, OmittedPrincipalDoesNotMatchOtherPrincipalsReservation) {
  EXPECT_THAT(UpdateAllocationAs("bob", "bob", FormatOperation("unreserve", "cpus(eng dynamic):1")),
              StatusIs(absl::StatusCode::kFailedPrecondition));
}

TEST_F(AccessReservationsTest, OperatorReservationDefaultsToOperatorPrincipal) {
  ASSERT_OK(
      server_.Call("ops", "ConvertResources",
                   "agent_id: 'n1' " +
                       FormatOperation("reserve", "cpus(eng dynamic):1;disk(eng dynamic=bob):5")));
  EXPECT_THAT(server_.Call("ops", "GetAgent", "agent_id: 'n1'"),
              ::testing::AllOf(IsOkAndContains("cpus(eng dynamic=ops):1"),
                               IsOkAndContains("disk(eng dynamic=bob):5")));
}

}  // namespace
}  // namespace allot::testing
