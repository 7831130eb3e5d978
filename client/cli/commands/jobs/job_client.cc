#include "allot/client/cli/commands/jobs/job_client.h"

#include <pwd.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "re2/re2.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/frontend/job_demand.h"
#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"

namespace allot::cli {
namespace {

std::string BuildJobsFrameworkId(const std::string& user) {
  return std::string(kJobsFrameworkPrefix) + user;
}

}  // namespace

void JobFilterOptions::RegisterOptions(Command& command) {
  command.AddOption("--user", "NAME", &user, "Select only this user's jobs.");
  command.AddOption("--role", "ROLE", &role, "Select only jobs in this role or its descendants.");
  command.AddOption("--name", "NAME", &name, "Select only jobs with this name.");
}

absl::StatusOr<JobClient> JobClient::Create(Invocation& invocation, bool retry_on_outage) {
  ALLOT_ASSIGN_OR_RETURN(const client::Client* initial_client, invocation.GetClient());
  ALLOT_ASSIGN_OR_RETURN(const v1::GetClusterResponse cluster_response,
                         initial_client->GetCluster({}));
  v1::Principal caller = cluster_response.caller();
  if (!cluster_response.has_caller()) {
    const passwd* account = getpwuid(geteuid());
    caller.set_name(account != nullptr ? account->pw_name : absl::StrCat(geteuid()));
    caller.set_is_operator(true);
    caller.set_is_viewer(true);
  }
  if (!retry_on_outage) return JobClient(*initial_client, std::move(caller));
  ALLOT_ASSIGN_OR_RETURN(client::ClientOptions options, invocation.BuildClientOptions());
  options.connect_timeout = absl::InfiniteDuration();
  if (!invocation.global_options().timeout) options.timeout = absl::Hours(24);
  ALLOT_ASSIGN_OR_RETURN(client::Client client, client::Client::Create(std::move(options)));
  return JobClient(std::move(client), std::move(caller));
}

std::string JobClient::GetCallerFrameworkId() const { return BuildJobsFrameworkId(caller_.name()); }

absl::StatusOr<ResolvedJob> JobClient::FindJob(const std::string& id) const {
  static const RE2 id_pattern(R"(([1-9]\d{0,18})(?:_(\d{1,9}))?)");
  uint64_t uid = 0;
  std::string index_text;
  if (!RE2::FullMatch(id, id_pattern, &uid, &index_text)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "invalid job ID ", QuoteText(id),
        "; expected a number such as 12, or ID_INDEX such as 12_5 for an array index"));
  }
  v1::ListDemandsRequest request;
  request.set_uid(uid);
  if (!caller_.is_viewer()) request.set_framework_id(GetCallerFrameworkId());
  ALLOT_ASSIGN_OR_RETURN(const v1::ListDemandsResponse response, client_.ListDemands(request));
  if (response.demands().empty() || !frontend::IsJobDemand(response.demands(0))) {
    return absl::NotFoundError(absl::StrCat(
        "job ", uid, " does not exist",
        caller_.is_viewer() ? "" : " for user " + QuoteText(caller_.name()),
        ", or has finished and is no longer retained; run `allot queue --all` to list jobs"));
  }
  ResolvedJob job{response.demands(0)};
  if (index_text.empty()) return job;
  job.array_index = static_cast<uint32_t>(std::stoul(index_text));
  const std::optional<uint32_t> run_index =
      agent::ArrayIndexes::Parse(frontend::GetJobLabel(job.demand, kArrayLabel))
          .value_or(agent::ArrayIndexes())
          .GetRunIndex(*job.array_index);
  if (!run_index) {
    return absl::NotFoundError(absl::StrCat("job ", uid, " has no array index ", *job.array_index,
                                            "; run `allot queue ", uid, "` to list its runs"));
  }
  job.run_index = *run_index;
  return job;
}

absl::StatusOr<v1::JobPayload> JobClient::FetchPayload(const v1::Demand& job) const {
  v1::GetPayloadRequest request;
  request.set_framework_id(job.framework_id());
  request.set_demand_id(job.id());
  const absl::StatusOr<v1::GetPayloadResponse> response = client_.GetPayload(request);
  if (absl::IsPermissionDenied(response.status())) {
    return ReplaceErrorMessage(
        response.status(),
        absl::StrCat("cannot read the command and log path of job ", job.id(),
                     ": the job belongs to user ", QuoteText(frontend::GetJobUser(job))));
  }
  ALLOT_RETURN_IF_ERROR(response.status());
  v1::JobPayload payload;
  if (!payload.ParseFromString(response->payload())) {
    return absl::FailedPreconditionError(
        absl::StrCat("the payload of job ", job.id(),
                     " is not a valid JobPayload message; submit jobs with `allot submit`"));
  }
  return payload;
}

absl::StatusOr<std::vector<v1::Run>> JobClient::FetchRuns(const v1::Demand& job) const {
  v1::ListRunsRequest request;
  request.set_framework_id(job.framework_id());
  request.set_demand_id(job.id());
  return client::ListAll(client_, request);
}

absl::StatusOr<std::vector<v1::Demand>> JobClient::ListJobs(const std::string& user,
                                                            const std::string& role) const {
  v1::ListDemandsRequest request;
  request.set_role(role);
  if (!user.empty() || !caller_.is_viewer())
    request.set_framework_id(user.empty() ? GetCallerFrameworkId() : BuildJobsFrameworkId(user));
  ALLOT_ASSIGN_OR_RETURN(std::vector<v1::Demand> jobs, client::ListAll(client_, request));
  std::erase_if(jobs, std::not_fn(frontend::IsJobDemand));
  return jobs;
}

}  // namespace allot::cli
