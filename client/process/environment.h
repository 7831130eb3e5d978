#pragma once

#include <map>
#include <string>

#include "allot/v1/agents.pb.h"
#include "allot/v1/allocations.pb.h"

namespace allot::process {

using EnvironmentVariables = std::map<std::string, std::string>;

// Returns the environment variables that describe `allocation` to its command. `has_device_order`
// is true if the command's environment already defines CUDA_DEVICE_ORDER.
EnvironmentVariables BuildAllocationEnvironment(const v1::Allocation& allocation,
                                                const v1::Resources& agent_total,
                                                bool has_device_order);

}  // namespace allot::process
