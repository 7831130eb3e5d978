// Idempotency tests: each kind of mutation is retried after later calls have undone its effect.

#include <functional>

#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

class IdempotencyTest : public ServerFixture {
 protected:
  // Sends the request, and records the call for ReplayAllCalls().
  template <typename Response, typename Request>
  void SendAndRecord(absl::StatusOr<Response> (client::Client::*method)(const Request&,
                                                                        const client::CallOptions&)
                         const,
                     const std::string& text) {
    const Request request = TextProto("request_id: 'r$0' $1", replays_.size(), text);
    ValueOrThrow((client().*method)(request, {}));
    replays_.emplace_back([=, this] {
      const uint64_t previous_revision = GetRevision();
      const absl::Status repeated = (client().*method)(request, {}).status();
      EXPECT_OK(repeated) << text;
      EXPECT_EQ(GetRevision(), previous_revision) << text;
    });
  }

  uint64_t GetRevision() { return ValueOrThrow(client().GetCluster({})).revision(); }
  void ReplayAllCalls() {
    for (const auto& replay : replays_) replay();
  }

 private:
  std::vector<std::function<void()>> replays_;
};

TEST_F(IdempotencyTest, ReplayedMutationsChangeNothingEvenAfterRestart) {
  using client::Client;
  StartServer();
  const std::string n = "agent_id: 'n' ";
  const std::string f = "framework_id: 'f' ";
  const std::string add_framework = f + "spec {roles: 'r' on_demand: true}";
  SendAndRecord(&Client::RemoveAgent, n);
  SendAndRecord(&Client::RemoveFramework, f);
  SendAndRecord(&Client::AddAgent, "agent_id: 'gone' resources {text: 'cpus:1'}");
  SendAndRecord(&Client::RemoveAgent, "agent_id: 'gone'");
  SendAndRecord(&Client::AddFramework, "framework_id: 'gone' spec {roles: 'r' on_demand: true}");
  SendAndRecord(&Client::SetDemand,
                "framework_id: 'gone' demand_id: 'd' spec {unit {text: 'fpgas:1'}}");
  SendAndRecord(&Client::RemoveFramework, "framework_id: 'gone'");
  SendAndRecord(&Client::AddFramework, add_framework);
  SendAndRecord(&Client::Release, f + "allocations {allocation_id: 'a'}");
  SendAndRecord(&Client::AddAgent,
                n + "resources {text: 'cpus:2'} allocations {framework_id: 'f' id: 'a' "
                    "resources {text: 'cpus:1'}}");
  SendAndRecord(&Client::UpdateAgent, n + "hostname: 'old'");
  SendAndRecord(&Client::UpdateAgent, n + "hostname: 'new'");
  SendAndRecord(&Client::DrainAgent, n);
  SendAndRecord(&Client::DrainAgent, n + "cancel: true");
  SendAndRecord(&Client::UpdateFramework, f + "max_offers: 1");
  SendAndRecord(&Client::UpdateFramework, f + "max_offers: 2");
  SendAndRecord(&Client::Revive, f);
  SendAndRecord(&Client::Suppress, f);
  SendAndRecord(&Client::SetRoles, "roles {name: 'r' weight: 2}");
  SendAndRecord(&Client::SetRoles, "roles {name: 'r' weight: 3}");
  SendAndRecord(&Client::RemoveDemand, f + "demand_id: 'd'");
  SendAndRecord(&Client::SetDemand, f + "demand_id: 'd' spec {unit {text: 'fpgas:1'}}");
  ReplayAllCalls();
  SendAndRecord(&Client::Revive, f);
  server().Kill();
  server().Start();
  ReplayAllCalls();
}

TEST_F(IdempotencyTest, ReplayedSetDemandDoesNotRequestFinishedWork) {
  StartServer();
  AddAgent("n", "cpus:1");
  AddFramework("f", "roles: 'r' on_demand: true");
  SendAndRecord(
      &client::Client::SetDemand,
      "framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:1'} count: 1 auto_accept: true}");
  const std::string id = WaitForEvent("f", v1::Event::kAllocated).allocated().id();
  ValueOrThrow(client().Release(
      TextProto("framework_id: 'f' allocations {allocation_id: '$0' lower_count: true}", id)));
  ReplayAllCalls();
  EXPECT_EQ(GetCluster().allocation_count(), 0);
  EXPECT_THAT(client().RemoveDemand(TextProto("request_id: 'r0' framework_id: 'f' demand_id: 'd'")),
              FailsWithReason("REQUEST_ID_REUSED", "request_id"));
}

TEST_F(IdempotencyTest, IgnoresEarlierBootIdRegardlessOfRequestId) {
  StartServer();
  const auto add_with_boot_id = [&](const char* id) {
    return ValueOrThrow(client().AddAgent(TextProto(
                            "agent_id: 'n' resources {text: 'cpus:1'} boot_id: '$0'", id)))
        .changed();
  };
  EXPECT_TRUE(add_with_boot_id("A"));
  EXPECT_TRUE(add_with_boot_id("B"));
  AddFramework("f");
  AcceptNextOffer("f", "t");
  server().Restart();
  EXPECT_FALSE(add_with_boot_id("A"));
  EXPECT_EQ(GetCluster().allocation_count(), 1);
}

TEST_F(IdempotencyTest, ReplayedReleaseRepeatsPartialFailure) {
  StartServer();
  AddAgent("m", "cpus:1");
  AddAgent("n", "cpus:1");
  AddFramework("f");
  AcceptNextOffer("f", "a");
  AcceptNextOffer("f", "b");
  const v1::ReleaseRequest request = TextProto(
      "request_id: 'r' framework_id: 'f' allocations {allocation_id: 'a'} "
      "allocations {allocation_id: 'b' precondition {version: 9}}");
  EXPECT_TRUE(ValueOrThrow(client().Release(request)).results(0).changed());
  AcceptNextOffer("f", "a");
  const v1::ReleaseResponse repeated = ValueOrThrow(client().Release(request));
  EXPECT_EQ(repeated.results(1).error().reason(), "VERSION_MISMATCH");
  EXPECT_EQ(GetCluster().allocation_count(), 2);
}

}  // namespace
}  // namespace allot::testing
