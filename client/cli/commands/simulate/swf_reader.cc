// Reads job logs in the Standard Workload Format (SWF).

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/commands/simulate/trace_fields.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr size_t kSwfFieldCount = 18;

// The 1-based field numbers that SWF defines.
enum class SwfField : uint8_t {
  kJob = 1,
  kSubmit = 2,
  kRun = 4,
  kAllocated = 5,
  kRequested = 8,
  kLimit = 9,
  kUser = 12,
  kGroup = 13
};

// Reads the MaxProcs and MaxNodes headers. MaxNodes is the fallback if MaxProcs is absent.
void ReadSwfComment(absl::string_view comment, uint32_t& node_count, uint32_t& processor_count) {
  const std::pair<absl::string_view, absl::string_view> entry =
      absl::StrSplit(comment, absl::MaxSplits(':', 1));
  const absl::string_view key = absl::StripAsciiWhitespace(entry.first);
  const absl::string_view value = absl::StripAsciiWhitespace(entry.second);
  uint32_t count = 0;
  if (!absl::SimpleAtoi(value.substr(0, value.find_first_of(" \t")), &count)) return;
  if (key == "MaxProcs") processor_count = count;
  if (key == "MaxNodes") node_count = count;
}

absl::Status ReadSwfRow(absl::string_view line, JobLog& log) {
  std::array<absl::string_view, kSwfFieldCount> fields;
  size_t count = 0;
  for (const absl::string_view field :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (count++ < kSwfFieldCount) fields.at(count - 1) = field;
  }
  if (count < kSwfFieldCount) {
    return absl::InvalidArgumentError(absl::StrCat("row has ", FormatCount(count, "field"),
                                                   ", but SWF requires ", kSwfFieldCount,
                                                   "; write -1 for each unknown field"));
  }
  const auto get_field = [&](SwfField field) { return fields.at(static_cast<size_t>(field) - 1); };
  const auto get_optional_field = [&](SwfField field) {
    return std::string(get_field(field) == "-1" ? "" : get_field(field));
  };

  using enum SwfField;
  LoggedJob logged{.job = {.id = std::string(get_field(kJob))},
                   .user = get_optional_field(kUser),
                   .group = get_optional_field(kGroup)};
  simulation::Job& job = logged.job;
  ALLOT_ASSIGN_OR_RETURN(job.run_time,
                         PrefixError("field 4 (run time)", ParseTraceDuration(get_field(kRun))));
  ALLOT_ASSIGN_OR_RETURN(job.time_limit, PrefixError("field 9 (requested time)",
                                                     ParseTraceDuration(get_field(kLimit))));
  if (job.time_limit <= Duration::zero()) job.time_limit = job.run_time;
  for (const SwfField field : {kAllocated, kRequested}) {
    int32_t processor_count = 0;
    if (!absl::SimpleAtoi(get_field(field), &processor_count)) {
      return absl::InvalidArgumentError(
          absl::StrCat("field ", static_cast<int>(field),
                       " (processor count): expected an integer, or -1 if unknown, found ",
                       QuoteText(get_field(field))));
    }
    if (processor_count > 0) job.requested.Set("cpus", Scalar::FromUnits(processor_count));
  }
  if (get_field(kSubmit) == "-1") {
    ++log.skipped_row_counts["no submit time"];
    return absl::OkStatus();
  }
  ALLOT_ASSIGN_OR_RETURN(job.submit_time,
                         PrefixError("field 2 (submit time)", ParseTraceTime(get_field(kSubmit))));
  AddJob(std::move(logged), log);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSwf(absl::string_view text, JobLog& log) {
  uint32_t node_count = 0;
  uint32_t processor_count = 0;
  ALLOT_RETURN_IF_ERROR(ForEachLine(text, [&](absl::string_view line) {
    if (!absl::ConsumePrefix(&line, ";")) return ReadSwfRow(line, log);
    ReadSwfComment(line, node_count, processor_count);
    return absl::OkStatus();
  }));
  log.processor_count =
      std::max(log.processor_count, processor_count > 0 ? processor_count : node_count);
  return absl::OkStatus();
}

}  // namespace allot::cli
