#pragma once

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/reference/state_comparison.h"

namespace allot::reference {

// Copies the allocator's grants, notices and holds into a ModelState. The reference model computes
// all derived state, such as feasibility, independently.
ModelState CaptureModelState(testing::AuditedAllocator& audited);

// Returns whether the framework of `demand` can receive grants: it is not suppressed and has no
// overdue notice for a guarantee or a deficit.
bool CanReceiveGrants(const ModelState& state, const Demand& demand);

// Whether `role` or an ancestor has a guarantee.
bool HasGuaranteeInAncestry(const ModelState& state, const RolePath& role);

}  // namespace allot::reference
