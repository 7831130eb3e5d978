#include "allot/server/access/rules.h"

#include <map>
#include <set>
#include <string>

#include "allot/server/rpc/methods.h"
#include "allot/tests/server/access/authenticated_test_server.h"
#include "allot/v1/common.pb.h"

namespace allot::testing {
namespace {

// `machine` is agent n1, and `owner` owns framework f.
PermissionMap MakeAllPrincipalKinds() {
  return {{"operator", "operator: true"},
          {"viewer", "viewer: true"},
          {"machine", "agent: {ids: n1}"},
          {"other_machine", "agent: {ids: n2}"},
          {"owner", "scheduler: {roles: eng, reserve: true}"},
          {"rival", "scheduler: {roles: eng, reserve: true}"},
          {"outsider", "scheduler: {roles: sales}"},
          {"nobody", "viewer: false"}};
}

struct RuleCase {
  std::string request;
  std::set<std::string> allowed;  // In addition to the operator.
};

std::multimap<std::string, RuleCase> MakeRuleCases() {
  const std::string n1 = "agent_id: 'n1' ";
  const std::string f = "framework_id: 'f' ";
  const std::set<std::string> readers = {"viewer", "owner", "rival", "outsider"};
  return {
      {"AddAgent", {n1 + "resources {text: 'cpus:1'}", {"machine"}}},
      {"AddAgent", {n1 + "force: true", {}}},
      {"UpdateAgent", {n1 + "active: false", {"machine"}}},
      {"Heartbeat", {n1, {"machine"}}},
      {"RemoveAgent", {n1, {"machine"}}},
      {"RemoveAgent", {n1 + "force: true", {}}},
      {"DrainAgent", {n1, {"machine"}}},
      {"DrainAgent", {n1 + "cancel: true", {}}},
      {"ConvertResources", {n1 + "operations {reserve {text: 'cpus(eng dynamic):1'}}", {}}},
      {"GetAgent", {n1, {"viewer", "machine", "owner", "rival", "outsider"}}},
      {"ListAgents", {"", readers}},
      {"AddFramework", {f + "spec {roles: 'eng'}", {"owner"}}},
      {"AddFramework", {"framework_id: 'g' spec {roles: 'eng/ml'}", {"owner", "rival"}}},
      {"AddFramework", {"framework_id: 'h' spec {roles: ['eng', 'sales']}", {}}},
      {"UpdateFramework", {f + "max_offers: 1", {"owner"}}},
      {"UpdateFramework", {f + "roles {values: 'sales'}", {}}},
      {"RemoveFramework", {f, {"owner"}}},
      {"Suppress", {f, {"owner"}}},
      {"Revive", {f, {"owner"}}},
      {"KeepAlive", {f, {"owner"}}},
      {"GetFramework", {f, {"viewer", "owner"}}},
      {"ListFrameworks", {"", readers}},
      {"Offer", {f, {"owner"}}},
      {"Subscribe", {f, {"owner"}}},
      {"Accept", {f + "declined_offer_ids: '1-1'", {"owner"}}},
      {"Decline", {f + "offers {offer_id: '1-1'}", {"owner"}}},
      {"UpdateAllocation", {f + "allocation_id: 'a' labels {}", {"owner"}}},
      {"UpdateAllocation", {f + "allocation_id: 'a' duration {seconds: 9} force: true", {}}},
      {"Release", {f + "allocations {allocation_id: 'a'}", {"owner"}}},
      {"Release", {f + n1 + "allocations {allocation_id: 'a'}", {"machine"}}},
      {"AddFramework", {"framework_id: 'allot-jobs/rival' spec {roles: 'sales'}", {}}},
      {"GetAllocation", {f + "allocation_id: 'a'", {"viewer", "owner"}}},
      {"ListAllocations", {"", {"viewer"}}},
      {"ListAllocations", {f, {"viewer", "owner"}}},
      {"ListAllocations", {n1, {"viewer", "machine"}}},
      {"SetDemand", {f + "demand_id: 'd' spec {unit {text: 'cpus:1'}}", {"owner"}}},
      {"RemoveDemand", {f + "demand_id: 'd'", {"owner"}}},
      {"ListDemands", {"", {"viewer"}}},
      {"ListDemands", {f, {"viewer", "owner"}}},
      {"SetDemands", {f + "demands {demand_id: 'd' spec {unit {text: 'cpus:1'}}}", {"owner"}}},
      {"CancelDemand", {f + "demand_id: 'd'", {"owner"}}},
      {"AdjustDemand", {f + "demand_id: 'd' count_change: 1 request_id: 'r'", {"owner"}}},
      {"ListRuns", {f + "demand_id: 'd'", {"viewer", "owner"}}},
      {"GetPayload", {f + "demand_id: 'd'", {"owner"}}},
      {"GetPayload", {f + n1 + "demand_id: 'd'", {}}},
      {"ReclaimAllocation", {f + "allocation_id: 'a'", {}}},
      {"ListVolumes", {"", {"viewer"}}},
      {"ListVolumes", {f, {"viewer", "owner"}}},
      {"Watch", {"", readers}},
      {"Watch", {f, {"viewer", "owner"}}},
      {"Watch", {n1, {"viewer", "machine", "owner", "rival", "outsider"}}},
      {"Watch", {n1 + "kinds: OBJECT_KIND_DEMAND", readers}},
      {"SetRoles", {"roles {name: 'eng' weight: 2}", {}}},
      {"ListRoles", {"", readers}},
      {"GetCluster", {"", {"viewer", "machine", "other_machine", "owner", "rival", "outsider"}}},
      {"Explain", {f, {"viewer", "owner"}}},
      {"Explain", {"role: 'eng'", {"viewer", "owner", "rival"}}},
      {"ListUsage", {"", readers}},
      {"ListUsage", {"user: 'owner'", {"viewer", "owner"}}},
      {"ListHistory", {"", readers}},
      {"ListHistory", {"user: 'owner'", {"viewer", "owner"}}},
      {"Forecast", {"", readers}},
      {"WhatIf", {"", readers}},
      {"WhatIf", {"changes {set_roles {roles {name: 'eng' weight: 2}}}", {"viewer"}}},
      {"WhatIf", {"changes {update_framework {" + f + "max_offers: 1}}", {"viewer", "owner"}}},
      {"Backup", {"", {}}},
  };
}

class AccessRulesTest : public ::testing::Test {
 protected:
  void ResetCluster() {
    ASSERT_OK(CallAsOperator("RemoveAgent", "agent_id: 'n1' force: true"));
    for (const std::string id : {"f", "g", "h"}) {
      ASSERT_OK(CallAsOperator("RemoveFramework", "framework_id: '" + id + "'"));
    }
    ASSERT_OK(CallAsOperator("AddAgent", "agent_id: 'n1' resources {text: 'cpus:1'}"));
    ASSERT_OK(server_.Call("owner", "AddFramework", "framework_id: 'f' spec {roles: 'eng'}"));
  }

  absl::StatusOr<std::string> CallAsOperator(const std::string& method,
                                             const std::string& request) {
    return server_.Call("operator", method, request);
  }

  void ExpectAllowed(const std::string& principal, const std::string& method,
                     const RuleCase& rule) {
    using enum absl::StatusCode;
    const absl::Status result = server_.Call(principal, method, rule.request).status();
    // The status codes that an authorized call can return in this small cluster.
    EXPECT_THAT(result.code(), ::testing::AnyOf(kOk, kNotFound, kAlreadyExists, kInvalidArgument,
                                                kFailedPrecondition))
        << result;
    ResetCluster();
  }

  void ExpectDenied(const std::string& principal, const std::string& method, const RuleCase& rule) {
    // A reply starts with the revision, which increases on any change.
    const absl::StatusOr<std::string> initial_reply = CallAsOperator("ListDemands", "");
    EXPECT_THAT(server_.Call(principal, method, rule.request), IsDenied(principal));
    EXPECT_EQ(CallAsOperator("ListDemands", ""), initial_reply);
  }

  AuthenticatedTestServer server_{MakeAllPrincipalKinds()};
};

TEST_F(AccessRulesTest, AuthorizesEveryRpcForEveryPrincipalKind) {
  const auto cases = MakeRuleCases();
  ResetCluster();
  for (int i = 0; i < server::GetServiceDescriptor().method_count(); ++i) {
    const std::string& method = server::GetServiceDescriptor().method(i)->name();
    EXPECT_TRUE(cases.contains(method))
        << method << " must have an access rule and a case in this test";
    for (auto [entry, end] = cases.equal_range(method); entry != end; ++entry) {
      const RuleCase& rule = entry->second;
      for (const auto& [principal, permissions] : MakeAllPrincipalKinds()) {
        SCOPED_TRACE(principal + " calls " + method + " " + rule.request);
        if (principal == "operator" || rule.allowed.contains(principal)) {
          ExpectAllowed(principal, method, rule);
        } else {
          ExpectDenied(principal, method, rule);
        }
      }
    }
  }
}

TEST_F(AccessRulesTest, EveryRpcRequiresCredentials) {
  for (int i = 0; i < server::GetServiceDescriptor().method_count(); ++i) {
    const std::string& method = server::GetServiceDescriptor().method(i)->name();
    for (const char* header : {"", "Bearer wrong", "Bearer", "Basic secret-of-operator"}) {
      EXPECT_THAT(TextProtoCall(server_.channel(), header, method, "").ReadReply(),
                  IsUnauthenticated())
          << method << " with '" << header << "'";
    }
  }
}

TEST_F(AccessRulesTest, AuditLogRecordsOperatorCallsAndDenialsWithoutTokens) {
  ASSERT_OK(CallAsOperator("SetRoles", "roles {name: 'eng' weight: 2}"));
  CallAsOperator("RemoveAgent", R"(agent_id: 'x\nforged')").IgnoreError();
  ASSERT_THAT(server_.Call("viewer", "SetRoles"), IsDenied());
  ASSERT_THAT(server_.Call("stranger", "GetCluster"), IsUnauthenticated());
  ASSERT_EQ(server_.server().Stop(), 0);

  using ::testing::ContainsRegex;
  const std::string log = server_.server().log();
  EXPECT_THAT(log, ContainsRegex("audit: principal='operator' result=OK call=SetRoles "
                                 "peer=ipv4:127.0.0.1:[0-9]+ request=.roles . name: \"eng\""));
  EXPECT_THAT(log, ContainsRegex("audit: refused call=SetRoles [^\n]*'viewer' is not an operator"));
  EXPECT_THAT(log, ContainsRegex("audit: refused call=GetCluster [^\n]*bearer token"));
  EXPECT_THAT(log, ::testing::HasSubstr(R"(x\nforged)"));
  EXPECT_THAT(log,
              ::testing::Not(ContainsRegex("secret-of|" + ComputeSha256Hex("secret-of-operator"))));
}

TEST_F(AccessRulesTest, AgentCannotRevertOperatorChanges) {
  const auto call_as_machine = [&](const std::string& method,
                                   const std::string& extra_fields = "") {
    return server_.Call("machine", method, "agent_id: 'n1' " + extra_fields);
  };
  for (const auto& [method, decision] :
       {std::pair("DrainAgent", ""),
        {"UpdateAgent", "active: false"},
        {"ConvertResources", "operations {reserve {text: 'cpus(eng dynamic):1'}}"}}) {
    ResetCluster();
    ASSERT_OK(CallAsOperator(method, std::string("agent_id: 'n1' ") + decision));
    // Repeating the operator's change does not make the machine its owner.
    call_as_machine(method, decision).IgnoreError();
    ASSERT_OK(call_as_machine("AddAgent", "resources {text: 'cpus:1'} boot_id: 'next'"));
    EXPECT_THAT(call_as_machine("RemoveAgent"), IsDenied("only an operator")) << method;
  }
  ASSERT_OK(CallAsOperator("UpdateAgent", "agent_id: 'n1' active: false"));
  ASSERT_OK(CallAsOperator("DrainAgent", "agent_id: 'n1'"));
  EXPECT_THAT(call_as_machine("UpdateAgent", "active: true"),
              IsDenied("deactivated by an operator"));
  EXPECT_THAT(call_as_machine("DrainAgent", "grace {seconds: 1}"),
              IsDenied("drained by an operator"));
}

TEST_F(AccessRulesTest, AgentCanRevertOwnChangesAndIsAudited) {
  ResetCluster();
  for (const auto& [method, extra_fields] : {std::pair("UpdateAgent", "active: false"),
                                             {"UpdateAgent", "active: true"},
                                             {"DrainAgent", ""},
                                             {"RemoveAgent", ""}}) {
    EXPECT_OK(server_.Call("machine", method, std::string("agent_id: 'n1' ") + extra_fields));
    EXPECT_TRUE(server_.server().process().WaitForOutput(
        std::string("principal='machine' result=OK call=") + method));
  }
}

TEST(AccessDefaultTest, DeniesRequestWithoutRuleEvenForOperator) {
  v1::Precondition not_a_request;
  EXPECT_THAT(server::AuthorizeRequest({.is_operator = true}, not_a_request).status(),
              IsDenied("no access rule"));
}

}  // namespace
}  // namespace allot::testing
