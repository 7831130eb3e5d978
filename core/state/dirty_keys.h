#pragma once

#include <vector>

#include "allot/core/records.h"

namespace allot::core {

// The keys of the records changed since the last TakeChanges(), which reads their current values.
struct DirtyKeys {
  // Retains the vectors' capacity.
  void clear() {
    converted.clear();
    runs.clear();
    for (auto* uids :
         {&roles, &frameworks, &agents, &capacities, &demands, &allocations, &payloads})
      uids->clear();
  }

  std::vector<Uid> roles;
  std::vector<Uid> frameworks;
  std::vector<Uid> agents;
  std::vector<Uid> capacities;
  std::vector<ConvertedKey> converted;
  std::vector<Uid> demands;
  std::vector<Uid> allocations;
  std::vector<RunKey> runs;
  std::vector<Uid> payloads;  // Demand uids.
};

}  // namespace allot::core
