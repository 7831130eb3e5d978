#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/output/table.h"
#include "allot/v1/demands.pb.h"

// Options and formatting of `allot demand` for run-once demands and payloads.
namespace allot::cli {

struct RunOnceOptions {
  void RegisterOptions(Command& command);
  // Overwrites the fields of `spec` whose options were specified.
  absl::Status ApplyTo(v1::DemandSpec& spec) const;

  bool once = false;
  std::optional<uint32_t> max_running;
  std::optional<uint32_t> max_tries;
  // From --after and --after-end, in command-line order.
  google::protobuf::RepeatedPtrField<v1::Dependency> dependencies;
};

// The next three functions return "" unless the demand is run-once.
// Returns, for example, "8 at a time, 5 tries".
std::string FormatRunOnceSpec(const v1::DemandSpec& spec);
// Returns, for example, "build, lint (any end)".
std::string FormatDependencies(const v1::Demand& demand);
// Returns, for example, "3 succeeded, 2 running, 95 pending".
std::string FormatRunProgress(const v1::RunProgress& progress);

// Returns the cells for `run`: index, state, try count, agent, start time, end time, exit code and
// message.
std::vector<Table::Cell> BuildRunRow(const std::string& index, const v1::Run& run);

// Accepts any demand. Returns, for example, "waiting for quota; 2 of 5 allocated".
std::string FormatDemandStatus(const v1::Demand& demand);

}  // namespace allot::cli
