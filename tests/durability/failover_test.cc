#include <csignal>
#include <future>
#include <iostream>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/durability/server_group.h"
#include "allot/tests/durability/workload.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::testing {
namespace {

constexpr auto kUnavailable = absl::StatusCode::kUnavailable;

// Each fault method injects its fault into a healthy group and reverts it before returning.
class FailoverTest : public ::testing::Test {
 protected:
  void KillLeader() {
    group.server(leader).Kill();
    EXPECT_OK(workload.WaitForVerification());
    group.server(leader).Start();
  }

  void StopLeader() {
    EXPECT_EQ(group.server(leader).Stop(), 0);
    EXPECT_OK(workload.WaitForVerification());
    group.server(leader).Start();
  }

  // Calls queue in the suspended leader's socket, so they are the first input it processes after
  // SIGCONT.
  void SuspendLeaderPastLeaseExpiry() {
    const TestServer& suspended = group.server(leader);
    suspended.process().SendSignal(SIGSTOP);
    auto read = std::async(std::launch::async, [&] { return SendRead(suspended); });
    auto write = std::async(std::launch::async, [&] { return SendWrite(suspended); });
    EXPECT_OK(workload.WaitForVerification());
    suspended.process().SendSignal(SIGCONT);
    EXPECT_THAT(read.get(), StatusIs(kUnavailable));
    EXPECT_THAT(write.get(), StatusIs(kUnavailable));
  }

  // The requests that the leader sends during the partition reach etcd after another server has
  // become leader.
  void PartitionLeaderFromEtcd() {
    for (const auto& proxy : group.proxies(leader)) proxy->BlockRequests();
    EXPECT_TRUE(WaitUntil([&] {
      return group.GetServerInfo((leader + 1) % 3).leader() ||
             group.GetServerInfo((leader + 2) % 3).leader();
    }));
    EXPECT_THAT(SendRead(group.server(leader)), StatusIs(kUnavailable));
    EXPECT_THAT(SendWrite(group.server(leader)), StatusIs(kUnavailable));
    EXPECT_OK(workload.WaitForVerification());
    for (const auto& proxy : group.proxies(leader)) proxy->ResumeTraffic();
  }

  void KillEtcdMember() {
    const size_t member = random() % 3;
    group.etcd().Kill(member);
    EXPECT_OK(workload.WaitForVerification());
    group.etcd().Start(member);
    group.etcd().WaitUntilHealthy();
  }

  void RestartEtcdCluster() {
    for (size_t member = 0; member < 3; ++member) group.etcd().Kill(member);
    EXPECT_TRUE(WaitUntil([&] { return absl::IsUnavailable(SendRead(group.server(leader))); }));
    EXPECT_NE(group.GetServerInfo(leader).store_problem(), "");
    for (size_t member = 0; member < 3; ++member) group.etcd().Start(member);
    group.etcd().WaitUntilHealthy();
  }

  static absl::Status SendRead(const TestServer& server) {
    return GetClusterOnce(server.address(), {}, 3 * kTestTimeout).status();
  }

  static absl::Status SendWrite(const TestServer& server) {
    return AddAgentOnce(server.address(), TextProto("agent_id: 'stale' resources {text: 'cpus:1'}"),
                        3 * kTestTimeout);
  }

  void RunRounds() {
    const std::vector faults = {&FailoverTest::KillLeader,
                                &FailoverTest::SuspendLeaderPastLeaseExpiry,
                                &FailoverTest::PartitionLeaderFromEtcd,
                                &FailoverTest::KillEtcdMember,
                                &FailoverTest::RestartEtcdCluster,
                                &FailoverTest::StopLeader};
    const int rounds =
        GetRoundCountFromEnv("ALLOT_FAILOVER_ROUNDS", static_cast<int>(faults.size()));
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      SCOPED_TRACE(absl::StrCat("round ", round));
      ASSERT_OK(workload.WaitForVerification());
      leader = group.WaitForLeader();
      absl::SleepFor(absl::Microseconds(random() % 300'000));
      (this->*faults[round % faults.size()])();
    }
    ASSERT_OK(workload.WaitForVerification());
    std::cout << rounds << " rounds, " << workload.mutation_count() << " acknowledged mutations\n";
  }

  ServerGroup group{{.flags = Workload::BuildServerFlags({"--etcd-lease=3s"})}};
  Workload workload{group.GetAddresses()};
  std::mt19937 random{1};
  size_t leader = 0;
};

TEST_F(FailoverTest, AcknowledgedMutationsSurviveEveryFault) {
  RunRounds();
  EXPECT_THAT(MakeRetryingClient(group.GetAddresses()).GetAgent(TextProto("agent_id: 'stale'")),
              StatusIs(absl::StatusCode::kNotFound));
}

// The lease TTL exceeds the test timeout, so the test passes only if the leader releases its lease.
TEST(HandoverTest, StandbyTakesOverImmediatelyAndInvalidatesOffersAndCursors) {
  ServerGroup group({.etcd_member_count = 1, .server_count = 2, .flags = {"--etcd-lease=600s"}});
  const size_t first = group.WaitForLeader();
  TestServer& standby = group.server(1 - first);
  EXPECT_EQ(group.server(first).GetMetric("allot_leader"), 1);
  EXPECT_EQ(standby.GetMetric("allot_leader"), 0);
  EXPECT_THAT(GetClusterOnce(standby.address(), {}, kTestTimeout),
              StatusIs(kUnavailable, ::testing::HasSubstr(group.server(first).address())));

  EXPECT_THAT(RunProcess({GetProgramPath("allot"), "status", "--server", standby.address()}).out,
              ::testing::ContainsRegex(standby.address() + " +standby +[0-9]+"));

  // Redirected to the leader.
  const client::Client client = MakeRetryingClient({standby.address()});
  ASSERT_OK(client.AddAgent(TextProto("agent_id: 'n1' resources {text: 'cpus:4'}")));
  ASSERT_OK(client.AddFramework(TextProto("framework_id: 'f' spec {roles: 'eng'}")));
  ASSERT_OK_AND_ASSIGN(const v1::Offer old_offer, WaitForOffer(client, "f"));
  ASSERT_OK_AND_ASSIGN(const auto old_feed, client.Offer(TextProto("framework_id: 'f'")));

  EXPECT_EQ(group.server(first).Stop(), 0);
  ASSERT_OK_AND_ASSIGN(const v1::Offer offer, WaitForOffer(client, "f"));
  EXPECT_NE(offer.id(), old_offer.id());
  EXPECT_THAT(
      client.Accept(TextProto("framework_id: 'f' allocations {allocation_id: 'a' offer_ids: '$0'}",
                              old_offer.id())),
      StatusIs(absl::StatusCode::kFailedPrecondition));
  ASSERT_OK_AND_ASSIGN(const auto feed, client.Offer(TextProto("framework_id: 'f' cursor: '$0'",
                                                               old_feed.cursor())));
  ASSERT_FALSE(feed.events().empty());
  EXPECT_TRUE(feed.events(0).has_snapshot_begin());
  EXPECT_EQ(standby.GetMetric("allot_leader"), 1);
}

TEST(FailoverAccountingTest, UsageHistoryAndForecastsContinueUnderNextLeader) {
  ServerGroup group({.etcd_member_count = 1, .server_count = 2, .use_proxies = false});
  const client::Client client = MakeRetryingClient(group.GetAddresses());
  ASSERT_OK(client.AddFramework(TextProto("framework_id: 'f' spec {roles: 'a' on_demand: true}")));
  ASSERT_OK(client.AddAgent(
      TextProto("agent_id: 'n' resources {text: 'cpus:2'} "
                "allocations {framework_id: 'f' id: 'early' resources {text: 'cpus:1'}} "
                "allocations {framework_id: 'f' id: 'late' resources {text: 'cpus:1'}}")));
  ASSERT_OK(client.Release(TextProto("framework_id: 'f' allocations {allocation_id: 'early'}")));
  ASSERT_OK(client.SetDemand(TextProto(
      "framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:2'} auto_accept: true}")));
  group.server(group.WaitForLeader()).Kill();

  ASSERT_OK_AND_ASSIGN(const v1::ForecastResponse forecast, client.Forecast({}));
  EXPECT_EQ(forecast.starts(0).in_the_way(0).allocation_id(), "late");
  ASSERT_OK(client.RemoveFramework(TextProto("framework_id: 'f'")));
  ASSERT_OK_AND_ASSIGN(const v1::ListHistoryResponse history, client.ListHistory({}));
  ASSERT_EQ(history.entries_size(), 2);
  double seconds = 0;
  for (const v1::HistoryEntry& entry : history.entries()) {
    seconds += static_cast<double>(entry.end_time().seconds() - entry.start_time().seconds()) +
               ((entry.end_time().nanos() - entry.start_time().nanos()) / 1e9);
  }
  ASSERT_OK_AND_ASSIGN(const v1::ListUsageResponse usage, client.ListUsage({}));
  EXPECT_NEAR(usage.rows(0).resource_seconds().at("cpus"), seconds, 1e-9);
}

}  // namespace
}  // namespace allot::testing
