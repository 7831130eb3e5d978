#pragma once

// Conversion, formatting and comparison of model state. The Require*() functions throw if the
// allocator and the model differ.

#include <string>

#include "allot/core/allocator.h"
#include "allot/tests/core/reference/model.h"

namespace allot::reference {

Grant ToGrant(const OfferView& offer);
Grant ToGrant(const AllocationView& allocation);
// Returns "FRAMEWORK/DEMAND".
std::string FormatDemandName(const Demand& demand);
std::string FormatGrant(const Grant& grant);
std::string FormatState(const ModelState& state);

// Compares offers, allocations, runs, each agent's total and free resources, consumed quota, and
// the ranking.
void RequireSameState(const ModelState& model, Allocator& allocator);

// Compares Explain's prediction for each framework role with the model's. Returns whether Explain
// predicts any grant.
bool RequireSamePredictions(const ModelState& model, const Allocator& allocator);

}  // namespace allot::reference
