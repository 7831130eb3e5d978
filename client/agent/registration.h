#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/agent/gpus.h"
#include "allot/client/agent/log.h"
#include "allot/client/client.h"
#include "allot/core/resources/resources.h"

namespace allot::agent {

// The properties that this machine declares when it registers as an agent.
struct MachineInfo {
  std::string id;
  std::string hostname;
  std::string boot_id;
  Resources resources;  // Excludes `gpus`.
  GpuInventory gpus;
  Labels attributes;
  std::vector<std::string> runs_jobs_for;
  absl::Duration heartbeat_timeout;
};

struct RegistrationResult {
  v1::Resources total;
  bool is_new = false;  // The agent was added, so it has no allocation for any local job.
};

// Adds the agent, or updates it if it exists with the same boot id. Preserves the attributes that
// `machine` does not set, and the allocations of an agent that was added without a boot id.
//
// If `is_reregistration` is true, a different boot id means that another machine has taken the
// agent id, and the result is Aborted.
//
// Detected GPUs are declared as devices. If the agent has them as items, the result is
// FailedPrecondition, unless it has running work; then its resources are left unchanged.
absl::StatusOr<RegistrationResult> RegisterAgent(
    const client::Client& client, const MachineInfo& machine, const std::string& health_problem,
    bool is_reregistration, const client::CallOptions& options, const Logger& log);

}  // namespace allot::agent
