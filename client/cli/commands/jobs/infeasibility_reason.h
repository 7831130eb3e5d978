#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/v1/agents.pb.h"
#include "allot/v1/demands.pb.h"

namespace allot::cli {

// A human-readable explanation of why the server considers a job infeasible.
struct InfeasibilityReason {
  std::string message;
  // True if some agents are large enough but currently out of service.
  bool is_transient = false;
};

absl::StatusOr<InfeasibilityReason> ExplainInfeasibility(const v1::DemandSpec& spec,
                                                         const std::string& user,
                                                         std::vector<v1::Agent> agents);

}  // namespace allot::cli
