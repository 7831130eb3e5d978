#include "allot/client/frontend/format.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

#include "allot/core/base/durations.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::frontend {
namespace {

std::string FormatDecimalNumber(double number, int precision) {
  std::string text = absl::StrFormat("%.*f", precision, number);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

void AppendAmounts(const AmountMap& amounts, absl::string_view name_suffix, std::string& out) {
  for (const auto& [name, amount] : std::map<std::string, double>(amounts.begin(), amounts.end())) {
    absl::StrAppend(&out, out.empty() ? "" : ";", name, name_suffix, ":",
                    FormatAmount(name, amount));
  }
}

std::string FormatOmittedEntryCount(const v1::Resources& resources) {
  if (resources.omitted_entries() == 0) return "";
  return absl::StrCat(" (and ", FormatWithCommas(resources.omitted_entries()), " more entries)");
}

}  // namespace

std::string FormatNonZeroCount(uint64_t count) { return count == 0 ? "" : FormatWithCommas(count); }

std::string FormatAmount(absl::string_view name, double amount) {
  if ((name != "mem" && name != "disk") || amount == 0) return FormatDecimalNumber(amount, 3);
  absl::string_view units = "MGTP";
  while (amount >= 1024 && units.size() > 1) {
    amount /= 1024;
    units.remove_prefix(1);
  }
  return FormatDecimalNumber(amount, units.front() == 'M' ? 3 : 2) + units.front();
}

std::string FormatAmounts(const AmountMap& amounts) {
  std::string out;
  AppendAmounts(amounts, "", out);
  return out;
}

std::string FormatAmounts(const v1::Amounts& amounts) {
  std::string out = FormatAmounts(amounts.regular());
  AppendAmounts(amounts.revocable(), "{REV}", out);
  return out;
}

std::string FormatResources(const v1::Resources& resources) {
  if (!resources.text().empty()) return resources.text();
  const absl::StatusOr<Resources> entries = FromMessage(resources, "resources");
  return (entries.ok() ? ToString(*entries) : entries.status().ToString()) +
         FormatOmittedEntryCount(resources);
}

double ComputeEntryAmount(const v1::Resource& entry) {
  double amount = entry.scalar() + entry.set().items_size();
  for (const v1::Range& range : entry.ranges().ranges()) {
    amount += static_cast<double>(range.end() - range.begin()) + 1;
  }
  return amount;
}

std::string FormatResourceTotals(const v1::Resources& resources) {
  v1::Amounts sums;
  for (const v1::Resource& entry : resources.entries()) {
    AmountMap& amounts = entry.revocable() ? *sums.mutable_revocable() : *sums.mutable_regular();
    amounts[entry.name()] += ComputeEntryAmount(entry);
  }
  return FormatAmounts(sums) + FormatOmittedEntryCount(resources);
}

std::string FormatTruncatedList(const std::vector<std::string>& names) {
  constexpr size_t kMaxShownCount = 3;
  if (names.size() <= kMaxShownCount) return absl::StrJoin(names, ",");
  return absl::StrCat(names[0], ",", names[1], " and ", names.size() - 2, " more");
}

std::string FormatQualifiedId(const std::string& framework_id, const std::string& id) {
  return framework_id.starts_with(kJobsFrameworkPrefix) ? id : absl::StrCat(framework_id, "/", id);
}

std::string FormatPairs(const StringMap& pairs) {
  return absl::StrJoin(Labels(pairs.begin(), pairs.end()), ",", absl::PairFormatter("="));
}

std::string FormatBar(double fraction, int width) {
  const int rounded_cell_count = static_cast<int>(std::lround(std::min(fraction, 1.0) * width));
  const int filled_cell_count = fraction > 0 ? std::max(rounded_cell_count, 1) : 0;
  return std::string(filled_cell_count, '#') + std::string(width - filled_cell_count, '.');
}

std::string FormatPercent(double fraction) { return absl::StrFormat("%.1f%%", fraction * 100); }

absl::Time ToAbslTime(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

absl::Duration ToAbslDuration(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

std::string FormatRoundedDuration(absl::Duration duration) {
  const int64_t seconds = absl::ToInt64Seconds(duration + absl::Milliseconds(500));
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (minutes == 0) return absl::StrCat(seconds, "s");
  if (hours == 0) return absl::StrCat(minutes, "m", seconds % 60, "s");
  if (hours < 24) return absl::StrCat(hours, "h", minutes % 60, "m");
  return absl::StrCat(hours / 24, "d", hours % 24, "h");
}

std::string FormatRelativeTime(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  const absl::Duration offset = ToAbslTime(time) - absl::Now();
  return offset > absl::ZeroDuration() ? "in " + FormatRoundedDuration(offset)
                                       : FormatRoundedDuration(-offset) + " ago";
}

std::string FormatTimestamp(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S %Z, ", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone()) +
         FormatRelativeTime(time);
}

std::string FormatExactDuration(const google::protobuf::Duration& duration) {
  const Duration parsed_duration = FromMessage(duration, "duration").value_or(Duration());
  return parsed_duration == Duration::zero() ? "" : FormatDuration(parsed_duration);
}

std::string FormatExactDuration(const google::protobuf::Duration& configured,
                                const google::protobuf::Duration& effective) {
  const std::string configured_text = FormatExactDuration(configured);
  std::string text = FormatExactDuration(effective);
  if (text != configured_text) {
    text += configured_text.empty() ? " (inherited)"
                                    : " (" + configured_text + ", capped by a maximum duration)";
  }
  return text;
}

std::string FormatEnumName(absl::string_view enumerator) {
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(absl::StripPrefix(enumerator, "REASON_"), {{"_", " "}}));
}

std::string FormatNotice(const v1::Notice& notice) {
  if (!notice.has_deadline()) return "";
  return absl::StrCat(FormatEnumName(v1::Notice::Reason_Name(notice.reason())), ", due ",
                      FormatRelativeTime(notice.deadline()));
}

std::vector<std::string> ListAgentConditions(const v1::Agent& agent) {
  std::vector<std::string> states;
  if (!agent.active()) states.emplace_back("inactive");
  if (agent.has_silent_since()) states.emplace_back("unreachable");
  if (!agent.health_problem().empty()) states.emplace_back("unhealthy");
  if (agent.has_drain_start_time())
    states.push_back("drains " + FormatRelativeTime(agent.drain_start_time()));
  if (agent.drain_state() == v1::DRAIN_STATE_DRAINING) states.emplace_back("draining");
  if (agent.drain_state() == v1::DRAIN_STATE_DRAINED) states.emplace_back("drained");
  return states;
}

std::string FormatDemandState(v1::DemandState state) {
  if (state == v1::DEMAND_STATE_UNSPECIFIED) return "";
  return FormatEnumName(absl::StripPrefix(v1::DemandState_Name(state), "DEMAND_STATE_"));
}

std::string FormatWaitingQuantities(const v1::WaitingQuantities& waiting) {
  std::vector<std::string> parts;
  for (const auto& [quantities, cause] : {std::pair(&waiting.capacity(), " for capacity"),
                                          {&waiting.quota(), " for quota"},
                                          {&waiting.hold(), " behind holds"},
                                          {&waiting.framework(), " for frameworks"},
                                          {&waiting.infeasible(), " infeasible"}}) {
    if (!quantities->amounts().empty())
      parts.push_back(FormatAmounts(quantities->amounts()) + cause);
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace allot::frontend
