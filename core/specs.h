#pragma once

// Caller-provided specifications of roles, agents, frameworks and demands.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "allot/core/ids.h"
#include "allot/core/resources/resources.h"

namespace allot {

// A test of one attribute, or of `hostname`.
struct AttributeTest {
  enum class Op : uint8_t { kExists, kAbsent, kEquals, kNotEquals, kMatches, kNotMatches };

  std::string attribute;
  Op op = Op::kExists;
  std::string value;

  friend bool operator==(const AttributeTest&, const AttributeTest&) = default;
};

// An agent must pass all the tests of any one group. With no groups, every agent passes.
using Constraints = std::vector<std::vector<AttributeTest>>;

struct RoleConfig {
  double weight = 1;
  Quantities guarantee;
  Limits limit;
  // If true, the effective guarantee is capped at the role's consumption plus the amount that its
  // waiting demands request.
  bool lend = false;
  // The default and maximum allocation durations in the role's subtree. Zero means unset.
  Duration default_duration{};
  Duration max_duration{};

  friend bool operator==(const RoleConfig&, const RoleConfig&) = default;
};

// The agent metadata that is sent to a scheduler with an offer.
struct AgentProfile {
  AgentId id;
  std::string hostname;  // Defaults to `id`.
  Labels attributes;
  // Computed by the allocator: the agent's value for each topology level, up to the first missing
  // level.
  std::vector<std::string> domain;
  // Principal names, or "*" for any principal; sorted by the allocator. Each is visible to
  // constraints as an attribute.
  std::vector<std::string> runs_jobs_for;

  friend bool operator==(const AgentProfile& a, const AgentProfile& b) {
    return a.id == b.id && a.hostname == b.hostname && a.attributes == b.attributes &&
           a.runs_jobs_for == b.runs_jobs_for;
  }
};

struct FrameworkSpec {
  std::set<RolePath> roles;
  // If true, the framework is offered only the units of its demands. Immutable.
  bool on_demand = false;
  bool revocable = false;
  bool shared = false;
  // The scarce resource names that the framework opts in to.
  std::set<std::string> scarce;
  // If empty, the server's default applies. A single empty alternative disables the minimum.
  std::vector<Quantities> min_offer;
  // Also apply to the framework's demands.
  Constraints constraints;
  uint32_t max_offers = 0;   // Zero uses the server's limit.
  Duration release_after{};  // Zero means never.
  Labels labels;
  // If true, an open stream or poll does not count as framework activity.
  bool only_calls_count = false;
  bool devices = false;  // Whether open offers may include devices.

  friend bool operator==(const FrameworkSpec&, const FrameworkSpec&) = default;
};

enum class Placement : uint8_t { kPack, kSpread };

// A set of identical units within a gang.
struct PartSpec {
  std::string name;
  Resources unit;
  uint32_t count = 1;
  Constraints constraints;  // In addition to the demand's constraints.

  friend bool operator==(const PartSpec&, const PartSpec&) = default;
};

// A dependency on a run-once demand of the same framework.
struct Dependency {
  DemandId demand;
  bool any_end = false;  // If false, `demand` must succeed.

  friend bool operator==(const Dependency&, const Dependency&) = default;
};

// Each gang of the demand is a run, which is retried until it has an outcome or reaches
// `max_tries`.
struct RunOnce {
  static constexpr uint32_t kDefaultTries = 5;

  uint32_t max_running = 0;  // Zero means unlimited.
  uint32_t max_tries = kDefaultTries;
  std::vector<Dependency> after;
  // Preempted tries do not count towards `max_tries`.
  bool exempts_preempted_tries = false;

  friend bool operator==(const RunOnce&, const RunOnce&) = default;
};

struct DemandSpec {
  bool IsElastic() const { return grow_step > 0; }
  uint32_t GetRunCount() const { return once ? count / gang : 0; }

  RolePath role;
  // A plain scalar entry requests that amount (or number of items) of the resource name from any
  // source available to the role. Any other entry, such as a volume or `ports:[80]`, requests
  // exactly that resource.
  Resources unit;
  // The number of units to hold concurrently; with `once`, the total number of units.
  uint32_t count = 1;
  // The gang size: units are granted atomically in groups of this many.
  uint32_t gang = 1;
  // The framework's demands in `role` are ordered by descending priority, then by age. Within a
  // role, reclaim preempts lower priorities first.
  int32_t priority = 0;
  Constraints constraints;
  // If set, units are placed only on this agent.
  AgentId agent;
  Placement placement = Placement::kPack;
  // With kSpread, the attribute to spread over. If empty, units are spread over agents.
  std::string spread_over;
  bool revocable = false;
  bool auto_accept = false;
  // Labels of the allocations that `auto_accept` creates.
  Labels labels;
  // The maximum run time of a unit. Zero uses the role's configuration.
  Duration duration{};
  // Alternative to `unit`. The part counts sum to `gang`.
  std::vector<PartSpec> parts;
  // If positive, the demand is one elastic gang that starts with `gang` units and grows to `count`
  // in steps of this size. With `parts`, the last part grows.
  uint32_t grow_step = 0;
  // Topology levels: each gang is required (`within`) or preferred (`prefer_within`) to be placed
  // in a single domain of the level.
  std::string within;
  std::string prefer_within;
  std::optional<RunOnce> once;
  // No two units of a gang share an agent. Only for a run-once demand with no parts.
  bool one_per_agent = false;

  friend bool operator==(const DemandSpec&, const DemandSpec&) = default;
};

// Additional member fields for a gang that has parts or is elastic.
struct MemberDetails {
  std::string part;
  uint32_t part_index = 0;
  uint32_t growth_step = 0;  // Zero for members of the initial gang.

  friend bool operator==(const MemberDetails&, const MemberDetails&) = default;
};

// Opaque data attached to a demand for the processes that run it. The allocator never interprets
// it.
struct Payload {
  std::string data;
  std::string principal;  // The principal that set the payload.

  friend bool operator==(const Payload&, const Payload&) = default;
};

// Identifies the run and try that a unit belongs to.
struct RunTry {
  uint32_t index = 0;
  uint32_t try_number = 0;  // Starts at 1. Zero for a unit outside any run.

  friend bool operator==(const RunTry&, const RunTry&) = default;
};

// The exit status of finished work.
struct RunOutcome {
  int32_t exit_code = 0;
  std::string message;

  friend bool operator==(const RunOutcome&, const RunOutcome&) = default;
};

// A run that has been started, and its latest try.
struct Run {
  enum class State : uint8_t { kPending, kRunning, kSucceeded, kFailed, kLost, kCancelled };

  uint32_t index = 0;
  State state = State::kPending;
  uint32_t tries = 0;
  // While a gang is running, these two fields aggregate the members that have already ended.
  std::optional<RunOutcome> outcome;
  bool lost_a_member = false;
  AgentId agent;
  Time start;
  std::optional<Time> end;
  // The number of tries that received a notice for which IsPreemption() is true, and whether the
  // latest try did.
  uint32_t preempted_tries = 0;
  bool is_preempted = false;

  friend bool operator==(const Run&, const Run&) = default;
};

// Reports a setting that is valid but may be unintended.
struct Warning {
  enum class Kind : uint8_t { kShortfall, kQuotaWithoutEffect, kUnknownResource };

  Kind kind = Kind::kShortfall;
  std::string resource;
  std::string message;

  friend bool operator==(const Warning&, const Warning&) = default;
};

// A drain with a future start time.
struct ScheduledDrain {
  Time start;
  std::optional<Duration> grace;  // As in AgentDrain.

  friend bool operator==(const ScheduledDrain&, const ScheduledDrain&) = default;
};

// A request to the owner of an allocation to release it by `deadline`.
struct Notice {
  enum class Cause : uint8_t {
    kGuarantee,
    kDeficit,
    kDrain,
    kTimeLimit,
    kOperator,
    kGangBroken,
    kCancelled
  };

  Cause cause = Cause::kGuarantee;
  Time deadline;

  friend bool operator==(const Notice&, const Notice&) = default;
};

// Returns whether `notice` reclaims resources for a cause external to the allocation's own work.
inline bool IsPreemption(const Notice& notice) {
  using enum Notice::Cause;
  return notice.cause == kGuarantee || notice.cause == kDeficit || notice.cause == kDrain ||
         notice.cause == kOperator;
}

}  // namespace allot
