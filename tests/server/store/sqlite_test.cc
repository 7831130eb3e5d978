#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <random>
#include <tuple>

#include "absl/cleanup/cleanup.h"

#include "allot/server/store/sqlite/database.h"
#include "allot/tests/server/store/harness.h"
#include "allot/tests/support/files.h"

namespace allot::server {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using testing::StatusIs;

Contents ReadDirectoryFiles(const std::string& directory) {
  Contents files;
  for (const auto& file : fs::directory_iterator(directory)) {
    files[file.path().filename()] = testing::ReadFile(file.path());
  }
  return files;
}

// Provides two copies of one store: `stopped` after a clean shutdown, and `crashed` as after a
// crash.
class SqliteTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Node node(OpenSqliteStore(stopped));
    ASSERT_OK(node.AcquireLeadership());
    ASSERT_OK(node.store->Commit(MakeRecords("a", 500, 100)));
    ASSERT_OK(node.AcquireLeadership());  // Compacts the journal.
    ASSERT_OK(node.AcquireLeadership());  // Checkpoints the WAL into the database file.
    ASSERT_OK(node.store->Commit({{"needle", "in the haystack"}}));
    contents = node.ScanRecords();
    fs::copy(stopped, crashed);
  }

  static void ExpectOpenFails(const std::string& directory, const std::string& message,
                              absl::StatusCode code = absl::StatusCode::kDataLoss) {
    const Contents original_files = ReadDirectoryFiles(directory);
    EXPECT_THAT(Node(OpenSqliteStore(directory)).AcquireLeadership(),
                StatusIs(code, HasSubstr(message)));
    EXPECT_TRUE(ReadDirectoryFiles(directory) == original_files) << "the store files were modified";
  }

  testing::TempDir temp_directory;
  const std::string stopped = temp_directory.GetPath("new/stopped");
  const std::string crashed = temp_directory.GetPath("crashed");
  Contents contents;
};

TEST_F(SqliteTest, RecoversAllRecordsAfterStopOrCrash) {
  EXPECT_FALSE(fs::exists(stopped + "/allot.db-wal"));
  EXPECT_GT(fs::file_size(crashed + "/allot.db-wal"), 0);
  for (const std::string& directory : {stopped, crashed}) {
    Node node(OpenSqliteStore(directory));
    ASSERT_OK(node.AcquireLeadership());
    EXPECT_EQ(node.replica.contents(), contents);
  }
}

TEST_F(SqliteTest, RecoversFromCrashAtAnyPointOfJournalCompaction) {
  Node node(OpenSqliteStore(stopped));
  ASSERT_OK(node.AcquireLeadership());
  std::mt19937 random(1);
  for (int commit = 1; commit <= 180; ++commit) {
    Batch batch(commit % 75 == 0 ? 1'500 : 30);  // Large batches bypass the journal.
    for (Write& write : batch) {
      write.key = absl::StrCat("a", random() % 1'000);
      if (random() % 8 != 0) write.value = absl::StrCat(commit, std::string(1'000, 'v'));
    }
    ASSERT_OK(node.store->Commit(batch));
    ApplyToContents(contents, batch);
    if (commit % 5 != 0) continue;

    ASSERT_TRUE(node.ScanRecords() == contents) << "after commit " << commit;
    fs::remove_all(crashed);
    fs::copy(stopped, crashed);
    for (int start = 0; start < 2; ++start) {
      Node recovered(OpenSqliteStore(crashed));
      ASSERT_OK(recovered.AcquireLeadership());
      ASSERT_TRUE(recovered.replica.contents() == contents) << "after commit " << commit;
    }
  }
}

TEST_F(SqliteTest, RejectsJournalWithCorruptOrMissingCommit) {
  for (const char* corrupting_statement :
       {"UPDATE journal SET checksum = checksum + 1",
        "DELETE FROM journal WHERE number = (SELECT min(number) FROM journal)"}) {
    const testing::TempDir copy_directory;
    fs::copy(crashed, copy_directory.path());
    ASSERT_OK(
        sqlite::Database::Open(copy_directory.GetPath("allot.db"))->Execute(corrupting_statement));
    ExpectOpenFails(copy_directory.path(), "is missing or has a checksum mismatch");
  }
}

TEST_F(SqliteTest, FilesAreAccessibleOnlyToOwner) {
  for (const auto& file : fs::directory_iterator(crashed)) {
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write) << file;
  }
}

TEST_F(SqliteTest, RejectsSecondServerAndNonDirectoryPath) {
  const Node first(OpenSqliteStore(stopped));
  EXPECT_THAT(OpenSqliteStore(stopped + "/."),
              StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("in use by another")));
  EXPECT_THAT(OpenSqliteStore(stopped + "/allot.db"),
              StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("allot.db")));
}

TEST_F(SqliteTest, RejectsNewerFormat) {
  for (const std::string& directory : {stopped, crashed}) {
    {
      ASSERT_OK_AND_ASSIGN(auto database, sqlite::Database::Open(directory + "/allot.db"));
      if (directory == crashed) database.DisableCheckpointOnClose();
      ASSERT_OK(database.Execute(absl::StrCat("PRAGMA user_version = ", kStoreFormat + 1)));
    }
    ExpectOpenFails(directory, "newer", absl::StatusCode::kFailedPrecondition);
  }
}

TEST_F(SqliteTest, RejectsTruncatedDatabase) {
  for (const std::string& directory : {stopped, crashed}) {
    const std::string file = directory + "/allot.db";
    const uintmax_t original_size = fs::file_size(file);
    for (const uintmax_t size : std::vector<uintmax_t>{original_size / 2, 4096, 50, 1, 0}) {
      SCOPED_TRACE(absl::StrCat(file, " truncated to ", size));
      fs::resize_file(file, size);
      ExpectOpenFails(directory, "corrupt");
    }
    fs::remove(file);
    ExpectOpenFails(directory, "missing");
  }
}

TEST_F(SqliteTest, RejectsTruncatedOrDeletedWal) {
  const std::string log = crashed + "/allot.db-wal";
  fs::resize_file(log, fs::file_size(log) - 1);
  ExpectOpenFails(crashed, "log was lost");
  fs::remove(log);
  ExpectOpenFails(crashed, "log was lost");
}

TEST_F(SqliteTest, RejectsCorruptedByte) {
  std::string bytes = testing::ReadFile(stopped + "/allot.db");
  ++bytes.at(bytes.find("haystack"));
  testing::WriteFile(stopped + "/allot.db", bytes);
  ExpectOpenFails(stopped, "'needle' has a checksum mismatch");
}

TEST_F(SqliteTest, RejectsForeignDatabaseFile) {
  testing::WriteFile(stopped + "/allot.db", "");
  ASSERT_OK(sqlite::Database::Open(stopped + "/allot.db")->Execute("CREATE TABLE theirs (x)"));
  ExpectOpenFails(stopped, "not an allotd database");
  testing::WriteFile(stopped + "/allot.db", std::string(10'000, 'x'));
  ExpectOpenFails(stopped, "not a database");
}

TEST_F(SqliteTest, FailedWriteEndsTermAndPreservesEarlierCommits) {
  Node node(OpenSqliteStore(stopped));
  ASSERT_OK(node.AcquireLeadership());
  {
    rlimit original_limit{};
    getrlimit(RLIMIT_FSIZE, &original_limit);
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const absl::Cleanup restore = [&] {
      setrlimit(RLIMIT_FSIZE, &original_limit);
      std::ignore = std::signal(SIGXFSZ, handler);
    };
    const rlimit small_limit{.rlim_cur = 1 << 20, .rlim_max = original_limit.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small_limit), 0);
    EXPECT_THAT(node.store->Commit(MakeRecords("b", 2000, 1000)).message(), HasSubstr("disk"));
  }
  EXPECT_FALSE(node.store->HoldsLease());
  EXPECT_THAT(node.store->GetStatus().error_message, HasSubstr("allot.db"));
  EXPECT_FALSE(node.store->Commit({{"later", "1"}}).ok());

  ASSERT_OK(node.AcquireLeadership());
  EXPECT_EQ(node.replica.contents(), contents);
  EXPECT_EQ(node.store->GetStatus().error_message, "");
}

TEST_F(SqliteTest, FileSizeTracksLiveData) {
  const uintmax_t initial_size = fs::file_size(stopped + "/allot.db");
  {
    Node node(OpenSqliteStore(stopped));
    ASSERT_OK(node.AcquireLeadership());
    for (int round = 0; round < 40; ++round) {
      const Batch batch = MakeRecords(absl::StrCat("round", round, "-"), 1000, 500);
      ASSERT_OK(node.store->Commit(batch));
      ASSERT_OK(node.store->Commit(ToDeletions(batch)));
    }
    EXPECT_LT(fs::file_size(stopped + "/allot.db-wal"), 8 << 20);
    EXPECT_LT(fs::file_size(stopped + "/allot.db"), 4 << 20);
  }
  EXPECT_LT(fs::file_size(stopped + "/allot.db"), 2 * initial_size);
}

}  // namespace
}  // namespace allot::server
