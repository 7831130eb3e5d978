#pragma once

// The named predicates (the API's checks) that decide what an open framework role is offered on an
// agent. The cycle and Explain evaluate the same list, so they cannot disagree.
//
// To add a predicate, add an entry to kOfferPredicates in offer_predicates.cc.

#include <cstdint>
#include <optional>
#include <string>

#include "allot/core/offers/demand_scheduler_interface.h"
#include "allot/core/state/cluster_state.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// The state of evaluating one framework role on one agent. The predicates build `grant`
// incrementally.
struct OfferFilterContext {
  const ClusterState& state;
  const FrameworkRole& framework_role;
  const Agent& agent;
  AllocationPass pass = AllocationPass::kEveryone;
  uint64_t cycle = 0;
  const HeldCapacity* held_capacity = nullptr;  // Null if there are no holds.

  ResourceSlices grant;
  // True if quota trimming affected a mount disk or device, so that less headroom could yield a
  // grant that is not a subset of this one.
  bool trimmed_indivisible = false;

  // Set by a failing predicate. Explain groups the agents that have the same predicate and cause.
  struct Cause {
    const void* subject = nullptr;
    std::optional<NameId> name;

    friend bool operator==(const Cause&, const Cause&) = default;
  } cause;
};

// The predicate whose failure Explain attributes to a role's limit.
struct QuotaPredicate {
  static constexpr const char* kName = "quota";
};

struct PredicateFailure {
  const char* name = nullptr;
  // Completes a sentence that starts with "N agents". Takes the context in which the predicate
  // failed.
  std::string (*describe)(const OfferFilterContext&) = nullptr;
};

// Both functions evaluate the predicates in order, and stop at the first failure.
struct OfferPredicates {
  static bool EvaluateAllPredicates(OfferFilterContext& context);
  static std::optional<PredicateFailure> FindFirstFailure(OfferFilterContext& context);
};

// Returns true if `amounts` covers one of `alternatives`, or if `alternatives` is empty.
bool SatisfiesMinOffer(const std::vector<MinOffer>& alternatives,
                       const ResourceQuantities& amounts);

}  // namespace allot::core
