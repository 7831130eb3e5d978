#pragma once

// The arguments and results of the allocator's mutations.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "allot/core/ids.h"
#include "allot/core/resources/operation.h"
#include "allot/core/specs.h"

namespace allot {

// Identifies the framework and principal of a scheduler call.
struct Caller {
  FrameworkId framework;
  // The call is rejected if this is older than the framework's epoch. Zero skips the check.
  uint64_t epoch = 0;
  // If set and different from the framework's owner, the call does not count as framework activity.
  std::string principal;
  bool is_operator = false;
};

// Identifies a request for deduplication. Each field is a fingerprint.
struct RequestKey {
  uint64_t principal_fingerprint = 0;
  uint64_t id = 0;
  uint64_t content = 0;
};

struct MutationResult {
  // False if the call was a no-op, such as a retry or the removal of a nonexistent object.
  bool changed = false;
  // The object's version after the call. Zero if the object was removed, or if a dry run would have
  // created it.
  ObjectVersion object_version;
};

// An allocation that is already running on an agent that is being added.
struct AdoptedAllocation {
  FrameworkId framework;
  AllocationId id;
  std::optional<RolePath> role;  // Optional if the framework has exactly one role.
  Resources resources;
  Labels labels;
};

struct NewAgent {
  AgentProfile profile;
  // The agent's total, which may include revocable entries, dynamic reservations and volumes.
  Resources resources;
  // Adding an existing agent with a different boot id signals a restart.
  std::string boot_id;
  std::vector<AdoptedAllocation> allocations;
  // On a restart, drop the reservations and volumes that no longer fit.
  bool force = false;
  bool validate_only = false;
  // In all agent calls: the principal, if it represents the machine and is not an operator. Such a
  // principal cannot undo an operator's changes, and can use only a share of the ObjectLimits.
  std::string machine;
  bool must_be_new = false;
  // If positive, the maximum interval between heartbeats before the agent is unreachable.
  Duration heartbeat_timeout{};
  // If non-empty, the agent's resources are not granted. Ignored when a retry is compared with the
  // original request.
  std::string health_problem;
};

struct AgentUpdate {
  AgentId id;
  std::optional<Resources> declared;
  std::optional<Resources> revocable;
  std::optional<std::string> hostname;
  std::optional<Labels> attributes;
  std::optional<bool> active;
  ObjectVersion precondition;
  bool validate_only = false;
  std::string machine;
  std::optional<Duration> heartbeat_timeout;
  std::optional<std::string> health_problem;
  std::optional<std::vector<std::string>> runs_jobs_for;
};

struct AgentHeartbeat {
  AgentId id;
  std::string boot_id;           // If set, must match the agent's boot id.
  std::vector<Uid> allocations;  // The allocations that the machine reports as running.
  // When the server received the heartbeat; used if it is later than the allocator's time. The
  // node daemon starts the leases of its jobs before this time.
  Time received;
};

struct HeartbeatResult {
  std::vector<Uid> ended;  // The reported allocations that do not exist on the agent.
  Duration timeout{};
  Duration lost_after{};  // Zero means never.
};

struct AgentRemoval {
  AgentId id;
  bool force = false;  // Required if the agent has volumes.
  ObjectVersion precondition;
  bool validate_only = false;
  std::string machine;
  bool must_be_empty = false;
};

struct AgentDrain {
  AgentId id;
  bool cancel = false;
  // Defaults to Options::reclaim_grace. A repeated drain can only move the deadline earlier.
  std::optional<Duration> grace;
  ObjectVersion precondition;
  bool validate_only = false;
  std::string machine;
  // If in the future, the drain begins at this time, and `grace` is measured from it.
  std::optional<Time> start;
  std::string reason;  // If empty, the current drain's reason is retained.
};

// An operator's operations on unallocated resources. Conflicting offers are rescinded.
struct AgentConversion {
  AgentId id;
  std::vector<Operation> operations;
  std::string request_id;  // Optional.
  ObjectVersion precondition;
  bool validate_only = false;
  std::string principal;  // The caller, whose share of the idempotency cache the request uses.
};

struct NewFramework {
  FrameworkId id;
  FrameworkSpec spec;
  // The principal that adds the framework. Opaque to the core, and ignored when a retry is compared
  // with the original request.
  std::string owner;
  // The epoch to claim, even if the request is a retry.
  uint64_t epoch = 0;
  bool must_be_new = false;
};

// Claims the caller's epoch.
struct FrameworkUpdate {
  std::optional<std::set<RolePath>> roles;  // A dropped role keeps its allocations.
  std::optional<bool> revocable;
  std::optional<bool> shared;
  std::optional<std::set<std::string>> scarce;
  std::optional<std::vector<Quantities>> min_offer;
  std::optional<Constraints> constraints;
  std::optional<uint32_t> max_offers;
  std::optional<Duration> release_after;
  std::optional<Labels> labels;
  std::optional<std::string> owner;
  ObjectVersion precondition;
  std::optional<bool> only_calls_count;
  std::optional<bool> devices;
};

// Unset fields are unchanged. A role that is set to the default RoleConfig becomes unconfigured.
struct RoleUpdate {
  RolePath role;
  std::optional<double> weight;
  std::optional<Quantities> guarantee;
  std::optional<Limits> limit;
  std::optional<bool> lend;
  ObjectVersion precondition;
  std::optional<Duration> default_duration;
  std::optional<Duration> max_duration;
  bool must_be_new = false;  // Fail if the role is already configured.
};

struct SetRolesResult {
  std::vector<RolePath> changed;
  std::vector<Warning> warnings;
  size_t rescinded_offers = 0;  // Zero in a dry run.
};

struct NewAllocation {
  AllocationId id;
  // One offer, or several offers with the same agent and role whose resources are merged. Several
  // allocations can reference the same offer, unless it is a demand's unit.
  std::vector<OfferId> offers;
  // If unset, all remaining resources of `offers`.
  std::optional<Resources> resources;
  Labels labels;
  // Zero uses the demand's or role's duration. For a unit, must not exceed the demand's duration.
  Duration duration{};
};

struct AcceptRequest {
  std::vector<NewAllocation> allocations;
  // Additional offers to decline. Offers that have already ended are ignored.
  std::vector<OfferId> declined;
  // If positive, creates a filter for the returned resources.
  std::optional<Duration> refuse_for;
};

struct OfferDecline {
  OfferId offer;
  // If unset, Options::default_refusal with exponential backoff.
  std::optional<Duration> refuse_for;
  // Shown by Explain. At most kMaxDeclineReasonBytes.
  std::string reason;
};

inline constexpr size_t kMaxDeclineReasonBytes = 1'024;

// Applies `operations` and then returns `give_back`, atomically.
struct AllocationUpdate {
  AllocationId id;
  std::vector<Operation> operations;
  Resources give_back;  // Must not be the entire allocation; use Release for that.
  std::optional<Labels> labels;
  std::string request_id;  // Optional.
  ObjectVersion precondition;
  // The new end time, relative to the allocation's creation. Zero means no end time.
  std::optional<Duration> duration;
  // Extends the end time even if it conflicts with a maximum duration, planned start or drain.
  bool force = false;
};

struct AllocationRelease {
  AllocationId id;
  // If the uid differs, the intended allocation has already ended and the call is a no-op.
  ObjectVersion precondition;
  // Decrements the demand's count, because the work has finished.
  bool lower_count = false;
  // If set, an allocation with a higher uid has reused the id and is not released.
  Uid max_uid{};
  // The result of the finished work. Implies `lower_count`; `lower_count` alone implies exit code
  // 0.
  std::optional<RunOutcome> outcome;
  // Set if the caller represents this agent, in which case it can end only runs on that agent.
  AgentId agent;
};

// An operator's request to reclaim an allocation.
struct AllocationReclaim {
  FrameworkId framework;
  AllocationId id;
  // Defaults to Options::reclaim_grace. A repeated request can only move the deadline earlier.
  std::optional<Duration> grace;
  bool cancel = false;
  ObjectVersion precondition;
};

struct DemandUpdate {
  DemandId id;
  DemandSpec spec;
  ObjectVersion precondition;
  bool must_be_new = false;
  // If unset, the payload is unchanged, and the caller must be the payload's principal or an
  // operator. An empty string removes the payload.
  std::optional<std::string> payload;
  // Reject the update if the demand's gang would not fit on the empty cluster.
  bool must_be_feasible = false;
};

}  // namespace allot
