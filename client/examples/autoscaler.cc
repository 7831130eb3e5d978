// Adds machines while demands wait for capacity that a new machine would provide, and removes idle
// machines. It only registers agents; a real autoscaler would also provision them. autoscaler.py is
// the Python equivalent.

#include <algorithm>
#include <iostream>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/client/examples/flags.h"
#include "allot/client/mirror.h"
#include "allot/core/base/status_macros.h"

namespace allot::examples {
namespace {

constexpr const char* kAgentIdPrefix = "auto-";

using MachineResources = std::map<std::string, double>;

// The demand's state excludes infeasible demands, and the role's `waiting_for.capacity` excludes
// what its limit would block.
bool CanUseNewMachine(const MachineResources& machine, const client::Mirror& cluster,
                      const v1::Demand& demand) {
  const v1::DemandSpec& spec = demand.spec();
  const auto fits_machine = [&](const v1::Resource& entry) {
    return entry.has_scalar() && machine.contains(entry.name()) &&
           entry.scalar() <= machine.at(entry.name());
  };
  return demand.state() == v1::DEMAND_STATE_WAITING_FOR_CAPACITY &&
         !cluster.roles.at(spec.role()).waiting_for().capacity().amounts().empty() &&
         !cluster.frameworks.at(demand.framework_id()).spec().has_constraints() &&
         !spec.has_constraints() && spec.agent_id().empty() && spec.parts().empty() &&
         std::all_of(spec.unit().entries().begin(), spec.unit().entries().end(), fits_machine);
}

// AddMachine() and RemoveMachine() return the revision at which their change is visible.
absl::StatusOr<uint64_t> AddMachine(const client::Client& client, const MachineResources& machine,
                                    const std::string& id) {
  v1::AddAgentRequest request;
  request.set_agent_id(id);
  for (const auto& [name, amount] : machine) {
    v1::Resource& entry = *request.mutable_resources()->add_entries();
    entry.set_name(name);
    entry.set_scalar(amount);
  }
  ALLOT_ASSIGN_OR_RETURN(const auto reply, client.AddAgent(request));
  std::cout << "added " << id << std::endl;
  return reply.revision();
}

absl::StatusOr<uint64_t> RemoveMachine(const client::Client& client, const std::string& id) {
  v1::RemoveAgentRequest request;
  request.set_agent_id(id);
  request.set_must_be_empty(true);
  const absl::StatusOr<v1::RemoveAgentResponse> reply = client.RemoveAgent(request);
  if (client::ReasonOf(reply.status()) == "RESOURCES_IN_USE") return 0;  // No longer idle.
  ALLOT_RETURN_IF_ERROR(reply.status());
  std::cout << "removed " << id << std::endl;
  return reply->revision();
}

absl::Status RunAutoscaler(const client::Client& client, const MachineResources& machine,
                           size_t max_machines) {
  client::WatchStream changes = client.Watch({});
  client::Mirror cluster;
  for (uint64_t last_change_revision = 0;;) {
    ALLOT_ASSIGN_OR_RETURN(const v1::WatchResponse message, changes.Next());
    cluster.Apply(message);
    if (!cluster.settled || cluster.revision < last_change_revision) continue;
    std::vector<const v1::Agent*> managed_agents;
    for (const auto& [id, agent] : cluster.agents) {
      if (id.starts_with(kAgentIdPrefix)) managed_agents.push_back(&agent);
    }
    // Keep at least one machine: with none, demands that need this machine type are reported as
    // infeasible.
    const bool needs_machine =
        managed_agents.empty() || std::ranges::any_of(cluster.demands, [&](const auto& entry) {
          return CanUseNewMachine(machine, cluster, entry.second);
        });
    const auto idle_agent = std::ranges::find(managed_agents, 0U, &v1::Agent::allocation_count);
    if (needs_machine && managed_agents.size() < max_machines) {
      ALLOT_ASSIGN_OR_RETURN(
          last_change_revision,
          AddMachine(client, machine, absl::StrCat(kAgentIdPrefix, cluster.revision)));
    } else if (!needs_machine && managed_agents.size() > 1 && idle_agent != managed_agents.end()) {
      ALLOT_ASSIGN_OR_RETURN(last_change_revision, RemoveMachine(client, (*idle_agent)->id()));
    }
  }
}

}  // namespace
}  // namespace allot::examples

int main(int argc, char** argv) {
  CLI::App app("Adds machines while demands wait for capacity, and removes idle machines.");
  const allot::examples::ConnectionFlags connection(app);
  allot::examples::MachineResources machine = {{"cpus", 4}, {"mem", 16'384}};
  size_t max_machines = 100;
  app.add_option("--cpus", machine["cpus"], "CPUs per machine")->capture_default_str();
  app.add_option("--mem", machine["mem"], "Memory per machine, in MiB")->capture_default_str();
  app.add_option("--max-machines", max_machines, "Maximum number of machines")
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  const absl::StatusOr<allot::client::Client> client = connection.CreateClient();
  return allot::examples::ReportExitStatus(
      client.ok() ? allot::examples::RunAutoscaler(*client, machine, max_machines)
                  : client.status());
}
