// Tests which payloads, usage data and watch events each principal can see.

#include <string>

#include "absl/strings/match.h"

#include "allot/tests/server/access/authenticated_test_server.h"

namespace allot::testing {
namespace {

class VisibilityTest : public ::testing::Test {
 protected:
  VisibilityTest() {
    for (const std::string agent : {"n1", "n2"})
      CallExpectingOk("ops", "AddAgent", "agent_id: '" + agent + "' resources {text: 'cpus:8'}");
    for (const std::string principal : {"ann", "bob"}) {
      CallExpectingOk(principal, "AddFramework",
                      "framework_id: 'of-" + principal + "' spec {roles: 'eng' on_demand: true}");
      SubmitDemand(principal, "of-" + principal, "job-of-" + principal);
    }
  }

  void CallExpectingOk(const std::string& principal, const std::string& method,
                       const std::string& request) {
    ASSERT_OK(server_.Call(principal, method, request));
  }
  // Sets a demand with a payload, and waits until it is allocated on agent n1.
  void SubmitDemand(const std::string& principal, const std::string& framework,
                    const std::string& demand) {
    const std::string id_fields = "framework_id: '" + framework + "' demand_id: '" + demand + "' ";
    CallExpectingOk(principal, "SetDemand",
                    id_fields + "payload: 'password-of-" + principal +
                        "' spec {unit {text: 'cpus:1'} agent_id: 'n1' auto_accept: true}");
    ASSERT_TRUE(WaitUntil([&] {
      return absl::StrContains(server_.Call("ops", "ListAllocations", id_fields).value_or(""),
                               demand);
    }));
  }
  // Returns the concatenated replies of `stream`, up to the first that completes `text`.
  static std::string ReadUntil(TextProtoCall& stream, const std::string& text) {
    std::string output;
    while (!absl::StrContains(output, text)) output += stream.ReadReply().value();
    return output;
  }

  AuthenticatedTestServer server_{{{"ops", "operator: true"},
                                   {"viewer", "viewer: true"},
                                   {"n1", "agent: {ids: n1}"},
                                   {"n2", "agent: {ids: n2}"},
                                   {"ann", "scheduler: {roles: eng}"},
                                   {"bob", "scheduler: {roles: eng}"}}};
};

TEST_F(VisibilityTest, PayloadIsVisibleOnlyToPrincipalOperatorsAndAssignedAgents) {
  const auto get_payload = [&](const std::string& principal, const std::string& extra_fields = "") {
    return server_.Call(principal, "GetPayload",
                        "framework_id: 'of-ann' demand_id: 'job-of-ann' " + extra_fields);
  };
  EXPECT_THAT(get_payload("ann"),
              IsOkAndContains(R"(payload: "password-of-ann" principal: "ann")"));
  EXPECT_THAT(get_payload("ops"), IsOkAndContains("password-of-ann"));
  EXPECT_THAT(get_payload("n1", "agent_id: 'n1'"), IsOkAndContains("password-of-ann"));
  EXPECT_THAT(get_payload("n2", "agent_id: 'n2'"), IsDenied());
  EXPECT_THAT(get_payload("n2", "agent_id: 'n1'"), IsDenied());
  EXPECT_THAT(get_payload("viewer"), IsDenied());
  CallExpectingOk("ops", "UpdateFramework", "framework_id: 'of-ann' owner: 'bob'");
  EXPECT_THAT(get_payload("bob"), IsDenied());
  EXPECT_THAT(server_.Call(
                  "bob", "AdjustDemand",
                  "framework_id: 'of-ann' demand_id: 'job-of-ann' count_change: 1 request_id: 'r'"),
              IsDenied("was set by another principal"));
  EXPECT_THAT(get_payload("ann"), IsOkAndContains("password-of-ann"));
}

TEST_F(VisibilityTest, PayloadIsAbsentFromListingsWatchesAndLog) {
  SubmitDemand("ops", "of-ann", "job-of-ops");
  CallExpectingOk(
      "ops", "SetDemands",
      "framework_id: 'of-ann' demands {demand_id: 'more' payload: 'password' spec {unit {text: "
      "'mem:1'}}}");
  const std::string listings =
      server_.Call("ops", "ListDemands").value() + server_.Call("ops", "Watch").value();
  ASSERT_EQ(server_.server().Stop(), 0);
  EXPECT_THAT(listings, ::testing::HasSubstr(R"(payload_bytes: 15 payload_principal: "ann")"));
  EXPECT_THAT(server_.server().log(), ::testing::HasSubstr(R"log(payload: "(8 bytes)")log"));
  EXPECT_THAT(listings + server_.server().log(), ::testing::Not(::testing::HasSubstr("password")));
}

TEST_F(VisibilityTest, UsageHistoryAndForecastHideOtherSchedulers) {
  const auto is_ok_without_text = [](const std::string& text) {
    return IsOkAndHolds(::testing::Not(::testing::HasSubstr(text)));
  };
  const std::string large_spec = "spec {unit {text: 'cpus:8'} agent_id: 'n1' auto_accept: true}";
  CallExpectingOk("ann", "RemoveFramework", "framework_id: 'of-ann'");
  CallExpectingOk("ann", "AddFramework",
                  "framework_id: 'of-ann' spec {roles: 'eng' on_demand: true}");
  CallExpectingOk("ann", "SetDemand", "framework_id: 'of-ann' demand_id: 'large' " + large_spec);
  for (const std::string method : {"ListUsage", "ListHistory", "Forecast"}) {
    EXPECT_THAT(server_.Call("ann", method),
                ::testing::AllOf(IsOkAndContains("ann"), is_ok_without_text("bob")));
    EXPECT_THAT(server_.Call("bob", method), is_ok_without_text("ann"));
  }
  EXPECT_THAT(server_.Call("ann", "Forecast"), IsOkAndContains(R"(in_the_way { role: "eng" })"));
  EXPECT_THAT(server_.Call("viewer", "Forecast"), IsOkAndContains("such as \\'job-of-bob-"));

  const std::string removal = "changes {remove_agent {agent_id: 'n1'}}";
  server_.SetPermissions(
      {{"viewer", "viewer: true"}, {"ann", "scheduler: {roles: eng}, agent: {ids: n1}"}});
  EXPECT_THAT(server_.Call("viewer", "WhatIf", removal), IsOkAndContains("job-of-bob-"));
  EXPECT_THAT(server_.Call("ann", "WhatIf", removal),
              ::testing::AllOf(IsOkAndContains("OBSTACLE_INFEASIBLE"), is_ok_without_text("bob")));
}

TEST_F(VisibilityTest, WatchShowsOnlyObjectsThePrincipalCanList) {
  using ::testing::AllOf;
  using ::testing::HasSubstr;
  using ::testing::Not;
  const auto ann_watch = server_.StartCall("ann", "Watch", "");
  const auto machine_watch = server_.StartCall("n1", "Watch", "agent_id: 'n1'");
  std::string output = ReadUntil(*ann_watch, "SNAPSHOT_END");
  EXPECT_THAT(ReadUntil(*machine_watch, "SNAPSHOT_END"),
              AllOf(HasSubstr("job-of-bob-"), Not(HasSubstr("n2")), Not(HasSubstr("demand {"))));
  SubmitDemand("bob", "of-bob", "next-of-bob");
  CallExpectingOk("bob", "RemoveFramework", "framework_id: 'of-bob'");
  SubmitDemand("ann", "of-ann", "next-of-ann");
  output += ReadUntil(*ann_watch, "next-of-ann-");
  EXPECT_THAT(output, AllOf(HasSubstr("job-of-ann-"), HasSubstr("n2"), Not(HasSubstr("bob"))));

  const auto bob_watch = server_.StartCall("bob", "Watch", "");
  EXPECT_THAT(ReadUntil(*bob_watch, "SNAPSHOT_END"), Not(HasSubstr("ann")));
  CallExpectingOk("ops", "UpdateFramework", "framework_id: 'of-ann' owner: 'bob'");
  EXPECT_THAT(ReadUntil(*bob_watch, "SNAPSHOT_END"), HasSubstr("job-of-ann-"));
  output = ReadUntil(*ann_watch, "SNAPSHOT_END");
  EXPECT_THAT(output.substr(output.find("SNAPSHOT_BEGIN")), Not(HasSubstr("of-ann")));
}

}  // namespace
}  // namespace allot::testing
