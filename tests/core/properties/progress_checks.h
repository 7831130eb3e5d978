#pragma once

// Checks of scheduling progress, starting from an idle allocator. Each throws if its property is
// violated.

#include "absl/functional/function_ref.h"

#include "allot/core/allocator.h"

namespace allot::reference {

// Property 3: releases every allocation of `allocator` that has a notice, and requires that each
// claimant then starts. `run_until_idle` runs cycles until there is no work, and returns the events
// since the releases. Returns the number of claimants checked.
int RequireClaimantsStart(Allocator& allocator, Time now,
                          absl::FunctionRef<EventList()> run_until_idle);

// Returns whether `events` preempt an allocation with a uid above `last_existing_uid`. `events`
// must come from consecutive cycles with no other call in between.
bool HasImmediatePreemption(const EventList& events, Uid last_existing_uid);

}  // namespace allot::reference
