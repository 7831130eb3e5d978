#include "allot/core/resources/ranges.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace allot {
namespace {

using RangeSpan = std::span<const Range>;

// Returns the number of `ranges` that end below `bound`. Uses exponential search, O(log result), so
// merging two lists is linear at worst and logarithmic if one is short.
size_t CountEndingBelow(RangeSpan ranges, uint64_t bound) {
  size_t probe = 1;
  while (probe <= ranges.size() && ranges[probe - 1].end < bound) probe *= 2;
  const RangeSpan window = ranges.first(std::min(probe - 1, ranges.size()));
  const auto found =
      std::partition_point(window.begin() + static_cast<ptrdiff_t>(probe / 2), window.end(),
                           [&](const Range& range) { return range.end < bound; });
  return static_cast<size_t>(found - window.begin());
}

// Extends `last` to cover `next` and returns true if they overlap or are adjacent. Requires
// `next.begin >= last.begin`.
bool TryMergeRange(Range& last, const Range& next) {
  if (next.begin > last.end && next.begin - last.end > 1) return false;
  last.end = std::max(last.end, next.end);
  return true;
}

// `run` must be coalesced, and must not begin before the last range of `out`.
void AppendRun(RangeSpan run, std::vector<Range>& out) {
  while (!run.empty() && !out.empty() && TryMergeRange(out.back(), run.front()))
    run = run.subspan(1);
  out.insert(out.end(), run.begin(), run.end());
}

// Appends the parts of `range` that are not in `subtrahend`.
void AppendRangeDifference(Range range, RangeSpan subtrahend, std::vector<Range>& out) {
  for (const Range& removed : subtrahend) {
    if (removed.begin > range.end) break;
    if (removed.begin > range.begin) out.push_back({range.begin, removed.begin - 1});
    if (removed.end >= range.end) return;
    range.begin = removed.end + 1;
  }
  out.push_back(range);
}

}  // namespace

Ranges::Ranges(std::vector<Range> coalesced) {
  if (coalesced.empty()) return;
  if (coalesced.capacity() > 2 * coalesced.size() + 2) coalesced.shrink_to_fit();
  ranges_ = RefPtr(std::move(coalesced));
}

absl::StatusOr<Ranges> Ranges::FromRanges(std::vector<Range> ranges) {
  if (!std::ranges::is_sorted(ranges, {}, &Range::begin)) {
    std::ranges::sort(ranges, {}, &Range::begin);
  }
  size_t merged_count = 0;
  for (const Range range : ranges) {
    if (range.end < range.begin) {
      return absl::InvalidArgumentError(absl::StrCat(
          "range ", range.begin, "-", range.end, " is invalid: its end is less than its start"));
    }
    if (merged_count == 0 || !TryMergeRange(ranges[merged_count - 1], range))
      ranges[merged_count++] = range;
  }
  ranges.resize(merged_count);
  return Ranges(std::move(ranges));
}

uint64_t Ranges::CountItems() const {
  uint64_t count = 0;
  for (const Range& range : ranges()) count += range.end - range.begin + 1;
  // The count overflows to 0 only for the full uint64_t range.
  return count == 0 && !empty() ? std::numeric_limits<uint64_t>::max() : count;
}

bool Ranges::Contains(const Ranges& other) const {
  if (ranges_ == other.ranges_) return true;
  RangeSpan remaining = ranges();
  for (const Range& range : other.ranges()) {
    if (!remaining.empty() && remaining.front().end < range.end)
      remaining = remaining.subspan(CountEndingBelow(remaining, range.end));
    if (remaining.empty() || remaining.front().begin > range.begin) return false;
  }
  return true;
}

Ranges Ranges::Union(const Ranges& other) const {
  if (other.empty() || ranges_ == other.ranges_) return *this;
  if (empty()) return other;
  RangeSpan earlier = ranges();
  RangeSpan later = other.ranges();
  std::vector<Range> merged;
  merged.reserve(earlier.size() + later.size());
  while (!earlier.empty() && !later.empty()) {
    if (later.front().begin < earlier.front().begin) std::swap(earlier, later);
    const size_t run_length = 1 + CountEndingBelow(earlier.subspan(1), later.front().begin);
    AppendRun(earlier.first(run_length), merged);
    earlier = earlier.subspan(run_length);
  }
  AppendRun(earlier.empty() ? later : earlier, merged);
  return Ranges(std::move(merged));
}

Ranges Ranges::Difference(const Ranges& other) const {
  if (ranges_ == other.ranges_) return {};
  if (empty() || other.empty()) return *this;
  RangeSpan remaining = ranges();
  RangeSpan subtrahend = other.ranges();
  std::vector<Range> difference;
  difference.reserve(remaining.size() + subtrahend.size());
  while (!remaining.empty()) {
    subtrahend = subtrahend.subspan(CountEndingBelow(subtrahend, remaining.front().begin));
    const size_t unaffected_count = subtrahend.empty()
                                        ? remaining.size()
                                        : CountEndingBelow(remaining, subtrahend.front().begin);
    if (unaffected_count == 0) {
      AppendRangeDifference(remaining.front(), subtrahend, difference);
    } else {
      AppendRun(remaining.first(unaffected_count), difference);
    }
    remaining = remaining.subspan(std::max<size_t>(unaffected_count, 1));
  }
  return Ranges(std::move(difference));
}

Ranges Ranges::GetFirstItems(uint64_t count) const {
  std::vector<Range> first;
  for (const Range& range : ranges()) {
    if (count == 0) break;
    const uint64_t span = std::min(range.end - range.begin, count - 1);
    first.push_back({range.begin, range.begin + span});
    count -= span + 1;
  }
  return Ranges(std::move(first));
}

bool operator==(const Ranges& a, const Ranges& b) {
  return a.ranges_ == b.ranges_ || std::ranges::equal(a.ranges(), b.ranges());
}

}  // namespace allot
