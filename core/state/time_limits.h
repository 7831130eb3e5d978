#pragma once

// Allocation durations and end times.

#include <optional>

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Returns the role with the smallest maximum duration among `role` and its ancestors, or null if
// none sets one.
const Role* FindDurationLimitingRole(const Role& role);

// Returns `requested`, or the nearest default duration if `requested` is zero, capped at the
// maximum duration of `role` and its ancestors. A zero result means no end time.
Duration ComputeEffectiveDuration(const Role& role, Duration requested);

inline Time ComputeEndTime(Time start, Duration duration) {
  return duration == Duration::zero() ? kNever : start + duration;
}

inline std::optional<Time> ToOptionalTime(Time time) {
  return time == kNever ? std::nullopt : std::optional(time);
}

}  // namespace allot::core
