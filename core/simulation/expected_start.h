#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "allot/core/views.h"

namespace allot::simulation {

// An allocation, and the owner of its framework.
struct OwnedAllocation {
  AllocationView view;
  std::string owner;
};

// The reason that a start time is unknown.
enum class Obstacle : uint8_t {
  kWorkWithNoEnd,
  kQuota,
  kInfeasible,
  kFramework,
  kDependency,
  kTooFar,  // The forecast reached one of its limits first.
};

// The predicted start of a demand's next gang.
struct ExpectedStart {
  Uid uid{};
  FrameworkId framework;
  std::string owner;
  DemandId demand;
  RolePath role;

  std::optional<Time> time;
  // The remaining fields apply only if `time` is unset.
  Obstacle obstacle = Obstacle::kTooFar;
  std::vector<DemandId> awaited_dependencies;
  // A sample. May be null.
  std::shared_ptr<const std::vector<OwnedAllocation>> blocking_allocations;
};

}  // namespace allot::simulation
