#pragma once

// Records of ended allocations and runs.

#include <cstdint>
#include <optional>
#include <string>

#include "allot/core/ids.h"
#include "allot/core/specs.h"

namespace allot {

enum class Ending : uint8_t {
  kReleased,  // Released without an outcome.
  kSucceeded,
  kFailed,
  kTimedOut,
  kReclaimed,
  kCancelled,
  kLost,  // Lost with its agent.
  kDependencyFailed,
};

// One ended allocation, or the runs of a run-once demand that were abandoned before they started.
struct HistoryEntry {
  bool HasStarted() const { return !agent.empty(); }

  Uid uid{};  // The allocation's uid, or the demand's for unstarted runs.
  FrameworkId framework;
  AllocationId id;
  DemandId demand;
  // The values of the `name` and `array` labels.
  std::string name;
  std::string array;
  std::string user;
  RolePath role;
  AgentId agent;
  Resources resources;  // The resources held when the allocation ended.
  Uid gang{};
  RunTry run;
  uint32_t unstarted_runs = 0;

  Duration wait_time{};
  Duration run_time{};
  Duration limit{};  // Zero if there was no end time.
  Time ended;
  Ending ending = Ending::kReleased;
  std::optional<RunOutcome> outcome;

  friend bool operator==(const HistoryEntry&, const HistoryEntry&) = default;
};

struct HistoryFilter {
  FrameworkId framework;
  DemandId demand;
  AgentId agent;
  std::optional<RolePath> role;  // Matches this role and its descendants.
  std::optional<std::string> user;
  // Matches end times in [from, before).
  Time from = Time::min();
  Time before = Time::max();
};

}  // namespace allot
