#include "allot/client/agent/job_format.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

#include "allot/core/base/text.h"

namespace allot::agent {

absl::StatusOr<ArrayIndexes> ArrayIndexes::Parse(absl::string_view text) {
  static const RE2 range_pattern(R"( *(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)? *)");
  ArrayIndexes indexes;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    IndexRange range{.first_run = indexes.size_};
    std::string last;
    std::string step;
    const bool matches =
        RE2::FullMatch(std::string(item), range_pattern, &range.first, &last, &step);
    range.last = last.empty() ? range.first : static_cast<uint32_t>(std::stoul(last));
    if (!step.empty()) range.step = static_cast<uint32_t>(std::stoul(step));
    if (!matches || range.last < range.first || range.step == 0) {
      return absl::InvalidArgumentError(
          QuoteText(item) + " is not an index or an increasing range, such as 7, 1-200 or 0-10:2");
    }
    if (indexes.size_ > 0 && range.first <= indexes.GetArrayIndex(indexes.size_ - 1)) {
      return absl::InvalidArgumentError(
          QuoteText(item) + " must be greater than the preceding indexes, which end at " +
          absl::StrCat(*indexes.GetArrayIndex(indexes.size_ - 1)));
    }
    indexes.size_ += 1 + ((range.last - range.first) / range.step);
    indexes.ranges_.push_back(range);
  }
  return indexes;
}

std::optional<uint32_t> ArrayIndexes::GetArrayIndex(uint32_t run_index) const {
  if (run_index >= size_) return std::nullopt;
  const IndexRange& range =
      *std::prev(std::ranges::upper_bound(ranges_, run_index, {}, &IndexRange::first_run));
  return range.first + ((run_index - range.first_run) * range.step);
}

std::optional<uint32_t> ArrayIndexes::GetRunIndex(uint32_t array_index) const {
  for (const auto& [first_run, first, last, step] : ranges_) {
    if (array_index >= first && array_index <= last && (array_index - first) % step == 0)
      return first_run + ((array_index - first) / step);
  }
  return std::nullopt;
}

absl::StatusOr<std::string> ResolveLogPath(const v1::JobPayload& payload, const Task& task) {
  static const RE2 valid_pattern("(?:[^%]|%[jar%])*", RE2::Latin1);
  if (!RE2::FullMatch(payload.log(), valid_pattern))
    return absl::InvalidArgumentError("the log path may contain % only in %j, %a, %r or %%");
  const std::string pattern = payload.log().empty()
                                  ? absl::StrCat("allot-%j", task.array_index ? "_%a" : "",
                                                 task.rank > 0 ? ".%r" : "", ".out")
                                  : payload.log();
  return std::filesystem::path(payload.directory()) /
         absl::StrReplaceAll(pattern, {{"%j", task.job_id},
                                       {"%a", absl::StrCat(task.array_index.value_or(0))},
                                       {"%r", absl::StrCat(task.rank)},
                                       {"%%", "%"}});
}

}  // namespace allot::agent
