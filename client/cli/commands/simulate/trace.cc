#include "allot/client/cli/commands/simulate/trace.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

// zlib passes uncompressed input through unchanged.
absl::StatusOr<std::string> ReadDecompressedFile(const std::string& path) {
  gzFile file = path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb");
  if (file == nullptr)
    return MakeInputError("cannot open job log " + FormatInputName(path), std::strerror(errno));
  const absl::Cleanup close_file = [file] { gzclose(file); };
  std::string text;
  std::array<char, 1U << 16U> buffer{};
  for (int size = 0; (size = gzread(file, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), size);
    if (text.size() > kMaxTraceMebibytes << 20U) {
      return MakeInputError(FormatInputName(path),
                            absl::StrCat("job log exceeds the maximum uncompressed size of ",
                                         kMaxTraceMebibytes, " MiB; split it into several files"));
    }
  }
  int error = Z_OK;
  gzerror(file, &error);
  if (error == Z_OK) return text;
  return MakeInputError(
      "cannot read job log " + FormatInputName(path),
      error == Z_ERRNO ? std::strerror(errno) : "gzip data is corrupt or truncated");
}

using JobIndexMap = absl::flat_hash_map<std::pair<std::string, int64_t>, size_t>;

// A job that spans two adjacent periods appears in both logs. Retains one entry, with the longer
// run time.
void RemoveDuplicateJobs(size_t first_new_index, JobIndexMap& job_indexes, JobLog& log) {
  size_t write_index = first_new_index;
  for (size_t read_index = first_new_index; read_index < log.jobs.size(); ++read_index) {
    const simulation::Job& job = log.jobs[read_index].job;
    const size_t existing_index =
        job_indexes.try_emplace({job.id, job.submit_time.time_since_epoch().count()}, write_index)
            .first->second;
    simulation::Job* existing_job =
        existing_index < first_new_index ? &log.jobs[existing_index].job : nullptr;
    if (existing_job != nullptr && existing_job->requested == job.requested &&
        existing_job->time_limit == job.time_limit) {
      existing_job->run_time = std::max(existing_job->run_time, job.run_time);
      ++log.skipped_row_counts["in an earlier log too"];
    } else {
      std::swap(log.jobs[write_index++], log.jobs[read_index]);
    }
  }
  log.jobs.resize(write_index);
}

}  // namespace

absl::Status ParseTrace(const std::string& name, absl::string_view text, JobLog& log) {
  if (absl::StrContains(text, '\0')) {
    return MakeInputError(name,
                          "job log contains a NUL byte; convert it to UTF-8 text, or decompress it "
                          "(only gzip is decompressed automatically)");
  }
  text = StripByteOrderMark(text);
  const absl::string_view content = absl::StripLeadingAsciiWhitespace(text);
  if (content.empty())
    return MakeInputError(name, "job log is empty; expected SWF, `sacct -P` output or CSV");
  const absl::string_view first_line = content.substr(0, content.find_first_of("\r\n"));
  const bool is_comment =
      first_line.front() == ';' && first_line.find_first_not_of("; ") != absl::string_view::npos;
  const bool is_swf = is_comment || first_line == ";" ||
                      first_line.find_first_not_of("0123456789-. \t") == absl::string_view::npos;
  const auto read_format = is_swf                                    ? ReadSwf
                           : std::ranges::count(first_line, '|') > 1 ? ReadSacct
                                                                     : ReadCsv;
  const absl::Status status = read_format(text, log);
  return status.ok() ? status
                     : ReplaceErrorMessage(status, absl::StrCat(name, ":", status.message()));
}

absl::StatusOr<JobLog> ReadTraces(const std::vector<std::string>& paths) {
  JobLog log;
  JobIndexMap job_indexes;
  for (const std::string& path : paths) {
    const size_t first_new_index = log.jobs.size();
    ALLOT_ASSIGN_OR_RETURN(const std::string text, ReadDecompressedFile(path));
    ALLOT_RETURN_IF_ERROR(ParseTrace(FormatInputName(path), text, log));
    if (paths.size() > 1) RemoveDuplicateJobs(first_new_index, job_indexes, log);
  }
  return log;
}

}  // namespace allot::cli
