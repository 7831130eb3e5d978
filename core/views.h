#pragma once

// Query results. All are immutable snapshots or copies, and are safe to pass to another thread.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "allot/core/ids.h"
#include "allot/core/specs.h"

namespace allot {

// Quantities, split into non-revocable and revocable.
struct Amounts {
  Quantities regular;
  Quantities revocable;

  friend bool operator==(const Amounts&, const Amounts&) = default;
};

struct OfferView {
  OfferId id;
  FrameworkId framework;
  RolePath role;
  std::shared_ptr<const AgentProfile> agent;
  Resources resources;
  std::optional<Time> expires;
  // For a unit: its demand and, if it belongs to a gang, the gang's first offer and size.
  DemandId demand;
  std::optional<OfferId> gang;
  uint32_t gang_size = 0;
  GangMember member;
  MemberDetails member_details;
  RunTry run;
};

struct AllocationView {
  ObjectVersion object_version;
  FrameworkId framework;
  AllocationId id;
  RolePath role;
  std::shared_ptr<const AgentProfile> agent;
  Resources resources;
  Labels labels;
  DemandId demand;
  Time created;
  std::optional<Notice> notice;
  GangMember member;
  std::optional<Time> end;
  MemberDetails member_details;
  RunTry run;
  bool agent_unreachable = false;
};

enum class DrainState : uint8_t { kNone, kDraining, kDrained };

struct AgentView {
  ObjectVersion object_version;
  std::shared_ptr<const AgentProfile> profile;
  std::string boot_id;
  bool active = true;
  DrainState drain = DrainState::kNone;
  std::optional<Time> drain_deadline;
  // free + offered + allocated = total + deficit, except that a shared volume is always free, and
  // is listed once as offered or allocated if any offer or allocation has it.
  Resources total;
  Resources free;
  Resources offered;
  Resources allocated;
  Resources deficit;
  size_t offer_count = 0;
  size_t allocation_count = 0;
  std::optional<Time> drain_start_time;  // The start time of a scheduled drain.
  std::string drain_reason;
  Duration heartbeat_timeout{};
  std::optional<Time> silent_since;  // Set while the agent is unreachable.
  std::string health_problem;
};

struct FrameworkRoleView {
  RolePath role;
  bool subscribed = true;  // False for a dropped role that still has allocations.
  bool suppressed = false;
  std::optional<Time> backed_off_until;
  double share = 0;
  Amounts offered;
  Amounts allocated;

  friend bool operator==(const FrameworkRoleView&, const FrameworkRoleView&) = default;
};

struct FrameworkView {
  ObjectVersion object_version;
  FrameworkId id;
  FrameworkSpec spec;
  std::string owner;
  uint64_t epoch = 0;
  bool active = true;      // False after an offer expired while the framework showed no activity.
  bool listening = false;  // Whether the framework has read events since the server started.
  std::vector<FrameworkRoleView> roles;
  Amounts offered;
  Amounts allocated;
  size_t offer_count = 0;
  size_t allocation_count = 0;
  size_t demand_count = 0;
  size_t filter_count = 0;

  friend bool operator==(const FrameworkView&, const FrameworkView&) = default;
};

// The resources offered and allocated to a framework on one agent.
struct HoldingView {
  AgentId agent;
  Resources offered;
  Resources allocated;
};

struct VolumesView {
  std::shared_ptr<const AgentProfile> agent;
  Resources volumes;
  Resources allocated;
};

// Why a demand's next gang has not been granted.
enum class DemandState : uint8_t {
  kSatisfied,            // No units are waiting.
  kWaitingForCapacity,   // Also for a gang that fits, until the next cycle.
  kWaitingForQuota,      // Blocked by a limit, or by capacity withheld for guarantees.
  kBehindHold,           // Would fit without the holds of other demands.
  kInfeasible,           // Would not fit on the empty cluster.
  kWaitingForFramework,  // The framework is not eligible for grants.
  // Only for run-once demands.
  kWaitingForDependency,
  kSucceeded,
  kFailed,
  kCancelled,
};

// The quantities that waiting units request, by pending reason. `capacity` includes everything that
// additional agents would unblock, including units blocked by capacity withheld for guarantees.
// `hold` is capped at the free amount.
struct WaitingQuantities {
  Quantities capacity;
  Quantities quota;
  Quantities hold;
  Quantities infeasible;
  Quantities framework;

  friend bool operator==(const WaitingQuantities&, const WaitingQuantities&) = default;
};

// Amounts cover the role's subtree.
struct RoleView {
  ObjectVersion object_version;  // Zero unless the role is configured.
  RolePath role;
  RoleConfig config;
  // The largest fraction of any resource that the role holds, before division by its weight.
  double dominant_share = 0;
  std::string dominant_resource;
  Amounts offered;
  Amounts allocated;
  Quantities reserved;
  Quantities consumed;
  // The unconsumed part of the guarantee, whether or not it is lent.
  Quantities shortfall;
  // The quantities requested by waiting units.
  Quantities waiting;
  size_t framework_count = 0;  // Excludes descendant roles.
  WaitingQuantities waiting_for;
  // The default and maximum durations, including the settings inherited from ancestors.
  Duration effective_default_duration{};
  Duration effective_max_duration{};
  // Set if Options::usage_half_life is set: the dominant share of the role's decayed usage.
  std::optional<double> average_share;

  friend bool operator==(const RoleView&, const RoleView&) = default;
};

// Resources that are set aside for a demand as they are released.
struct HoldView {
  bool for_guarantee = false;   // If false, the hold is for a planned start or prevents starvation.
  std::vector<AgentId> agents;  // Empty while the hold accumulates only quota headroom.
  uint32_t units = 0;
  std::optional<Time> expires;  // The time at which the hold is next replanned.
  std::optional<Time> planned_start;

  friend bool operator==(const HoldView&, const HoldView&) = default;
};

// The progress of a run-once demand, as run counts by state.
struct RunProgress {
  uint32_t pending = 0;
  uint32_t running = 0;
  uint32_t succeeded = 0;
  uint32_t failed = 0;
  uint32_t lost = 0;
  uint32_t cancelled = 0;
  std::vector<DemandId> awaited_dependencies;
  DemandId failed_dependency;
  std::optional<Time> finished;
  std::optional<Time> cancelled_at;

  friend bool operator==(const RunProgress&, const RunProgress&) = default;
};

struct DemandView {
  ObjectVersion object_version;
  FrameworkId framework;
  DemandId id;
  DemandSpec spec;
  uint32_t offered = 0;
  uint32_t allocated = 0;
  uint32_t waiting = 0;
  std::optional<Time> waiting_since;  // The time of the last grant, or at which waiting began.
  std::optional<HoldView> hold;
  DemandState state = DemandState::kSatisfied;
  Duration effective_duration{};  // The duration of the next unit.
  std::optional<RunProgress> progress;
  size_t payload_bytes = 0;
  std::string payload_principal;

  friend bool operator==(const DemandView&, const DemandView&) = default;
};

// Cumulative counters since the allocator was constructed.
struct AllocatorCounters {
  uint64_t offers_made = 0;
  uint64_t offers_accepted = 0;
  uint64_t offers_declined = 0;
  uint64_t offers_expired = 0;
  uint64_t offers_rescinded = 0;
  uint64_t units_placed = 0;
  std::chrono::duration<double> total_unit_wait_time{};  // Summed over `units_placed`.
  uint64_t claims_made = 0;
  uint64_t notices_sent = 0;
  uint64_t notices_withdrawn = 0;
  uint64_t units_backfilled = 0;  // Placed while another demand had a planned start.
  // Counts of tries, by result.
  uint64_t runs_succeeded = 0;
  uint64_t runs_failed = 0;
  uint64_t runs_retried = 0;
  uint64_t runs_lost = 0;
  uint64_t runs_cancelled = 0;
  uint64_t agents_lost = 0;  // Agents whose allocations ended after missed heartbeats.
};

struct ClusterView {
  // Includes inactive agents. A shared volume counts once: as allocated, else offered, else free.
  Amounts total;
  Amounts offered;
  Amounts allocated;
  Amounts free;
  // The sum of all guarantees, and the amount by which it exceeds the cluster total, excluding free
  // resources on drained agents.
  Quantities guaranteed;
  Quantities shortfall;

  size_t agent_count = 0;
  size_t inactive_agent_count = 0;
  size_t drained_agent_count = 0;  // Includes draining agents.
  size_t framework_count = 0;
  size_t inactive_framework_count = 0;
  size_t role_count = 0;
  size_t offer_count = 0;
  size_t allocation_count = 0;
  size_t demand_count = 0;
  uint64_t waiting_units = 0;
  size_t hold_count = 0;
  size_t notice_count = 0;
  size_t overdue_notice_count = 0;
  // The numbers of active filters and of all timers, including those of filters and offers.
  size_t filter_count = 0;
  size_t timer_count = 0;
  // Interned names and kinds.
  size_t resource_name_count = 0;
  size_t resource_kind_count = 0;
  // Zero if there is no outstanding offer or no waiting unit, respectively.
  Duration oldest_offer_age{};
  Duration longest_wait{};
  AllocatorCounters counters;
  WaitingQuantities waiting_for;
  std::vector<Warning> warnings;
  size_t later_drain_count = 0;
  size_t expired_allocation_count = 0;
  std::optional<Time> planned_start;
  std::vector<std::string> topology;
  size_t run_count = 0;  // Over all run-once demands, including unstarted runs.
  size_t payload_bytes = 0;
  size_t unreachable_agent_count = 0;
  size_t unhealthy_agent_count = 0;
  bool loss_paused = false;
  // The resource names that agents declare, or are expected to declare, as item sets.
  std::set<std::string> item_names;
};

// The frameworks and agents that are ineligible for grants because of state that is not persisted.
struct UnavailableSet {
  std::set<Uid> not_listening;  // On-demand frameworks only.
  std::set<Uid> inactive_frameworks;
  std::set<Uid> unreachable_agents;

  friend bool operator==(const UnavailableSet&, const UnavailableSet&) = default;
};

// Heuristic state of placement and holds. It is not persisted, because correctness after a restart
// does not depend on it.
struct HeuristicState {
  // Moving sums of the resources granted together with scarce resources, and of the scarce
  // resources themselves.
  std::map<std::string, double> companion_resource_sums;
  double scarce_resource_sum = 0;
  // The agents on which an allocation ended while demands were waiting, each with a sequence
  // number; higher is more recent.
  std::vector<std::pair<Uid, uint64_t>> last_release_sequences;
  // The progress of each hold at its last review.
  std::map<ArrivalSequence, double> hold_progress;
  bool backfill_yields = false;  // If true, a hold that is due precedes the next planned start.
};

// The position at which a listing resumes. Lists are in creation order.
struct PagePosition {
  uint64_t item = 0;

  friend bool operator==(const PagePosition&, const PagePosition&) = default;
};

struct PageRequest {
  PagePosition after;
  size_t size = 1'000;
};

// The cost per page is bounded, so a page can be short or empty and still have a `next`.
template <typename T>
struct Page {
  std::vector<T> items;
  std::optional<PagePosition> next;
};

struct AgentFilter {
  Labels attributes;  // All must match. `hostname` counts as an attribute.
  std::optional<bool> active;
  std::optional<bool> drained;  // Includes draining agents.
};

struct FrameworkFilter {
  std::optional<RolePath> role;  // Matches frameworks with this role or a descendant.
  std::optional<std::string> owner;
};

struct AllocationFilter {
  FrameworkId framework;
  AgentId agent;
  std::optional<RolePath> role;  // Matches this role and its descendants.
  DemandId demand;
  Labels labels;
  bool noticed_only = false;
  std::optional<std::string> owner;  // The framework's owner.
};

struct DemandFilter {
  FrameworkId framework;
  std::optional<RolePath> role;
  bool waiting_only = false;
  std::optional<std::string> owner;  // The framework's owner.
};

}  // namespace allot
