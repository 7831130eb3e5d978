#pragma once

#include <cstdint>

namespace allot::reference {

enum class Workload : uint8_t {
  kOffers,          // Open frameworks: weights, reservations, volumes, revocable, constraints.
  kOffersAndQuota,  // kOffers, plus guarantees and limits at every depth.
  kUnits,           // Demands, with reservations and quota.
  kGangs,           // kUnits, plus gangs.
  kMixed,           // kGangs, plus open frameworks.
  kHardware,        // kMixed, plus racks, devices, models, parts and elastic gangs.
  kRuns,            // kHardware, plus run-once demands.
};

// Counts the situations that a comparison reached, so that a test can assert that it did not pass
// vacuously.
struct Coverage {
  int grants = 0;
  int operations = 0;
  int rejections = 0;
  int rescinds = 0;
  int cycles = 0;
  int runs_retried = 0;
  int runs_with_dependencies = 0;
  int ambiguous_cycles = 0;  // Comparisons that stopped at a cycle with several valid outcomes.
};

// Makes the same seeded calls on an allocator and on the model, and compares their state after each
// call. Even seeds enable `usage_half_life`. Throws at the first difference, with a log of the
// calls.
void CompareWithModel(Workload workload, uint64_t seed, int steps, Coverage& coverage);

}  // namespace allot::reference
