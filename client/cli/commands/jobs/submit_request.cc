#include "allot/client/cli/commands/jobs/submit_request.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

#include "allot/client/agent/job_format.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/run/run_options.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/config/options.h"
#include "allot/core/job_names.h"

namespace allot::cli {
namespace {

constexpr uint32_t kDefaultJobMaxTries = 20;

// ALLOT_TOKEN would be persisted in the store. The other variables describe the submitting job or
// machine.
bool IsExcludedVariable(const char* variable) {
  static const RE2 excluded_pattern(
      "(?:ALLOT_(?:TOKEN|JOB_ID|ARRAY_INDEX|GPU_SHARE)|CUDA_VISIBLE_DEVICES|RANK|NODE_RANK|"
      "WORLD_SIZE|PET_(?:NNODES|NODE_RANK|MASTER_ADDR|MASTER_PORT))=");
  re2::StringPiece text(variable);
  return RE2::Consume(&text, excluded_pattern);
}

absl::StatusOr<v1::JobPayload> BuildJobPayload(const SubmitOptions& options) {
  v1::JobPayload payload;
  for (const std::string& word : options.command_line) payload.add_command(word);
  std::error_code error;
  const std::filesystem::path current_directory = std::filesystem::current_path(error);
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot get the working directory: ", error.message(),
                     "; change to an existing directory"));
  }
  payload.set_directory(options.directory ? (current_directory / *options.directory).string()
                                          : current_directory.string());
  for (char** variable = environ; *variable != nullptr && !options.clean_environment; ++variable) {
    if (!IsExcludedVariable(*variable)) payload.add_environment(*variable);
  }
  payload.set_umask(umask(0));
  umask(payload.umask());
  payload.set_log(options.log_pattern);
  ALLOT_RETURN_IF_ERROR(PrefixError("--log", agent::ResolveLogPath(payload, {}).status()));
  payload.set_notice_signal(options.notice_signal.value_or(0));
  return payload;
}

// Parses the value of --array into `payload` and `spec`. Returns the number of runs.
absl::StatusOr<uint32_t> ParseArrayOption(const std::string& text, v1::JobPayload& payload,
                                          v1::DemandSpec& spec) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('%', 1));
  ALLOT_RETURN_IF_ERROR(ValidateText("the index list", parts.first));
  ALLOT_ASSIGN_OR_RETURN(const auto indexes, agent::ArrayIndexes::Parse(parts.first));
  uint32_t max_running = 0;
  if (parts.first != text && (!absl::SimpleAtoi(parts.second, &max_running) || max_running == 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("invalid concurrency limit ", QuoteText(parts.second),
                     " after '%'; expected a positive integer, as in 1-200%8"));
  }
  if (const size_t max_run_count = ObjectLimits().max_runs_per_demand;
      indexes.size() > max_run_count) {
    return absl::InvalidArgumentError(
        absl::StrCat(QuoteText(parts.first), " has ", FormatWithCommas(indexes.size()),
                     " indexes, but the maximum is ", FormatWithCommas(max_run_count),
                     "; split the array into several jobs"));
  }
  spec.mutable_once()->set_max_running(max_running);
  payload.set_array(parts.first);
  (*spec.mutable_labels())[kArrayLabel] = parts.first;
  return indexes.size();
}

absl::StatusOr<v1::DemandSpec> BuildJobSpec(const SubmitOptions& options) {
  if (options.machine_count == 0 || options.machine_count > ObjectLimits().max_gang_size) {
    return absl::InvalidArgumentError(absl::StrCat("--machines must be from 1 to ",
                                                   FormatWithCommas(ObjectLimits().max_gang_size),
                                                   ", but is ", options.machine_count));
  }
  if (options.max_tries == 0U)
    return absl::InvalidArgumentError("--max-tries must be at least 1, but is 0");
  v1::DemandSpec spec = options.spec;
  spec.set_auto_accept(true);
  if (!spec.has_unit()) spec.mutable_unit()->set_text("cpus:1");
  ALLOT_ASSIGN_OR_RETURN(*spec.mutable_constraints(), options.constraints.BuildMessage());
  spec.set_gang_size(options.machine_count);
  spec.set_one_per_agent(options.machine_count > 1);
  spec.mutable_once()->set_max_tries(options.max_tries.value_or(kDefaultJobMaxTries));
  spec.mutable_once()->set_exempt_preempted_tries(!options.max_tries);
  return spec;
}

// Returns a binding that adds each of its comma-separated job ids to the dependencies of `spec`.
Binding BindDependencies(v1::DemandSpec& spec, bool any_end) {
  return [&spec, any_end](const std::string& ids) {
    for (const absl::string_view id : absl::StrSplit(ids, ',')) {
      v1::Dependency& dependency = *spec.mutable_once()->add_after();
      dependency.set_demand_id(std::string(id));
      dependency.set_any_end(any_end);
    }
    return absl::OkStatus();
  };
}

}  // namespace

void SubmitOptions::RegisterOptions(Command& command) {
  using Spec = v1::DemandSpec;
  AddCallerRoleOption(command, &role);
  command
      .AddOption("--resources", "RESOURCES", {&spec, &Spec::mutable_unit},
                 "The resources required on each machine. Default: cpus:1.")
      .SetRequestField("unit");
  command.AddOption(
      "--duration", "DURATION", {&spec, &Spec::mutable_duration},
      "The time limit, after which the job is killed. A shorter limit may let the job start "
      "sooner. SIGTERM or --signal is sent before the limit: by default 1 minute before, or "
      "halfway through if that is later. Default: set by the role.");
  command.AddOption("--name", "NAME", &name,
                    "The job name that `allot queue` shows. Default: the program's file name.");
  command.AddOption("--priority", "N", {&spec, &Spec::set_priority},
                    "The priority among your own jobs; higher values start first. Default: 0.");
  command.AddOption("--array", "INDEXES", &array,
                    "Run the job once per index, such as 1-200, 0-10:2 or 1,5,7. The suffix %N "
                    "limits the array to N concurrent runs.");
  command.AddOption("--machines", "N", &machine_count,
                    "Run the job on N machines, which all start together. Default: 1.");
  command.AddOption(
      "--within", "LEVEL", spec.mutable_within(),
      "Require all the job's machines to be in one domain of this topology level, such as rack.");
  command.AddOption("--prefer-within", "LEVEL", spec.mutable_prefer_within(),
                    "Prefer one domain of this topology level, if the free resources allow it.");
  command.AddOption("--agent", "AGENT", spec.mutable_agent_id(), "Run the job only on this agent.");
  constraints.RegisterOptions(command);
  command
      .AddOption("--after", "ID,...", BindDependencies(spec, /*any_end=*/false),
                 "Start only after these jobs have succeeded.")
      .MarkAsRepeated();
  command
      .AddOption("--after-end", "ID,...", BindDependencies(spec, /*any_end=*/true),
                 "Start only after these jobs have finished, with any outcome.")
      .MarkAsRepeated();
  command
      .AddOption(
          "--log", "FILE", &log_pattern,
          "The log file path. %j expands to the job ID, %a to the array index and %r to the rank.")
      .MarkAsPath();
  command
      .AddOption("--chdir", "DIR", &directory,
                 "The job's working directory. Default: the current directory.")
      .MarkAsPath();
  command.AddFlag("--clean-env", &clean_environment,
                  "Do not pass the current environment variables to the job.");
  AddNoticeSignalOption(command, &notice_signal);
  command.AddOption("--max-tries", "N", &max_tries,
                    "The maximum number of starts. Default: 20, not counting preempted tries.");
  command.AddFlag("--wait-for-machines", &wait_for_machines,
                  "Queue the job even if it is infeasible with the current machines and limits.");
  command.AddTrailingCommand(&command_line);
}

absl::StatusOr<v1::SetDemandRequest> BuildSubmitRequest(const SubmitOptions& options) {
  v1::SetDemandRequest request;
  request.set_numbered(true);
  request.set_must_be_feasible(!options.wait_for_machines);
  v1::DemandSpec& spec = *request.mutable_spec();
  ALLOT_ASSIGN_OR_RETURN(spec, BuildJobSpec(options));
  ALLOT_ASSIGN_OR_RETURN(v1::JobPayload payload, BuildJobPayload(options));
  uint32_t run_count = 1;
  if (options.array) {
    ALLOT_ASSIGN_OR_RETURN(run_count,
                           PrefixError("--array", ParseArrayOption(*options.array, payload, spec)));
  }
  spec.set_count(run_count * spec.gang_size());
  payload.set_machines(spec.gang_size());

  // Other users can read the job name, so it excludes the command's arguments.
  const std::string program = std::filesystem::path(payload.command(0)).filename();
  if (options.name) ALLOT_RETURN_IF_ERROR(ValidateName("--name", *options.name));
  if (options.name || ValidateName("", program).ok())
    (*spec.mutable_labels())[kNameLabel] = options.name.value_or(program);

  request.set_payload(payload.SerializeAsString());
  if (const size_t max_payload_bytes = ObjectLimits().max_bytes_per_payload;
      request.payload().size() > max_payload_bytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the job's command and environment total ", FormatWithCommas(request.payload().size()),
        " bytes, but the maximum is ", FormatWithCommas(max_payload_bytes),
        "; move the command into a script, or use --clean-env"));
  }
  return request;
}

}  // namespace allot::cli
