#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "allot/core/config/options.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// The hold of a demand whose wait exceeds `hold_after` (if bypassed) or `max_wait`. The hold has no
// agents while it accumulates only quota.
struct StarvationHold {
  // Returns the time at which the hold is next replanned.
  Time GetExpiry(const Options& options) const {
    return options.hold_timeout == Duration::zero() ? kNever : planned_at + options.hold_timeout;
  }

  // See HoldRecord for these four fields.
  bool keeps_headroom = false;
  Time planned_at;
  Time moved_at;
  Time last_progress_at;
  bool needs_replan = false;  // Another holder was granted resources on this hold's agents.

  friend bool operator==(const StarvationHold&, const StarvationHold&) = default;
};

// A backfill reservation. Other demands may use its agents for work that ends by `time`.
struct PlannedStart {
  Time time;

  friend bool operator==(const PlannedStart&, const PlannedStart&) = default;
};

// Reserves the resources that are being reclaimed for a guarantee. It may cover several gangs.
struct Claim {
  std::vector<NameId> owed_names;  // The resource names whose guarantee is unmet.

  friend bool operator==(const Claim&, const Claim&) = default;
};

// Withholds resources for one demand as they become free.
struct Hold {
  struct AgentAssignment {
    // The sort key of `agent_assignments`.
    std::pair<Uid, uint32_t> GetSortKey() const { return {agent->object_version.uid, part}; }

    Agent* agent = nullptr;
    uint32_t unit_count = 0;
    uint32_t part = 0;

    friend bool operator==(const AgentAssignment&, const AgentAssignment&) = default;
  };

  template <typename Kind>
  bool Is() const {
    return std::holds_alternative<Kind>(kind);
  }
  std::optional<Time> GetPlannedStartTime() const {
    return Is<PlannedStart>() ? std::optional(std::get<PlannedStart>(kind).time) : std::nullopt;
  }
  uint32_t CountUnits() const {
    uint32_t sum = 0;
    for (const AgentAssignment& agent_assignment : agent_assignments)
      sum += agent_assignment.unit_count;
    return sum;
  }

  ArrivalSequence arrival_sequence{};
  std::vector<AgentAssignment> agent_assignments;
  std::variant<StarvationHold, PlannedStart, Claim> kind;

  friend bool operator==(const Hold&, const Hold&) = default;
};

}  // namespace allot::core
