#pragma once

// Validation shared by several calls, and fingerprints that distinguish a retry from a different
// request.

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Rejects a `duration` that is negative or above kMaxDuration.
absl::Status CheckDuration(absl::string_view field, std::optional<Duration> duration);

// Rejects a `duration` above the `max_duration` of `role` or any of its ancestors.
absl::Status CheckMaxDuration(const Role& role, Duration duration);

// Rejects two volumes with the same id and role, and two dynamically reserved mount disks of the
// same kind.
absl::Status CheckUniqueDisks(const Resources& resources);

// Rejects a port or other item that appears under two reservations, since it could be allocated
// twice.
absl::Status CheckUniqueItems(const Resources& resources);

// Rejects a dynamic reservation of revocable resources.
absl::Status CheckNoRevocableReservation(const Resources& resources);

// Validates the caller-supplied fields of `record`, deduplicates `runs_jobs_for`, and defaults the
// hostname to the agent id.
absl::Status ValidateAndNormalizeAgent(AgentRecord& record);

// Returns true if all of `resources` is free on `agent`.
bool IsFreeOnAgent(const ClusterState& state, const Agent& agent, const Resources& resources);
// Rejects resources reserved for a role that is neither `role` nor one of its ancestors.
absl::Status CheckUsableByRole(const RolePath& role, const Resources& resources);

void AddLabelsToFingerprint(Fingerprint& fingerprint, const Labels& labels);

}  // namespace allot::core
