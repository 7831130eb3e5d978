// Conformance tests that every store backend must pass.

#include <algorithm>
#include <optional>
#include <random>

#include "allot/tests/server/store/harness.h"
#include "allot/tests/support/files.h"
#include "allot/tests/support/test_etcd.h"

namespace allot::server {
namespace {

using ::testing::HasSubstr;
using testing::StatusIs;

class StoreTest : public ::testing::TestWithParam<std::string> {
 protected:
  // Opening the same `name` again returns the same store.
  Node OpenNode(const std::string& backend, const std::string& name) {
    if (backend == "sqlite") return Node(OpenSqliteStore(temp_directory.GetPath(name)));
    if (!etcd) etcd.emplace();
    return Node(OpenEtcdStore(
        {.endpoints = etcd->GetEndpoints(), .prefix = "/" + name, .lease_ttl = absl::Seconds(20)}));
  }
  Node OpenNode(const std::string& name = "main") { return OpenNode(GetParam(), name); }

  void CommitBatch(const Batch& batch) {
    Node node = OpenNode();
    ASSERT_OK(node.AcquireLeadership());
    ASSERT_OK(node.store->Commit(batch));
  }

  Contents ReopenAndReadContents() {
    Node node = OpenNode();
    EXPECT_OK(node.AcquireLeadership());
    return node.replica.contents();
  }

  testing::TempDir temp_directory;
  std::optional<testing::TestEtcd> etcd;
};

INSTANTIATE_TEST_SUITE_P(BackEnds, StoreTest, ::testing::Values("sqlite", "etcd"),
                         [](const auto& backend) { return backend.param; });

TEST_P(StoreTest, HoldsLeaseFromElectionUntilClose) {
  Node node = OpenNode();
  EXPECT_FALSE(node.store->HoldsLease());
  EXPECT_FALSE(node.store->Commit({{"a", "1"}}).ok());

  ASSERT_OK_AND_ASSIGN(const Term term, node.AcquireLeadership());
  EXPECT_TRUE(node.replica.batches().empty());
  EXPECT_TRUE(node.store->GetStatus().leading);
  EXPECT_EQ(node.store->GetStatus().term, term);
  EXPECT_EQ(node.store->GetStatus().backend, GetParam());

  node.store->Close();
  EXPECT_FALSE(node.store->HoldsLease());
  EXPECT_THAT(node.store->Commit({{"a", "1"}}), StatusIs(absl::StatusCode::kCancelled));
  EXPECT_THAT(node.AcquireLeadership(), StatusIs(absl::StatusCode::kCancelled));
}

TEST_P(StoreTest, AcceptsBinaryKeysAndValuesAndLastWriteWins) {
  const std::string nul("\0k\0", 3);
  CommitBatch({{nul, nul},
               {"\xff\xff", "high"},
               {"empty", ""},
               {"'; DROP TABLE records; --", "\x80"},
               {"twice", "1"},
               {"twice", "2"},
               {"gone", "1"},
               {"gone"},
               {"back"},
               {"back", "1"},
               {"absent key"}});
  CommitBatch({});
  EXPECT_EQ(ReopenAndReadContents(), (Contents{{nul, nul},
                                               {"\xff\xff", "high"},
                                               {"empty", ""},
                                               {"'; DROP TABLE records; --", "\x80"},
                                               {"twice", "2"},
                                               {"back", "1"}}));
}

TEST_P(StoreTest, LoadsInKeyOrderInChunks) {
  Batch batch = MakeRecords("k", 10'000);
  CommitBatch(batch);
  Node node = OpenNode();
  ASSERT_OK(node.AcquireLeadership());
  Batch loaded;
  for (const Batch& chunk : node.replica.batches()) {
    EXPECT_LT(chunk.size(), 5000);
    loaded.insert(loaded.end(), chunk.begin(), chunk.end());
  }
  std::ranges::sort(batch, {}, &Write::key);
  EXPECT_TRUE(loaded == batch);
}

TEST_P(StoreTest, MatchesMapModelOverRandomCommitsAndRestarts) {
  std::mt19937 random(1);
  Contents model;
  for (int run = 0; run < 4; ++run) {
    Node node = OpenNode();
    ASSERT_OK(node.AcquireLeadership());
    ASSERT_TRUE(node.replica.contents() == model) << "run " << run;
    for (int commit = 0; commit < 15; ++commit) {
      Batch batch(random() % 400);
      for (Write& write : batch) {
        write.key = absl::StrCat(random() % 1000);
        const size_t size = random() % 300 == 0 ? random() % 2'000'000 : random() % 100;
        if (random() % 3 != 0) write.value = std::string(size, static_cast<char>(random()));
      }
      ASSERT_OK(node.store->Commit(batch));
      ApplyToContents(model, batch);
      if (commit % 5 == 0) {
        ASSERT_TRUE(node.ScanRecords() == model) << "run " << run;
      }
    }
  }
  EXPECT_TRUE(ReopenAndReadContents() == model);
}

TEST_P(StoreTest, ScanReadsSnapshotWithoutBlockingCommits) {
  const Batch records = MakeRecords("k", 300);
  Node node = OpenNode();
  ASSERT_OK(node.AcquireLeadership());
  ASSERT_OK(node.store->Commit(records));
  size_t scanned_count = 0;
  ASSERT_OK(node.store->Scan([&](absl::string_view key, absl::string_view /*value*/) {
    if (key == kTermKey) return node.store->Commit(ToDeletions(records));
    ++scanned_count;
    return absl::OkStatus();
  }));
  EXPECT_EQ(scanned_count, records.size());
  EXPECT_EQ(node.ScanRecords(), Contents());
}

TEST_P(StoreTest, ReelectionReloadsUnderNewTerm) {
  Node node = OpenNode();
  ASSERT_OK_AND_ASSIGN(const Term first, node.AcquireLeadership());
  ASSERT_OK(node.store->Commit({{"a", "1"}}));
  ASSERT_OK_AND_ASSIGN(const Term second, node.AcquireLeadership());
  EXPECT_GT(second, first);
  EXPECT_EQ(node.replica.reset_count, 2);
  EXPECT_EQ(node.replica.contents(), (Contents{{"a", "1"}}));
}

TEST_P(StoreTest, TermsIncreaseEvenIfClockIsBehind) {
  const Term future_term = Term{1} << 60U;
  CommitBatch({{std::string(kTermKey), absl::StrCat(future_term)}});
  std::string backup;
  {
    Node node = OpenNode();
    ASSERT_OK_AND_ASSIGN(const Term term, node.AcquireLeadership());
    EXPECT_EQ(term, future_term + 1);
    backup = temp_directory.CreateFile("backup", node.CreateBackup());
  }
  ASSERT_OK(RestoreBackup(backup, *OpenNode("restored").store));
  EXPECT_THAT(OpenNode("restored").AcquireLeadership(), testing::IsOkAndHolds(future_term + 2));
}

TEST_P(StoreTest, ReplicaErrorAbortsLoad) {
  class FailingReplica final : public Replica {
    void Reset() override {}
    absl::Status ApplyWrites(const Batch& /*batch*/) override { return absl::DataLossError("no"); }
  } failing_replica;
  CommitBatch({{"a", "1"}});
  const Node node = OpenNode();
  EXPECT_THAT(node.store->AcquireLeadership(failing_replica),
              StatusIs(absl::StatusCode::kDataLoss, "no"));
  EXPECT_FALSE(node.store->HoldsLease());
}

TEST_P(StoreTest, BackupRestoresIntoEitherBackendWithLaterTerm) {
  Node source = OpenNode();
  ASSERT_OK(source.AcquireLeadership());
  ASSERT_OK(source.store->Commit(MakeRecords("k", 2000, 400)));
  ASSERT_OK(source.store->Commit({{"large", std::string(3 << 20, 'x')}}));
  const std::string backup = temp_directory.CreateFile("backup", source.CreateBackup());
  ASSERT_OK_AND_ASSIGN(const Term term_after_backup, source.AcquireLeadership());

  for (const std::string backend : {"sqlite", "etcd"}) {
    EXPECT_THAT(RestoreBackup(backup, *OpenNode(backend, "copy").store),
                testing::IsOkAndHolds(2001));
    Node copy = OpenNode(backend, "copy");
    EXPECT_THAT(copy.AcquireLeadership(), testing::IsOkAndHolds(::testing::Gt(term_after_backup)));
    EXPECT_TRUE(copy.replica.contents() == source.replica.contents()) << backend;
  }
}

TEST_P(StoreTest, RestoreRejectsNonEmptyStore) {
  Node other(OpenMemoryStore());
  ASSERT_OK(other.AcquireLeadership());
  ASSERT_OK(other.store->Commit({{"theirs", "1"}}));
  CommitBatch({{"ours", "1"}});
  EXPECT_THAT(
      RestoreBackup(temp_directory.CreateFile("backup", other.CreateBackup()), *OpenNode().store),
      StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("not empty")));
  EXPECT_EQ(ReopenAndReadContents(), (Contents{{"ours", "1"}}));
}

class BackupFileTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Node source(OpenMemoryStore());
    ASSERT_OK(source.AcquireLeadership());
    ASSERT_OK(source.store->Commit(MakeRecords("k", 5)));
    backup = source.CreateBackup();
  }

  // Restores `bytes` into a new store. Also expects that a failed restore never acquired the lease.
  absl::Status RestoreFromBytes(const std::string& bytes) {
    const auto store = OpenMemoryStore();
    absl::Status status =
        RestoreBackup(temp_directory.CreateFile("backup", bytes), *store).status();
    EXPECT_EQ(store->HoldsLease(), status.ok());
    return status;
  }

  testing::TempDir temp_directory;
  std::string backup;
};

TEST_F(BackupFileTest, RejectsEveryTruncationAndByteFlip) {
  ASSERT_OK(RestoreFromBytes(backup));
  for (size_t offset = 0; offset < backup.size(); ++offset) {
    EXPECT_FALSE(RestoreFromBytes(backup.substr(0, offset)).ok()) << "truncated at " << offset;
    std::string changed = backup;
    changed[offset] = static_cast<char>(~changed[offset]);
    EXPECT_FALSE(RestoreFromBytes(changed).ok()) << "changed at " << offset;
  }
}

TEST_F(BackupFileTest, ErrorMessageIdentifiesCause) {
  using Code = absl::StatusCode;
  EXPECT_THAT(RestoreFromBytes(backup.substr(0, 40)),
              StatusIs(Code::kDataLoss, HasSubstr("truncated")));
  EXPECT_THAT(RestoreFromBytes(backup + backup),
              StatusIs(Code::kDataLoss, HasSubstr("after the last frame")));
  EXPECT_THAT(RestoreFromBytes("agents: []\n"),
              StatusIs(Code::kInvalidArgument, HasSubstr("invalid header")));
  ++backup[16];
  EXPECT_THAT(RestoreFromBytes(backup), StatusIs(Code::kFailedPrecondition, HasSubstr("newer")));
  EXPECT_THAT(RestoreBackup(temp_directory.GetPath("absent"), *OpenMemoryStore()),
              StatusIs(Code::kNotFound, HasSubstr("absent")));
}

}  // namespace
}  // namespace allot::server
