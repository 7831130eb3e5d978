#pragma once

// Idempotency for requests whose id is scoped to the agent or allocation that they modify. Both
// functions are no-ops if `request_id` is empty. `content_hash` is a fingerprint of the request.

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Returns true if `request_id` was already applied to `object`, or kRequestIdReused if it was
// applied with a different `content_hash`.
absl::StatusOr<bool> IsDuplicateRequest(const ClusterState& state, Uid object,
                                        const std::string& request_id, uint64_t content_hash);

// Records that the request was applied. It counts against the cache share of `principal`.
void RecordRequest(ClusterState& state, Uid object, const std::string& request_id,
                   uint64_t content_hash, const std::string& principal);

}  // namespace allot::core
