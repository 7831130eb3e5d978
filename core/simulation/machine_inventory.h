#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "allot/core/requests.h"
#include "allot/core/simulation/job.h"

namespace allot::simulation {

// Counts a cluster's machines by size, and splits jobs into gangs that fit them.
class MachineInventory {
 public:
  struct Gang {
    Resources unit;
    uint32_t size = 1;
    bool rounded_up = false;
    uint8_t feasible_level_count = 0;  // See JobResult.
  };

  explicit MachineInventory(const std::vector<NewAgent>& agents,
                            const std::vector<std::string>& topology = {});

  const Quantities& total() const { return total_; }

  // Splits `job` into the fewest equal units that fit, ignoring resource names that no machine has.
  // A unit's amount is rounded up to an integer if the job's amount is an integer. Returns nullopt
  // if the machines are too few or too small.
  std::optional<Gang> SplitIntoGang(const Job& job) const;

 private:
  struct MachineType {
    Quantities size;
    uint64_t count = 0;
  };
  using MachineTypeMap = std::map<std::string, MachineType>;  // Keyed by the size as text.

  static uint64_t CountFittingUnits(const MachineTypeMap& machines, const Quantities& unit);

  MachineTypeMap machines_;
  // Indexed by level, then by domain path.
  std::vector<std::map<std::vector<std::string>, MachineTypeMap>> domains_by_level_;
  Quantities total_;
};

}  // namespace allot::simulation
