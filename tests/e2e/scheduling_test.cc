#include <thread>

#include "absl/strings/match.h"
#include "google/protobuf/util/message_differencer.h"

#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

using ::google::protobuf::util::MessageDifferencer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

using SchedulingRpcTest = ServerFixture;

TEST_F(SchedulingRpcTest, RoundTripsEveryFrameworkField) {
  StartServer();
  const std::string fields = R"(
      revocable: true shared: true max_offers: 3 release_after {seconds: 900}
      min_offer {alternatives {amounts {key: 'cpus' value: 1}}}
      constraints {groups {tests {attribute: 'a' op: OP_EXISTS} tests {attribute: 'b' op: OP_ABSENT}
                           tests {attribute: 'c' op: OP_EQUALS value: '1'}}
                   groups {tests {attribute: 'd' op: OP_NOT_EQUALS value: '2'}
                           tests {attribute: 'e' op: OP_MATCHES value: '3+'}
                           tests {attribute: 'f' op: OP_NOT_MATCHES value: '4*'}}})";
  const std::string spec =
      fields + "roles: ['eng', 'ml'] scarce: 'gpus' labels {key: 'k' value: 'v'}";
  AddFramework("added", spec);
  AddFramework("updated");
  ValueOrThrow(
      client().UpdateFramework(TextProto(R"(framework_id: 'updated' $0 roles {values: ['ml', 'eng']}
      scarce {values: 'gpus'} labels {values {key: 'k' value: 'v'}})",
                                         fields)));
  EXPECT_FALSE(
      ValueOrThrow(client().UpdateFramework(TextProto("framework_id: 'updated'"))).changed());

  const auto listed = ValueOrThrow(client().ListFrameworks(TextProto("role: 'ml'")));
  ASSERT_EQ(listed.frameworks_size(), 2);
  for (const v1::Framework& framework : listed.frameworks()) {
    EXPECT_TRUE(
        MessageDifferencer::Equals(framework.spec(), v1::FrameworkSpec(TextProto("$0", spec))))
        << framework.DebugString();
  }
  EXPECT_EQ(ValueOrThrow(client().ListFrameworks(TextProto("role: 'web'"))).frameworks_size(), 0);
  EXPECT_TRUE(ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'added'"))).changed());
  EXPECT_FALSE(
      ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'added'"))).changed());
}

TEST_F(SchedulingRpcTest, RunsAllocationLifecycleFromOfferToRelease) {
  StartServer();
  AddAgent("n1", "cpus:4;mem:1G");
  AddFramework("f");
  const v1::Offer offer = WaitForOffer("f");
  EXPECT_EQ(offer.agent_id(), "n1");
  EXPECT_EQ(offer.resources().text(), "cpus:4;mem:1024");
  EXPECT_TRUE(offer.has_expire_time());

  const TextProto accept(
      R"(framework_id: 'f' refuse_for {seconds: 3600} allocations {allocation_id: 't'
      offer_ids: '$0' resources {text: 'cpus:3'} labels {key: 'job' value: 'j'}})",
      offer.id());
  const v1::AcceptResult accepted = ValueOrThrow(client().Accept(accept)).results(0);
  EXPECT_TRUE(accepted.changed());
  EXPECT_FALSE(ValueOrThrow(client().Accept(accept)).results(0).changed());

  const auto updated =
      ValueOrThrow(client().UpdateAllocation(TextProto(R"(framework_id: 'f' allocation_id: 't'
      operations {reserve {text: 'cpus(eng dynamic):1'}} give_back {text: 'cpus:1'})")));
  EXPECT_EQ(updated.allocation().resources().text(), "cpus:1;cpus(eng dynamic):1");
  const auto fetched =
      ValueOrThrow(client().GetAllocation(TextProto("framework_id: 'f' allocation_id: 't'")));
  EXPECT_TRUE(MessageDifferencer::Equals(fetched.allocation(), updated.allocation()));
  for (const char* filter : {"framework_id: '$0f'", "agent_id: '$0n1'", "role: '$0eng'",
                             "labels {key: 'job' value: '$0j'}"}) {
    EXPECT_EQ(ValueOrThrow(client().ListAllocations(TextProto(filter, ""))).allocations_size(), 1)
        << filter;
    EXPECT_EQ(ValueOrThrow(client().ListAllocations(TextProto(filter, "x"))).allocations_size(), 0)
        << filter;
  }

  const auto released =
      ValueOrThrow(client().Release(TextProto(R"(framework_id: 'f'
      allocations {allocation_id: 't' precondition {uid: $0}}
      allocations {allocation_id: 't' precondition {version: 1}}
      allocations {allocation_id: ''}
      allocations {allocation_id: 't' precondition {uid: $1}})",
                                              accepted.uid() + 1, accepted.uid())));
  EXPECT_FALSE(released.results(0).changed() || released.results(0).has_error());
  EXPECT_EQ(released.results(1).error().reason(), "VERSION_MISMATCH");
  EXPECT_THAT(released.results(2).error().message(), HasSubstr("allocation_id"));
  EXPECT_TRUE(released.results(3).changed());
  EXPECT_EQ(GetCluster().allocation_count(), 0);
}

TEST_F(SchedulingRpcTest, RejectsAcceptAtomicallyAndReportsEachFailedItem) {
  StartServer();
  AddAgent("n1", "cpus:4");
  AddFramework("f");
  const auto rejected = client().Accept(TextProto(R"(framework_id: 'f'
      allocations {allocation_id: 'a' offer_ids: '$0' resources {text: 'cpus:1'}}
      allocations {allocation_id: 'b' offer_ids: '$0' resources {text: 'cpus:9'}}
      allocations {allocation_id: 'c' offer_ids: '1-1'})",
                                                  WaitForOffer("f").id()));
  EXPECT_THAT(rejected, FailsWithReason("INSUFFICIENT_RESOURCES", "allocations[1]"));
  const v1::ErrorInfo info = client::ErrorInfoOf(rejected.status());
  EXPECT_EQ(info.domain(), "allot");
  EXPECT_THAT(info.metadata(),
              UnorderedElementsAre(Pair("description", HasSubstr("\n`allocations[2]`: offer 1-1")),
                                   Pair("allocations_1", "INSUFFICIENT_RESOURCES"),
                                   Pair("allocations_2", "OFFER_RESCINDED"),
                                   Pair("field", "allocations[1]")));
  EXPECT_EQ(GetCluster().allocation_count(), 0);
}

TEST_F(SchedulingRpcTest, ExplainsDeclineSuppressAndRevive) {
  StartServer();
  AddAgent("n1", "cpus:4");
  AddFramework("f");
  const auto declined =
      ValueOrThrow(client().Decline(TextProto(R"(framework_id: 'f' offers {offer_id: 'junk'}
      offers {offer_id: '$0' refuse_for {seconds: 3600} reason: 'too small'})",
                                              WaitForOffer("f").id())));
  EXPECT_EQ(declined.results(0).error().reason(), "INVALID_ARGUMENT");
  EXPECT_TRUE(declined.results(1).changed());

  const v1::Finding filtered =
      ValueOrThrow(client().Explain(TextProto("framework_id: 'f'"))).findings(0);
  EXPECT_FALSE(filtered.would_be_offered());
  EXPECT_EQ(filtered.failures().at(0).check(), "filter");
  EXPECT_THAT(filtered.failures().at(0).example_agent_ids(), ElementsAre("n1"));
  EXPECT_EQ(filtered.declines().at(0).reason(), "too small");

  EXPECT_TRUE(ValueOrThrow(client().Suppress(TextProto("framework_id: 'f'"))).changed());
  EXPECT_EQ(
      ValueOrThrow(client().Explain(TextProto("role: 'eng'"))).findings(0).gates().at(0).name(),
      "suppressed");
  EXPECT_TRUE(ValueOrThrow(client().Revive(TextProto("framework_id: 'f' roles: 'eng'"))).changed());
  EXPECT_EQ(WaitForOffer("f").agent_id(), "n1");
}

TEST_F(SchedulingRpcTest, ReoffersExpiredOfferToAnotherFramework) {
  StartServer({"--offer-timeout=200ms"});
  AddAgent("n1", "cpus:4");
  AddFramework("idle");
  const v1::Offer offer = WaitForOffer("idle");
  AddFramework("busy");
  EXPECT_EQ(WaitForOffer("busy").agent_id(), "n1");
  EXPECT_EQ(WaitForEvent("idle", v1::Event::kRescinded).rescinded().reason(),
            v1::Rescinded::REASON_EXPIRED);
  EXPECT_THAT(
      client().Accept(TextProto(
          "framework_id: 'idle' allocations {allocation_id: 't' offer_ids: '$0'}", offer.id())),
      FailsWithReason("OFFER_EXPIRED", ""));
}

TEST_F(SchedulingRpcTest, RejectsStaleEpoch) {
  StartServer();
  ValueOrThrow(client().AddFramework(TextProto("framework_id: 'f' epoch: 1 spec {roles: 'eng'}")));
  client::Subscription stale_subscription =
      client().Subscribe(TextProto("framework_id: 'f' epoch: 1"));
  ASSERT_OK(stale_subscription.Next(kTestTimeout));
  ValueOrThrow(client().UpdateFramework(TextProto("framework_id: 'f' epoch: 2")));
  EXPECT_THAT(stale_subscription.Next(kTestTimeout), FailsWithReason("STALE_EPOCH", "epoch"));
  EXPECT_THAT(
      client().Release(TextProto("framework_id: 'f' epoch: 1 allocations {allocation_id: 't'}")),
      FailsWithReason("STALE_EPOCH", "epoch"));
  EXPECT_THAT(client().Offer(TextProto("framework_id: 'f' epoch: 1")),
              FailsWithReason("STALE_EPOCH", "epoch"));
}

TEST_F(SchedulingRpcTest, StreamsASnapshotThenEventsUntilTheFrameworkIsRemoved) {
  StartServer();
  AddAgent("n1", "cpus:1");
  AddFramework("f");
  AcceptNextOffer("f", "t");
  client::Subscription stream = client().Subscribe(TextProto("framework_id: 'f'"));
  const auto snapshot = ValueOrThrow(stream.Next(kTestTimeout));
  ASSERT_EQ(snapshot.events_size(), 3);
  EXPECT_TRUE(snapshot.events(0).has_snapshot_begin());
  EXPECT_EQ(snapshot.events(1).allocated().id(), "t");
  EXPECT_TRUE(snapshot.events(2).has_snapshot_end());

  const uint64_t revision = AddAgent("n2", "cpus:1").revision();
  const auto next = ValueOrThrow(stream.Next(kTestTimeout));
  EXPECT_EQ(next.events().at(0).offered().agent_id(), "n2");
  EXPECT_EQ(next.revision(), revision);
  // Subscribe and Offer use the same cursors.
  EXPECT_EQ(
      ValueOrThrow(client().Offer(TextProto("framework_id: 'f' cursor: '$0'", snapshot.cursor())))
          .cursor(),
      next.cursor());

  ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'f'")));
  EXPECT_FALSE(ValueOrThrow(stream.Next(kTestTimeout)).events().empty());
  EXPECT_THAT(stream.Next(kTestTimeout), FailsWithReason("FRAMEWORK_NOT_FOUND", "f"));
}

TEST_F(SchedulingRpcTest, MatchesDrfPaperExampleWithDemands) {
  StartServer();
  for (const auto& [id, unit] :
       {std::pair("a", "cpus:1;mem:4G"), std::pair("b", "cpus:3;mem:1G")}) {
    AddFramework(id, "roles: 'eng' on_demand: true");
    const v1::Demand demand =
        ValueOrThrow(client().SetDemand(
                         TextProto("framework_id: '$0' demand_id: 'd' spec {unit {text: '$1'} "
                                   "count: 10 auto_accept: true}",
                                   id, unit)))
            .demand();
    EXPECT_EQ(demand.spec().role(), "eng");
    EXPECT_EQ(demand.waiting_units(), 10);
  }
  AddAgent("n1", "cpus:9;mem:18G");
  const auto demands = ValueOrThrow(client().ListDemands({}));
  EXPECT_EQ(demands.demands().at(0).allocated_units(), 3);
  EXPECT_EQ(demands.demands().at(1).allocated_units(), 2);
  EXPECT_EQ(WaitForEvent("a", v1::Event::kAllocated).allocated().demand_id(), "d");

  EXPECT_EQ(ValueOrThrow(client().ListDemands(TextProto("framework_id: 'b' demand_id: 'd'")))
                .demands_size(),
            1);
  EXPECT_TRUE(
      ValueOrThrow(client().RemoveDemand(TextProto("framework_id: 'b' demand_id: 'd'"))).changed());
  EXPECT_EQ(ValueOrThrow(client().ListDemands(TextProto("framework_id: 'b' demand_id: 'd'")))
                .demands_size(),
            0);
  EXPECT_EQ(GetCluster().allocation_count(), 5);
}

TEST_F(SchedulingRpcTest, RoundTripsEveryDemandFieldAndOffersGang) {
  StartServer();
  AddFramework("f", "roles: ['eng', 'ml'] on_demand: true");
  EXPECT_THAT(client().SetDemand(
                  TextProto("framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:1'}}")),
              FailsWithReason("INVALID_ARGUMENT", "spec.role"));
  const v1::DemandSpec spec = TextProto(R"(
      role: 'ml' unit {text: 'cpus:1' entries {name: 'cpus' scalar: 1}} count: 2 gang_size: 2
      priority: -3 constraints {groups {tests {attribute: 'x' op: OP_ABSENT}}} agent_id: 'n1'
      placement: PLACEMENT_SPREAD spread_over: 'hostname' revocable: true)");
  v1::SetDemandRequest request = TextProto("framework_id: 'f' demand_id: 'd'");
  *request.mutable_spec() = spec;
  request.mutable_spec()->clear_count();
  EXPECT_TRUE(
      MessageDifferencer::Equals(ValueOrThrow(client().SetDemand(request)).demand().spec(), spec));

  AddAgent("n1", "cpus:2");
  const v1::Offer first = WaitForOffer("f");
  EXPECT_EQ(first.gang_size(), 2);
  const v1::Offer second = WaitForOffer("f");
  EXPECT_EQ(second.gang_id(), first.gang_id());
  EXPECT_NE(first.gang_member().gang_uid(), 0);
  EXPECT_EQ(second.gang_member().gang_uid(), first.gang_member().gang_uid());
  EXPECT_EQ(second.gang_member().index(), 1);
  EXPECT_THAT(
      client().Accept(TextProto(
          "framework_id: 'f' allocations {allocation_id: 't' offer_ids: '$0'}", first.id())),
      FailsWithReason("GANG_INCOMPLETE", ""));
}

TEST_F(SchedulingRpcTest, SettingQuotaRescindsConflictingOffers) {
  StartServer();
  AddAgent("n1", "cpus:4");
  AddFramework("f", "roles: 'eng/web'");
  WaitForOffer("f");
  const auto response = ValueOrThrow(client().SetRoles(TextProto(R"(
      roles {name: 'eng' weight: 2 limit {text: 'cpus:1'}}
      roles {name: 'ml' guarantee {amounts {key: 'gpus' value: 8}}})")));
  EXPECT_EQ(response.rescinded_offers(), 1);
  ASSERT_EQ(response.warning_details_size(), 1);
  EXPECT_THAT(response.warning_details(0).message(), HasSubstr("gpus"));
  EXPECT_EQ(WaitForEvent("f", v1::Event::kRescinded).rescinded().reason(),
            v1::Rescinded::REASON_QUOTA_CHANGED);
  EXPECT_EQ(WaitForOffer("f").resources().text(), "cpus:1");
  EXPECT_THAT(GetCluster().shortfall().amounts(), ElementsAre(Pair("gpus", 8)));

  const auto roles = ValueOrThrow(
      client::ListAll(client(), v1::ListRolesRequest(TextProto("page_size: 1 role: 'eng'"))));
  ASSERT_EQ(roles.size(), 2);
  EXPECT_EQ(roles[0].weight(), 2);
  EXPECT_EQ(roles[0].dominant_share(), 0.25);
  EXPECT_THAT(roles[0].limit().amounts(), ElementsAre(Pair("cpus", 1)));
  EXPECT_EQ(roles[1].name(), "eng/web");
  EXPECT_EQ(ValueOrThrow(client().ListRoles(TextProto("page_size: 3"))).next_page_token(), "");
}

TEST_F(SchedulingRpcTest, SetRolesErrorsCarryRoleAndWarningsCarryKind) {
  StartServer();
  const auto rejected = client().SetRoles(
      TextProto("roles {name: 'eng' guarantee {text: 'cpus:2'} limit {text: 'cpus:1'}}"));
  EXPECT_THAT(client::ErrorInfoOf(rejected.status()).metadata(), ElementsAre(Pair("role", "eng")));
  const v1::SetRolesResponse response =
      ValueOrThrow(client().SetRoles(TextProto("roles {name: 'eng' guarantee {text: 'cpus:2'}}")));
  EXPECT_EQ(response.warning_details().at(0).kind(), v1::Warning::KIND_SHORTFALL);
  EXPECT_THAT(response.warning_details().at(0).message(), HasSubstr("'cpus'"));
}

TEST_F(SchedulingRpcTest, SkipsQueuedCallAfterItsDeadline) {
  StartServer({"--in-memory"});
  for (int i = 0; i < 2'000; ++i) AddAgent(absl::StrCat("n", i), "cpus:1");
  for (int i = 0; i < 20; ++i) AddFramework(absl::StrCat("f", i));
  const auto explain_role = [&] {
    client().Explain(TextProto("role: 'eng'"), {.timeout = absl::Milliseconds(50)}).IgnoreError();
  };
  EXPECT_TRUE(WaitUntil([&] {
    std::vector<std::jthread> callers(100);
    for (std::jthread& caller : callers) caller = std::jthread(explain_role);
    callers.clear();
    return absl::StrContains(server().ScrapeMetrics(), "DEADLINE_EXCEEDED");
  }));
}

}  // namespace
}  // namespace allot::testing
