#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/simulation/job.h"

// Readers for the job log formats. docs/simulate.md describes the formats.
namespace allot::cli {

struct LoggedJob {
  simulation::Job job;  // The role is not set.
  // Each is empty if the log does not specify it.
  std::string user;
  std::string group;
};

inline constexpr const char* kNoTimeLimitAssumption =
    "had no time limit in the log; the run time is used as the limit";

struct JobLog {
  std::vector<LoggedJob> jobs;
  std::map<std::string, size_t> skipped_row_counts;  // Keyed by reason.
  std::map<std::string, size_t> assumption_counts;   // Job counts, keyed by assumption.
  uint32_t processor_count = 0;                      // The machine size, or 0 if unspecified.
};

// Each adds the rows of `text` to `log`. An error is InvalidArgument, and starts with "LINE: ".
absl::Status ReadSwf(absl::string_view text, JobLog& log);
absl::Status ReadSacct(absl::string_view text, JobLog& log);
absl::Status ReadCsv(absl::string_view text, JobLog& log);

}  // namespace allot::cli
