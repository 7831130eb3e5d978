#pragma once

// Mutations of frameworks, and their inactivity timeouts. These functions require validated input
// and update the DirtyKeys.

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// `selector` is the compiled form of the constraints in `record`.
Framework& InsertFramework(ClusterState& state, FrameworkRecord record, AgentSelector selector);
// Copies all fields of `record` except the uid and id. Roles that `record` drops must have no
// demands.
void ApplyFrameworkRecord(ClusterState& state, Framework& framework, FrameworkRecord record,
                          AgentSelector selector);
FrameworkRecord ToRecord(const Framework& framework);
// Ends the framework's offers and allocations, and notifies the framework.
void EraseFramework(ClusterState& state, Framework& framework);

// Returns whether the value changed.
bool SetSuppressed(ClusterState& state, FrameworkRole& framework_role, bool suppressed);
void MarkFrameworkListening(ClusterState& state, Framework& framework);
// Returns the key of the idempotency record that retains the epoch of a framework removed after a
// timeout.
IdempotencyKey MakeEpochKey(const FrameworkId& id);

void RecordFrameworkActivity(ClusterState& state, Framework& framework);
// Deactivates `framework` if no reader counts as activity and it has made no call for half of the
// offer timeout.
void DeactivateUnresponsiveFramework(ClusterState& state, Framework& framework);
// Removes the frameworks whose inactivity has reached their `release_after` timeout.
void RemoveTimedOutFrameworks(ClusterState& state);

}  // namespace allot::core
