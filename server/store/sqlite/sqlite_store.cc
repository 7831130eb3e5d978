#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/server/store/backends.h"
#include "allot/server/store/sqlite/data_directory.h"
#include "allot/server/store/sqlite/database.h"
#include "allot/server/store/sqlite/tables.h"

namespace allot::server::sqlite {
namespace {

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(std::unique_ptr<DataDirectory> directory)
      : directory_(std::move(directory)), file_(directory_->GetDatabasePath()) {}

  ~SqliteStore() override {
    // This only shrinks the file, so a failure loses no data.
    if (writable_) std::ignore = writer_->FlushJournal();
  }

  absl::Status Commit(const Batch& batch) override {
    if (closed_) return absl::CancelledError("the store is closed");
    if (!writable_)
      return absl::FailedPreconditionError("the store is not writable until it is loaded again");
    absl::Status status = writer_->Commit(batch);
    if (status.ok()) {
      directory_->WriteCommitMarker(writer_->commit_count());
    } else {
      writable_ = false;
      writer_.reset();
      SetErrorMessage(std::string(status.message()));
    }
    return status;
  }

  bool HoldsLease() const override { return writable_ && !closed_; }

  absl::Status Scan(Visitor visit) override {
    ALLOT_ASSIGN_OR_RETURN(Database database, Database::Open(file_));
    return ScanUntilClosed(database, visit);
  }

  void Close() override { closed_ = true; }

 private:
  absl::Status LoadAndWaitForLeadership(Replica& replica) override {
    if (closed_) return absl::CancelledError("the store is closed");
    writable_ = false;
    writer_.reset();
    ALLOT_RETURN_IF_ERROR(directory_->EnsureDatabase(CreateTables));
    ALLOT_RETURN_IF_ERROR(ValidateAndLoad(replica));
    is_validated_ = true;
    ALLOT_ASSIGN_OR_RETURN(writer_, TableWriter::Open(file_));
    SetErrorMessage("");
    writable_ = true;
    return absl::OkStatus();
  }

  // Modifies no file, so that a rejected store is left unchanged.
  absl::Status ValidateAndLoad(Replica& replica) {
    ALLOT_ASSIGN_OR_RETURN(Database database, Database::Open(file_));
    if (directory_->HasWriteAheadLog()) database.DisableCheckpointOnClose();
    // Exclusive mode creates no shared-memory file. Later loads cannot use it, because scans may
    // run concurrently.
    if (!is_validated_) ALLOT_RETURN_IF_ERROR(database.Execute("PRAGMA locking_mode = EXCLUSIVE"));
    ALLOT_RETURN_IF_ERROR(CheckTables(database));
    ALLOT_RETURN_IF_ERROR(CheckCommitMarker(database));
    return LoadReplica(replica, [&](Visitor visit) { return ScanUntilClosed(database, visit); });
  }

  absl::Status CheckCommitMarker(Database& database) const {
    ALLOT_ASSIGN_OR_RETURN(const int64_t commit_count, CountCommits(database));
    const int64_t marker_count = directory_->ReadCommitMarker();
    if (commit_count >= marker_count) return absl::OkStatus();
    return MakeCorruptionError(
        file_, absl::StrCat("the database has ", commit_count, " commits but allot.mark records ",
                            marker_count, ", so the write-ahead log was lost"));
  }

  absl::Status ScanUntilClosed(Database& database, Visitor visit) const {
    return ScanTables(database, [&](absl::string_view key, absl::string_view value) {
      return closed_ ? absl::CancelledError("the store is closed") : visit(key, value);
    });
  }

  StoreStatus GetBackendStatus() const override {
    const std::lock_guard lock(mutex_);
    return {.backend = "sqlite", .error_message = error_message_};
  }

  void SetErrorMessage(std::string error_message) {
    const std::lock_guard lock(mutex_);
    error_message_ = std::move(error_message);
  }

  const std::unique_ptr<DataDirectory> directory_;
  const std::filesystem::path file_;
  std::unique_ptr<TableWriter> writer_;
  bool is_validated_ = false;
  std::atomic<bool> writable_ = false;
  std::atomic<bool> closed_ = false;
  mutable std::mutex mutex_;
  std::string error_message_;
};

}  // namespace
}  // namespace allot::server::sqlite

namespace allot::server {

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& directory) {
  ALLOT_ASSIGN_OR_RETURN(auto data_directory, sqlite::DataDirectory::Lock(directory));
  return std::make_unique<sqlite::SqliteStore>(std::move(data_directory));
}

}  // namespace allot::server
