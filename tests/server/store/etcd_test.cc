#include <future>

#include "absl/strings/match.h"

#include "allot/tests/server/store/harness.h"
#include "allot/tests/support/fault_injecting_proxy.h"
#include "allot/tests/support/files.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/test_etcd.h"

namespace allot::server {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using testing::StatusIs;
using testing::WaitUntil;

// kLongLease never expires during a test; kShortLease is for tests that wait for expiry.
constexpr absl::Duration kLongLease = absl::Minutes(5);
constexpr absl::Duration kShortLease = absl::Seconds(3);

class EtcdTest : public ::testing::Test {
 protected:
  explicit EtcdTest(testing::TestEtcdOptions options = {}) : etcd(std::move(options)) {}

  EtcdOptions MakeDirectOptions(const std::string& name, absl::Duration lease = kLongLease) const {
    return {.endpoints = etcd.GetEndpoints(), .advertised_address = name, .lease_ttl = lease};
  }

  EtcdOptions MakeProxiedOptions(const std::string& name, absl::Duration lease = kLongLease) const {
    return {.endpoints = {proxy.address()}, .advertised_address = name, .lease_ttl = lease};
  }

  static void StartStandby(Node& node) {
    node.AcquireLeadershipAsync();
    ASSERT_TRUE(WaitUntil([&] { return node.replica.entered_standby.load(); }));
  }

  [[nodiscard]] static bool WaitForContents(const Node& node, const Contents& contents) {
    return WaitUntil([&] { return node.replica.contents() == contents; });
  }

  [[nodiscard]] bool WaitForLogCompaction() const {
    return WaitUntil([&] { return etcd.ListKeys("/allot/@log/").empty(); });
  }

  testing::TestEtcd etcd;
  testing::FaultInjectingProxy proxy{etcd.port()};
};

TEST_F(EtcdTest, StandbyAppliesCommitsAtomicallyAndTakesOverWithoutReload) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one:1")));
  ASSERT_OK_AND_ASSIGN(const Term first, leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeDirectOptions("two:2")));
  StartStandby(standby);
  EXPECT_FALSE(standby.store->HoldsLease());
  EXPECT_EQ(standby.store->GetStatus().leader_address, "one:1");
  EXPECT_EQ(standby.store->GetStatus().term, first);

  const std::vector<Batch> commits = {{{"a", "1"}}, MakeRecords("k", 3000, 1000), {{"a"}}};
  for (const Batch& batch : commits) ASSERT_OK(leader.store->Commit(batch));
  leader.store->Close();

  ASSERT_OK_AND_ASSIGN(const Term second, standby.WaitForTerm());
  EXPECT_GT(second, first);
  EXPECT_TRUE(standby.replica.batches() == commits);
  EXPECT_EQ(standby.replica.reset_count, 1);
  EXPECT_EQ(standby.store->GetStatus().leader_address, "two:2");
}

TEST_F(EtcdTest, CloseCancelsStandbyEvenIfEtcdHangs) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeProxiedOptions("two")));
  StartStandby(standby);
  proxy.BlockRequests();
  ASSERT_TRUE(WaitUntil([&] { return !standby.store->GetStatus().error_message.empty(); }));
  standby.store->Close();
  EXPECT_THAT(standby.WaitForTerm(), StatusIs(absl::StatusCode::kCancelled));
}

TEST_F(EtcdTest, PartitionedLeaderStopsFirstAndItsLateWriteIsFenced) {
  std::atomic<bool> lost_leadership = false;
  EtcdOptions options = MakeProxiedOptions("one", kShortLease);
  options.on_deposed = [&](const absl::Status& /*explanation*/) { lost_leadership = true; };
  Node leader(OpenEtcdStore(options));
  ASSERT_OK(leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeDirectOptions("two")));
  StartStandby(standby);

  proxy.BlockRequests();
  auto late_commit =
      std::async(std::launch::async, [&] { return leader.store->Commit({{"late", "1"}}); });
  ASSERT_OK(standby.WaitForTerm());
  EXPECT_FALSE(leader.store->HoldsLease());
  EXPECT_THAT(late_commit.get(),
              StatusIs(absl::StatusCode::kUnavailable, HasSubstr("no longer the leader")));
  EXPECT_TRUE(WaitUntil([&] { return lost_leadership.load(); }));

  proxy.ResumeTraffic();
  ASSERT_OK(standby.store->Commit({{"next", "1"}}));
  StartStandby(leader);
  EXPECT_TRUE(WaitForContents(leader, {{"next", "1"}}));
  EXPECT_EQ(standby.ScanRecords(), (Contents{{"next", "1"}}));
}

TEST_F(EtcdTest, LeaderCannotWriteAfterLeaderKeyIsDeleted) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  ASSERT_TRUE(WaitForLogCompaction());
  etcd.RunEtcdctl({"del", "/allot/@leader"});
  ASSERT_TRUE(leader.store->HoldsLease());
  EXPECT_THAT(leader.store->Commit({{"a", "1"}}), StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_FALSE(leader.store->HoldsLease());
  ASSERT_OK(leader.AcquireLeadership());
  EXPECT_THAT(leader.replica.contents(), IsEmpty());
}

TEST_F(EtcdTest, WriteWithLostReplyAppliesOnce) {
  Node leader(OpenEtcdStore(MakeProxiedOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeDirectOptions("two")));
  StartStandby(standby);

  proxy.BlockReplies();
  auto commit = std::async(std::launch::async, [&] { return leader.store->Commit({{"a", "1"}}); });
  EXPECT_TRUE(WaitForContents(standby, {{"a", "1"}}));
  proxy.DropConnections();
  proxy.ResumeTraffic();
  ASSERT_OK(commit.get());
  ASSERT_OK(leader.store->Commit({{"b", "2"}}));
  EXPECT_TRUE(WaitForContents(standby, {{"a", "1"}, {"b", "2"}}));
  EXPECT_THAT(standby.replica.batches(), SizeIs(2));
}

TEST_F(EtcdTest, InterruptedCommitIsNeverVisible) {
  Node leader(OpenEtcdStore(MakeProxiedOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeDirectOptions("two")));
  StartStandby(standby);
  ASSERT_TRUE(WaitForLogCompaction());

  proxy.BlockRequests(2'000'000);
  auto commit = std::async(std::launch::async,
                           [&] { return leader.store->Commit(MakeRecords("k", 4000, 1000)); });
  EXPECT_TRUE(proxy.WaitForBlockedRequest());
  EXPECT_THAT(etcd.ListKeys("/allot/@log/"), SizeIs(::testing::Ge(2)));
  Node late_standby(OpenEtcdStore(MakeDirectOptions("three")));
  StartStandby(late_standby);
  EXPECT_THAT(late_standby.replica.contents(), IsEmpty());
  late_standby.store->Close();

  etcd.RunEtcdctl({"del", "/allot/@leader"});
  EXPECT_OK(standby.WaitForTerm());
  proxy.ResumeTraffic();
  EXPECT_FALSE(commit.get().ok());
  EXPECT_THAT(standby.replica.batches(), IsEmpty());
  ASSERT_TRUE(WaitForLogCompaction());
  EXPECT_THAT(standby.ScanRecords(), IsEmpty());
}

TEST_F(EtcdTest, InterruptedLogCompactionLosesNoData) {
  const Batch batch = MakeRecords("k", 2000, 1000);
  Node leader(OpenEtcdStore(MakeProxiedOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  proxy.BlockRequests(3'000'000);  // Covers the commit and half of its log compaction.
  ASSERT_OK(leader.store->Commit(batch));
  ASSERT_TRUE(proxy.WaitForBlockedRequest());
  EXPECT_THAT(etcd.ListKeys("/allot/@record/").size(),
              ::testing::AllOf(::testing::Gt(100), ::testing::Lt(2000)));

  etcd.RunEtcdctl({"del", "/allot/@leader"});
  Node next(OpenEtcdStore(MakeDirectOptions("two")));
  ASSERT_OK(next.AcquireLeadership());
  proxy.ResumeTraffic();
  Contents expected;
  ApplyToContents(expected, batch);
  EXPECT_TRUE(next.replica.contents() == expected);
  ASSERT_TRUE(WaitForLogCompaction());
  EXPECT_TRUE(next.ScanRecords() == expected);
}

TEST_F(EtcdTest, WritesAndDeletesLargeValuesWithoutLeakingKeys) {
  Node node(OpenEtcdStore(MakeDirectOptions("one")));
  const std::string longest_key(kMaxKeyBytes, 'k');
  for (const size_t size : {3'000'000, 1 << 20, 1 << 19}) {
    ASSERT_OK(node.AcquireLeadership());
    std::string value(size, 'a');
    for (size_t offset = 0; offset < size; offset += 1001)
      value[offset] = static_cast<char>(offset);
    ASSERT_OK(node.store->Commit({{"large", value}, {longest_key, value}}));
    ASSERT_TRUE(WaitForLogCompaction());
    EXPECT_TRUE(node.ScanRecords() == (Contents{{"large", value}, {longest_key, value}})) << size;
  }
  ASSERT_OK(node.store->Commit({{"large"}, {longest_key}}));
  ASSERT_TRUE(WaitForLogCompaction());
  EXPECT_THAT(etcd.ListKeys("/"),
              ::testing::ElementsAre("/allot/@folds", "/allot/@format", "/allot/@head",
                                     "/allot/@leader", "/allot/@record/!term"));
}

TEST_F(EtcdTest, ScansMultiplePages) {
  const Batch batch = MakeRecords("k", 3000);
  Node node(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(node.AcquireLeadership());
  ASSERT_OK(node.store->Commit(batch));
  ASSERT_TRUE(WaitForLogCompaction());
  Contents expected;
  ApplyToContents(expected, batch);
  EXPECT_TRUE(node.ScanRecords() == expected);
}

TEST_F(EtcdTest, StandbyResumesBrokenWatchAndReloadsOnlyAfterCompaction) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  Node standby(OpenEtcdStore(MakeProxiedOptions("two")));
  StartStandby(standby);
  Contents expected;
  for (const bool compact : {false, true}) {
    proxy.BlockReplies();
    const Batch batch = {{compact ? "b" : "a", "1"}};
    ASSERT_OK(leader.store->Commit(batch));
    ApplyToContents(expected, batch);
    ASSERT_TRUE(WaitForLogCompaction());
    if (compact) etcd.RunEtcdctl({"compact", absl::StrCat(etcd.GetRevision())});
    proxy.DropConnections();
    proxy.ResumeTraffic();
    EXPECT_TRUE(WaitForContents(standby, expected));
    EXPECT_EQ(standby.replica.reset_count, compact ? 2 : 1);
  }
}

TEST_F(EtcdTest, StandbyLeadsWhenLeaderKeyDeletionWasCompacted) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  ASSERT_TRUE(WaitForLogCompaction());
  Node standby(OpenEtcdStore(MakeProxiedOptions("two")));
  StartStandby(standby);
  proxy.BlockReplies();
  leader.store->Close();
  etcd.RunEtcdctl({"compact", "--physical", absl::StrCat(etcd.GetRevision())});
  proxy.DropConnections();
  proxy.ResumeTraffic();
  EXPECT_OK(standby.WaitForTerm());
}

TEST(EtcdLimitsTest, CompactsLogWithinLowTransactionOpLimit) {
  const testing::TestEtcd etcd({.flags = {"--max-txn-ops=8"}});
  Node node(OpenEtcdStore({.endpoints = etcd.GetEndpoints(), .lease_ttl = kLongLease}));
  ASSERT_OK(node.AcquireLeadership());
  ASSERT_OK(node.store->Commit(MakeRecords("k", 300)));
  EXPECT_TRUE(WaitUntil([&] { return etcd.ListKeys("/allot/@log/").empty(); }));
  EXPECT_TRUE(node.store->HoldsLease());
  EXPECT_THAT(node.ScanRecords(), SizeIs(300));
  EXPECT_THAT(node.store->GetStatus().error_message, IsEmpty());
}

TEST_F(EtcdTest, StandbyFailsOverFromHungEtcdMember) {
  Node leader(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(leader.AcquireLeadership());
  EtcdOptions options = MakeProxiedOptions("two", kShortLease);
  options.endpoints.push_back(etcd.GetEndpoints()[0]);
  Node standby(OpenEtcdStore(options));
  StartStandby(standby);
  proxy.BlockReplies();
  ASSERT_OK(leader.store->Commit({{"a", "1"}}));
  EXPECT_TRUE(WaitUntil([&] { return standby.store->GetStatus().lag == 1; }));
  EXPECT_TRUE(WaitForContents(standby, {{"a", "1"}}));
  EXPECT_TRUE(WaitUntil([&] { return standby.store->GetStatus().lag == 0; }));
}

TEST_F(EtcdTest, LeaderCompactsHistory) {
  EtcdOptions options = MakeDirectOptions("one");
  options.history_retention = absl::Seconds(1);
  Node node(OpenEtcdStore(options));
  ASSERT_OK(node.AcquireLeadership());
  const std::string old_revision_flag = absl::StrCat("--rev=", etcd.GetRevision());
  ASSERT_OK(node.store->Commit({{"a", "1"}}));
  EXPECT_TRUE(WaitUntil([&] {
    return absl::StrContains(etcd.TryRunEtcdctl({"get", old_revision_flag, "a"}).err,
                             "has been compacted");
  }));
}

TEST_F(EtcdTest, PrefixesIsolateStores) {
  Node outer(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(outer.AcquireLeadership());
  EtcdOptions options = MakeDirectOptions("two");
  options.prefix = "/allot/log";
  Node inner(OpenEtcdStore(options));
  ASSERT_OK(inner.AcquireLeadership());
  ASSERT_OK(inner.store->Commit({{"a", "1"}}));
  EXPECT_THAT(outer.ScanRecords(), IsEmpty());

  options.prefix = "/allot/";
  const testing::TempDir temp_directory;
  EXPECT_THAT(
      RestoreBackup(temp_directory.CreateFile("backup", inner.CreateBackup()),
                    **OpenEtcdStore(options)),
      StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("in use by the server at one")));
}

TEST_F(EtcdTest, RejectsNewerOrCorruptStoreWithoutWriting) {
  ASSERT_OK(Node(OpenEtcdStore(MakeDirectOptions("one"))).AcquireLeadership());
  const auto expect_rejected = [&](absl::StatusCode code, const std::string& message) {
    const int64_t revision = etcd.GetRevision();
    EXPECT_THAT(Node(OpenEtcdStore(MakeDirectOptions("one"))).AcquireLeadership(),
                StatusIs(code, HasSubstr(message)));
    EXPECT_EQ(etcd.GetRevision(), revision);
  };
  etcd.RunEtcdctl({"put", "/allot/@log/9", "stray"});
  expect_rejected(absl::StatusCode::kDataLoss, "corrupt");
  etcd.RunEtcdctl({"put", "/allot/@format", absl::StrCat(kStoreFormat + 1)});
  expect_rejected(absl::StatusCode::kFailedPrecondition, "newer");
}

class SmallEtcdTest : public EtcdTest {
 protected:
  SmallEtcdTest() : EtcdTest({.flags = {"--quota-backend-bytes=4000000"}}) {}
};

TEST_F(SmallEtcdTest, ExceededEtcdQuotaStopsServiceUntilRaised) {
  Node node(OpenEtcdStore(MakeDirectOptions("one")));
  ASSERT_OK(node.AcquireLeadership());
  ASSERT_OK(node.store->Commit({{"kept", "1"}}));
  absl::Status failure;
  ASSERT_TRUE(WaitUntil([&] {
    failure = node.store->Commit({{"churn", std::string(200'000, 'x')}, {"churn"}});
    return !failure.ok();
  }));
  EXPECT_THAT(failure.message(), HasSubstr("etcd is full"));
  EXPECT_FALSE(node.store->HoldsLease());

  node.AcquireLeadershipAsync();
  ASSERT_TRUE(WaitUntil([&] { return node.replica.reset_count == 2; }));
  EXPECT_THAT(node.store->GetStatus().error_message, HasSubstr("etcd is full"));
  EXPECT_FALSE(node.store->HoldsLease());
  // Compacting the log also needs space, so an operator may have to raise the quota.
  etcd.Kill(0);
  etcd.options().flags.clear();
  etcd.Start(0);
  ASSERT_TRUE(WaitUntil([&] { return etcd.TryRunEtcdctl({"alarm", "disarm"}).exit_code == 0; }));
  ASSERT_OK(node.WaitForTerm());
  EXPECT_EQ(node.replica.contents(), (Contents{{"kept", "1"}}));
}

TEST(EtcdTlsTest, RequiresMutualAuthentication) {
  const testing::TempDir files;
  const auto get_certificate_path = [&](const std::string& name) {
    return files.GetPath(name + ".pem");
  };
  const auto get_key_path = [&](const std::string& name) { return files.GetPath(name + ".key"); };
  for (const std::string name : {"etcd", "allotd", "stranger"}) {
    const auto result =
        testing::RunProcess({testing::GetToolPath("openssl"), "req", "-x509", "-newkey", "ec",
                             "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-subj",
                             "/CN=" + name, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                             get_key_path(name), "-out", get_certificate_path(name)});
    ASSERT_EQ(result.exit_code, 0) << result;
  }
  const testing::TestEtcd etcd(
      {.flags = {"--cert-file", get_certificate_path("etcd"), "--key-file", get_key_path("etcd"),
                 "--client-cert-auth", "--trusted-ca-file", get_certificate_path("allotd")},
       .tls_ctl_flags = {"--cacert", get_certificate_path("etcd"), "--cert",
                         get_certificate_path("allotd"), "--key", get_key_path("allotd")}});
  const auto open_node = [&](const std::string& trusted, const std::string& identity) {
    return Node(OpenEtcdStore({.endpoints = etcd.GetEndpoints(),
                               .ca_file = get_certificate_path(trusted),
                               .cert_file = get_certificate_path(identity),
                               .key_file = get_key_path(identity)}));
  };

  for (const auto& [trusted, identity] :
       {std::pair("stranger", "allotd"), std::pair("etcd", "stranger")}) {
    Node rejected_node = open_node(trusted, identity);
    rejected_node.AcquireLeadershipAsync();
    EXPECT_TRUE(WaitUntil([&] { return !rejected_node.store->GetStatus().error_message.empty(); }));
    EXPECT_EQ(rejected_node.replica.reset_count, 0);
  }
  EXPECT_OK(open_node("etcd", "allotd").AcquireLeadership());
}

TEST(EtcdOptionsTest, ReportsInvalidOptions) {
  const auto get_error = [](EtcdOptions options) {
    if (options.endpoints.empty()) options.endpoints = {"127.0.0.1:1"};
    return std::string(OpenEtcdStore(std::move(options)).status().message());
  };
  for (const char* endpoint : {"http://127.0.0.1:1", "127.0.0.1", ":1", "127.0.0.1:99999", ""}) {
    EXPECT_THAT(get_error({.endpoints = {endpoint}}), HasSubstr("HOST:PORT"));
  }
  EXPECT_THAT(get_error({.prefix = ""}), HasSubstr("prefix"));
  EXPECT_THAT(get_error({.prefix = "/a/@log"}), HasSubstr("'@'"));
  EXPECT_THAT(get_error({.lease_ttl = absl::Milliseconds(2500)}), HasSubstr("whole seconds"));
  EXPECT_THAT(get_error({.history_retention = absl::Milliseconds(1)}), HasSubstr("history"));
  EXPECT_THAT(get_error({.cert_file = "cert.pem"}), HasSubstr("must be specified together"));
  const testing::TempDir temp_directory;
  EXPECT_THAT(get_error({.ca_file = temp_directory.GetPath("absent")}), HasSubstr("cannot read"));
  EXPECT_THAT(get_error({.ca_file = temp_directory.CreateFile("ca", "text")}),
              HasSubstr("not a PEM file"));
}

}  // namespace
}  // namespace allot::server
