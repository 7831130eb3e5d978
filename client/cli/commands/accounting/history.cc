#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/commands/accounting/accounting_options.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/csv_output.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr uint32_t kDefaultHistoryRowCount = 50;

// Returns the id that other commands use: "12", "12_5" for an array index, or "FRAMEWORK/ID".
std::string FormatHistoryEntryId(const v1::HistoryEntry& entry) {
  const std::string id = frontend::FormatQualifiedId(
      entry.framework_id(), entry.demand_id().empty() ? entry.allocation_id() : entry.demand_id());
  const std::optional<uint32_t> index = agent::ArrayIndexes::Parse(entry.array())
                                            .value_or(agent::ArrayIndexes())
                                            .GetArrayIndex(entry.run().index());
  return index && entry.has_run() ? absl::StrCat(id, "_", *index) : id;
}

bool MatchesHistoryId(const v1::HistoryEntry& entry, const std::string& id) {
  return id.empty() || id == entry.demand_id() || id == FormatHistoryEntryId(entry);
}

// One history entry, or the entries of gang members that started together, in descending order of
// end time.
using HistoryGroup = std::vector<v1::HistoryEntry>;

struct FetchedHistory {
  uint64_t revision = 0;
  std::vector<HistoryGroup> groups;
  bool has_more = false;
};

absl::StatusOr<FetchedHistory> FetchHistory(Invocation& invocation, v1::ListHistoryRequest request,
                                            const std::string& id, size_t max_group_count) {
  FetchedHistory history;
  std::map<std::pair<uint64_t, absl::Time>, size_t> group_index_by_gang;
  do {
    ALLOT_ASSIGN_OR_RETURN(const auto page, CallRpc(invocation, &Client::ListHistory, request));
    history.revision = page.revision();
    for (const v1::HistoryEntry& entry : page.entries()) {
      if (!MatchesHistoryId(entry, id)) continue;
      size_t group_index = history.groups.size();
      if (entry.gang_uid() != 0) {
        group_index = group_index_by_gang
                          .try_emplace({entry.gang_uid(), frontend::ToAbslTime(entry.start_time())},
                                       group_index)
                          .first->second;
      }
      if (group_index == history.groups.size()) history.groups.emplace_back();
      history.groups[group_index].push_back(entry);
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && history.groups.size() <= max_group_count);
  history.has_more = history.groups.size() > max_group_count;
  if (history.has_more) history.groups.resize(max_group_count);
  return history;
}

// Returns the entry that determines the outcome of `group`: the earliest unsuccessful member, which
// caused the others to end, or else the last member to end.
const v1::HistoryEntry& FindDecisiveEntry(const HistoryGroup& group) {
  const auto first_failure =
      std::find_if(group.rbegin(), group.rend(), [](const v1::HistoryEntry& entry) {
        return entry.ending() != v1::HistoryEntry::ENDING_SUCCEEDED;
      });
  return first_failure != group.rend() ? *first_failure : group.front();
}

std::string FormatEnding(const v1::HistoryEntry& entry) {
  return frontend::FormatEnumName(
      absl::StripPrefix(v1::HistoryEntry::Ending_Name(entry.ending()), "ENDING_"));
}

std::vector<std::string> CollectAgentIds(const HistoryGroup& group) {
  std::set<std::string> agents;
  for (const v1::HistoryEntry& entry : group) agents.insert(entry.agent_id());
  return {agents.begin(), agents.end()};
}

frontend::AmountMap SumGroupAmounts(const HistoryGroup& group) {
  frontend::AmountMap sums;
  for (const v1::HistoryEntry& entry : group) {
    for (const v1::Resource& resource : entry.resources().entries())
      sums[resource.name()] += frontend::ComputeEntryAmount(resource);
  }
  return sums;
}

absl::Duration ComputeRunTime(const v1::HistoryEntry& entry) {
  return frontend::ToAbslTime(entry.end_time()) - frontend::ToAbslTime(entry.start_time());
}

// Returns "" in the common case of a single run with a single try.
std::string FormatRunAndTry(const v1::HistoryEntry& entry) {
  if (entry.unstarted_runs() > 1) return FormatCount(entry.unstarted_runs(), "run");
  std::string text =
      entry.run().index() > 0 && entry.array().empty() ? absl::StrCat(entry.run().index()) : "";
  if (entry.run().try_number() > 1)
    absl::StrAppend(&text, text.empty() ? "" : ", ", "try ", entry.run().try_number());
  return text;
}

void PrintHistoryTable(const FetchedHistory& history, Console& console) {
  Table table({"JOB", "RUN?", "NAME?", "USER?", "ROLE", "RESOURCES", "MACHINES", ">WAITED", ">RAN",
               "ENDED", "HOW", ">EXIT?"});
  for (const HistoryGroup& group : history.groups) {
    const v1::HistoryEntry& last_entry = group.front();
    const v1::HistoryEntry& decisive_entry = FindDecisiveEntry(group);
    const bool succeeded = decisive_entry.ending() <= v1::HistoryEntry::ENDING_SUCCEEDED;
    table.AddRow(
        {FormatHistoryEntryId(last_entry),
         FormatRunAndTry(last_entry),
         last_entry.name(),
         last_entry.user(),
         last_entry.role(),
         frontend::FormatAmounts(SumGroupAmounts(group)),
         frontend::FormatTruncatedList(CollectAgentIds(group)),
         frontend::FormatRoundedDuration(frontend::ToAbslDuration(last_entry.wait())),
         last_entry.has_start_time() ? frontend::FormatRoundedDuration(ComputeRunTime(last_entry))
                                     : "",
         absl::FormatTime("%F %T", frontend::ToAbslTime(last_entry.end_time()),
                          absl::LocalTimeZone()),
         {FormatEnding(decisive_entry), succeeded ? Style::kPlain : Style::kRed},
         decisive_entry.has_outcome() ? absl::StrCat(decisive_entry.outcome().exit_code()) : ""});
  }
  if (!table.empty()) table.Print(console);
  if (table.empty() && !history.has_more) {
    console.PrintInfo(
        "No matching entries. History is limited to the retention period and to the work that you "
        "may view.");
  }
  if (history.has_more) console.PrintInfo("More entries exist; raise --last to show them.");
}

// Prints the oldest entry first, with the columns that `allot simulate` reads.
void PrintHistoryCsv(const FetchedHistory& history, Console& console) {
  const auto format_time = [](absl::Time time) {
    return absl::FormatTime("%F %H:%M:%E3S", time, absl::UTCTimeZone());
  };
  const auto format_seconds = [](absl::Duration duration) {
    return absl::StrFormat("%.3f",
                           absl::ToDoubleSeconds(absl::Ceil(duration, absl::Milliseconds(1))));
  };
  console.Print(
      "job,name,user,role,submit,start,end,run_time,time_limit,machines,cpus,gpus,mem,agents,"
      "ending,"
      "exit_code");
  for (const HistoryGroup& group : std::views::reverse(history.groups)) {
    const v1::HistoryEntry& last_entry = group.front();
    const v1::HistoryEntry& decisive_entry = FindDecisiveEntry(group);
    const bool started = last_entry.has_start_time();
    const absl::Time wait_end_time =
        frontend::ToAbslTime(started ? last_entry.start_time() : last_entry.end_time());
    frontend::AmountMap amounts = SumGroupAmounts(group);
    const auto format_amount = [&](const char* name) {
      return frontend::FormatAmount("", amounts[name]);
    };
    console.Print(frontend::FormatCsvRow(
        {FormatHistoryEntryId(last_entry), last_entry.name(), last_entry.user(), last_entry.role(),
         format_time(wait_end_time - frontend::ToAbslDuration(last_entry.wait())),
         started ? format_time(wait_end_time) : "",
         format_time(frontend::ToAbslTime(last_entry.end_time())),
         started ? format_seconds(ComputeRunTime(last_entry)) : "",
         last_entry.has_time_limit()
             ? format_seconds(frontend::ToAbslDuration(last_entry.time_limit()))
             : "",
         absl::StrCat(group.size()), format_amount("cpus"), format_amount("gpus"),
         format_amount("mem"), absl::StrJoin(CollectAgentIds(group), " "),
         FormatEnding(decisive_entry),
         decisive_entry.has_outcome() ? absl::StrCat(decisive_entry.outcome().exit_code()) : ""}));
  }
}

struct HistoryOptions {
  frontend::AccountingFilter filter;
  std::string id;
  std::string framework_id;
  std::string agent_id;
  std::optional<uint32_t> max_row_count;
};

absl::Status ShowHistory(Invocation& invocation, const HistoryOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(auto request, frontend::BuildAccountingRequest<v1::ListHistoryRequest>(
                                           options.filter, absl::LocalTimeZone()));
  if (std::ranges::all_of(options.id, absl::ascii_isdigit)) request.set_demand_id(options.id);
  request.set_framework_id(options.framework_id);
  request.set_agent_id(options.agent_id);
  const bool is_csv = invocation.global_options().output_format == "csv";
  const uint32_t default_count = is_csv || invocation.IsJsonOutput()
                                     ? std::numeric_limits<uint32_t>::max()
                                     : kDefaultHistoryRowCount;
  ALLOT_ASSIGN_OR_RETURN(
      const FetchedHistory history,
      FetchHistory(invocation, request, options.id, options.max_row_count.value_or(default_count)));
  if (!invocation.IsJsonOutput()) {
    (is_csv ? PrintHistoryCsv : PrintHistoryTable)(history, invocation.console());
    return absl::OkStatus();
  }
  v1::ListHistoryResponse response;
  response.set_revision(history.revision);
  for (const HistoryGroup& group : history.groups)
    response.mutable_entries()->Add(group.begin(), group.end());
  invocation.console().PrintJson(response);
  return absl::OkStatus();
}

}  // namespace

void DefineHistory(Command& command) {
  command.SetHelp(
      {"allot history --user alice --since 7d", "allot history 12",
       "allot history -o csv > jobs.csv"},
      "Each try of each run is one row, and a gang's members share a row. The CSV output has times "
      "in UTC, and `allot simulate` can replay it. Only a viewer can see other users' work.");
  HistoryOptions& options = command.SetHandler(ShowHistory);
  command.AddOptionalArgument("ID", &options.id,
                              "Show only this job or array, using the id in the JOB column.");
  command.AddOption(
      "--since", "TIME", &options.filter.since,
      "Show only work that ended since this local time, or this long ago, such as 7d.");
  command.AddOption("--until", "TIME", &options.filter.until,
                    "Show only work that ended before this time.");
  command.AddOption("--last", "N", &options.max_row_count,
                    "Show at most N rows. The default is 50 for a table, and otherwise unlimited.");
  command.AddOption("--framework", "FRAMEWORK", &options.framework_id,
                    "Show only this framework's work.");
  command.AddOption("--agent", "AGENT", &options.agent_id,
                    "Show only work that ran on this agent.");
  AddAccountingOptions(command, &options.filter);
}

}  // namespace allot::cli
