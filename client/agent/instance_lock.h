#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/process/unique_fd.h"

namespace allot::agent {

// Fails if another daemon on this machine holds the lock for the same `agent_id` and `servers`. The
// lock lasts while the returned descriptor is open. Two such daemons would have the same boot id,
// so the server could not distinguish them, and both would run every job.
absl::StatusOr<process::UniqueFd> AcquireInstanceLock(const std::string& agent_id,
                                                      std::vector<std::string> servers);

}  // namespace allot::agent
