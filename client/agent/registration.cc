#include "allot/client/agent/registration.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::agent {
namespace {

absl::StatusOr<Resources> ComputeTotalResources(const MachineInfo& machine) {
  if (machine.gpus.ids.empty()) return machine.resources;
  ALLOT_ASSIGN_OR_RETURN(
      Resources total,
      ParseResources(absl::StrCat(
          "gpus[DEVICE:", absl::StrJoin(machine.gpus.ids, "]:1;gpus[DEVICE:"), "]:1")));
  total.Add(machine.resources);
  return total;
}

absl::Status CheckNoGpuItems(const v1::Agent& agent) {
  if (std::ranges::none_of(agent.total().entries(), [](const v1::Resource& entry) {
        return entry.name() == "gpus" && entry.has_set();
      })) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "agent ", QuoteText(agent.id()),
      " has its GPUs as items, but the daemon declares detected GPUs as devices; drain the GPU "
      "agents, stop their daemons and convert them (see \"From items to devices\" in "
      "docs/hardware.md), or keep the items by listing them in --resources"));
}

v1::UpdateAgentRequest ToUpdateAgentRequest(const v1::AddAgentRequest& add_request) {
  v1::UpdateAgentRequest update_request;
  update_request.set_agent_id(add_request.agent_id());
  update_request.set_hostname(add_request.hostname());
  if (add_request.has_resources()) *update_request.mutable_declared() = add_request.resources();
  *update_request.mutable_attributes()->mutable_values() = add_request.attributes();
  *update_request.mutable_heartbeat_timeout() = add_request.heartbeat_timeout();
  update_request.set_health_problem(add_request.health_problem());
  *update_request.mutable_runs_jobs_for()->mutable_values() = add_request.runs_jobs_for();
  return update_request;
}

absl::Status SendAgentUpdate(const client::Client& client, v1::UpdateAgentRequest update_request,
                             const client::CallOptions& options, const Logger& log) {
  absl::Status status = client.UpdateAgent(update_request, options).status();
  if (client::ReasonOf(status) != "RESOURCES_IN_USE") return status;
  log.warn(absl::StrCat("the agent keeps its previous resources: ", status.message()));
  update_request.clear_declared();
  return client.UpdateAgent(update_request, options).status();
}

absl::Status AdoptExistingAllocations(const client::Client& client,
                                      v1::AddAgentRequest& add_request,
                                      const client::CallOptions& options) {
  v1::ListAllocationsRequest list_request;
  list_request.set_agent_id(add_request.agent_id());
  ALLOT_ASSIGN_OR_RETURN(const auto allocations, client::ListAll(client, list_request, options));
  for (const v1::Allocation& allocation : allocations) {
    v1::AdoptedAllocation& adopted = *add_request.add_allocations();
    adopted.set_framework_id(allocation.framework_id());
    adopted.set_id(allocation.id());
    *adopted.mutable_resources() = allocation.resources();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RegistrationResult> RegisterAgent(
    const client::Client& client, const MachineInfo& machine, const std::string& health_problem,
    bool is_reregistration, const client::CallOptions& options, const Logger& log) {
  v1::GetAgentRequest get_request;
  get_request.set_agent_id(machine.id);
  const absl::StatusOr<v1::GetAgentResponse> get_response = client.GetAgent(get_request, options);
  if (!get_response.ok() && !absl::IsNotFound(get_response.status())) return get_response.status();
  const v1::Agent existing_agent = get_response.ok() ? get_response->agent() : v1::Agent();
  if (is_reregistration && !existing_agent.boot_id().empty() &&
      existing_agent.boot_id() != machine.boot_id) {
    return absl::AbortedError("another machine has registered as agent " + QuoteText(machine.id) +
                              "; give each machine a unique --id, and remove the agent");
  }

  v1::AddAgentRequest add_request;
  add_request.set_agent_id(machine.id);
  add_request.set_hostname(machine.hostname);
  add_request.set_boot_id(machine.boot_id);
  ALLOT_ASSIGN_OR_RETURN(const Resources total, ComputeTotalResources(machine));
  ToMessage(total, add_request.mutable_resources());
  const absl::Status gpu_status =
      machine.gpus.ids.empty() ? absl::OkStatus() : CheckNoGpuItems(existing_agent);
  // A daemon that exits stops renewing leases, which kills the running jobs.
  if (existing_agent.boot_id() != machine.boot_id || existing_agent.allocation_count() == 0)
    ALLOT_RETURN_IF_ERROR(gpu_status);
  if (!gpu_status.ok()) {
    log.warn(
        absl::StrCat("the agent keeps its previous resources because it has running work, and "
                     "the daemon will fail to start once it has none: ",
                     gpu_status.message()));
    add_request.clear_resources();
  }
  auto& attributes = *add_request.mutable_attributes() = existing_agent.attributes();
  if (!machine.gpus.model.empty()) attributes["model"] = machine.gpus.model;
  for (const auto& [name, value] : machine.attributes) attributes[name] = value;
  ToMessage(absl::ToChronoNanoseconds(machine.heartbeat_timeout),
            add_request.mutable_heartbeat_timeout());
  add_request.set_health_problem(health_problem);
  add_request.mutable_runs_jobs_for()->Add(machine.runs_jobs_for.begin(),
                                           machine.runs_jobs_for.end());

  if (existing_agent.boot_id() == machine.boot_id) {
    ALLOT_RETURN_IF_ERROR(SendAgentUpdate(client, ToUpdateAgentRequest(add_request), options, log));
  } else {
    if (get_response.ok() && existing_agent.boot_id().empty())
      ALLOT_RETURN_IF_ERROR(AdoptExistingAllocations(client, add_request, options));
    ALLOT_RETURN_IF_ERROR(client.AddAgent(add_request, options).status());
  }
  return RegistrationResult{gpu_status.ok() ? add_request.resources() : existing_agent.total(),
                            existing_agent.boot_id() != machine.boot_id};
}

}  // namespace allot::agent
