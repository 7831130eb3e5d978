#include <algorithm>
#include <utility>

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/jobs/infeasibility_reason.h"
#include "allot/client/cli/commands/jobs/job_client.h"
#include "allot/client/cli/commands/jobs/submit_request.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/commands/run/run_options.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/core/resources/role_path.h"

namespace allot::cli {
namespace {

bool CanUseRole(const v1::Principal& caller, const std::string& role) {
  return caller.is_operator() || std::any_of(caller.roles().begin(), caller.roles().end(),
                                             [&](const std::string& permitted_role) {
                                               return IsRoleWithin(role, permitted_role);
                                             });
}

// Returns the change that creates the caller's jobs framework, or adds `role` to that framework and
// removes the roles that the caller may no longer use.
absl::StatusOr<v1::ProposedChange> BuildFrameworkChange(const JobClient& job_client,
                                                        const std::string& role) {
  v1::ProposedChange change;
  v1::GetFrameworkRequest get_request;
  get_request.set_framework_id(job_client.GetCallerFrameworkId());
  get_request.set_page_size(1);
  const absl::StatusOr<v1::GetFrameworkResponse> get_response =
      job_client.client().GetFramework(get_request);
  if (absl::IsNotFound(get_response.status())) {
    v1::AddFrameworkRequest& add = *change.mutable_add_framework();
    add.set_framework_id(job_client.GetCallerFrameworkId());
    v1::FrameworkSpec& spec = *add.mutable_spec();
    spec.add_roles(role);
    spec.set_on_demand(true);
    v1::AttributeTest& test = *spec.mutable_constraints()->add_groups()->add_tests();
    test.set_attribute(std::string(kRunsJobsForPrefix) + job_client.caller().name());
    test.set_op(v1::AttributeTest::OP_EXISTS);
    return change;
  }
  ALLOT_RETURN_IF_ERROR(get_response.status());
  v1::UpdateFrameworkRequest& update = *change.mutable_update_framework();
  update.set_framework_id(job_client.GetCallerFrameworkId());
  update.mutable_precondition()->set_version(get_response->framework().version());
  update.mutable_roles()->add_values(role);
  for (const std::string& existing_role : get_response->framework().spec().roles()) {
    if (CanUseRole(job_client.caller(), existing_role))
      update.mutable_roles()->add_values(existing_role);
  }
  return change;
}

absl::Status EnsureJobsFramework(const JobClient& job_client, const std::string& role) {
  ALLOT_ASSIGN_OR_RETURN(const v1::ProposedChange change, BuildFrameworkChange(job_client, role));
  return change.has_add_framework()
             ? job_client.client().AddFramework(change.add_framework()).status()
             : job_client.client().UpdateFramework(change.update_framework()).status();
}

absl::StatusOr<v1::WhatIfResponse> SimulateSubmission(const JobClient& job_client,
                                                      const v1::SetDemandRequest& request) {
  v1::WhatIfRequest what_if;
  ALLOT_ASSIGN_OR_RETURN(*what_if.add_changes(),
                         BuildFrameworkChange(job_client, request.spec().role()));
  v1::SetDemandRequest& job = *what_if.add_changes()->mutable_set_demand() = request;
  job.set_request_id("dry-run");
  return frontend::QueryWhatIf(job_client.client(), what_if);
}

absl::StatusOr<v1::SetDemandResponse> EnqueueJob(const JobClient& job_client,
                                                 const v1::SetDemandRequest& request) {
  // Concurrent submissions may conflict when they update the framework.
  constexpr int kMaxAttempts = 10;
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<v1::SetDemandResponse> reply = job_client.client().SetDemand(request);
    const std::string reason = client::ReasonOf(reply.status());
    const bool needs_framework_change = reason == "FRAMEWORK_NOT_FOUND" ||
                                        reason == "ROLE_MISMATCH" ||
                                        absl::IsPermissionDenied(reply.status());
    if (!needs_framework_change || attempt == kMaxAttempts) return reply;
    const absl::Status framework_status = EnsureJobsFramework(job_client, request.spec().role());
    if (!absl::IsAborted(framework_status) && !absl::IsAlreadyExists(framework_status))
      ALLOT_RETURN_IF_ERROR(framework_status);
  }
}

absl::Status CheckDependencies(const JobClient& job_client, const v1::RunOnce& once) {
  for (const v1::Dependency& dependency : once.after()) {
    ALLOT_ASSIGN_OR_RETURN(const ResolvedJob dependency_job,
                           PrefixError("--after", job_client.FindJob(dependency.demand_id())));
    if (dependency_job.array_index ||
        dependency_job.demand.framework_id() != job_client.GetCallerFrameworkId()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--after: ", QuoteText(dependency.demand_id()),
                       " is an array index or another user's job; a dependency must be one of your "
                       "own jobs, without an index"));
    }
  }
  return absl::OkStatus();
}

// `send` is EnqueueJob or SimulateSubmission. If the job is infeasible only because agents are out
// of service, `request` is resent with `must_be_feasible` cleared.
template <typename Send>
auto SendJob(Invocation& invocation, const JobClient& job_client, v1::SetDemandRequest request,
             Send send) -> decltype(send(job_client, request)) {
  auto reply = send(job_client, request);
  if (client::ReasonOf(reply.status()) != "INFEASIBLE") return reply;
  ALLOT_ASSIGN_OR_RETURN(auto agents,
                         client::ListAll(job_client.client(), v1::ListAgentsRequest()));
  ALLOT_ASSIGN_OR_RETURN(
      const InfeasibilityReason infeasibility,
      ExplainInfeasibility(request.spec(), job_client.caller().name(), std::move(agents)));
  if (!infeasibility.is_transient) {
    return absl::FailedPreconditionError(
        absl::StrCat("the job is infeasible: ", infeasibility.message,
                     " (use --wait-for-machines to queue it anyway)"));
  }
  invocation.console().PrintWarning("the job cannot start yet: " + infeasibility.message);
  request.set_must_be_feasible(false);
  return send(job_client, request);
}

absl::Status ShowSubmitDryRun(Invocation& invocation, const JobClient& job_client,
                              const v1::SetDemandRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const v1::WhatIfResponse reply,
                         SendJob(invocation, job_client, request, SimulateSubmission));
  if (reply.moved_starts().empty() || reply.moved_starts(0).has_before()) {
    return absl::FailedPreconditionError(
        "the job would never start because a job in --after did not succeed; remove that "
        "dependency, or use --after-end");
  }
  if (reply.asked_back_count() > 0) {
    invocation.console().PrintWarning(FormatCount(reply.asked_back_count(), "running allocation") +
                                      " would receive a reclaim notice");
  }
  v1::ExpectedStart start = reply.moved_starts(0).after();
  start.clear_demand_id();
  start.clear_demand_uid();
  return ShowResponse<v1::ExpectedStart>(
      invocation, start, [](const auto& expected, Console& console) {
        console.Print("Expected start: " + frontend::FormatExpectedStart(expected));
      });
}

absl::Status SubmitJob(Invocation& invocation, const SubmitOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(v1::SetDemandRequest request, BuildSubmitRequest(options));
  ALLOT_ASSIGN_OR_RETURN(const JobClient job_client, JobClient::Create(invocation));
  request.set_framework_id(job_client.GetCallerFrameworkId());
  ALLOT_ASSIGN_OR_RETURN(*request.mutable_spec()->mutable_role(),
                         options.role ? *options.role : GetDefaultRole(job_client.caller()));
  ALLOT_RETURN_IF_ERROR(CheckDependencies(job_client, request.spec().once()));
  if (invocation.is_dry_run()) return ShowSubmitDryRun(invocation, job_client, request);

  const absl::StatusOr<v1::SetDemandResponse> reply =
      SendJob(invocation, job_client, request, EnqueueJob);
  if (reply.ok() && !reply->demand().progress().failed_dependency_id().empty()) {
    invocation.console().PrintWarning(absl::StrCat(
        "job ", reply->demand().id(), " will never start because its dependency, job ",
        reply->demand().progress().failed_dependency_id(),
        ", did not succeed; resubmit the job without that dependency, or use --after-end"));
  }
  return ShowResponse(invocation, reply,
                      [](const v1::SetDemandResponse& response, Console& console) {
                        console.Print(response.demand().id());
                      });
}

}  // namespace

void DefineSubmit(Command& command) {
  command.SetHelp(
      {"allot submit --role vision --resources 'gpus:2;cpus:8' --duration 8h -- python train.py",
       "allot submit --array 1-200%8 -- sh -c './try $ALLOT_ARRAY_INDEX'",
       "allot submit --machines 2 --within rack --resources gpus:8 -- torchrun --nproc-per-node 8 "
       "train.py",
       "allot submit --after 12 -- ./evaluate.sh"},
      "The job runs without a shell, in the current directory and with the current environment. "
      "Its output is appended to allot-ID.out in its working directory.\n"
      "The job receives the environment variables that `allot run` sets, plus ALLOT_JOB_ID, "
      "ALLOT_TRY, ALLOT_ARRAY_INDEX, ALLOT_RANK and ALLOT_MACHINES. It is requeued if it is "
      "preempted or its machine fails.");
  command.SetHandler(SubmitJob).RegisterOptions(command);
  command.AddFlag("--dry-run", &command.global_options().dry_run,
                  "Print the expected start time without queuing the job.");
}

}  // namespace allot::cli
