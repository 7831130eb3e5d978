#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "allot/client/cli/commands/simulate/job_log.h"

// Parsers for the lines, columns and values of job logs. Every error is InvalidArgument.
namespace allot::cli {

// Rejects a line longer than 1 MiB, whose parsed fields could use many times that memory.
absl::Status CheckLineLength(size_t bytes);

// Calls `read_line` for each non-blank line, with surrounding whitespace stripped. An error is
// prefixed with "LINE: ".
absl::Status ForEachLine(absl::string_view text,
                         absl::FunctionRef<absl::Status(absl::string_view)> read_line);

// The named columns of a table.
class Columns {
 public:
  using Row = std::span<const absl::string_view>;

  struct Column {
    // Returns "" if the column is absent or `row` is too short.
    absl::string_view GetValue(Row row) const;
    explicit operator bool() const { return index.has_value(); }

    std::optional<size_t> index;
    std::string name;  // As spelled in the header.
  };

  explicit Columns(Row header);

  size_t size() const { return names_.size(); }
  // Returns the column for the first of `names` that is present. `names` must be lowercase; case
  // and punctuation in the header are ignored.
  Column FindColumn(std::initializer_list<absl::string_view> names) const;

 private:
  std::vector<std::string> names_;
  std::vector<std::string> normalized_names_;
};

// Parses seconds, [DAYS-]HH:MM:SS, MM:SS, or a duration such as "1h30m". The result may be
// negative, which logs use for an unknown value.
absl::StatusOr<Duration> ParseTraceDuration(absl::string_view text);
// Parses epoch seconds, or a time such as "2025-09-12T14:06:12". A time without an offset is in
// UTC.
absl::StatusOr<Time> ParseTraceTime(absl::string_view text);
// The result is at least 1.
absl::StatusOr<uint32_t> ParseMachineCount(absl::string_view text);

// Adds the job to `log`, or counts it as skipped if it has no run time or requests no resources.
void AddJob(LoggedJob&& logged, JobLog& log);

}  // namespace allot::cli
