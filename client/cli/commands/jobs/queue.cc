#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/demands/run_once.h"
#include "allot/client/cli/commands/forecast/forecast_warnings.h"
#include "allot/client/cli/commands/jobs/job_client.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/job_demand.h"
#include "allot/client/frontend/queue_rows.h"
#include "allot/core/resources/role_path.h"

namespace allot::cli {
namespace {

struct QueueOptions {
  std::optional<std::string> id;
  JobFilterOptions filter;
  bool all = false;
};

// Returns all jobs, and the other demands that have a pending start.
absl::StatusOr<std::vector<v1::Demand>> FetchQueuedDemands(
    const JobClient& job_client, const std::vector<v1::Framework>& frameworks) {
  std::vector<std::string> framework_filters;
  for (const v1::Framework& framework : frameworks) {
    if (framework.demand_count() > 0) framework_filters.push_back(framework.id());
  }
  if (job_client.caller().is_viewer()) framework_filters = {""};

  std::vector<v1::Demand> queued;
  for (const std::string& framework : framework_filters) {
    v1::ListDemandsRequest request;
    request.set_framework_id(framework);
    ALLOT_ASSIGN_OR_RETURN(auto demands, client::ListAll(job_client.client(), request));
    for (v1::Demand& demand : demands) {
      if (frontend::IsJobDemand(demand) || frontend::HasPendingStart(demand))
        queued.push_back(std::move(demand));
    }
  }
  return queued;
}

absl::StatusOr<frontend::QueueListings> FetchQueueListings(Invocation& invocation,
                                                           const JobClient& job_client) {
  frontend::QueueListings listings;
  ALLOT_ASSIGN_OR_RETURN(listings.frameworks,
                         client::ListAll(job_client.client(), v1::ListFrameworksRequest()));
  ALLOT_ASSIGN_OR_RETURN(listings.jobs, FetchQueuedDemands(job_client, listings.frameworks));
  std::set<std::string> running_framework_ids;
  for (const v1::Demand& job : listings.jobs) {
    if (job.allocated_units() > 0) running_framework_ids.insert(job.framework_id());
  }
  for (const std::string& framework : running_framework_ids) {
    v1::ListAllocationsRequest request;
    request.set_framework_id(framework);
    ALLOT_ASSIGN_OR_RETURN(const auto units, client::ListAll(job_client.client(), request));
    listings.allocations.insert(listings.allocations.end(), units.begin(), units.end());
  }
  ALLOT_ASSIGN_OR_RETURN(listings.roles,
                         client::ListAll(job_client.client(), v1::ListRolesRequest()));
  if (std::ranges::any_of(listings.jobs, frontend::HasPendingStart)) {
    const auto forecast = FetchAllPages(invocation, &Client::Forecast, v1::ForecastRequest());
    WarnIfNoForecast(forecast.status(), invocation.console());
    if (forecast.ok()) listings.starts = {forecast->starts().begin(), forecast->starts().end()};
  }
  return listings;
}

bool MatchesQueueFilters(const v1::JobEntry& entry, const QueueOptions& options) {
  const auto& [user, role, name] = options.filter;
  return (options.all || !entry.progress().has_finish_time()) && (!user || entry.user() == user) &&
         (!name || entry.name() == name) &&
         (!role || role->empty() || IsRoleWithin(entry.role(), *role));
}

std::string FormatElapsedTime(bool is_set, const google::protobuf::Timestamp& time) {
  return is_set ? frontend::FormatRoundedDuration(std::max(
                      absl::Now() - absl::FromUnixSeconds(time.seconds()), absl::ZeroDuration()))
                : "";
}

std::string FormatEntryStart(const v1::JobEntry& entry) {
  if (entry.has_expected_start_time())
    return frontend::FormatTimeUntilStart(entry.expected_start_time());
  return entry.unknown_start_reason().empty() ? "" : "unknown";
}

// Appends `unknown_start_reason` only for a job that waits for resources. In other states
// that field duplicates `entry.reason()`.
std::string FormatEntryReason(const v1::JobEntry& entry) {
  const bool waits_for_resources = entry.demand_state() == v1::DEMAND_STATE_WAITING_FOR_CAPACITY ||
                                   entry.demand_state() == v1::DEMAND_STATE_WAITING_FOR_QUOTA ||
                                   entry.demand_state() == v1::DEMAND_STATE_BEHIND_HOLD;
  if (!waits_for_resources || entry.unknown_start_reason().empty()) return entry.reason();
  return absl::StrCat(entry.reason(), "; ", entry.unknown_start_reason());
}

// `demands` must contain the demand of every entry in `queue`.
void PrintQueue(const v1::JobQueue& queue, const std::vector<v1::Demand>& demands,
                Console& console) {
  std::map<std::pair<std::string, std::string>, const v1::DemandSpec*> specs;
  for (const v1::Demand& demand : demands)
    specs[{demand.framework_id(), demand.id()}] = &demand.spec();
  Table table({"JOB", "NAME", "USER", "ROLE", "STATE", "NEEDS", ">POSITION?", ">WAITED?", "STARTS?",
               ">RAN?", "MACHINES?", "ARRAY?", "REASON?"});
  for (const v1::JobEntry& entry : queue.entries()) {
    table.AddRow(
        {frontend::FormatQualifiedId(entry.framework_id(), entry.demand_id()),
         entry.name(),
         entry.user(),
         entry.role(),
         {entry.state(),
          entry.demand_state() == v1::DEMAND_STATE_FAILED ? Style::kRed : Style::kPlain},
         frontend::FormatGangRequirements(*specs.at({entry.framework_id(), entry.demand_id()})),
         frontend::FormatNonZeroCount(entry.position()),
         FormatElapsedTime(entry.has_waiting_since(), entry.waiting_since()),
         FormatEntryStart(entry),
         FormatElapsedTime(entry.has_start_time(), entry.start_time()),
         frontend::FormatTruncatedList({entry.agent_ids().begin(), entry.agent_ids().end()}),
         entry.array().empty() ? "" : FormatRunProgress(entry.progress()),
         FormatEntryReason(entry)});
  }
  PrintList(table, "job", console);
}

void PrintJobRuns(const v1::JobEntry& entry, Console& console) {
  const auto indexes = agent::ArrayIndexes::Parse(entry.array()).value_or(agent::ArrayIndexes());
  Table table({">INDEX?", "STATE", ">TRIES", "MACHINE", "STARTED", "ENDED", ">EXIT", "MESSAGE?"});
  for (const v1::Run& run : entry.runs()) {
    const std::optional<uint32_t> index = indexes.GetArrayIndex(run.index());
    table.AddRow(BuildRunRow(index ? absl::StrCat(*index) : "", run));
  }
  if (table.empty()) return;
  console.Print();
  table.Print(console);
}

// Prints nothing if the caller may not read the job's payload.
void PrintCommandAndPaths(const JobClient& job_client, const ResolvedJob& job, Console& console) {
  const absl::StatusOr<v1::JobPayload> payload = job_client.FetchPayload(job.demand);
  if (!payload.ok()) return;
  const bool has_one_log = job.array_index || payload->array().empty();
  console.Print();
  PrintFields(
      {{"Command", absl::StrJoin(payload->command(), " ")},
       {"Directory", payload->directory()},
       {"Log",
        has_one_log
            ? agent::ResolveLogPath(*payload, {job.demand.id(), job.array_index}).value_or("")
            : ""}},
      console);
}

absl::Status ShowJob(Invocation& invocation, const JobClient& job_client, const std::string& id) {
  ALLOT_ASSIGN_OR_RETURN(const ResolvedJob job, job_client.FindJob(id));
  ALLOT_ASSIGN_OR_RETURN(const frontend::QueueListings listings,
                         FetchQueueListings(invocation, job_client));
  const v1::JobQueue full_queue = frontend::BuildJobQueue(listings);
  ALLOT_ASSIGN_OR_RETURN(const std::vector<v1::Run> runs, job_client.FetchRuns(job.demand));
  v1::JobQueue job_queue;
  for (const v1::JobEntry& entry : full_queue.entries()) {
    if (entry.demand_id() != job.demand.id() || entry.framework_id() != job.demand.framework_id())
      continue;
    v1::JobEntry& job_entry = *job_queue.add_entries() = entry;
    for (const v1::Run& run : runs) {
      if (!job.array_index || run.index() == job.run_index) *job_entry.add_runs() = run;
    }
  }
  return ShowResponse<v1::JobQueue>(
      invocation, job_queue, [&](const v1::JobQueue& queue, Console& console) {
        PrintQueue(queue, listings.jobs, console);
        PrintCommandAndPaths(job_client, job, console);
        for (const v1::JobEntry& entry : queue.entries()) PrintJobRuns(entry, console);
        if (job.demand.waiting_units() == 0) return;
        v1::ExplainRequest request;
        request.set_framework_id(job.demand.framework_id());
        request.set_demand_id(job.demand.id());
        if (const auto explanation = job_client.client().Explain(request); explanation.ok())
          console.PrintLines("\n" + explanation->summary());
      });
}

absl::Status ShowQueue(Invocation& invocation, const QueueOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const JobClient job_client, JobClient::Create(invocation));
  if (options.id) return ShowJob(invocation, job_client, *options.id);
  ALLOT_ASSIGN_OR_RETURN(const frontend::QueueListings listings,
                         FetchQueueListings(invocation, job_client));
  const v1::JobQueue full_queue = frontend::BuildJobQueue(listings);
  v1::JobQueue filtered_queue;
  for (const v1::JobEntry& entry : full_queue.entries()) {
    if (MatchesQueueFilters(entry, options)) *filtered_queue.add_entries() = entry;
  }
  return ShowResponse<v1::JobQueue>(invocation, filtered_queue,
                                    [&](const v1::JobQueue& queue, Console& console) {
                                      PrintQueue(queue, listings.jobs, console);
                                    });
}

}  // namespace

void DefineQueue(Command& command) {
  command.SetHelp({"allot queue", "allot queue --user alice --all", "allot queue 12"},
                  "POSITION reflects the current fair shares, which change whenever a job starts. "
                  "A small job may start before an earlier job that does not fit.\n"
                  "STARTS is a forecast that assumes all work runs until its end time and no new "
                  "work arrives.\n"
                  "Demands of other frameworks are listed while they wait. Only a viewer can see "
                  "other users' jobs.");
  QueueOptions& options = command.SetHandler(ShowQueue);
  command.AddOptionalArgument("ID", &options.id,
                              "Show only this job or array index, with its runs.");
  options.filter.RegisterOptions(command);
  command.AddFlag("--all", &options.all, "Include finished jobs.");
}

}  // namespace allot::cli
