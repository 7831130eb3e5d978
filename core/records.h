#pragma once

// The durable state, as stored records. Offers and filters are not persisted.

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "allot/core/base/fingerprint.h"
#include "allot/core/history.h"
#include "allot/core/ids.h"
#include "allot/core/specs.h"
#include "allot/core/usage.h"

namespace allot {

// Exists only for a role with a non-default configuration.
struct RoleRecord {
  ObjectVersion object_version;
  RolePath role;
  RoleConfig config;

  friend bool operator==(const RoleRecord&, const RoleRecord&) = default;
};

struct FrameworkRecord {
  ObjectVersion object_version;
  FrameworkId id;
  FrameworkSpec spec;
  std::set<RolePath> suppressed;
  std::string owner;
  uint64_t epoch = 0;
  uint64_t request_fingerprint = 0;  // A fingerprint of the request that created the framework.

  friend bool operator==(const FrameworkRecord&, const FrameworkRecord&) = default;
};

// Records which changes the agent's own principal made; all other changes were made by an operator.
struct AgentHistory {
  // Fingerprints of the requests of earlier boots, oldest first.
  std::vector<uint64_t> previous_boot_fingerprints;
  std::string charged_principal;  // The NewAgent::machine principal that last set the resources.
  bool is_self_deactivated = false;
  bool is_self_drained = false;

  friend bool operator==(const AgentHistory&, const AgentHistory&) = default;
};

struct AgentRecord {
  ObjectVersion object_version;
  AgentProfile profile;
  std::string boot_id;
  bool active = true;
  std::optional<Time> drain_deadline;  // Set while the agent is draining or drained.
  uint64_t request_fingerprint = 0;
  AgentHistory history;
  std::optional<ScheduledDrain> scheduled_drain;  // Mutually exclusive with `drain_deadline`.
  std::string drain_reason;
  Duration heartbeat_timeout{};
  std::string health_problem;

  friend bool operator==(const AgentRecord&, const AgentRecord&) = default;
};

// Stored separately from AgentRecord because it can be large and rarely changes.
struct CapacityRecord {
  Uid agent{};
  Resources declared;
  Resources revocable;

  friend bool operator==(const CapacityRecord&, const CapacityRecord&) = default;
};

// An agent's total of one converted kind: a dynamic reservation, or a volume (unique per agent).
// The agent's total is its capacity with these conversions applied.
struct ConvertedRecord {
  Uid agent{};
  Resource resource;

  friend bool operator==(const ConvertedRecord&, const ConvertedRecord&) = default;
};

struct ConvertedKey {
  Uid agent{};
  Kind kind;
};

// The state of a demand that is waiting for its next gang.
struct PendingState {
  ArrivalSequence arrival_sequence{};  // Zero in records of format 1.
  Time since;
  // True if resources that the demand could have used were granted to a lower-ranked demand.
  bool is_bypassed = false;
  // `stall_count` is the number of times that the demand's hold was released for lack of progress.
  // `hold_suspended_until` is the earliest time of its next hold.
  uint32_t stall_count = 0;
  Time hold_suspended_until;
  Time first_waiting_since;  // Unlike `since`, not reset when a gang is granted and more are
                             // waiting.

  friend bool operator==(const PendingState&, const PendingState&) = default;
};

struct HoldRecord {
  struct AgentAssignment {
    Uid agent{};
    uint32_t units = 0;
    uint32_t part = 0;

    friend bool operator==(const AgentAssignment&, const AgentAssignment&) = default;
  };

  ArrivalSequence arrival_sequence{};
  std::vector<AgentAssignment> agent_assignments;
  // For a claim, the resource names with an unmet guarantee. Empty for any other hold.
  std::vector<std::string> owed_names;
  // If true, the hold's accumulated resources do not count toward the capacity that other roles
  // must leave free for guarantees.
  bool keeps_headroom = false;
  // The times at which the hold was last planned, last changed agents, and last made progress.
  Time planned;
  Time moved;
  Time last_progress_at;
  std::optional<Time> start;  // The planned start time; set only for a backfill hold.

  friend bool operator==(const HoldRecord&, const HoldRecord&) = default;
};

// The dependency and completion state of a run-once demand.
struct JobStatus {
  // One element per dependency: the uid of that demand while the dependency is unresolved,
  // otherwise zero.
  std::vector<Uid> awaited_dependencies;
  DemandId failed_dependency;
  std::optional<Time> finished;
  std::optional<Time> cancelled;

  friend bool operator==(const JobStatus&, const JobStatus&) = default;
};

struct DemandRecord {
  ObjectVersion object_version;
  Uid framework{};
  DemandId id;
  DemandSpec spec;
  PendingState pending_state;
  std::vector<GangMember> vacancies;  // The members to be replaced, in order.
  std::optional<HoldRecord> hold;
  std::vector<uint32_t> finished;  // The indexes of an elastic gang's finished members.
  JobStatus job_status;

  friend bool operator==(const DemandRecord&, const DemandRecord&) = default;
};

// Runs and payloads are stored separately from their demand, whose record would otherwise be large
// and frequently rewritten.
struct RunRecord {
  Uid demand{};
  Run run;

  friend bool operator==(const RunRecord&, const RunRecord&) = default;
};

struct RunKey {
  Uid demand{};
  uint32_t index = 0;

  friend auto operator<=>(const RunKey&, const RunKey&) = default;
};

struct PayloadRecord {
  Uid demand{};
  Payload payload;

  friend bool operator==(const PayloadRecord&, const PayloadRecord&) = default;
};

struct AllocationRecord {
  ObjectVersion object_version;
  Uid framework{};
  Uid agent{};
  AllocationId id;
  RolePath role;
  Resources resources;
  Labels labels;
  DemandId demand;  // Empty for an open offer. The demand may have been removed.
  Time created;
  std::optional<Notice> notice;
  uint64_t request_fingerprint = 0;
  GangMember member;
  // True if another gang member was released under a guarantee notice, so this allocation's notice
  // cannot be withdrawn.
  bool notice_is_final = false;
  // If granted through a claim, the resource names whose guarantee was unmet.
  std::vector<std::string> claimed_resource_names;
  std::optional<Time> end;
  MemberDetails member_details;
  RunTry run;
  // A notice requested by an operator or caused by a broken gang. It is the effective notice unless
  // another has an earlier deadline.
  std::optional<Notice> requested_notice;
  Duration wait_time{};  // Measured from the demand's PendingState::first_waiting_since.

  friend bool operator==(const AllocationRecord&, const AllocationRecord&) = default;
};

enum class IdempotencyKey : uint64_t {};

// Returns the key for a request whose id is scoped to one agent or allocation, and not to a
// principal. `request_id` is a fingerprint.
inline IdempotencyKey MakeObjectRequestKey(Uid object, uint64_t request_id) {
  return IdempotencyKey{
      Fingerprint().Add("object").Add(static_cast<uint64_t>(object)).Add(request_id).value()};
}

// An expiring record of an applied request, or of the epoch of a framework that timed out.
struct IdempotencyRecord {
  IdempotencyKey key{};
  uint64_t principal_fingerprint = 0;  // A fingerprint of the principal.
  Time expires;  // Zero in a record migrated from an earlier release, until Resume() sets it.
  uint64_t value = 0;
  ObjectVersion object_version;

  friend bool operator==(const IdempotencyRecord&, const IdempotencyRecord&) = default;
};

// Identifies a role's subtree, the group of frameworks directly under the role, or one of those
// frameworks.
struct DecayedUsageKey {
  enum class Scope : uint8_t { kSubtree, kOwnGroup, kFramework };

  RolePath role;
  Scope scope = Scope::kSubtree;
  FrameworkId framework;

  friend auto operator<=>(const DecayedUsageKey&, const DecayedUsageKey&) = default;
};

// The exponentially decayed allocation of the node that `key` identifies, at time `as_of`. The
// node's allocation has been constant since then.
struct DecayedUsageRecord {
  DecayedUsageKey key;
  Time as_of;
  std::vector<std::pair<std::string, double>> thousandths;

  friend bool operator==(const DecayedUsageRecord&, const DecayedUsageRecord&) = default;
};

struct UsageKey {
  Day day;
  Account account;

  friend auto operator<=>(const UsageKey&, const UsageKey&) = default;
};

struct UsageRecord {
  UsageKey key;
  ResourceTime used;

  friend bool operator==(const UsageRecord&, const UsageRecord&) = default;
};

// An open usage interval: the account's allocations have been constant since `since`, and that
// usage is not yet in a UsageRecord.
struct OpenUsageRecord {
  Account account;
  Time since;

  friend bool operator==(const OpenUsageRecord&, const OpenUsageRecord&) = default;
};

// History entries are numbered from 1, in order of end time.
enum class HistoryEntryNumber : uint64_t {};

// An immutable chunk of consecutive entries, shared by pointer to avoid copying.
struct HistoryRecord {
  HistoryEntryNumber first{};
  std::shared_ptr<const std::vector<HistoryEntry>> entries;
};

// Records to write and to delete; no key appears in both. A record's key is its uid. A capacity
// record uses its agent's uid and is deleted with the agent. Records refer only to record types
// listed earlier, so a store can be loaded incrementally in this order.
struct Changes {
  std::vector<RoleRecord> roles;
  std::vector<FrameworkRecord> frameworks;
  std::vector<AgentRecord> agents;
  std::vector<CapacityRecord> capacities;
  std::vector<ConvertedRecord> converted;
  std::vector<DemandRecord> demands;
  std::vector<AllocationRecord> allocations;
  std::vector<IdempotencyRecord> idempotency_records;
  std::vector<RunRecord> runs;
  std::vector<PayloadRecord> payloads;
  std::vector<DecayedUsageRecord> decayed_usage;
  std::vector<UsageRecord> usage;
  std::vector<OpenUsageRecord> open_usage;
  std::vector<HistoryRecord> history;

  // These may name records that were never written.
  std::vector<Uid> removed_roles;
  std::vector<Uid> removed_frameworks;
  std::vector<Uid> removed_agents;
  std::vector<ConvertedKey> removed_converted;
  std::vector<Uid> removed_demands;
  std::vector<Uid> removed_allocations;
  std::vector<IdempotencyKey> removed_idempotency_records;
  std::vector<RunKey> removed_runs;  // Removed only together with their demand.
  std::vector<Uid> removed_payloads;
  std::vector<DecayedUsageKey> removed_decayed_usage;
  std::vector<UsageKey> removed_usage;
  std::vector<Account> removed_open_usage;
  std::vector<HistoryEntryNumber> removed_history;

  // The highest uid assigned so far; store it with the records. ApplyChanges() never decreases it.
  Uid last_uid{};

  // Returns true if there is nothing to write or delete. Idempotency records are only emitted
  // together with other records.
  bool empty() const;
};

}  // namespace allot
