#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/run/allocation_monitor.h"
#include "allot/client/cli/commands/run/run_options.h"
#include "allot/client/cli/commands/run/supervised_process.h"
#include "allot/client/cli/input/host_info.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/client.h"
#include "allot/client/paging.h"
#include "allot/client/scheduler.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::cli {
namespace {

// A shorter timeout could expire during the backoff between two reconnection attempts.
constexpr absl::Duration kMinReleaseAfter = absl::Seconds(1);
// The minimum timeout for the final release, even after an interrupt, and for the first calls under
// --wait.
constexpr absl::Duration kMinCallTimeout = absl::Seconds(3);

struct RunOptions {
  std::optional<std::string> role;
  std::optional<std::string> agent_id;
  v1::DemandSpec demand;
  std::optional<absl::Duration> wait_timeout;
  std::optional<int> notice_signal;
  absl::Duration release_after = absl::Minutes(1);
  std::vector<std::string> command;
};

// The command's arguments are omitted: they may contain secrets, and other users can read labels.
void AddRunLabels(const std::string& program,
                  google::protobuf::Map<std::string, std::string>& labels) {
  const Labels candidate_labels = {
      {"user", std::string(absl::NullSafeStringView(std::getenv("USER")))},
      {"host", GetHostname()},
      {"pid", absl::StrCat(getpid())},
      {"command", program},
      {kNameLabel, std::filesystem::path(program).filename()}};
  for (const auto& [key, value] : candidate_labels) {
    if (ValidateName(key, value).ok()) labels[key] = value;
  }
}

absl::Status ValidateRunOptions(const RunOptions& options) {
  if (options.role) ALLOT_RETURN_IF_ERROR(RolePath::Parse(*options.role).status());
  if (options.demand.unit().entries().empty())
    return absl::InvalidArgumentError("--resources must request a nonzero amount, such as cpus:1");
  if (options.release_after >= kMinReleaseAfter) return absl::OkStatus();
  return absl::InvalidArgumentError("--release-after must be at least 1s, but is " +
                                    absl::FormatDuration(options.release_after));
}

// Requires that `options.role` is set.
v1::FrameworkSpec BuildFrameworkSpec(const RunOptions& options) {
  v1::FrameworkSpec spec;
  spec.add_roles(*options.role);
  spec.set_on_demand(true);
  // An open stream does not prove liveness, because it stays open while its process is frozen.
  spec.set_only_calls_count(true);
  ToMessage(absl::ToChronoNanoseconds(options.release_after), spec.mutable_release_after());
  *spec.mutable_labels() = options.demand.labels();
  return spec;
}

// Returns the agent `agent_id`, or by default the agent whose id or hostname equals this machine's
// hostname.
absl::StatusOr<v1::Agent> FindLocalAgent(const client::Client& client,
                                         const std::optional<std::string>& agent_id,
                                         const client::CallOptions& options) {
  v1::GetAgentRequest get_request;
  get_request.set_agent_id(agent_id.value_or(GetHostname()));
  const absl::StatusOr<v1::GetAgentResponse> get_response = client.GetAgent(get_request, options);
  if (get_response.ok()) return get_response->agent();
  if (agent_id || !absl::IsNotFound(get_response.status())) return get_response.status();

  v1::ListAgentsRequest list_request;
  (*list_request.mutable_attributes())["hostname"] = get_request.agent_id();
  ALLOT_ASSIGN_OR_RETURN(const auto agents, client::ListAll(client, list_request, options));
  if (agents.size() == 1) return agents.front();
  const std::string hostname = QuoteText(get_request.agent_id());
  return absl::FailedPreconditionError(
      agents.empty() ? "no agent has this machine's hostname " + hostname +
                           "; add one with `allot agent add --detect`, or specify --agent"
                     : "several agents have this machine's hostname " + hostname +
                           "; choose one with --agent");
}

// The server would report only insufficient free resources, so a `unit` with a misspelled
// resource name would block indefinitely without a diagnostic.
absl::Status WarnIfUnitExceedsAgent(const v1::Resources& unit, const v1::Agent& agent,
                                    Console& console) {
  ALLOT_ASSIGN_OR_RETURN(const Resources required, FromMessage(unit, "unit"));
  ALLOT_ASSIGN_OR_RETURN(const Resources total, FromMessage(agent.total(), "total"));
  for (const Resource& required_entry : required) {
    Scalar capacity;
    for (const Resource& entry : total) {
      const std::string& name = required_entry.kind.name();  // May be a model, such as `gpus/A100`.
      if (entry.kind.name() != name && !name.starts_with(entry.kind.name() + "/")) continue;
      capacity = std::min(capacity + entry.value.GetAmount(), kMaxTotal);
    }
    if (capacity >= required_entry.value.GetAmount()) continue;
    console.PrintWarning(absl::StrCat(
        "agent ", QuoteText(agent.id()), " has a total of ", required_entry.kind.name(), ":",
        capacity.ToString(),
        ", which is less than --resources requests; the command "
        "cannot start until the agent has more; check the name and amount in --resources"));
  }
  return absl::OkStatus();
}

absl::Status RemoveRunFramework(const client::Client& client, const std::string& framework_id,
                                const client::CallOptions& options) {
  v1::RemoveFrameworkRequest request;
  request.set_framework_id(framework_id);
  return client.RemoveFramework(request, options).status();
}

void ReleaseRun(const client::Client& client, const std::string& framework_id,
                SupervisedProcess& child, Console& console) {
  absl::Status status = RemoveRunFramework(client, framework_id, {.timeout = kMinCallTimeout});
  if ((absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) &&
      !child.GetInterruptedToken().stop_requested()) {
    console.PrintInfo("waiting for the server in order to release the resources");
    status = RemoveRunFramework(client, framework_id, {.stop = child.GetInterruptedToken()});
  }
  if (status.ok()) return;
  console.PrintWarning(absl::StrCat(
      "cannot release the resources: ", status.message(),
      "; the server will release them after --release-after, or run `allot framework remove ",
      framework_id, "`"));
}

// Adds the framework `framework_id` with one demand, runs `child` with the granted resources, and
// removes the framework.
absl::Status AcquireResourcesAndRun(client::ClientOptions connection,
                                    const std::string& framework_id, RunOptions options,
                                    SupervisedProcess& child, Console& console) {
  const absl::Time start_deadline =
      absl::Now() + options.wait_timeout.value_or(absl::InfiniteDuration());
  const client::CallOptions cancellable_options = {.stop = child.GetFinishedToken()};
  client::CallOptions initial_call_options = cancellable_options;
  // --wait also applies to waiting for the server to start. Without --wait, an unreachable
  // address fails after the connect timeout.
  if (options.wait_timeout) {
    connection.connect_timeout = absl::InfiniteDuration();
    initial_call_options.timeout = std::max(*options.wait_timeout, kMinCallTimeout);
  }
  ALLOT_ASSIGN_OR_RETURN(const client::Client initial_client, client::Client::Create(connection));
  if (!options.role) {
    ALLOT_ASSIGN_OR_RETURN(const auto cluster_response,
                           initial_client.GetCluster({}, initial_call_options));
    ALLOT_ASSIGN_OR_RETURN(options.role, GetDefaultRole(cluster_response.caller()));
  }
  ALLOT_ASSIGN_OR_RETURN(v1::Agent agent,
                         FindLocalAgent(initial_client, options.agent_id, initial_call_options));
  options.demand.set_agent_id(agent.id());
  AddRunLabels(options.command.front(), *options.demand.mutable_labels());
  ALLOT_RETURN_IF_ERROR(WarnIfUnitExceedsAgent(options.demand.unit(), agent, console));

  // The server has responded, so subsequent connection failures are retried as a restart.
  connection.connect_timeout = absl::InfiniteDuration();
  ALLOT_ASSIGN_OR_RETURN(const client::Client client,
                         client::Client::Create(std::move(connection)));
  const absl::StatusOr<std::unique_ptr<client::Scheduler>> scheduler = client::Scheduler::Start(
      client, framework_id, BuildFrameworkSpec(options), cancellable_options);
  absl::Status status = scheduler.status();
  // The server rejected the framework. After any other error, the framework may exist.
  if (!client::ReasonOf(status).empty()) return status;
  if (status.ok()) {
    status = (*scheduler)
                 ->SetDemand(kRunDemandId, options.demand, std::nullopt, cancellable_options)
                 .status();
  }
  if (status.ok()) {
    status =
        AllocationMonitor(**scheduler, std::move(agent), start_deadline,
                          options.wait_timeout.value_or(absl::InfiniteDuration()), child, console)
            .Run();
  }
  child.Kill();
  child.Wait();
  ReleaseRun(client, framework_id, child, console);
  return status;
}

// Calls fork(), so the process must be single-threaded on entry.
absl::Status RunUnderAllocation(Invocation& invocation, const RunOptions& options) {
  ALLOT_RETURN_IF_ERROR(ValidateRunOptions(options));
  ALLOT_ASSIGN_OR_RETURN(const client::ClientOptions connection, invocation.BuildClientOptions());
  const std::string framework_id =
      absl::StrCat("run-", getpid(), "-", absl::Hex(std::random_device()(), absl::kZeroPad8));
  const auto remove_orphaned_framework = [&] {
    if (const auto client = client::Client::Create(connection); client.ok()) {
      RemoveRunFramework(*client, framework_id, {.timeout = kMinCallTimeout}).IgnoreError();
    }
  };
  invocation.set_exit_code(process::kRunFailed);
  ALLOT_ASSIGN_OR_RETURN(
      const std::unique_ptr<SupervisedProcess> child,
      SupervisedProcess::Create(options.command, options.notice_signal, remove_orphaned_framework));
  absl::Status status =
      AcquireResourcesAndRun(connection, framework_id, options, *child, invocation.console());
  child->Kill();
  // Omitting --role when the caller has no default role is a usage error (exit code 2).
  invocation.set_exit_code(!options.role && absl::IsInvalidArgument(status) ? 2 : child->Wait());
  invocation.set_fatal_signal(child->GetFatalSignal());
  // Only a signal causes cancellation, and the exit code already reports the signal.
  return absl::IsCancelled(status) ? absl::OkStatus() : status;
}

void DefineRun(Command& command) {
  command.SetHelp(
      {"allot run --role ml --resources 'gpus:2;cpus:8' -- ./train.sh",
       "allot run --role ci --resources 'cpus:4;mem:8G' --wait 10m -- make test"},
      "The command's environment has ALLOT_ALLOCATION, ALLOT_RESOURCES, ALLOT_FRAMEWORK and "
      "ALLOT_AGENT. If the agent declares its GPUs as devices or items, it also has "
      "CUDA_VISIBLE_DEVICES and ALLOT_GPU_SHARE.\n"
      "Signals are forwarded to the command. It receives SIGTERM on a reclaim (preemption) notice, "
      "and SIGKILL at the notice's deadline or if the allocation is lost. All of its descendant "
      "processes are terminated before the resources are released.\n"
      "The exit code is the command's, or 128 plus the number of the signal that terminated it. If "
      "the command did not start, the exit code is 2 for a usage error, 126 if it cannot be "
      "executed, 127 if it is not found, and 125 otherwise.");
  RunOptions& options = command.SetHandler(RunUnderAllocation);
  AddCallerRoleOption(command, &options.role);
  command
      .AddOption("--resources", "RESOURCES", options.demand.mutable_unit(),
                 "The resources that the command needs, such as 'gpus:1;cpus:4'.")
      .MarkAsRequired()
      .SetRequestField("unit");
  command.AddOption("--agent", "AGENT", &options.agent_id,
                    "The id of this machine's agent. Default: the agent whose id or hostname is "
                    "this machine's hostname.");
  command.AddOption("--duration", "DURATION", {&options.demand, &v1::DemandSpec::mutable_duration},
                    "The time limit. The command receives a notice shortly before it expires. A "
                    "short limit may allow an earlier start. Default: the role's setting.");
  command.AddOption("--wait", "DURATION", &options.wait_timeout,
                    "Fail if the resources are not granted within this time. Default: no timeout.");
  AddNoticeSignalOption(command, &options.notice_signal);
  command.AddOption("--release-after", "DURATION", &options.release_after,
                    "The server releases the resources after this time without a keep-alive from "
                    "allot run. Default: 1m.");
  command.AddTrailingCommand(&options.command);
}

}  // namespace

void AddRunCommand(Command& parent) {
  parent.AddSubcommand("run", "Wait for resources on this machine, and run a command with them.",
                       DefineRun);
}

}  // namespace allot::cli
