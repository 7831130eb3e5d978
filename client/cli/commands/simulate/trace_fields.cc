#include "allot/client/cli/commands/simulate/trace_fields.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "re2/re2.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

// The year 2200, as a duration since the Unix epoch.
constexpr Duration kMaxTraceTime = std::chrono::years(230);

std::optional<Duration> ParseSecondsField(absl::string_view text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) ||
      !(std::abs(seconds) <= std::chrono::duration<double>(kMaxTraceTime).count())) {
    return std::nullopt;
  }
  // A double represents current epoch times only to microsecond precision.
  return std::chrono::microseconds(std::llround(seconds * 1e6));
}

std::optional<Duration> ParseClockDuration(absl::string_view text) {
  static const RE2 pattern(R"((?:(?:(\d{1,4})-)?(\d{1,5}):)?(\d{1,5}):(\d\d(?:\.\d+)?))");
  std::array<std::string, 4> parts;
  if (!RE2::FullMatch(std::string(text), pattern, parts.data(), &parts[1], &parts[2], &parts[3]))
    return std::nullopt;
  const auto parse_part = [&](size_t index) {
    return ParseSecondsField(parts.at(index)).value_or(Duration());
  };
  return (((parse_part(0) * 24) + parse_part(1)) * 60 + parse_part(2)) * 60 + parse_part(3);
}

absl::Status MakeTraceValueError(absl::string_view text, absl::string_view expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", expected, ", found ", QuoteText(text),
                   absl::StrContains(text, ',')
                       ? "; write numbers with a decimal point and no thousands separator"
                       : ""));
}

}  // namespace

absl::Status CheckLineLength(size_t bytes) {
  return bytes <= size_t{1} << 20U ? absl::OkStatus()
                                   : absl::InvalidArgumentError(
                                         "row exceeds the maximum length of 1 MiB; check for "
                                         "missing line breaks or an unclosed quote");
}

absl::Status ForEachLine(absl::string_view text,
                         absl::FunctionRef<absl::Status(absl::string_view)> read_line) {
  size_t line_number = 0;
  for (absl::string_view line : absl::StrSplit(text, absl::StrContains(text, '\n') ? '\n' : '\r')) {
    ++line_number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty()) continue;
    absl::Status status = CheckLineLength(line.size());
    if (status.ok()) status = read_line(line);
    if (!status.ok()) return PrefixError(absl::StrCat(line_number), status);
  }
  return absl::OkStatus();
}

absl::string_view Columns::Column::GetValue(Row row) const {
  return index && *index < row.size() ? absl::StripAsciiWhitespace(row[*index])
                                      : absl::string_view();
}

Columns::Columns(Row header) {
  for (const absl::string_view name : header) {
    names_.push_back(EscapeUnprintable(absl::StripAsciiWhitespace(name)));
    std::erase_if(normalized_names_.emplace_back(absl::AsciiStrToLower(name)),
                  std::not_fn(absl::ascii_isalnum));
  }
}

Columns::Column Columns::FindColumn(std::initializer_list<absl::string_view> names) const {
  for (const absl::string_view name : names) {
    const auto index =
        static_cast<size_t>(std::find(normalized_names_.begin(), normalized_names_.end(), name) -
                            normalized_names_.begin());
    if (index < size()) return {index, names_[index]};
  }
  return {};
}

absl::StatusOr<Duration> ParseTraceDuration(absl::string_view text) {
  std::optional<Duration> duration = ParseSecondsField(text);
  if (!duration) duration = ParseClockDuration(text);
  if (!duration && ParseDuration(text).ok()) duration = *ParseDuration(text);
  if (duration && *duration <= kMaxDuration) return *duration;
  return MakeTraceValueError(text,
                             "a duration of at most 10 years (such as 5400, 01:30:00 or 1h30m)");
}

absl::StatusOr<Time> ParseTraceTime(absl::string_view text) {
  std::optional<Duration> since_epoch = ParseSecondsField(text);
  for (const char* format :
       {"%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d%ET%H:%M:%E*S%Ez",
        "%Y-%m-%d %H:%M:%E*S %Ez", "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M"}) {
    absl::Time time;
    if (!since_epoch && absl::ParseTime(format, text, &time, nullptr))
      since_epoch = absl::ToChronoNanoseconds(time - absl::UnixEpoch());
  }
  if (since_epoch && *since_epoch >= Duration::zero() && *since_epoch <= kMaxTraceTime)
    return Time(*since_epoch);
  return MakeTraceValueError(
      text,
      "a time between 1970 and 2200 (Unix seconds, or a timestamp such as 2025-09-12T14:06:12)");
}

absl::StatusOr<uint32_t> ParseMachineCount(absl::string_view text) {
  double machine_count = 1;
  if (!text.empty() &&
      (!absl::SimpleAtod(text, &machine_count) || machine_count != std::floor(machine_count) ||
       machine_count > simulation::kMaxJobMachines)) {
    return MakeTraceValueError(text, "an integer machine count of at most " +
                                         FormatWithCommas(simulation::kMaxJobMachines));
  }
  return static_cast<uint32_t>(std::max(machine_count, 1.0));
}

void AddJob(LoggedJob&& logged, JobLog& log) {
  if (logged.job.run_time <= Duration::zero()) {
    ++log.skipped_row_counts["no run time"];
  } else if (logged.job.requested.empty()) {
    ++log.skipped_row_counts["no size"];
  } else {
    log.jobs.push_back(std::move(logged));
  }
}

}  // namespace allot::cli
