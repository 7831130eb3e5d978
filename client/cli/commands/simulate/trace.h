#pragma once

#include <string>
#include <vector>

#include "allot/client/cli/commands/simulate/job_log.h"

namespace allot::cli {

inline constexpr size_t kMaxTraceMebibytes = 512;

// Detects the format from the first line of `text`. An error starts with `name` and, if it concerns
// one row, the line number.
absl::Status ParseTrace(const std::string& name, absl::string_view text, JobLog& log);

// Reads the files, plain or gzipped, as one log. "-" is standard input.
absl::StatusOr<JobLog> ReadTraces(const std::vector<std::string>& paths);

}  // namespace allot::cli
