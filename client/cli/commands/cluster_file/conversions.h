#pragma once

#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/resources/operation.h"

namespace allot::cli {

struct MissingConversions {
  // In execution order.
  std::vector<Operation> operations;
  // Existing volumes that differ from the desired ones, and could match only by being shrunk or
  // destroyed.
  Resources unmatched_volumes;
};

// Returns the operations that create the dynamic reservations and volumes that are in `desired` but
// not in `current`. Both are an agent's total. Nothing is unreserved or destroyed, and a
// reservation counts as existing even if it has since been refined or converted to a volume. A
// desired reservation without a principal matches any principal.
absl::StatusOr<MissingConversions> FindMissingConversions(const Resources& desired,
                                                          const Resources& current);

}  // namespace allot::cli
