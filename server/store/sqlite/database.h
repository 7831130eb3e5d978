#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct sqlite3;
struct sqlite3_stmt;

namespace allot::server::sqlite {

// A prepared statement. It must not outlive its Database.
class Statement {
 public:
  Statement() = default;

  // `parameter_index` starts at 1. `bytes` must stay valid until the statement has run.
  Statement& BindParameter(int parameter_index, absl::string_view bytes);
  Statement& BindParameter(int parameter_index, int64_t number);

  // Advances to the next row. After the last row, returns false and resets the statement for reuse.
  absl::StatusOr<bool> Step();
  // Executes a statement that returns no rows.
  absl::Status Execute() { return Step().status(); }

  // `column` starts at 0. The returned bytes are valid until the next Step().
  absl::string_view GetColumnBytes(int column) const;
  int64_t GetColumnInt64(int column) const;

 private:
  friend class Database;
  struct StatementDeleter {
    void operator()(sqlite3_stmt* statement) const;
  };

  explicit Statement(sqlite3_stmt* statement) : statement_(statement) {}

  std::unique_ptr<sqlite3_stmt, StatementDeleter> statement_;
};

// A SQLite connection. Not thread-safe. Errors include the file name; corruption is reported as
// DataLoss.
class Database {
 public:
  // The file must exist.
  static absl::StatusOr<Database> Open(const std::filesystem::path& file);

  std::string GetFilePath() const;

  absl::Status Execute(const std::string& sql);
  absl::StatusOr<Statement> Prepare(const char* sql);
  // Both return the first column of the first row.
  absl::StatusOr<std::string> QueryText(const char* sql);
  absl::StatusOr<int64_t> QueryInt64(const char* sql);

  // After this call, closing the connection neither checkpoints nor deletes the write-ahead log.
  void DisableCheckpointOnClose();

 private:
  struct ConnectionDeleter {
    void operator()(sqlite3* connection) const;
  };

  explicit Database(sqlite3* connection) : connection_(connection) {}
  absl::StatusOr<Statement> QueryFirstRow(const char* sql);

  std::unique_ptr<sqlite3, ConnectionDeleter> connection_;
};

// Returns the DataLoss error for a corrupt store. `detail` describes what is wrong with `file`.
absl::Status MakeCorruptionError(const std::filesystem::path& file, absl::string_view detail);

}  // namespace allot::server::sqlite
