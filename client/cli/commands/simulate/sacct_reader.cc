// Reads the output of Slurm's `sacct --parsable2`.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/commands/simulate/trace_fields.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

bool IsUnsetValue(absl::string_view text) {
  return text.empty() || text == "Unknown" || text == "None" || text == "UNLIMITED" ||
         text == "Partition_Limit" || text == "INVALID";
}

// Parses TRES text such as "cpu=32,gres/gpu:a100=1,gres/gpu=1,mem=128G,node=1". GPUs may be listed
// per model, as a total, or both.
absl::Status ReadTres(absl::string_view text, simulation::Job& job) {
  Scalar gpus_by_model;
  for (const absl::string_view entry : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const auto [key, value] = parts;
    if (key == "node") {
      ALLOT_ASSIGN_OR_RETURN(job.min_machine_count, ParseMachineCount(value));
    } else if (absl::StartsWith(key, "gres/gpu:")) {
      ALLOT_ASSIGN_OR_RETURN(const Scalar gpus, ParseAmount("gpus", value));
      gpus_by_model = std::min(gpus_by_model + gpus, kMaxScalar);
    } else if (key == "cpu" || key == "mem" || key == "gres/gpu") {
      const char* name = key == "cpu" ? "cpus" : key == "mem" ? "mem" : "gpus";
      ALLOT_ASSIGN_OR_RETURN(const Scalar amount, ParseAmount(name, value));
      job.requested.Set(name, amount);
    }
  }
  if (job.requested.Get("gpus").is_zero()) job.requested.Set("gpus", gpus_by_model);
  return absl::OkStatus();
}

// Returns the only column that may contain '|', which sacct does not escape. Returns an absent
// column if there are several, because a row is then ambiguous.
Columns::Column FindSoleFreeTextColumn(const Columns& columns) {
  Columns::Column sole_column;
  for (const char* name : {"jobname", "comment", "constraints", "submitline", "workdir"}) {
    const Columns::Column column = columns.FindColumn({name});
    if (column && sole_column) return {};
    if (column) sole_column = column;
  }
  return sole_column;
}

class SacctReader {
 public:
  explicit SacctReader(const Columns& columns)
      : column_count_(columns.size()),
        id_(columns.FindColumn({"jobid", "jobidraw"})),
        user_(columns.FindColumn({"user", "uid"})),
        group_(columns.FindColumn({"account", "group"})),
        state_(columns.FindColumn({"state"})),
        submit_(columns.FindColumn({"submit"})),
        start_(columns.FindColumn({"start"})),
        end_(columns.FindColumn({"end"})),
        elapsed_(columns.FindColumn({"elapsedraw", "elapsed"})),
        limit_(columns.FindColumn({"timelimit"})),
        limit_in_minutes_(columns.FindColumn({"timelimitraw"})),
        allocated_(columns.FindColumn({"alloctres"})),
        requested_(columns.FindColumn({"reqtres"})),
        cpus_(columns.FindColumn({"alloccpus", "ncpus", "reqcpus"})),
        nodes_(columns.FindColumn({"allocnodes", "nnodes", "reqnodes"})),
        free_text_(FindSoleFreeTextColumn(columns)) {}

  absl::Status CheckHeader() const {
    if (!id_) {
      return absl::InvalidArgumentError(
          "sacct output has no header with a JobID column; add JobID to --format, and run sacct "
          "without --noheader");
    }
    const auto make_missing_column_error = [](absl::string_view column_name) {
      return absl::InvalidArgumentError(absl::StrCat("sacct output lacks a required column; add ",
                                                     column_name, " to sacct's --format"));
    };
    if (!submit_) return make_missing_column_error("Submit");
    if (!elapsed_ && !(start_ && end_))
      return make_missing_column_error("Elapsed (or Start and End)");
    return allocated_ || requested_ || cpus_ ? absl::OkStatus()
                                             : make_missing_column_error("AllocTRES");
  }

  absl::Status ReadRow(std::vector<absl::string_view>& row, JobLog& log) const {
    if (row.size() > column_count_ && free_text_) {
      const auto first_extra_field = row.begin() + static_cast<ptrdiff_t>(*free_text_.index);
      row.erase(first_extra_field,
                first_extra_field + static_cast<ptrdiff_t>(row.size() - column_count_));
    }
    if (row.size() != column_count_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "row has ", FormatCount(row.size(), "field"), ", but the header has ", column_count_,
          row.size() > column_count_
              ? "; remove columns that may contain '|', such as JobName, from sacct's --format"
              : "; add the missing fields or remove the row"));
    }
    if (id_.GetValue(row) == id_.name) return absl::OkStatus();  // Header of a concatenated file.
    const bool is_step = absl::StrContains(id_.GetValue(row), '.');
    if (is_step || (start_ && IsUnsetValue(start_.GetValue(row))) ||
        state_.GetValue(row) == "PENDING") {
      ++log.skipped_row_counts[is_step ? "a step of a job" : "never started"];
      return absl::OkStatus();
    }
    LoggedJob logged{.job = {.id = std::string(id_.GetValue(row))},
                     .user = std::string(user_.GetValue(row)),
                     .group = std::string(group_.GetValue(row))};
    ALLOT_RETURN_IF_ERROR(ReadTimes(row, logged.job));
    ALLOT_RETURN_IF_ERROR(ReadRequestedResources(row, logged.job));
    if (state_.GetValue(row) == "RUNNING" && logged.job.run_time > Duration::zero()) {
      ++log.assumption_counts
            ["had state RUNNING in the log; the elapsed time is used as the run time"];
    }
    if (!limit_ && !limit_in_minutes_ && logged.job.run_time > Duration::zero())
      ++log.assumption_counts[kNoTimeLimitAssumption];
    AddJob(std::move(logged), log);
    return absl::OkStatus();
  }

 private:
  using Column = Columns::Column;

  absl::Status ReadTimes(Columns::Row row, simulation::Job& job) const {
    ALLOT_ASSIGN_OR_RETURN(job.submit_time,
                           PrefixError(submit_.name, ParseTraceTime(submit_.GetValue(row))));
    if (!IsUnsetValue(elapsed_.GetValue(row))) {
      ALLOT_ASSIGN_OR_RETURN(
          job.run_time, PrefixError(elapsed_.name, ParseTraceDuration(elapsed_.GetValue(row))));
    } else if (start_ && !IsUnsetValue(end_.GetValue(row))) {
      ALLOT_ASSIGN_OR_RETURN(const Time start,
                             PrefixError(start_.name, ParseTraceTime(start_.GetValue(row))));
      ALLOT_ASSIGN_OR_RETURN(const Time end,
                             PrefixError(end_.name, ParseTraceTime(end_.GetValue(row))));
      job.run_time = std::min(end - start, kMaxDuration);
    }
    const Column& limit = limit_in_minutes_ ? limit_in_minutes_ : limit_;
    if (!limit) job.time_limit = job.run_time;
    if (IsUnsetValue(limit.GetValue(row))) return absl::OkStatus();
    ALLOT_ASSIGN_OR_RETURN(job.time_limit,
                           PrefixError(limit.name, ParseTraceDuration(limit.GetValue(row))));
    if (limit_in_minutes_) job.time_limit = std::min(job.time_limit, kMaxDuration / 60) * 60;
    job.time_limit = std::max(job.time_limit, Duration::zero());
    return absl::OkStatus();
  }

  absl::Status ReadRequestedResources(Columns::Row row, simulation::Job& job) const {
    const Column& tres = !allocated_.GetValue(row).empty() ? allocated_ : requested_;
    if (!tres.GetValue(row).empty())
      return PrefixError(tres.name, ReadTres(tres.GetValue(row), job));
    if (cpus_.GetValue(row).empty()) return absl::OkStatus();
    ALLOT_ASSIGN_OR_RETURN(const Scalar cpus,
                           PrefixError(cpus_.name, ParseAmount("cpus", cpus_.GetValue(row))));
    job.requested.Set("cpus", cpus);
    ALLOT_ASSIGN_OR_RETURN(job.min_machine_count,
                           PrefixError(nodes_.name, ParseMachineCount(nodes_.GetValue(row))));
    return absl::OkStatus();
  }

  const size_t column_count_;
  const Column id_, user_, group_, state_, submit_, start_, end_, elapsed_, limit_,
      limit_in_minutes_;
  const Column allocated_, requested_, cpus_, nodes_, free_text_;
};

}  // namespace

absl::Status ReadSacct(absl::string_view text, JobLog& log) {
  std::optional<SacctReader> reader;
  return ForEachLine(text, [&](absl::string_view line) {
    std::vector<absl::string_view> row = absl::StrSplit(line, '|');
    return reader ? reader->ReadRow(row, log) : reader.emplace(Columns(row)).CheckHeader();
  });
}

}  // namespace allot::cli
