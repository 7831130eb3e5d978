#pragma once

// The objects in the ClusterState and their links, which the functions in this directory maintain.
// Filter and backoff state is also declared here because every offer reads it; offers/filters.h
// maintains it.

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"

#include "allot/core/containers/intrusive_list.h"
#include "allot/core/containers/timer_heap.h"
#include "allot/core/explanation.h"
#include "allot/core/fairness/node.h"
#include "allot/core/records.h"
#include "allot/core/state/agent_resources.h"
#include "allot/core/state/constraints.h"
#include "allot/core/state/principal_usage.h"
#include "allot/core/state/topology.h"

namespace allot::core {

struct Agent;
struct Framework;
struct FrameworkRole;

// Gang, run and claim metadata, which only some units have.
struct TaskMetadata {
  GangMember member;
  // If granted through a claim, the resource names whose guarantee was unmet.
  std::vector<std::string> claimed_resource_names;
  MemberDetails details;
  RunTry run;
};

// Base of Offer and Allocation. `resources` uses the registry's interned kinds.
struct ResourceGrant {
  GangMember GetGangMember() const {
    return unit_metadata != nullptr ? unit_metadata->member : GangMember();
  }
  MemberDetails GetMemberDetails() const {
    return unit_metadata != nullptr ? unit_metadata->details : MemberDetails();
  }
  RunTry GetRunTry() const { return unit_metadata != nullptr ? unit_metadata->run : RunTry(); }
  uint32_t GetGrowthStep() const {
    return unit_metadata != nullptr ? unit_metadata->details.growth_step : 0;
  }

  GrantState grant_state = GrantState::kOffered;
  FrameworkRole* framework_role = nullptr;
  Agent* agent = nullptr;
  Resources resources;
  DemandId demand;  // Empty unless this is a unit. An allocation can outlive its demand.
  std::unique_ptr<TaskMetadata> unit_metadata;
  Time end = kNever;  // For an offer, the latest end time that its allocation could have.
};

struct Offer : ResourceGrant {
  uint64_t serial = 0;
  Time created;
  // The offers of a gang have consecutive serials.
  uint64_t gang_first_serial = 0;
  uint32_t gang_size = 0;
  ListLink<Offer> age_link, agent_link, framework_link;
};

// Keep this within 320 bytes, a jemalloc size class; the next class is 384 bytes.
struct Allocation : ResourceGrant {
  ObjectVersion object_version;
  AllocationId id;
  Labels labels;
  Time created;
  std::optional<Notice> notice;
  std::optional<Notice> requested_notice;  // See AllocationRecord::requested_notice.
  Timer notice_timer;                      // Set while `notice` is not yet overdue.
  Timer end_notice_timer;                  // Set until the time-limit notice is due.
  bool notice_is_final = false;            // See AllocationRecord::notice_is_final.
  uint64_t request_fingerprint = 0;
  Duration wait_time{};  // See AllocationRecord::wait_time.
  ListLink<Allocation> agent_link, framework_link, demand_link;
};

// Suppresses offers on `agent` to `framework_role` that are contained in `resources`.
struct DeclineFilter {
  FrameworkRole* framework_role = nullptr;
  Agent* agent = nullptr;
  // Empty after the filter expires. An expired filter is retained for a period to preserve
  // `decline_count`.
  Resources resources;
  // The number of consecutive declines of this agent. Valid only while `backoff_generation` matches
  // that of the framework role.
  uint32_t decline_count = 0;
  uint64_t backoff_generation = 0;
  Timer timer;
  std::unique_ptr<DeclineFilter> older;  // Next filter of the same framework role and agent.
  ListLink<DeclineFilter> framework_link, framework_role_link;
};

struct FilterChain {
  std::unique_ptr<DeclineFilter> newest;
  // If equal to the agent's `supply_version`, the chain covers all of the agent's unallocated
  // resources.
  uint64_t covers_all_version = 0;
};

// The numbers of offers and allocations in one node's subtree that reference a shared volume.
struct SharedVolumeRefCount {
  int offer_count = 0;
  int allocation_count = 0;
};

struct SharedVolume {
  uint64_t offered_in_cycle = 0;
  absl::flat_hash_map<const Node*, SharedVolumeRefCount> ref_counts;
};

struct Agent {
  bool IsOfferable() const { return active && healthy && !unreachable && !drain_deadline; }
  // Returns whether work that ends at `end` finishes before any scheduled drain.
  bool CanRunUntil(Time end) const { return !drain_timer.IsSet() || end <= scheduled_drain->start; }
  // Prefetches the fields that offer generation reads.
  void Prefetch() const { PrefetchFields(slot, resources); }

  uint32_t slot = 0;  // A dense index, unique among existing agents.
  Timer drain_timer;  // Set while `scheduled_drain` is set.
  bool active = true;
  bool healthy = true;  // True if `health_problem` is empty.
  bool unreachable = false;
  std::optional<Time> drain_deadline;
  // Incremented whenever the agent's unallocated resources may have increased.
  uint64_t supply_version = 1;
  std::shared_ptr<const AgentProfile> profile;
  AttributeBits attribute_bits;
  IntrusiveList<Offer, &Offer::agent_link> offers;
  absl::flat_hash_map<const FrameworkRole*, FilterChain> filters;
  // A Bloom filter of the keys of `filters`: the OR of their `filter_bit`, possibly with stale
  // bits. Avoids most hash lookups.
  uint64_t filter_bits = 0;
  AgentResources resources;

  // Only granted volumes.
  absl::flat_hash_map<const InternedResourceKind*, SharedVolume> shared_volumes;
  ResourceQuantities capacity;  // The total by resource name; ranges and sets count their items.
  IntrusiveList<Allocation, &Allocation::agent_link> allocations;

  ObjectVersion object_version;
  AgentId id;
  TopologyPath topology_path;
  std::string boot_id;
  uint64_t request_fingerprint = 0;
  AgentHistory history;
  std::optional<ScheduledDrain> scheduled_drain;
  std::string drain_reason;
  std::string health_problem;

  // HeartbeatTracker sets these fields and `unreachable`.
  Duration heartbeat_timeout{};
  Time last_heartbeat_time;
  Timer heartbeat_timer;
  Timer loss_timer;
};

// A framework under one of its roles; a leaf node of the role tree.
struct FrameworkRole : Node {
  FrameworkRole(Framework& framework, const FrameworkId& id)
      : Node(Kind::kLeaf, id.str()),
        framework(framework),
        filter_bit(uint64_t{1} << (absl::HashOf(id) % 64)) {}

  bool CanReceiveOpenOffers() const { return (own_flags & subtree_flag::kOpen) != 0; }
  bool IsBackedOff() const { return backoff_timer.IsSet(); }
  // Prefetches the fields that an offer or decline reads.
  void Prefetch() const {
    PrefetchFields(own_flags, key);
    PrefetchFields(role, backoff_timer);
  }

  Role* role = nullptr;
  Framework& framework;
  const uint64_t filter_bit;
  bool subscribed = true;  // False once the framework drops the role.
  bool suppressed = false;
  size_t allocation_count = 0;
  IntrusiveList<DeclineFilter, &DeclineFilter::framework_role_link> filters;

  // Backoff state. An accept or revive resets it and increments `backoff_generation`.
  uint64_t backoff_generation = 0;
  uint32_t consecutive_decline_count = 0;
  uint32_t backoff_count = 0;
  Time first_decline_time;
  Timer backoff_timer;
  std::optional<Time> last_revive_time;
  Timer revive_timer;
  std::vector<DeclineReason> decline_reasons;  // Most recent last.
};

// One alternative of a `min_offer`.
struct MinOffer {
  ResourceQuantities amounts;
  std::vector<NameRef> names;
};

inline constexpr size_t kNoOfferLimit = std::numeric_limits<size_t>::max();

struct Framework {
  // Prefetches the fields that offer generation reads.
  void Prefetch() const { PrefetchFields(id, selector); }

  IntrusiveList<DeclineFilter, &DeclineFilter::framework_link> filters;  // Oldest first.
  size_t active_filter_count = 0;
  uint64_t epoch = 0;
  Time last_activity_time;
  bool active = true;
  bool listening = false;
  bool receives_all_events = false;

  FrameworkId id;
  ObjectVersion object_version;
  size_t offer_limit = kNoOfferLimit;
  IntrusiveList<Offer, &Offer::framework_link> offers;
  std::vector<MinOffer> min_offer;
  AgentSelector selector;

  FrameworkSpec spec;
  size_t reader_count = 0;
  size_t blocking_notice_count = 0;  // Overdue notices for a guarantee or deficit.
  Timer inactivity_timer;
  std::string owner;
  PrincipalUsage* principal_usage = nullptr;  // Null if the framework has no owner.
  DemandCounts demand_counts;
  uint64_t request_fingerprint = 0;

  std::map<RolePath, std::unique_ptr<FrameworkRole>> framework_roles;
  IntrusiveList<Allocation, &Allocation::framework_link> allocations;
  absl::flat_hash_map<absl::string_view, Allocation*> allocations_by_id;
};

}  // namespace allot::core
