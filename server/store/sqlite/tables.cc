#include "allot/server/store/sqlite/tables.h"

#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server::sqlite {
namespace {

constexpr int64_t kApplicationId = 0x616c6c6f;  // "allo"

// A checkpoint begins once this many bytes have been appended. A commit of this size or more is
// written directly to `records`.
constexpr size_t kCheckpointThresholdBytes = 1 << 20;
// Minimum size of one checkpoint step, which takes one to a few milliseconds.
constexpr size_t kMinCheckpointStepBytes = 16 << 10;

// The temporary file needs no rollback journal, because it is never used unless it is complete.
// auto_vacuum shrinks the file when the state shrinks.
constexpr absl::string_view kSchema = R"(
  PRAGMA journal_mode = OFF;
  PRAGMA auto_vacuum = FULL;
  BEGIN;
  PRAGMA application_id = %d;
  PRAGMA user_version = %d;
  CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER NOT NULL)
    WITHOUT ROWID;
  CREATE TABLE progress (commits INTEGER NOT NULL);
  CREATE TABLE journal (number INTEGER PRIMARY KEY, batch BLOB NOT NULL, checksum INTEGER NOT NULL);
  INSERT INTO progress VALUES (0);
  COMMIT;
  PRAGMA journal_mode = WAL;
)";

constexpr const char* kWriterSettings = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  PRAGMA journal_size_limit = 8388608;
  PRAGMA cache_size = -32768;
)";

int64_t ComputeRecordChecksum(absl::string_view key, absl::string_view value) {
  return ComputeChecksum(value, ComputeChecksum(key));
}

size_t EstimateWriteSize(const std::string& key, const std::optional<std::string>& value) {
  constexpr size_t kOverheadBytes = 16;
  return kOverheadBytes + key.size() + (value ? value->size() : 0);
}

absl::StatusOr<WriteOverlay> ReadJournal(Database& database) {
  ALLOT_ASSIGN_OR_RETURN(int64_t commit_number,
                         database.QueryInt64("SELECT commits FROM progress"));
  ALLOT_ASSIGN_OR_RETURN(
      Statement rows,
      database.Prepare("SELECT number, batch, checksum FROM journal ORDER BY number"));
  WriteOverlay writes;
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const bool has_row, rows.Step());
    if (!has_row) return writes;
    ++commit_number;
    const std::string bytes(rows.GetColumnBytes(1));
    if (rows.GetColumnInt64(0) != commit_number ||
        rows.GetColumnInt64(2) != ComputeChecksum(bytes)) {
      return MakeCorruptionError(
          database.GetFilePath(),
          absl::StrCat("commit ", commit_number, " is missing or has a checksum mismatch"));
    }
    ALLOT_ASSIGN_OR_RETURN(Batch commit, ParseBatch(bytes));
    MergeCommit(std::move(commit), writes);
  }
}

absl::Status ScanRecords(Database& database, Store::Visitor visit) {
  ALLOT_ASSIGN_OR_RETURN(Statement rows,
                         database.Prepare("SELECT key, value, checksum FROM records ORDER BY key"));
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const bool has_row, rows.Step());
    if (!has_row) return absl::OkStatus();
    const absl::string_view key = rows.GetColumnBytes(0);
    const absl::string_view value = rows.GetColumnBytes(1);
    if (rows.GetColumnInt64(2) != ComputeRecordChecksum(key, value)) {
      return MakeCorruptionError(database.GetFilePath(), absl::StrCat("record ", QuoteText(key),
                                                                      " has a checksum mismatch"));
    }
    ALLOT_RETURN_IF_ERROR(visit(key, value));
  }
}

}  // namespace

absl::Status CreateTables(const std::filesystem::path& file) {
  ALLOT_ASSIGN_OR_RETURN(Database database, Database::Open(file));
  return database.Execute(absl::StrFormat(kSchema, kApplicationId, kStoreFormat));
}

absl::Status CheckTables(Database& database) {
  ALLOT_ASSIGN_OR_RETURN(const int64_t id, database.QueryInt64("PRAGMA application_id"));
  if (id != kApplicationId) {
    return MakeCorruptionError(
        database.GetFilePath(),
        absl::StrCat("application_id is ", id, ", so it is not an allotd database"));
  }
  ALLOT_ASSIGN_OR_RETURN(const int64_t format, database.QueryInt64("PRAGMA user_version"));
  ALLOT_RETURN_IF_ERROR(CheckFormat("store " + EscapeUnprintable(database.GetFilePath()), format));
  ALLOT_ASSIGN_OR_RETURN(const std::string check_result,
                         database.QueryText("PRAGMA quick_check(1)"));
  return check_result == "ok"
             ? absl::OkStatus()
             : MakeCorruptionError(database.GetFilePath(), EscapeUnprintable(check_result));
}

absl::StatusOr<int64_t> CountCommits(Database& database) {
  return database.QueryInt64(
      "SELECT coalesce((SELECT max(number) FROM journal), commits) FROM progress");
}

absl::Status ScanTables(Database& database, Store::Visitor visit) {
  ALLOT_RETURN_IF_ERROR(database.Execute("BEGIN"));
  ALLOT_ASSIGN_OR_RETURN(const WriteOverlay journal, ReadJournal(database));
  ALLOT_RETURN_IF_ERROR(ScanWithOverlay(
      journal, [&](Store::Visitor visit_record) { return ScanRecords(database, visit_record); },
      visit));
  return database.Execute("COMMIT");
}

absl::StatusOr<std::unique_ptr<TableWriter>> TableWriter::Open(const std::filesystem::path& file) {
  ALLOT_ASSIGN_OR_RETURN(Database database, Database::Open(file));
  ALLOT_RETURN_IF_ERROR(database.Execute(kWriterSettings));
  ALLOT_ASSIGN_OR_RETURN(const int64_t format, database.QueryInt64("PRAGMA user_version"));
  if (format < kStoreFormat) {
    ALLOT_RETURN_IF_ERROR(database.Execute(absl::StrCat("PRAGMA user_version = ", kStoreFormat)));
  }
  Statements statements;
  for (const auto& [statement, sql] :
       {std::pair(&statements.begin, "BEGIN IMMEDIATE"),
        {&statements.commit, "COMMIT"},
        {&statements.append, "INSERT INTO journal VALUES (?,?,?)"},
        {&statements.put, "REPLACE INTO records VALUES (?,?,?)"},
        {&statements.erase, "DELETE FROM records WHERE key = ?"},
        {&statements.trim_journal, "DELETE FROM journal WHERE number <= ?"},
        {&statements.update_progress, "UPDATE progress SET commits = ?"}}) {
    ALLOT_ASSIGN_OR_RETURN(*statement, database.Prepare(sql));
  }
  std::unique_ptr<TableWriter> writer(new TableWriter(std::move(database), std::move(statements)));
  ALLOT_ASSIGN_OR_RETURN(writer->commit_count_, CountCommits(writer->database_));
  ALLOT_ASSIGN_OR_RETURN(writer->recent_writes_, ReadJournal(writer->database_));
  ALLOT_RETURN_IF_ERROR(writer->FlushJournal());
  return writer;
}

absl::Status TableWriter::Commit(const Batch& batch) {
  size_t bytes = EstimateWriteSize("", std::nullopt);
  for (const auto& [key, value] : batch) bytes += EstimateWriteSize(key, value);
  ++commit_count_;
  ALLOT_RETURN_IF_ERROR(statements_.begin.Execute());
  ALLOT_RETURN_IF_ERROR(bytes < kCheckpointThresholdBytes ? AppendToJournal(batch, bytes)
                                                          : WriteDirectlyToRecords(batch));
  return statements_.commit.Execute();
}

absl::Status TableWriter::FlushJournal() {
  ALLOT_RETURN_IF_ERROR(statements_.begin.Execute());
  ALLOT_RETURN_IF_ERROR(CheckpointAll());
  return statements_.commit.Execute();
}

// Checkpointing at twice the append rate completes each checkpoint well before the next is due.
absl::Status TableWriter::AppendToJournal(const Batch& batch, size_t bytes) {
  ALLOT_ASSIGN_OR_RETURN(const std::string encoded, SerializeBatch(batch));
  ALLOT_RETURN_IF_ERROR(statements_.append.BindParameter(1, commit_count_)
                            .BindParameter(2, encoded)
                            .BindParameter(3, int64_t{ComputeChecksum(encoded)})
                            .Execute());
  MergeCommit(batch, recent_writes_);
  recent_bytes_ += bytes;
  if (checkpoint_writes_.empty()) {
    if (recent_bytes_ < kCheckpointThresholdBytes) return absl::OkStatus();
    BeginCheckpoint();
    checkpoint_budget_bytes_ = kMinCheckpointStepBytes;
  }
  checkpoint_budget_bytes_ += 2 * bytes;
  return checkpoint_budget_bytes_ < kMinCheckpointStepBytes
             ? absl::OkStatus()
             : ContinueCheckpoint(std::exchange(checkpoint_budget_bytes_, 0));
}

absl::Status TableWriter::WriteDirectlyToRecords(const Batch& batch) {
  ALLOT_RETURN_IF_ERROR(CheckpointAll());
  for (const auto& [key, value] : batch) ALLOT_RETURN_IF_ERROR(WriteRecord(key, value));
  return absl::OkStatus();
}

void TableWriter::BeginCheckpoint() {
  recent_writes_.merge(checkpoint_writes_);  // For a key in both maps, the more recent write wins.
  checkpoint_writes_ = std::exchange(recent_writes_, {});
  checkpoint_commit_number_ = commit_count_;
  recent_bytes_ = 0;
}

// A crash may leave a checkpoint incomplete. That is safe, because readers apply the journal on top
// of the records.
absl::Status TableWriter::ContinueCheckpoint(size_t bytes) {
  for (size_t written_bytes = 0; written_bytes < bytes && !checkpoint_writes_.empty();
       checkpoint_writes_.erase(checkpoint_writes_.begin())) {
    const auto& [key, value] = *checkpoint_writes_.begin();
    ALLOT_RETURN_IF_ERROR(WriteRecord(key, value));
    written_bytes += EstimateWriteSize(key, value);
  }
  if (!checkpoint_writes_.empty()) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(
      statements_.trim_journal.BindParameter(1, checkpoint_commit_number_).Execute());
  return statements_.update_progress.BindParameter(1, checkpoint_commit_number_).Execute();
}

absl::Status TableWriter::CheckpointAll() {
  BeginCheckpoint();
  return ContinueCheckpoint(std::numeric_limits<size_t>::max());
}

absl::Status TableWriter::WriteRecord(const std::string& key,
                                      const std::optional<std::string>& value) {
  if (!value) return statements_.erase.BindParameter(1, key).Execute();
  return statements_.put.BindParameter(1, key)
      .BindParameter(2, *value)
      .BindParameter(3, ComputeRecordChecksum(key, *value))
      .Execute();
}

}  // namespace allot::server::sqlite
