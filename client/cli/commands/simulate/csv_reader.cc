// Reads job logs in CSV format with named columns.

#include <csv.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/simulate/trace_fields.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

// A title may precede the header row.
constexpr size_t kMaxHeaderSearchBytes = 16'384;

using RowCallback = absl::FunctionRef<absl::Status(Columns::Row)>;

// An error is prefixed with the number of the row's last line.
absl::Status ForEachCsvRow(absl::string_view text, char delimiter, RowCallback read_row) {
  struct ParserState {
    RowCallback read_row;
    std::vector<std::string> fields;
    absl::Status status;
    size_t row_bytes = 0;  // Bytes read of the current row.
  } parser_state{read_row};
  const auto append_field = [](void* bytes, size_t size, void* state) {
    static_cast<ParserState*>(state)->fields.emplace_back(
        size > 0 ? static_cast<const char*>(bytes) : "", size);
  };
  const auto finish_row = [](int /*terminator*/, void* state) {
    ParserState& row_state = *static_cast<ParserState*>(state);
    if (row_state.status.ok()) {
      row_state.status = row_state.read_row(
          std::vector<absl::string_view>(row_state.fields.begin(), row_state.fields.end()));
    }
    row_state.fields.clear();
    row_state.row_bytes = 0;
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  const absl::Cleanup free_parser = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);

  const char line_terminator = text.find('\n') != absl::string_view::npos ? '\n' : '\r';
  for (size_t line_number = 1; !text.empty(); ++line_number) {
    const absl::string_view line =
        text.substr(0, std::min(text.find(line_terminator), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    parser_state.row_bytes += line.size();
    parser_state.status = CheckLineLength(parser_state.row_bytes);
    if (parser_state.status.ok() &&
        (csv_parse(&parser, line.data(), line.size(), append_field, finish_row, &parser_state) !=
             line.size() ||
         (text.empty() && csv_fini(&parser, append_field, finish_row, &parser_state) != 0))) {
      parser_state.status.Update(absl::InvalidArgumentError(
          "invalid CSV: misplaced or unclosed quote on this or an earlier line; quote whole "
          "fields, and double any quote inside a field"));
    }
    if (!parser_state.status.ok())
      return PrefixError(absl::StrCat(line_number), parser_state.status);
  }
  return absl::OkStatus();
}

class CsvReader {
 public:
  explicit CsvReader(const Columns& columns)
      : column_count_(columns.size()),
        id_(columns.FindColumn({"jobid", "job", "id"})),
        user_(columns.FindColumn({"user"})),
        group_(columns.FindColumn({"group", "account", "team", "role"})),
        submit_(columns.FindColumn({"submit", "submittime", "submissiontime"})),
        run_time_(columns.FindColumn({"runtime", "run", "duration"})),
        limit_(columns.FindColumn({"limit", "timelimit", "requestedtime"})),
        machines_(columns.FindColumn({"machines", "nodes"})),
        resource_columns_{{{"cpus", columns.FindColumn({"cpus", "cpu", "numcpu", "numcpus"})},
                           {"gpus", columns.FindColumn({"gpus", "gpu", "numgpu", "numgpus"})},
                           {"mem", columns.FindColumn({"mem", "memory"})}}} {
    for (const Column* column : {&id_, &user_, &group_, &submit_, &run_time_, &limit_, &machines_})
      min_column_count_ = std::max(min_column_count_, column->index.value_or(0) + 1);
    for (const auto& [name, column] : resource_columns_)
      min_column_count_ = std::max(min_column_count_, column.index.value_or(0) + 1);
  }

  // Returns the name of a required column that the header lacks, or "" if the header is complete.
  std::string DescribeMissingColumn() const {
    if (!submit_) return "'submit'";
    if (!run_time_) return "'run_time'";
    return std::ranges::any_of(
               resource_columns_,
               [](const auto& resource_column) { return resource_column.second.index.has_value(); })
               ? ""
               : "'cpus', 'gpus' or 'mem'";
  }
  bool IsHeader() const { return submit_ || run_time_; }

  absl::Status ReadRow(Columns::Row row, JobLog& log) {
    const auto is_blank = [](absl::string_view field) {
      return absl::StripAsciiWhitespace(field).empty();
    };
    // The header repeats if several files were concatenated.
    if (std::ranges::all_of(row, is_blank) || submit_.GetValue(row) == submit_.name)
      return absl::OkStatus();
    if (row.size() < min_column_count_ ||
        (row.size() > column_count_ &&
         !std::ranges::all_of(row.subspan(column_count_), is_blank))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "row has ", FormatCount(row.size(), "field"), ", but the header has ", column_count_,
          row.size() > column_count_ ? "; quote any field that contains the delimiter"
                                     : "; add the missing fields or remove the row"));
    }
    ++row_count_;
    LoggedJob logged{.job = {.id = id_ ? std::string(id_.GetValue(row)) : absl::StrCat(row_count_)},
                     .user = std::string(user_.GetValue(row)),
                     .group = std::string(group_.GetValue(row))};
    simulation::Job& job = logged.job;
    ALLOT_ASSIGN_OR_RETURN(job.submit_time,
                           PrefixError(submit_.name, ParseTraceTime(submit_.GetValue(row))));
    ALLOT_ASSIGN_OR_RETURN(job.run_time, ParseDurationColumn(run_time_, row));
    ALLOT_ASSIGN_OR_RETURN(job.time_limit,
                           limit_ ? ParseDurationColumn(limit_, row) : job.run_time);
    ALLOT_ASSIGN_OR_RETURN(job.min_machine_count,
                           PrefixError(machines_.name, ParseMachineCount(machines_.GetValue(row))));
    for (const auto& [name, column] : resource_columns_) {
      if (column.GetValue(row).empty()) continue;
      ALLOT_ASSIGN_OR_RETURN(const Scalar amount,
                             PrefixError(column.name, ParseAmount(name, column.GetValue(row))));
      job.requested.Set(name, amount);
    }
    if (!limit_ && job.run_time > Duration::zero()) ++log.assumption_counts[kNoTimeLimitAssumption];
    AddJob(std::move(logged), log);
    return absl::OkStatus();
  }

 private:
  using Column = Columns::Column;

  // Returns zero if the duration is unknown.
  static absl::StatusOr<Duration> ParseDurationColumn(const Column& column, Columns::Row row) {
    if (column.GetValue(row).empty()) return Duration::zero();
    ALLOT_ASSIGN_OR_RETURN(const Duration duration,
                           PrefixError(column.name, ParseTraceDuration(column.GetValue(row))));
    return std::max(duration, Duration::zero());
  }

  const size_t column_count_;
  const Column id_, user_, group_, submit_, run_time_, limit_, machines_;
  const std::array<std::pair<const char*, Column>, 3> resource_columns_;
  size_t min_column_count_ = 0;  // A row with fewer columns is truncated.
  size_t row_count_ = 0;
};

bool HasHeader(absl::string_view text, char delimiter) {
  bool found = false;
  ForEachCsvRow(text.substr(0, kMaxHeaderSearchBytes), delimiter, [&](Columns::Row row) {
    found = found || (row.size() > 1 && CsvReader(Columns(row)).IsHeader());
    return absl::OkStatus();
  }).IgnoreError();
  return found;
}

}  // namespace

absl::Status ReadCsv(absl::string_view text, JobLog& log) {
  constexpr std::array kDelimiters = {',', ';', '\t'};
  const auto* delimiter =
      std::ranges::find_if(kDelimiters, [&](char candidate) { return HasHeader(text, candidate); });
  if (delimiter == kDelimiters.end()) {
    return absl::InvalidArgumentError(
        "1: unrecognized job log format; expected SWF, `sacct -P` output, or CSV with 'submit' and "
        "'run_time' columns");
  }
  std::optional<CsvReader> reader;
  return ForEachCsvRow(text, *delimiter, [&](Columns::Row row) {
    if (reader) return reader->ReadRow(row, log);
    if (row.size() == 1 || !reader.emplace(Columns(row)).IsHeader()) reader.reset();
    if (!reader || reader->DescribeMissingColumn().empty()) return absl::OkStatus();
    return absl::InvalidArgumentError("CSV header lacks the required column " +
                                      reader->DescribeMissingColumn() + "; add or rename a column");
  });
}

}  // namespace allot::cli
