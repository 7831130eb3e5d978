#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/commands/common_options.h"
#include "allot/v1/demands.pb.h"

namespace allot::cli {

// The options of `allot submit` that describe the job.
struct SubmitOptions {
  void RegisterOptions(Command& command);

  // The fields that an option sets directly.
  v1::DemandSpec spec;
  std::optional<std::string> role;
  std::optional<std::string> name;
  std::optional<std::string> array;
  uint32_t machine_count = 1;
  ConstraintOptions constraints;
  std::string log_pattern;
  std::optional<std::string> directory;
  bool clean_environment = false;
  std::optional<int> notice_signal;
  std::optional<uint32_t> max_tries;
  bool wait_for_machines = false;
  std::vector<std::string> command_line;
};

// Builds the job from `options` and this process's working directory and environment. The caller
// must set the framework id and the role.
absl::StatusOr<v1::SetDemandRequest> BuildSubmitRequest(const SubmitOptions& options);

}  // namespace allot::cli
