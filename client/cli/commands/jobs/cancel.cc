#include <algorithm>
#include <utility>

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/jobs/job_client.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/job_demand.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"

namespace allot::cli {
namespace {

struct CancelOptions {
  std::vector<std::string> ids;
  JobFilterOptions filter;
  bool waiting = false;
  bool all = false;
  absl::Duration grace = absl::Seconds(30);
};

absl::StatusOr<std::vector<v1::Demand>> FindJobsByIds(const JobClient& job_client,
                                                      const std::vector<std::string>& ids) {
  std::vector<v1::Demand> jobs;
  for (const std::string& id : ids) {
    ALLOT_ASSIGN_OR_RETURN(ResolvedJob job, job_client.FindJob(id));
    if (job.array_index) {
      return absl::InvalidArgumentError(absl::StrCat("cannot cancel the single array index ",
                                                     QuoteText(id), "; use ID ", job.demand.id(),
                                                     " to cancel the whole array"));
    }
    jobs.push_back(std::move(job.demand));
  }
  return jobs;
}

absl::StatusOr<std::vector<v1::Demand>> FindJobsByFilters(const JobClient& job_client,
                                                          const CancelOptions& options) {
  const JobFilterOptions& filter = options.filter;
  for (const auto& [option, value] :
       {std::pair("--user", filter.user), {"--role", filter.role}, {"--name", filter.name}}) {
    if (value == "") {
      return absl::InvalidArgumentError(
          absl::StrCat(option, " must not be empty; give a value or omit the option"));
    }
  }
  const bool includes_all_users = filter.role && job_client.caller().is_operator();
  const std::string user =
      filter.user.value_or(includes_all_users ? "" : job_client.caller().name());
  ALLOT_ASSIGN_OR_RETURN(std::vector<v1::Demand> jobs,
                         job_client.ListJobs(user, filter.role.value_or("")));
  std::erase_if(jobs, [&](const v1::Demand& job) {
    return frontend::HasFinished(job) || (options.waiting && job.progress().running() > 0) ||
           (filter.name && frontend::GetJobLabel(job, kNameLabel) != filter.name);
  });
  return jobs;
}

absl::Status CancelJobs(Invocation& invocation, const CancelOptions& options) {
  const bool has_filter = options.filter.user || options.filter.role || options.filter.name ||
                          options.waiting || options.all;
  if (has_filter != options.ids.empty()) {
    return absl::InvalidArgumentError(
        "specify either job IDs or filters (--user, --role, --name, --waiting, --all), but not "
        "both");
  }
  ALLOT_ASSIGN_OR_RETURN(const JobClient job_client, JobClient::Create(invocation));
  ALLOT_ASSIGN_OR_RETURN(
      std::vector<v1::Demand> jobs,
      has_filter ? FindJobsByFilters(job_client, options) : FindJobsByIds(job_client, options.ids));
  if (jobs.empty()) invocation.console().PrintInfo("No jobs.");
  // Cancel the newest job first, because cancelling a dependency first could start a dependent
  // job.
  std::ranges::sort(jobs, std::greater(), &v1::Demand::uid);
  std::vector<absl::Status> failures;
  for (const v1::Demand& job : jobs) {
    v1::CancelDemandRequest request;
    request.set_framework_id(job.framework_id());
    request.set_demand_id(job.id());
    request.mutable_precondition()->set_uid(job.uid());
    *request.mutable_grace() = ToDurationMessage(options.grace);
    const std::string subject = "job " + job.id();
    if (frontend::HasFinished(job) && !invocation.IsJsonOutput()) {
      invocation.console().Print(subject + " has already finished");
      continue;
    }
    const absl::Status status =
        ShowOutcome(invocation, job_client.client().CancelDemand(request), subject, "cancelled");
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return status;
    if (!status.ok()) failures.push_back(PrefixError(subject, status));
  }
  return CombineErrors(failures);
}

}  // namespace

void DefineCancel(Command& command) {
  command.SetHelp(
      {"allot cancel 12 14", "allot cancel --name sweep", "allot cancel --user alice --waiting"},
      "Filters select from your own jobs. An operator can select another user's jobs with --user, "
      "or all users' jobs in a role with --role.");
  CancelOptions& options = command.SetHandler(CancelJobs);
  command.AddOptionalArgument("ID", &options.ids, "A job ID. Cannot be combined with filters.")
      .MarkAsRepeated();
  options.filter.RegisterOptions(command);
  command.AddFlag("--waiting", &options.waiting, "Select only jobs with no run in progress.");
  command.AddFlag("--all", &options.all, "Select all your unfinished jobs.");
  command.AddOption("--grace", "DURATION", &options.grace,
                    "The time between SIGTERM and SIGKILL. Default: 30s.");
}

}  // namespace allot::cli
