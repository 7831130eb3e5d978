#include "allot/client/agent/job_plan.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "absl/strings/str_cat.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/process/environment.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/job_names.h"

namespace allot::agent {
namespace {

// These ports are below Linux's ephemeral port range.
constexpr uint64_t kFirstRendezvousPort = 20'000;
constexpr uint64_t kRendezvousPortCount = 10'000;

JobLimits ComputeJobLimits(const v1::Resources& resources) {
  constexpr double kMaxMebibytes = 1e12;
  JobLimits limits;
  for (const v1::Resource& entry : resources.entries()) {
    if (entry.name() == "mem")
      limits.memory_bytes += std::llround(std::min(entry.scalar(), kMaxMebibytes) * 1024 * 1024);
    if (entry.name() == "cpus") limits.millicpus += std::llround(entry.scalar() * 1'000);
  }
  return limits;
}

// PyTorch's env:// initialization reads the unprefixed variables, and torchrun reads those prefixed
// with PET_.
void AddGangVariables(const v1::Allocation& allocation, uint32_t machine_count,
                      const std::string& master_hostname,
                      process::EnvironmentVariables& variables) {
  const auto set_variables = [&](std::initializer_list<const char*> names, const auto& value) {
    for (const char* name : names) variables[name] = absl::StrCat(value);
  };
  const v1::GangMember& member = allocation.gang_member();
  set_variables({"RANK", "NODE_RANK", "PET_NODE_RANK"}, member.index());
  set_variables({"WORLD_SIZE", "PET_NNODES"}, machine_count);
  set_variables({"MASTER_ADDR", "PET_MASTER_ADDR"}, master_hostname);
  set_variables({"MASTER_PORT", "PET_MASTER_PORT"},
                kFirstRendezvousPort + (member.gang_uid() % kRendezvousPortCount));
}

}  // namespace

bool IsJob(const v1::Allocation& allocation) {
  return allocation.has_run() && allocation.framework_id().starts_with(kJobsFrameworkPrefix);
}

absl::StatusOr<JobPlan> BuildJobPlan(const v1::Allocation& allocation,
                                     const v1::GetPayloadResponse& payload_response,
                                     const v1::Resources& agent_total) {
  JobPlan plan{Uid{allocation.uid()}, payload_response.principal(),
               ComputeJobLimits(allocation.resources())};
  v1::JobPayload& payload = plan.payload;
  if (!payload.ParseFromString(payload_response.payload()) || payload.command().empty() ||
      !payload.directory().starts_with('/') || payload.notice_signal() >= NSIG) {
    return absl::InvalidArgumentError(
        "the demand's payload is not a valid JobPayload; submit the job with `allot submit`");
  }
  if (payload.format() > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("job payload format ", payload.format(),
                     " is not supported; upgrade allot on this machine"));
  }
  const auto& inherited_environment = payload.environment();
  process::EnvironmentVariables variables = process::BuildAllocationEnvironment(
      allocation, agent_total,
      std::any_of(inherited_environment.begin(), inherited_environment.end(),
                  [](const auto& entry) { return entry.starts_with("CUDA_DEVICE_ORDER="); }));
  Task task{.job_id = allocation.demand_id(), .rank = allocation.gang_member().index()};
  if (!payload.array().empty()) {
    task.array_index = ArrayIndexes::Parse(payload.array())
                           .value_or(ArrayIndexes())
                           .GetArrayIndex(allocation.run().index());
    if (!task.array_index) {
      return absl::InvalidArgumentError(
          absl::StrCat("the job's array has no index for run ", allocation.run().index(),
                       "; submit the job again with `allot submit --array`"));
    }
    variables["ALLOT_ARRAY_INDEX"] = absl::StrCat(*task.array_index);
  }
  const uint32_t machine_count = std::max(payload.machines(), 1U);
  variables.insert({{"ALLOT_JOB_ID", task.job_id},
                    {"ALLOT_TRY", absl::StrCat(allocation.run().try_number())},
                    {"ALLOT_RANK", absl::StrCat(task.rank)},
                    {"ALLOT_MACHINES", absl::StrCat(machine_count)},
                    {"PWD", payload.directory()}});
  if (machine_count > 1)
    AddGangVariables(allocation, machine_count, payload_response.first_hostname(), variables);
  for (const auto& [name, value] : variables)
    payload.add_environment(absl::StrCat(name, "=", value));
  ALLOT_ASSIGN_OR_RETURN(*payload.mutable_log(), ResolveLogPath(payload, task));
  return plan;
}

}  // namespace allot::agent
