#include <filesystem>
#include <functional>
#include <future>
#include <stop_token>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/durability/server_group.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::testing {
namespace {

// One call that produces a commit of more than a megabyte.
struct LargeChange {
  std::string name;
  std::function<void(const client::Client&)> prepare;
  std::function<absl::Status(const client::Client&, const client::CallOptions&)> apply;
  // The expected results of SummarizeCluster() before and after the change.
  std::string summary_before;
  std::string summary_after;
};

void PrintTo(const LargeChange& change, std::ostream* stream) { *stream << change.name; }

std::string SummarizeCluster(const client::Client& client) {
  const v1::Cluster cluster = client.GetCluster({}).value().cluster();
  const auto roles = client.ListRoles(TextProto("role: 'eng'"));
  double reserved = 0;
  if (roles.ok() && !roles->roles().empty() &&
      roles->roles(0).reserved().amounts().count("cpus") > 0) {
    reserved = roles->roles(0).reserved().amounts().at("cpus");
  }
  return absl::Substitute("agents=$0 reserved=$1 frameworks=$2 allocations=$3",
                          cluster.agent_count(), reserved, cluster.framework_count(),
                          cluster.allocation_count());
}

LargeChange MakeAddLargeAgentChange() {
  return {.name = "AnAgentWith20000Entries",
          .prepare = [](const client::Client& client) { ASSERT_OK(client.GetCluster({})); },
          .apply =
              [](const client::Client& client, const client::CallOptions& options) {
                v1::AddAgentRequest request = TextProto("agent_id: 'wide'");
                for (int i = 0; i < 20'000; ++i) {
                  absl::StrAppend(request.mutable_resources()->mutable_text(), i == 0 ? "" : ";",
                                  "cpus(eng dynamic task=number-", i, "-of-twenty-thousand):1");
                }
                return client.AddAgent(request, options).status();
              },
          .summary_before = "agents=0 reserved=0 frameworks=0 allocations=0",
          .summary_after = "agents=1 reserved=20000 frameworks=0 allocations=0"};
}

void AddManyAllocations(const client::Client& client) {
  ASSERT_OK(client.AddFramework(TextProto("framework_id: 'f' spec {roles: 'eng'}")));
  v1::AdoptedAllocation allocation =
      TextProto("framework_id: 'f' resources {entries {name: 'cpus' scalar: 1}}");
  for (int agent = 0; agent < 100; ++agent) {
    v1::AddAgentRequest request = TextProto("agent_id: 'n$0' resources {text: 'cpus:1000'}", agent);
    for (int i = 0; i < 1000; ++i) {
      allocation.set_id(absl::StrCat(agent, "-", i));
      *request.add_allocations() = allocation;
    }
    ASSERT_OK(client.AddAgent(request));
  }
}

LargeChange MakeRemoveLargeFrameworkChange() {
  return {.name = "AFrameworkWith100000Allocations",
          .prepare = AddManyAllocations,
          .apply =
              [](const client::Client& client, const client::CallOptions& options) {
                return client.RemoveFramework(TextProto("framework_id: 'f'"), options).status();
              },
          .summary_before = "agents=100 reserved=0 frameworks=1 allocations=100000",
          .summary_after = "agents=100 reserved=0 frameworks=0 allocations=0"};
}

class LargeCommitTest : public ::testing::TestWithParam<LargeChange> {
 protected:
  // Starts the change, kills `server` once `wait_for_crash_point` returns, and cancels the client's
  // retries.
  static void CrashDuringChange(TestServer& server,
                                const std::function<void()>& wait_for_crash_point) {
    std::stop_source cancellation;
    auto call = std::async(std::launch::async, [&] {
      return GetParam().apply(MakeRetryingClient({server.address()}),
                              {.stop = cancellation.get_token()});
    });
    wait_for_crash_point();
    server.Kill();
    cancellation.request_stop();
    call.get().IgnoreError();
  }
};

INSTANTIATE_TEST_SUITE_P(Changes, LargeCommitTest,
                         ::testing::Values(MakeAddLargeAgentChange(),
                                           MakeRemoveLargeFrameworkChange()),
                         [](const auto& change) { return change.param.name; });

TEST_P(LargeCommitTest, IsAtomicInSqlite) {
  TestServer server({.flags = {"--audit"}});
  const client::Client client = MakeRetryingClient({server.address()});
  GetParam().prepare(client);
  server.Restart();

  // The WAL is nearly empty after a clean stop, so it grows as soon as the commit is written.
  const std::string wal_path = server.data_dir() + "/allot.db-wal";
  const uintmax_t initial_size = std::filesystem::file_size(wal_path);
  CrashDuringChange(server, [&] {
    const absl::Time deadline = absl::Now() + kTestTimeout;
    while (std::filesystem::file_size(wal_path) == initial_size) {
      ASSERT_LT(absl::Now(), deadline);
      absl::SleepFor(absl::Microseconds(50));
    }
  });
  server.Start();
  EXPECT_THAT(SummarizeCluster(client),
              ::testing::AnyOf(GetParam().summary_before, GetParam().summary_after));

  ASSERT_OK(GetParam().apply(client, {}));
  server.Kill();
  server.Start();
  EXPECT_EQ(SummarizeCluster(client), GetParam().summary_after);
}

TEST_P(LargeCommitTest, IsAtomicInEtcd) {
  ServerGroup group({.etcd_member_count = 1,
                     .server_count = 2,
                     .flags = {"--audit", "--etcd-lease=600s", "--keep-history=0"}});
  const client::Client client = MakeRetryingClient(group.GetAddresses());
  GetParam().prepare(client);
  const auto list_log_keys = [&] { return group.etcd().ListKeys("/allot/@log/"); };

  // Kills the leader after it has sent `bytes` to etcd, and returns the number of log entries left.
  // Deletes the leader key so that the standby takes over immediately.
  const auto crash_leader = [&](uint64_t bytes) {
    const size_t leader = group.WaitForLeader();
    EXPECT_TRUE(WaitUntil([&] { return list_log_keys().empty(); }, 3 * kTestTimeout));
    FaultInjectingProxy& proxy = *group.proxies(leader)[0];
    proxy.BlockRequests(bytes);
    CrashDuringChange(group.server(leader), [&] { EXPECT_TRUE(proxy.WaitForBlockedRequest()); });
    proxy.DropConnections();
    proxy.ResumeTraffic();
    const size_t entry_count = list_log_keys().size();
    group.etcd().RunEtcdctl({"del", "/allot/@leader"});
    group.server(leader).Start();
    return entry_count;
  };
  EXPECT_EQ(crash_leader(800'000), 1);  // Between the commit's chunks.
  EXPECT_EQ(SummarizeCluster(client), GetParam().summary_before);
  EXPECT_GE(crash_leader(2'500'000), 3);  // During log compaction.
  EXPECT_EQ(SummarizeCluster(client), GetParam().summary_after);

  // The check above covered a former standby's replica. Now check the other server, which loaded
  // the store after the crash.
  EXPECT_EQ(group.server(group.WaitForLeader()).Stop(), 0);
  EXPECT_EQ(SummarizeCluster(client), GetParam().summary_after);
}

}  // namespace
}  // namespace allot::testing
