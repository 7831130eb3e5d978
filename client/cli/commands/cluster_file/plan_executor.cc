#include "allot/client/cli/commands/cluster_file/plan_executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/client/client.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/status_payload.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/role_path.h"

namespace allot::cli {
namespace {

// The server group-commits all queued mutations, so concurrent calls share the cost of one sync.
constexpr size_t kMaxConcurrentCalls = 32;
// The server's limits for one SetRoles request. The byte limit leaves 64 KiB for framing between
// the updates.
constexpr int kMaxRolesPerRequest = 10'000;
constexpr size_t kMaxRoleBytesPerRequest = (size_t{4} << 20U) - (size_t{64} << 10U);

// Returns the metadata value for `key`, from a server error or a local validation error.
std::string GetErrorMetadata(const absl::Status& status, const std::string& key) {
  const v1::ErrorInfo info = client::ErrorInfoOf(status);
  return info.metadata().contains(key) ? info.metadata().at(key) : GetErrorDetails(status)[key];
}

// The server reports the request fields `declared`, `revocable` and `operations`, which all
// correspond to `resources` in the cluster file.
absl::Status TranslateToFileFields(const absl::Status& status) {
  const std::string field = GetErrorMetadata(status, "field");
  if (field != "declared" && field != "revocable" && !field.starts_with("operations["))
    return status;
  const std::string description = GetErrorMetadata(status, "description");
  return description.empty() ? status : ReplaceErrorMessage(status, "resources: " + description);
}

absl::Status AddEntryContext(const Difference& difference, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string subject = absl::StrCat(difference.object_kind, " ", QuoteText(difference.name));
  return PrefixError(difference.location.empty() ? subject : difference.location + ": " + subject,
                     TranslateToFileFields(status));
}

// Returns the number of steps that succeeded, and the combined error of those that failed. No new
// step starts after a step has failed.
std::pair<size_t, absl::Status> RunStepsConcurrently(
    const std::vector<AgentStep>& steps, absl::string_view progress_label, Console& console,
    absl::FunctionRef<absl::Status(const AgentStep&)> run_step) {
  std::vector<absl::Status> results(steps.size());
  std::atomic<size_t> next_index = 0;
  std::atomic<size_t> completed_count = 0;
  const auto run_worker = [&] {
    for (size_t i = next_index++; i < steps.size(); i = next_index++) {
      results[i] = AddEntryContext(steps[i].difference, run_step(steps[i]));
      if (results[i].ok()) {
        ++completed_count;
      } else {
        next_index = steps.size();
      }
    }
  };
  std::vector<std::future<void>> workers(std::min(kMaxConcurrentCalls, steps.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, run_worker);
  for (const std::future<void>& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      console.ShowProgress(absl::StrCat(
          progress_label, " [",
          frontend::FormatBar(static_cast<double>(completed_count) / steps.size(), 30), "] ",
          FormatWithCommas(completed_count), " of ", FormatCount(steps.size(), "agent")));
    }
  }
  console.EndProgress();
  std::erase(results, absl::OkStatus());
  return {completed_count.load(), CombineErrors(results)};
}

template <typename Request>
Request ToDryRun(Request request) {
  request.set_validate_only(true);
  return request;
}

// A request that depends on an earlier request of the same plan cannot be validated alone, and is
// skipped.
absl::Status CheckStep(const AgentStep& step, const client::Client& server, bool quota_changes) {
  if (step.add) return server.AddAgent(ToDryRun(*step.add)).status();
  if (step.remove) return server.RemoveAgent(ToDryRun(*step.remove)).status();
  if (step.update) ALLOT_RETURN_IF_ERROR(server.UpdateAgent(ToDryRun(*step.update)).status());
  if (!step.convert || (step.update && step.update->has_declared())) return absl::OkStatus();
  const absl::Status status = server.ConvertResources(ToDryRun(*step.convert)).status();
  return quota_changes && client::ReasonOf(status) == "QUOTA_EXCEEDED" ? absl::OkStatus() : status;
}

absl::Status ExecuteStep(const AgentStep& step, const client::Client& server) {
  if (step.remove) return server.RemoveAgent(*step.remove).status();
  if (step.add) ALLOT_RETURN_IF_ERROR(server.AddAgent(*step.add).status());
  std::optional<v1::ConvertResourcesRequest> convert = step.convert;
  if (step.update) {
    ALLOT_ASSIGN_OR_RETURN(const v1::UpdateAgentResponse updated, server.UpdateAgent(*step.update));
    if (convert) convert->mutable_precondition()->set_version(updated.version());
  }
  return convert ? server.ConvertResources(*std::move(convert)).status() : absl::OkStatus();
}

// Prefixes `error` with the file location of the role in the metadata of `error`.
absl::Status AddRoleLocation(const absl::Status& error, const std::vector<RoleStep>& steps) {
  const std::string role = GetErrorMetadata(error, "role");
  // If the role's own entry is unchanged, the cause is the entry of a descendant.
  const auto step = std::ranges::find_if(steps, [&](const RoleStep& candidate) {
    const std::string& name = candidate.difference.name;
    return !candidate.difference.location.empty() && IsRoleWithin(name, role);
  });
  return step == steps.end() ? error : PrefixError(step->difference.location, error);
}

std::vector<v1::SetRolesRequest> BatchRoleUpdates(const std::vector<v1::RoleUpdate>& updates) {
  std::vector<v1::SetRolesRequest> requests;
  size_t request_bytes = 0;
  for (const v1::RoleUpdate& update : updates) {
    request_bytes += update.ByteSizeLong();
    if (requests.empty() || requests.back().roles_size() == kMaxRolesPerRequest ||
        request_bytes > kMaxRoleBytesPerRequest) {
      requests.emplace_back();
      request_bytes = update.ByteSizeLong();
    }
    *requests.back().add_roles() = update;
  }
  return requests;
}

std::vector<v1::SetRolesRequest> BuildRoleRequests(const Plan& plan) {
  std::vector<v1::RoleUpdate> updates;
  updates.reserve(plan.roles.size());
  for (const RoleStep& step : plan.roles) updates.push_back(step.update);
  return BatchRoleUpdates(updates);
}

// Returns the server's warnings, except for shortfall warnings, which ignore the plan's agent
// changes.
absl::StatusOr<std::vector<std::string>> CheckRoles(const Plan& plan,
                                                    const client::Client& server) {
  const std::vector<v1::SetRolesRequest> requests = BuildRoleRequests(plan);
  std::set<std::string> warnings;
  for (const v1::SetRolesRequest& request : requests) {
    const absl::StatusOr<v1::SetRolesResponse> reply = server.SetRoles(ToDryRun(request));
    // The server validates each request in isolation, so only the plan can check their combined
    // quota.
    if (requests.size() > 1 && client::ReasonOf(reply.status()) == "INVALID_QUOTA") continue;
    if (!reply.ok()) return AddRoleLocation(reply.status(), plan.roles);
    for (const v1::Warning& warning : reply->warning_details()) {
      if (warning.kind() != v1::Warning::KIND_SHORTFALL) warnings.insert(warning.message());
    }
  }
  if (!plan.shortfall.ok()) return AddRoleLocation(plan.shortfall.status(), plan.roles);
  return std::vector(warnings.begin(), warnings.end());
}

std::vector<v1::SetRolesRequest> BuildOrderedRoleRequests(const Plan& plan) {
  std::vector<v1::SetRolesRequest> requests = BuildRoleRequests(plan);
  if (requests.size() > 1) {
    const std::vector<v1::SetRolesRequest> reduction_requests =
        BatchRoleUpdates(plan.guarantee_reductions);
    requests.insert(requests.begin(), reduction_requests.begin(), reduction_requests.end());
  }
  return requests;
}

absl::Status ApplyRoleUpdates(const Plan& plan, const client::Client& server, Console& console) {
  const std::vector<v1::SetRolesRequest> requests = BuildOrderedRoleRequests(plan);
  for (size_t i = 0; i < requests.size(); ++i) {
    const absl::Status status = server.SetRoles(requests[i]).status();
    if (status.ok()) continue;
    if (i > 0) {
      console.PrintWarning(
          "apply stopped after updating only some roles; it is safe to apply the file again");
    }
    return AddRoleLocation(status, plan.roles);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckPlan(const Plan& plan, const client::Client& server,
                                                   Console& console) {
  ALLOT_ASSIGN_OR_RETURN(std::vector<std::string> warnings, CheckRoles(plan, server));
  const auto check_step = [&](const AgentStep& step) {
    return CheckStep(step, server, !plan.roles.empty());
  };
  for (const auto* steps : {&plan.agents, &plan.removals}) {
    ALLOT_RETURN_IF_ERROR(RunStepsConcurrently(*steps, "checking", console, check_step).second);
  }
  return warnings;
}

absl::Status ExecutePlan(const Plan& plan, const client::Client& server, Console& console) {
  ALLOT_RETURN_IF_ERROR(ApplyRoleUpdates(plan, server, console));
  const size_t total_count = plan.roles.size() + plan.agents.size() + plan.removals.size();
  size_t completed_count = plan.roles.size();
  for (const auto* steps : {&plan.agents, &plan.removals}) {
    const auto [succeeded_count, status] =
        RunStepsConcurrently(*steps, "applying", console,
                             [&](const AgentStep& step) { return ExecuteStep(step, server); });
    completed_count += succeeded_count;
    if (status.ok()) continue;
    console.PrintWarning(absl::StrCat("apply stopped after ", FormatWithCommas(completed_count),
                                      " of ", FormatCount(total_count, "change"),
                                      "; it is safe to apply the file again"));
    return status;
  }
  return absl::OkStatus();
}

v1::WhatIfRequest ToWhatIfRequest(const Plan& plan) {
  v1::WhatIfRequest what_if;
  for (const v1::SetRolesRequest& request : BuildOrderedRoleRequests(plan))
    frontend::AddProposedChange(request, what_if);
  for (const auto* steps : {&plan.agents, &plan.removals}) {
    for (const AgentStep& step : *steps) {
      if (step.add) frontend::AddProposedChange(*step.add, what_if);
      if (step.update) frontend::AddProposedChange(*step.update, what_if);
      if (step.convert) frontend::AddProposedChange(*step.convert, what_if);
      if (step.remove) frontend::AddProposedChange(*step.remove, what_if);
    }
  }
  return what_if;
}

}  // namespace allot::cli
