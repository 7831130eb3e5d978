#include "allot/server/store/sqlite/database.h"

#include <sqlite3.h>

#include <system_error>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server::sqlite {
namespace {

constexpr int kBusyTimeoutMillis = 5000;

absl::Status GetLastError(sqlite3* connection) {
  const char* name = sqlite3_db_filename(connection, "main");
  const std::string file = name != nullptr ? name : "";
  const std::string cause = EscapeUnprintable(sqlite3_errmsg(connection));
  const std::string message =
      absl::StrCat("cannot access store ", EscapeUnprintable(file), ": ", cause);
  switch (sqlite3_errcode(connection)) {
    case SQLITE_ERROR:  // The SQL is constant, so the schema must be wrong.
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return MakeCorruptionError(file, cause);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message + "; free disk space in --data-dir");
    default:
      const int error = sqlite3_system_errno(connection);
      if (error == 0) return absl::InternalError(message);
      return absl::InternalError(
          absl::StrCat(message, " (", std::system_category().message(error), ")"));
  }
}

}  // namespace

absl::Status MakeCorruptionError(const std::filesystem::path& file, absl::string_view detail) {
  return absl::DataLossError(absl::StrCat("store ", EscapeUnprintable(file.string()),
                                          " is corrupt (", detail,
                                          "); restore a backup into a new data directory"));
}

void Statement::StatementDeleter::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Statement& Statement::BindParameter(int parameter_index, absl::string_view bytes) {
  sqlite3_bind_blob64(statement_.get(), parameter_index, bytes.data(), bytes.size(), SQLITE_STATIC);
  return *this;
}

Statement& Statement::BindParameter(int parameter_index, int64_t number) {
  sqlite3_bind_int64(statement_.get(), parameter_index, number);
  return *this;
}

absl::StatusOr<bool> Statement::Step() {
  const int result = sqlite3_step(statement_.get());
  if (result == SQLITE_ROW) return true;
  absl::StatusOr<bool> step_result = false;
  if (result != SQLITE_DONE) step_result = GetLastError(sqlite3_db_handle(statement_.get()));
  sqlite3_reset(statement_.get());
  // After this, a value too large to bind fails as NULL instead of reusing the previous binding.
  sqlite3_clear_bindings(statement_.get());
  return step_result;
}

absl::string_view Statement::GetColumnBytes(int column) const {
  const void* bytes = sqlite3_column_blob(statement_.get(), column);
  return {static_cast<const char*>(bytes),
          static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

int64_t Statement::GetColumnInt64(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

void Database::ConnectionDeleter::operator()(sqlite3* connection) const {
  sqlite3_close_v2(connection);
}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& file) {
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(file.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(connection);
  if (result != SQLITE_OK) {
    return absl::ErrnoToStatus(sqlite3_system_errno(connection) != 0
                                   ? sqlite3_system_errno(connection)
                                   : static_cast<int>(std::errc::io_error),
                               "cannot open store " + EscapeUnprintable(file.string()));
  }
  sqlite3_busy_timeout(connection, kBusyTimeoutMillis);
  return database;
}

std::string Database::GetFilePath() const { return sqlite3_db_filename(connection_.get(), "main"); }

absl::Status Database::Execute(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return GetLastError(connection_.get());
  }
  return absl::OkStatus();
}

absl::StatusOr<Statement> Database::Prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    return GetLastError(connection_.get());
  }
  return Statement(statement);
}

absl::StatusOr<Statement> Database::QueryFirstRow(const char* sql) {
  ALLOT_ASSIGN_OR_RETURN(Statement statement, Prepare(sql));
  ALLOT_ASSIGN_OR_RETURN(const bool found, statement.Step());
  if (!found) {
    return MakeCorruptionError(GetFilePath(),
                               absl::StrCat("the query `", sql, "` returned no rows"));
  }
  return statement;
}

absl::StatusOr<std::string> Database::QueryText(const char* sql) {
  ALLOT_ASSIGN_OR_RETURN(const Statement row, QueryFirstRow(sql));
  return std::string(row.GetColumnBytes(0));
}

absl::StatusOr<int64_t> Database::QueryInt64(const char* sql) {
  ALLOT_ASSIGN_OR_RETURN(const Statement row, QueryFirstRow(sql));
  return row.GetColumnInt64(0);
}

void Database::DisableCheckpointOnClose() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

}  // namespace allot::server::sqlite
