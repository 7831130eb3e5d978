#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/client/cli/binding.h"
#include "allot/client/cli/command.h"
#include "allot/v1/demands.pb.h"

// Options and formatting for the composition and topology constraints of a demand's gangs.
namespace allot::cli {

struct GangOptions {
  // Binds the options that set one field of `spec` through `edits`.
  void RegisterOptions(Command& command, v1::DemandSpec& spec, FieldEdits& edits);
  // Applies the other options. Must precede FieldEdits::ReplayEdits(), which overrides derived
  // values.
  absl::Status ApplyTo(v1::DemandSpec& spec) const;

  std::optional<v1::Resources> unit;
  std::optional<uint32_t> count;
  std::vector<std::string> parts;
  std::vector<std::string> part_constraints;
};

// Formats the unit of `spec`, or its parts in the syntax of --part.
std::string FormatDemandUnits(const v1::DemandSpec& spec);
std::string FormatPartConstraints(const v1::DemandSpec& spec);

}  // namespace allot::cli
