#pragma once

// The tables of a SQLite store; see docs/storage.md.
//
// Writing a commit directly to `records` would write one page per changed record. Commits are
// therefore appended to `journal`, and each later commit checkpoints a small part of the journal
// into `records`, in key order and with only the last write to each key.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/store/sqlite/database.h"
#include "allot/server/store/write_overlay.h"

namespace allot::server::sqlite {

// Creates the schema in the empty `file`.
absl::Status CreateTables(const std::filesystem::path& file);
// Fails if `database` is not a store of a supported format, or is structurally corrupt.
absl::Status CheckTables(Database& database);

absl::StatusOr<int64_t> CountCommits(Database& database);
// Visits a consistent snapshot of the state, in key order.
absl::Status ScanTables(Database& database, Store::Visitor visit);

// The connection that writes commits. It is unusable after an error; destroying it rolls back the
// open transaction.
class TableWriter {
 public:
  static absl::StatusOr<std::unique_ptr<TableWriter>> Open(const std::filesystem::path& file);

  int64_t commit_count() const { return commit_count_; }
  absl::Status Commit(const Batch& batch);
  absl::Status FlushJournal();

 private:
  struct Statements {
    Statement begin;
    Statement commit;
    Statement append;
    Statement put;
    Statement erase;
    Statement trim_journal;
    Statement update_progress;
  };

  TableWriter(Database database, Statements statements)
      : database_(std::move(database)), statements_(std::move(statements)) {}

  absl::Status AppendToJournal(const Batch& batch, size_t bytes);
  absl::Status WriteDirectlyToRecords(const Batch& batch);
  void BeginCheckpoint();
  // Checkpoints approximately `bytes` of writes, and completes the checkpoint if none remain.
  absl::Status ContinueCheckpoint(size_t bytes);
  absl::Status CheckpointAll();
  absl::Status WriteRecord(const std::string& key, const std::optional<std::string>& value);

  Database database_;
  Statements statements_;
  int64_t commit_count_ = 0;

  // Remaining writes of the commits up to `checkpoint_commit_number_`.
  WriteOverlay checkpoint_writes_;
  int64_t checkpoint_commit_number_ = 0;
  size_t checkpoint_budget_bytes_ = 0;
  WriteOverlay recent_writes_;  // Writes of all later commits.
  size_t recent_bytes_ = 0;
};

}  // namespace allot::server::sqlite
