#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

using AgentRpcTest = ServerFixture;

TEST_F(AgentRpcTest, AddAgentIsIdempotent) {
  StartServer();
  const TextProto request(
      R"(agent_id: 'n1' hostname: 'host1' boot_id: 'b' attributes {key: 'rack' value: 'r1'}
                        resources {entries {name: 'cpus' scalar: 2.5}})");
  const auto first = ValueOrThrow(client().AddAgent(request));
  const auto repeat = ValueOrThrow(client().AddAgent(request));
  EXPECT_TRUE(first.changed());
  EXPECT_FALSE(repeat.changed());
  EXPECT_EQ(repeat.uid(), first.uid());
  EXPECT_EQ(repeat.revision(), first.revision());

  const v1::Agent agent = GetAgent("n1");
  EXPECT_EQ(agent.uid(), first.uid());
  EXPECT_EQ(agent.hostname(), "host1");
  EXPECT_EQ(agent.boot_id(), "b");
  EXPECT_THAT(agent.attributes(), ElementsAre(Pair("rack", "r1")));
  EXPECT_EQ(agent.free().text(), "cpus:2.5");
  EXPECT_EQ(agent.total().entries(0).scalar(), 2.5);
  EXPECT_THAT(
      client().AddAgent(TextProto("agent_id: 'n1' boot_id: 'b' resources {text: 'cpus:3'}")),
      FailsWithReason("ALREADY_EXISTS", "n1"));
}

TEST_F(AgentRpcTest, ChangesNothingInADryRun) {
  StartServer();
  const uint64_t revision = AddAgent("n1", "cpus:2").revision();
  EXPECT_TRUE(
      ValueOrThrow(client().AddAgent(TextProto("agent_id: 'n2' validate_only: true"))).changed());
  EXPECT_TRUE(ValueOrThrow(client().UpdateAgent(
                               TextProto("agent_id: 'n1' active: false validate_only: true")))
                  .changed());
  EXPECT_TRUE(
      ValueOrThrow(client().DrainAgent(TextProto("agent_id: 'n1' validate_only: true"))).changed());
  EXPECT_TRUE(ValueOrThrow(client().RemoveAgent(TextProto("agent_id: 'n1' validate_only: true")))
                  .changed());
  EXPECT_OK(client().ConvertResources(TextProto(
      "agent_id: 'n1' validate_only: true operations {reserve {text: 'cpus(eng dynamic):1'}}")));
  EXPECT_THAT(ValueOrThrow(
                  client().SetRoles(TextProto("roles {name: 'eng' weight: 2} validate_only: true")))
                  .changed_roles(),
              ElementsAre("eng"));
  EXPECT_EQ(ValueOrThrow(client().GetCluster({})).revision(), revision);
}

TEST_F(AgentRpcTest, UpdatesOnlySpecifiedFields) {
  StartServer();
  ValueOrThrow(client().AddAgent(
      TextProto("agent_id: 'n1' resources {text: 'cpus:2'} attributes {key: 'a' value: 'b'}")));
  const auto updated = ValueOrThrow(client().UpdateAgent(
      TextProto("agent_id: 'n1' revocable {text: 'cpus{REV}:1'} active: false hostname: 'h'")));
  EXPECT_EQ(GetAgent("n1").total().text(), "cpus:2;cpus{REV}:1");
  EXPECT_EQ(GetAgent("n1").attributes().size(), 1);
  EXPECT_THAT(
      client().UpdateAgent(TextProto("agent_id: 'n1' active: true precondition {version: 1}")),
      FailsWithReason("VERSION_MISMATCH", ""));

  ValueOrThrow(client().UpdateAgent(
      TextProto("agent_id: 'n1' declared {text: 'cpus:4'} revocable {} attributes "
                "{} precondition {version: $0}",
                updated.version())));
  const v1::Agent agent = GetAgent("n1");
  EXPECT_EQ(agent.total().text(), "cpus:4");
  EXPECT_TRUE(agent.attributes().empty());
  EXPECT_FALSE(agent.active());
  EXPECT_EQ(agent.hostname(), "h");
}

TEST_F(AgentRpcTest, AppliesOperationOncePerRequestId) {
  StartServer();
  AddAgent("n1", "cpus:1");
  for (const char* id : {"first", "first", "second"}) {
    ValueOrThrow(client().ConvertResources(TextProto(
        "agent_id: 'n1' request_id: '$0' operations {reserve {text: 'cpus(eng dynamic):0.1'}}",
        id)));
  }
  EXPECT_EQ(GetAgent("n1").total().text(), "cpus:0.8;cpus(eng dynamic):0.2");
}

TEST_F(AgentRpcTest, ReportsFrameworkPortsPerAgent) {
  StartServer();
  AddFramework("f");
  for (const char* id : {"n1", "n2"}) {
    ValueOrThrow(client().AddAgent(TextProto(R"(agent_id: '$0' resources {text: '$1'}
                                   allocations {framework_id: 'f' id: 'on-$0' resources {text: '$1'}})",
                                             id, "cpus:2;ports:[31000-32000]")));
  }
  const auto with_two_agents = ValueOrThrow(client().GetFramework(TextProto("framework_id: 'f'")));
  EXPECT_THAT(with_two_agents.framework().allocated().regular(),
              UnorderedElementsAre(Pair("cpus", 4)));
  ASSERT_EQ(with_two_agents.holdings_size(), 2);
  for (const v1::Holding& agent_allocation : with_two_agents.holdings()) {
    EXPECT_EQ(agent_allocation.allocated().text(), "cpus:2;ports:[31000-32000]");
  }
  WaitForEvent("f", v1::Event::kSnapshotEnd);

  EXPECT_TRUE(ValueOrThrow(client().RemoveAgent(TextProto("agent_id: 'n1'"))).changed());
  EXPECT_FALSE(ValueOrThrow(client().RemoveAgent(TextProto("agent_id: 'n1'"))).changed());
  const v1::Lost lost = WaitForEvent("f", v1::Event::kLost).lost();
  EXPECT_EQ(lost.allocation_id(), "on-n1");
  EXPECT_EQ(lost.reason(), v1::Lost::REASON_AGENT_REMOVED);
  const auto with_one_agent = ValueOrThrow(client().GetFramework(TextProto("framework_id: 'f'")));
  ASSERT_EQ(with_one_agent.holdings_size(), 1);
  EXPECT_EQ(with_one_agent.holdings(0).allocated().text(), "cpus:2;ports:[31000-32000]");
  EXPECT_THAT(client().GetAgent(TextProto("agent_id: 'n1'")),
              FailsWithReason("AGENT_NOT_FOUND", "n1"));
}

TEST_F(AgentRpcTest, DrainIssuesNoticesAndCancelWithdrawsThem) {
  StartServer();
  AddAgent("n1", "cpus:1");
  AddFramework("f");
  const uint64_t uid = AcceptNextOffer("f", "t").uid();
  ValueOrThrow(client().DrainAgent(TextProto("agent_id: 'n1' grace {seconds: 3600}")));
  const v1::Reclaim reclaim = WaitForEvent("f", v1::Event::kReclaim).reclaim();
  EXPECT_EQ(reclaim.uid(), uid);
  EXPECT_EQ(reclaim.notice().reason(), v1::Notice::REASON_DRAIN);
  EXPECT_NEAR(reclaim.notice().deadline().seconds(), absl::ToUnixSeconds(absl::Now()) + 3'600, 600);
  EXPECT_EQ(GetAgent("n1").drain_state(), v1::DRAIN_STATE_DRAINING);
  EXPECT_EQ(
      ValueOrThrow(client().ListAllocations(TextProto("noticed_only: true"))).allocations_size(),
      1);

  ValueOrThrow(client().DrainAgent(TextProto("agent_id: 'n1' cancel: true")));
  EXPECT_EQ(WaitForEvent("f", v1::Event::kWithdrawn).withdrawn().allocation_id(), "t");
  ValueOrThrow(client().DrainAgent(TextProto("agent_id: 'n1'")));
  ValueOrThrow(client().Release(TextProto("framework_id: 'f' allocations {allocation_id: 't'}")));
  EXPECT_EQ(GetAgent("n1").drain_state(), v1::DRAIN_STATE_DRAINED);
}

TEST_F(AgentRpcTest, PaginatesAndFiltersAgentList) {
  StartServer();
  for (int i = 0; i < 25; ++i) {
    ValueOrThrow(client().AddAgent(
        TextProto("agent_id: 'n$0' attributes {key: 'rack' value: 'r$1'}", i, i % 5)));
  }
  ValueOrThrow(client().UpdateAgent(TextProto("agent_id: 'n3' active: false")));
  const auto list_agent_ids = [&](const char* request) {
    std::vector<std::string> ids;
    for (const v1::Agent& agent :
         ValueOrThrow(client::ListAll(client(), v1::ListAgentsRequest(TextProto(request))))) {
      ids.push_back(agent.id());
    }
    return ids;
  };
  EXPECT_EQ(ValueOrThrow(client().ListAgents(TextProto("page_size: 10"))).agents_size(), 10);
  EXPECT_EQ(list_agent_ids("page_size: 10").size(), 25);
  EXPECT_EQ(list_agent_ids("page_size: 7"), list_agent_ids("page_size: 4000000000"));
  EXPECT_THAT(list_agent_ids("page_size: 2 attributes {key: 'rack' value: 'r1'}"),
              ElementsAre("n1", "n6", "n11", "n16", "n21"));
  EXPECT_THAT(list_agent_ids("active: false"), ElementsAre("n3"));
  EXPECT_THAT(list_agent_ids("drained: true"), ElementsAre());
}

}  // namespace
}  // namespace allot::testing
