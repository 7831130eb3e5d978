#pragma once

// Consistency rules for the guarantees and limits of a role tree.

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/quantities.h"

namespace allot {

// Returns the guarantee that the parent of `role` must cover: for each resource name, `guarantee`
// if it is set, otherwise `child_guarantees`. Returns FailedPrecondition, with the detail `role`,
// if `guarantee` is less than `child_guarantees` or `limit` is less than the result.
absl::StatusOr<Quantities> ComputeEffectiveGuarantee(absl::string_view role,
                                                     const Quantities& guarantee,
                                                     const Limits& limit,
                                                     Quantities child_guarantees);

// Adds `guarantees` to `sum`. Returns OutOfRange if the sum exceeds kMaxTotal.
absl::Status AddGuarantees(const Quantities& guarantees, Quantities& sum);

}  // namespace allot
