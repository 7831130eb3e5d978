#pragma once

// Brute-force checks of the scheduling properties that can be evaluated on a single state.
// Properties are numbered as in docs/demands.md. Each check requires that the allocator has no
// pending work, and throws if its property is violated.

#include <stdexcept>
#include <string>
#include <vector>

#include "allot/core/allocator.h"
#include "allot/tests/core/reference/model.h"

namespace allot::reference {

// Property 1: no waiting gang fits the free resources, and Explain predicts no grant.
void RequireWorkConserving(const ModelState& state, const Allocator& allocator);
// Property 1: a waiting gang that fits without violating unlent guarantees is blocked only by a
// hold, which Explain names. Returns the number of such gangs.
int RequireBlockingHoldsAreNamed(const ModelState& state, const Allocator& allocator);
// Returns whether the next gang of `demand` fits the free resources, within quota and excluding
// what other demands' holds reserve.
bool CanFitNow(const ModelState& state, const Demand& demand);

// Checks that each gang is within one domain of its required topology level. Returns the number of
// gangs that require a level.
int RequireGangsInOneDomain(const ModelState& state);

// Property 2: returns the demands that have a gang covered by an unmet guarantee and without a
// claim, although a valid set of victims exists.
std::vector<std::string> FindMissedClaims(const ModelState& state);
// Property 3: every victim is necessary and uses borrowed resources, and no gang is preempted
// partially.
void RequireMinimalAtomicReclaim(const ModelState& state);

// Property 6: an infeasible demand has no hold, and its state and explanation report it as
// infeasible. The check of property 1 verifies that the demand revokes no lent quota and delays no
// other demand.
void RequireInfeasibleDemandsHaveNoEffect(const ModelState& state, const Allocator& allocator);

// Checks that some gang has a planned start if any would fit after time-limited work ends, and that
// the planned start is that gang's earliest. Returns whether there was a planned start to check.
bool RequireEarliestStart(const ModelState& state);

inline void RequireTrue(bool condition, const std::string& message) {
  if (!condition) throw std::runtime_error(message);
}

// Returns the quota headroom of `demand`, minus what other demands' holds may reserve under a
// shared quota. Claims and planned starts are subtracted only if `include_claims` is true.
Limits ComputeHeadroomExcludingHolds(const ModelState& state, const Demand& demand,
                                     bool include_claims = false);

}  // namespace allot::reference
