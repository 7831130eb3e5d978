#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <variant>

#include "allot/core/ids.h"
#include "allot/core/views.h"

namespace allot {

struct Offered {
  OfferView offer;
};

// An offer ended before its framework answered it.
struct Rescinded {
  enum class Cause : uint8_t {
    kExpired,
    kAgentChanged,
    kAgentRemoved,
    kQuotaChanged,
    kFrameworkChanged,
    kDemandChanged,
    kGangEnded,  // Another offer of its gang ended.
    kReclaimed,
  };

  OfferId offer;
  Cause cause = Cause::kExpired;
};

// An allocation created without an Accept call: an auto-accepted unit or an adopted allocation.
struct Allocated {
  AllocationView allocation;
};

// An allocation ended. Also sent for a release, because an operator may have requested it.
struct Lost {
  enum class Cause : uint8_t {
    kReleased,
    kAgentRemoved,
    kAgentRestarted,
    kFrameworkRemoved,
    kAgentLost
  };

  AllocationId allocation;
  Uid uid{};
  Cause cause = Cause::kReleased;
  std::optional<RunOutcome> outcome;
};

// A notice was sent, or its cause or deadline changed.
struct Reclaim {
  AllocationId allocation;
  Uid uid{};
  Notice notice;
};

struct Withdrawn {
  AllocationId allocation;
  Uid uid{};
};

// The next three events are sent only to frameworks that subscribed to all events.

// Accept created an allocation, a call modified it, or its agent became unreachable or reachable.
struct AllocationSet {
  AllocationView allocation;
};

// A demand was created, or its spec, units, runs or hold changed.
struct DemandSet {
  std::shared_ptr<const DemandView> demand;  // A pointer, to keep sizeof(Event) small.
};

struct DemandRemoved {
  DemandId demand;
  Uid uid{};
};

// The framework's last event.
struct FrameworkRemoved {};

struct Event {
  Uid framework{};
  std::variant<Offered, Rescinded, Allocated, Lost, Reclaim, Withdrawn, AllocationSet, DemandSet,
               DemandRemoved, FrameworkRemoved>
      payload;
};

// A deque avoids reallocation: events are large, and one cycle can emit an unbounded number.
using EventList = std::deque<Event>;

}  // namespace allot
